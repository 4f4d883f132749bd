#!/usr/bin/env bash
# Searches for the capacity of a real llama-server, and then asks `goodput report` for it from traffic
# at half of that. Prints the error of the estimate. It needs a quiet machine.
# Usage: [GOODPUT=BINARY] bash .ci/slow-checks/headroom.sh
source .ci/lib.sh

[[ -n ${GOODPUT:-} ]] || need_binaries
need_llama
need_program jq

llama=127.0.0.1:$(free_port)
spawn "$SCRATCH/llama.log" "$LLAMA_SERVER" --model "$GOODPUT_GGUF" --host 127.0.0.1 \
    --port "${llama#*:}" --ctx-size 4096 --parallel 16 --threads 1 --alias small --offline
wait_for_url "http://$llama/health"

# A low target and short answers let a few hundred requests decide.
slo=ttft=2s,tpot=150ms,target=90%

# bench OPTION...: prints the report as JSON.
bench() {
    "$GOODPUT" bench --url "http://$llama" --slo "$slo" --prompt-tokens 4..12 \
        --output-tokens 8..24 --ignore-eos --timeout 15s --json "$@"
}

guess=$(bench --concurrency 8 --warmup 3s --duration 15s | jq '.classes[].throughput_rps * 70 | round / 100')
bench --capacity --rate "$guess" --precision 15% | jq --compact-output .capacity | tee "$SCRATCH/search"
expect "the search finds a capacity" '.[0].value > 0' "$SCRATCH/search"
capacity=$(jq .value "$SCRATCH/search")

# A hundred requests can be too few for any estimate, and a slow machine takes longer for more.
bench --rate "$(jq --null-input "$capacity / 2")" --requests 300 --out "$SCRATCH/half.jsonl" >/dev/null
"$GOODPUT" report "$SCRATCH/half.jsonl" --slo "$slo" --json |
    jq --compact-output ".headroom | if .capacity_rps then .error = .capacity_rps / $capacity - 1 else . end" |
    tee "$SCRATCH/estimate"
# A few hundred requests on shared cores are noisy, so this only catches an estimate that is far off.
expect "there is an estimate, and it is off by less than half" \
    '.[0].error | . != null and fabs < 0.5' "$SCRATCH/estimate"
