#!/usr/bin/env bash
# Runs both programs of examples/mistralrs on a real model, the server under a real Prometheus. The
# first build takes a quarter of an hour on two cores.
source .ci/lib.sh
source .ci/service.sh

need_binaries
need_prometheus
need_model
need_engine_example mistralrs
timeout 15m "$ENGINE_EXAMPLE" "$MODEL_FOLDER" | tee "$SCRATCH/output"
records=$SCRATCH/records.jsonl
sed -n 's/^record: //p' "$SCRATCH/output" >"$records"

grep -q Paris "$SCRATCH/output" || fail "the model's answer did not come through"
expect "each request has its outcome and finish" 'map([.id, .outcome, .finish]) == [
    ["whole", "completed", "stop"],
    ["out-of-tokens", "completed", "length"],
    ["reader-leaves", "cancelled", null],
    ["prompt-too-long", "invalid", null],
    ["engine-dies", "cut_off", null]
]' "$records"
expect "finished answers have their times and the engine's token counts" '
    .[:2] | all(.tokens_reported and .input_tokens > 0 and .ttft_ms > 0 and .tpot_ms > 0)' "$records"
expect "the answer that ran out has its 12 tokens" '.[1].output_tokens == 12' "$records"
expect "the reader who left is a miss, with the 4 tokens read" \
    '.[2] | .verdict == "miss" and .output_tokens == 4' "$records"
expect "the answer whose engine died is a miss, with the tokens that it had" \
    '.[4] | .verdict == "miss" and .output_tokens >= 4' "$records"
expect "a model that does not reason answers with its first chunk" \
    '.[:2] | all(.ttfa_ms == .ttft_ms and .answer_chunks == .chunks)' "$records"

check_added_lines examples/mistralrs/src/bin/server.rs
need_engine_example mistralrs server
server=127.0.0.1:$(free_port)
spawn "$SCRATCH/server.log" "$ENGINE_EXAMPLE" "$MODEL_FOLDER" "$server"
wait_for_url "http://$server/health" 600
check_service "$server" examples/mistralrs/slo.toml default
