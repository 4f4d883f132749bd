#!/usr/bin/env bash
# A real model behind examples/candle, scraped by a real Prometheus, whose counts must equal those
# in the records. Requests are made late by holding the engine, not by racing it.
source .ci/lib.sh

need_program jq
need_prometheus
need_model
need_engine_example candle

queue=3
records=$SCRATCH/records.jsonl
# Some twenty times what a lone request takes, so that a busy machine makes none late.
cat >"$SCRATCH/slo.toml" <<'TOML'
[class.chat]
ttft = "8s"

[class.chat.stages]
queue = "4s"
TOML

# start_server ARGUMENT...
start_server() {
    server=127.0.0.1:$(free_port)
    spawn "$SCRATCH/server-${server#*:}.log" "$ENGINE_EXAMPLE" --listen "$server" "$@"
    wait_for_url "http://$server/metrics" 600
}

# ask NAME MORE_JSON: sends a request in the background. Its answer goes to $SCRATCH/NAME.
ask() {
    spawn "$SCRATCH/$1" curl --silent --no-buffer --noproxy '*' --max-time 300 \
        "http://$server/v1/chat/completions" --json \
        '{"messages": [{"role": "user", "content": "What is the capital of France?"}], "stream": true, '"$2}"
}

# answers_paris NAME
answers_paris() {
    ask "$1" '"max_tokens": 64'
    wait "$SPAWNED"
    sed -n 's/^data: {/{/p' "$SCRATCH/$1" >"$SCRATCH/$1.json"
    expect "the model $1 streams its answer" \
        'map(.choices[0].delta.content // "") | add | contains("Paris")' "$SCRATCH/$1.json"
}

# query PROMQL: prints its one value.
query() {
    curl --silent --fail --noproxy '*' "http://$prometheus/api/v1/query" --data-urlencode "query=$1" |
        jq --raw-output '.data.result[0].value[1]'
}

# prometheus_has PROMQL VALUE
prometheus_has() { [[ $(query "$1") == "$2" ]]; }

records_number() { [[ $(grep --count '"verdict"' "$records") -ge $1 ]]; }

# agree PROMQL JQ_FILTER: Prometheus comes to the figure that the filter takes from the records.
agree() {
    local expected
    expected=$(jq --slurp "map(select(.verdict)) | $2" "$records")
    wait_until 60 prometheus_has "$1" "$expected"
    echo "ok: $1 = $expected, as in the records"
}

# This model never closes the tag, so all that it writes is reasoning.
start_server --model "$MODEL_FOLDER" --think --records "$SCRATCH/thinking.jsonl"
ask thinking '"max_tokens": 4, "ignore_eos": true'
wait_until 120 grep -q '"verdict"' "$SCRATCH/thinking.jsonl"
expect "a model from a folder that only reasons has a first token, and fails ttfa" '
    .[0] | .chunks > 0 and .answer_chunks == 0 and any(.failed[]; . == "ttfa")' "$SCRATCH/thinking.jsonl"
end_spawned

start_server --model "$MODEL_FOLDER" --panic-after 3 --records "$SCRATCH/dying.jsonl"
for name in dying too-late; do
    ask "$name" '"max_tokens": 64, "ignore_eos": true'
    wait "$SPAWNED"
done
wait_until 120 grep -q '"status":500' "$SCRATCH/dying.jsonl"
expect "an answer whose engine panics is cut off, and the next request fails" '
    map([.outcome, .verdict, .chunks]) == [["cut_off", "miss", 3], ["failed", "miss", 0]]' "$SCRATCH/dying.jsonl"
end_spawned

readiness_is() {
    [[ $(curl --silent --noproxy '*' --write-out ' %{http_code}' "http://$server/ready") == "$1" ]]
}
start_server --model "$MODEL_FOLDER" --freeze-after 3
readiness_is "idle 200"
for name in frozen behind-it; do
    ask "$name" '"max_tokens": 64, "ignore_eos": true'
done
wait_until 120 readiness_is "stalled 503"
echo "ok: a server whose engine hangs still answers, and says that it is stalled"
end_spawned

start_server --model "$MODEL_NAME" --queue "$queue" --config "$SCRATCH/slo.toml" --records "$records"
prometheus=127.0.0.1:$(free_port)
cat >"$SCRATCH/prometheus.yml" <<YAML
global: {scrape_interval: 1s}
scrape_configs: [{job_name: candle, static_configs: [{targets: ["$server"]}]}]
YAML
spawn "$SCRATCH/prometheus.log" "$PROMETHEUS" --config.file "$SCRATCH/prometheus.yml" \
    --storage.tsdb.path "$SCRATCH/data" --web.listen-address "$prometheus"

answers_paris by-name
ask short '"max_tokens": 3'
wait "$SPAWNED"
ask too-long '"max_tokens": 60000'
wait "$SPAWNED"
wait_until 120 prometheus_has 'sum(llm_requests_total)' 3

# One endless answer holds the engine. Of the next, the queue takes all but one, and they wait.
ask endless '"max_tokens": 8000, "ignore_eos": true'
endless=$SPAWNED
wait_until 120 grep -q content "$SCRATCH/endless"
for number in $(seq 0 "$queue"); do
    ask "queued-$number" '"max_tokens": 4'
done
wait_until 120 prometheus_has 'sum(llm_slo_violations_total{objective="ttft"})' "$queue"
wait_until 60 prometheus_has 'sum(llm_requests_in_flight)' $((queue + 1))
echo "ok: Prometheus counts $queue late requests while they are still in the queue"

kill "$endless"
wait_until 120 records_number $((queue + 5))

expect "each request has its outcome and verdict" '
    map([.outcome, .finish, .verdict]) | sort == [
        ["cancelled", null, "miss"],
        ["completed", "length", "good"],
        (range('$queue') | ["completed", "length", "miss"]),
        ["completed", "stop", "good"],
        ["invalid", null, "excluded"],
        ["rejected", null, "miss"]
    ]' "$records"
expect "the late requests spent their time in the queue" '
    map(select(.failed == ["ttft"] and .stages_ms.queue > 4000 and .ttft_ms >= .stages_ms.queue))
    | length == '$queue "$records"
expect "the first record counts the tokens that its client got" \
    ".[0].output_tokens == $(grep -c content "$SCRATCH/by-name")" "$records"
expect "an answer with no reasoning begins at its first token" \
    '.[0] | .ttfa_ms == .ttft_ms and .answer_chunks == .chunks' "$records"

for verdict in good miss excluded; do
    agree "sum(llm_slo_requests_total{verdict=\"$verdict\"})" "map(select(.verdict == \"$verdict\")) | length"
done
for outcome in completed cancelled rejected invalid; do
    agree "sum(llm_requests_total{outcome=\"$outcome\"})" "map(select(.outcome == \"$outcome\")) | length"
done
agree 'sum(llm_input_tokens_total)' 'map(.input_tokens) | add'
agree 'sum(llm_output_tokens_total)' 'map(.output_tokens) | add'
agree 'sum(llm_good_tokens_total)' 'map(select(.verdict == "good").output_tokens) | add'
agree 'sum(llm_ttft_seconds_bucket{le="8"})' 'map(select(.ttft_ms and .ttft_ms <= 8000)) | length'
agree 'sum(llm_gap_seconds_count)' 'map(select(.chunks > 0).chunks - 1) | add'
agree 'sum(llm_stage_overruns_total{stage="queue"})' 'map(select(.stages_ms.queue > 4000)) | length'
wait_until 60 prometheus_has 'sum(llm_requests_in_flight)' 0

curl --silent --fail --noproxy '*' "http://$server/metrics" | "$PROMTOOL" check metrics
echo "ok: promtool finds no fault in the page"
