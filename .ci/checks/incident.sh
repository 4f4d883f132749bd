#!/usr/bin/env bash
# Freezes a real llama-server under load, lets it go on, and then kills it. The report must name
# both, at the times at which they happened.

source .ci/lib.sh
[[ -n ${GOODPUT:-} ]] || need_binaries
need_llama
need_program jq

port=$(free_port)
url=http://127.0.0.1:$port
spawn "$SCRATCH/llama.log" "$LLAMA_SERVER" --model "$GOODPUT_GGUF" --host 127.0.0.1 --port "$port" \
    --ctx-size 2048 --parallel 4 --threads 1 --alias small --offline
llama=$SPAWNED
wait_for_url "$url/health"
cd "$SCRATCH"

slo=(--slo 'ttft=10s,max_gap=10s')
spawn "$SCRATCH/bench.log" "$GOODPUT" bench --url "$url/v1/completions" "${slo[@]}" --rate 1 \
    --arrivals constant --duration 10m --prompt-tokens 4 --output-tokens 4 --ignore-eos --out run.jsonl
bench=$SPAWNED

# recorded OUTCOME
recorded() {
    grep --count --no-messages "\"outcome\":\"$1\"" run.jsonl || true
}

# has_recorded OUTCOME COUNT
has_recorded() {
    (($(recorded "$1") + 0 >= $2))
}

wait_until 120 has_recorded completed 12
frozen=$(date +%s)
kill -STOP "$llama"
sleep 15
kill -CONT "$llama"
thawed=$(date +%s)
wait_until 120 has_recorded completed $(($(recorded completed) + 18))
killed=$(date +%s)
kill -KILL "$llama"
wait_until 60 has_recorded failed 8
kill -INT "$bench"
wait "$bench" || true

"$GOODPUT" report run.jsonl "${slo[@]}" --json >report.json
jq --raw-output '.incidents[].summary' report.json
echo "frozen at $(date -ud "@$frozen" +%T), thawed at $(date -ud "@$thawed" +%T), killed at $(date -ud "@$killed" +%T)"

# A request comes each second, so no record can place an event more exactly than that.
near='def near(unix): (sub("\\.[0-9]+"; "") | fromdate) - unix | fabs <= 4;'
expect "the freeze is named, with its times" \
    "$near any(.[0].incidents[]; .kind == \"freeze\" and (.from | near($frozen)) and (.to | near($thawed)))" report.json
expect "the outage is named, with its time" \
    "$near any(.[0].incidents[]; .kind == \"outage\" and (.from | near($killed)) and (.recovered | not))" report.json
expect "no limits are suggested" '.[0].classes.default.suggestion == null' report.json
