#!/usr/bin/env bash
# `goodput bench` over HTTPS against a real llama-server that has a certificate authority of its
# own: conversations in each API, and shared prefixes, which the server must find in its cache.

source .ci/lib.sh
need_binaries
need_llama
need_program openssl

certificate() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 "$@" 2>/dev/null
}
certificate -subj /CN=authority -keyout "$SCRATCH/ca.key" -out "$SCRATCH/ca.pem"
certificate -subj /CN=server -keyout "$SCRATCH/server.key" -out "$SCRATCH/server.pem" \
    -CA "$SCRATCH/ca.pem" -CAkey "$SCRATCH/ca.key" \
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE

port=$(free_port)
url=https://127.0.0.1:$port
spawn "$SCRATCH/llama.log" "$LLAMA_SERVER" --model "$GOODPUT_GGUF" --host 127.0.0.1 --port "$port" \
    --ctx-size 1024 --parallel 1 --threads 1 --alias small --offline --api-key traffic-check \
    --ssl-key-file "$SCRATCH/server.key" --ssl-cert-file "$SCRATCH/server.pem"
CURL_CA_BUNDLE=$SCRATCH/ca.pem wait_for_url "$url/health"
cd "$SCRATCH"

if "$GOODPUT" bench --url "$url" --model small 2>refusal.txt; then
    fail "a server of an unknown authority was trusted"
fi
grep --quiet --ignore-case certificate refusal.txt || fail "no word of the cause: $(cat refusal.txt)"
echo "ok: an unknown authority is refused"

# bench OPTION...: one user, whose records are then in run.jsonl. Each run has new words.
bench() {
    "$GOODPUT" bench --ca-cert ca.pem --header 'Authorization: Bearer traffic-check' \
        --slo e2e=100s --concurrency 1 --output-tokens 4 --ignore-eos \
        --out run.jsonl "$@" >report.txt
    jq --compact-output '{outcome, input_tokens, cached_tokens, ttft_ms}' run.jsonl
}

# The first request reads over 500 tokens, and each later one about twenty.
later_ones_are_warm='all(.verdict == "good") and .[0].cached_tokens < .[0].input_tokens / 2
    and (.[1:] | all(.cached_tokens > .input_tokens / 2))
    and (.[1:] | map(.ttft_ms) | min) < .[0].ttft_ms'

need_program jq
printf '{"conversations":[{"from":"human","value":"%s"},%s,%s]}\n' "$(seq --separator ' ' 150)" \
    '{"from":"human","value":"Go on."}' '{"from":"human","value":"And then?"}' >sharegpt.jsonl
bench --url "$url" --prompts sharegpt.jsonl --requests 3
expect "later turns are cached, and start sooner" "$later_ones_are_warm" run.jsonl
expect "the server's answers are in the history" \
    '.[1].cached_tokens > .[0].input_tokens and .[2].cached_tokens > .[1].input_tokens' run.jsonl

bench --url "$url" --system-tokens 500 --prompt-tokens 8 --requests 3
expect "a shared system prompt is cached, and starts sooner" "$later_ones_are_warm" run.jsonl

for path in responses messages completions; do
    bench --url "$url/v1/$path" --turns 2 --prompt-tokens 8 --requests 2
    expect "a conversation through /v1/$path" \
        'all(.verdict == "good") and .[1].input_tokens >= .[0].input_tokens + 10' run.jsonl
done
