#!/usr/bin/env bash
# `goodput bench` against a real llama-server: each dialect, a wrong key, a search for capacity,
# and a hang. The limits are so loose that a busy machine cannot break them.

source .ci/lib.sh
need_binaries
need_llama

export LLAMA_KEY=load-check
port=$(free_port)
url=http://127.0.0.1:$port
spawn "$SCRATCH/llama.log" "$LLAMA_SERVER" --model "$GOODPUT_GGUF" --host 127.0.0.1 --port "$port" \
    --ctx-size 2048 --parallel 4 --threads 1 --alias small --offline --api-key "$LLAMA_KEY"
llama=$SPAWNED
wait_for_url "$url/health"
cd "$SCRATCH"

bench=("$GOODPUT" bench --api-key-env LLAMA_KEY --slo e2e=100s --prompt-tokens 8 --output-tokens 4 --ignore-eos)

# expect COUNT PATTERN FILE
expect() {
    local found
    found=$(grep --count --extended-regexp -- "$2" "$3" || true)
    ((found == $1)) || fail "$found lines of $3 match $2, not $1: $(cat "$3")"
}

# two_good_requests URL [OPTION...]
two_good_requests() {
    "${bench[@]}" --url "$@" --rate 2 --arrivals constant --duration 1s --out run.jsonl >report.txt
    expect 2 '"output_tokens":4,.*"verdict":"good"' run.jsonl
    echo "ok: $*"
}

two_good_requests "$url"
two_good_requests "$url/v1" --no-stream
two_good_requests "$url/v1/completions"
# The words are drawn afresh in each run, and one may be split, as the first with no space before it.
expect 2 '"input_tokens":(8|9|10),' run.jsonl
two_good_requests "$url" --api anthropic

if LLAMA_KEY=mistaken "${bench[@]}" --url "$url" --model small 2>refusal.txt; then
    fail "a wrong key was not refused"
fi
expect 1 '401 Unauthorized: Invalid API Key' refusal.txt
echo "ok: a wrong key"

"${bench[@]}" --url "$url" --capacity --concurrency 1 --max-open 4 --duration 1s \
    --html capacity.html >report.txt
expect 1 'held at every load up to 4 concurrent requests' report.txt
grep --quiet 'Goodput against load' capacity.html || fail "the page has no curve"
echo "ok: a search for capacity"

# Stopped, the server keeps its port and answers nothing.
spawn "$SCRATCH/report.txt" "${bench[@]}" --url "$url" --concurrency 1 --duration 15s --timeout 15s --out hang.jsonl
wait_until 60 grep --quiet --no-messages '"verdict":"good"' hang.jsonl
kill -STOP "$llama"
status=0
wait "$SPAWNED" || status=$?
kill -CONT "$llama"
((status == 0)) || fail "the run did not finish"
grep --quiet '"outcome":"timed_out".*"verdict":"miss"' hang.jsonl || fail "the hang is no miss"
expect 1 '^ *Attainment' report.txt
echo "ok: a server that hangs"
