#!/usr/bin/env bash
# async-openai and reqwest, each under the client layer, call a real llama-server through the gateway
# example. Both ends must tell the same story of every call.
source .ci/lib.sh

start_gateway "$SCRATCH/gateway.jsonl" --ctx-size 1024 --parallel 1
"$EXAMPLES/check-clients" "$GATEWAY/v1" "$SCRATCH/slo.toml" "$SCRATCH/client.jsonl"

count_records() { grep --count '"verdict"' "$SCRATCH/$1.jsonl"; }
has_every_call() { [[ $(count_records gateway) == "$(count_records client)" ]]; }
wait_until 60 has_every_call

need_program jq
jq --null-input --compact-output \
    --slurpfile client "$SCRATCH/client.jsonl" --slurpfile gateway "$SCRATCH/gateway.jsonl" \
    '$client[] | select(.verdict) | .labels.call as $id
     | {library: ($id | split("/")[0]), client: ., gateway: ($gateway[] | select(.id == $id))}' \
    >"$SCRATCH/pairs"

expect "each library has 22 completed calls, one invalid and one cancelled, seen at both ends" \
    'group_by(.library) | map(map(.client.outcome) | group_by(.) | map([.[0], length]))
     == ([range(2)] | map([["cancelled", 1], ["completed", 22], ["invalid", 1]]))' "$SCRATCH/pairs"
expect "outcomes, statuses, classes, models and stream flags are the same" \
    'all([.client, .gateway] | map([.outcome, .status, .class, .model, .streamed]) | .[0] == .[1])' \
    "$SCRATCH/pairs"
expect "completed calls have the same chunks and finish, and the server's token counts" \
    'map(select(.client.outcome == "completed")) | all(.client.tokens_reported and
     ([.client, .gateway] | map([.input_tokens, .output_tokens, .chunks, .finish]) | .[0] == .[1]))' \
    "$SCRATCH/pairs"

jq --slurp --compact-output 'def median: sort | .[length / 2 | floor] * 100 | round / 100;
    map(select(.client.outcome == "completed" and .client.streamed)) | group_by(.library)[]
    | {library: .[0].library, calls: length, median_ttft_ms: (map(.gateway.ttft_ms) | median),
       median_difference_ms: (map(.client.ttft_ms - .gateway.ttft_ms) | median)}' \
    "$SCRATCH/pairs" | tee "$SCRATCH/medians"
# The target is 5 ms on a quiet machine. A busy one may take longer to wake either process.
limit=${TTFT_LIMIT_MS:-50}
expect "a client's TTFT is at most $limit ms above the gateway's, at the median" \
    "length == 2 and all(.median_difference_ms | . >= 0 and . <= $limit)" "$SCRATCH/medians"
