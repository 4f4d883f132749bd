#!/usr/bin/env bash
# Gives a real llama-server a long prompt beside short streams. Then it freezes the server under load,
# lets it go on, and kills it. The report must name all three, and give the times of the last two.

source .ci/lib.sh
[[ -n ${GOODPUT:-} ]] || need_binaries
need_llama
need_program jq

port=$(free_port)
url=http://127.0.0.1:$port
spawn "$SCRATCH/llama.log" "$LLAMA_SERVER" --model "$GOODPUT_GGUF" --host 127.0.0.1 --port "$port" \
    --ctx-size 16384 --parallel 4 --threads 1 --alias small --offline
llama=$SPAWNED
wait_for_url "$url/health"
cd "$SCRATCH"

proxy=127.0.0.1:$(free_port)
slo=(--slo 'ttft=20s,max_gap=1s')
spawn proxy.log "$GOODPUT" proxy --upstream "$url" --listen "$proxy" --admin-listen 0 "${slo[@]}" \
    --records proxy.jsonl
proxy_pid=$SPAWNED
wait_for_url "http://$proxy/health"
short=("$GOODPUT" bench --url "http://$proxy/v1/completions" --ignore-eos "${slo[@]}")
spawn short.log "${short[@]}" --concurrency 3 --duration 12s --prompt-tokens 8 --output-tokens 60
streams=$SPAWNED
wait_until 60 test -s proxy.jsonl
"${short[@]}" --requests 1 --prompt-tokens 2000 --output-tokens 2 >long.log 2>&1 || true
wait "$streams" || true
kill "$proxy_pid"
wait "$proxy_pid"
"$GOODPUT" report proxy.jsonl "${slo[@]}" --json >report.json
jq --raw-output '.classes.default.diagnosis.summary' report.json
expect "the long prompt is named" \
    '.[0] | .classes.default.diagnosis.main_driver == "long_prompt_nearby" and .incidents == []' report.json
expect "the stalled streams' own records have it, and llama-server's prefill time" \
    'any(.verdict == "miss" and .nearby_prompt_tokens > 1000 and .stages_ms.prefill > 0)' proxy.jsonl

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
expect "the misses are put down to those two" \
    '.[0].classes.default.diagnosis.misses | .freeze > 0 and .outage > 0 and
        (keys - ["freeze", "outage", "errors"] == [])' report.json
