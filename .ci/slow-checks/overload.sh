#!/usr/bin/env bash
# Loads a real llama-server at twice its capacity through `goodput proxy`, without and with --admit.
# Admission must leave more requests good. It needs a quiet machine.
# Usage: [GOODPUT=BINARY] bash .ci/slow-checks/overload.sh [SECONDS]   (of each run; default 60)
source .ci/lib.sh

[[ -n ${GOODPUT:-} ]] || need_binaries
need_llama
need_program jq

llama=127.0.0.1:$(free_port)
spawn "$SCRATCH/llama.log" "$LLAMA_SERVER" --model "$GOODPUT_GGUF" --host 127.0.0.1 \
    --port "${llama#*:}" --ctx-size 2048 --parallel 4 --threads 1 --alias small --offline
wait_for_url "http://$llama/health"

cat >"$SCRATCH/slo.toml" <<'TOML'
[class.chat]
ttft = "2s"
tpot = "300ms"
TOML

# bench ADDRESS OPTION...: prints the report as JSON. Its users give up after 15 s.
bench() {
    "$GOODPUT" bench --url "http://$1" --config "$SCRATCH/slo.toml" --prompt-tokens 4..12 \
        --output-tokens mean=24 --ignore-eos --timeout 15s --json "${@:2}"
}

rate=$(bench "$llama" --concurrency 4 --warmup 3s --duration 20s |
    jq '.classes.chat.throughput_rps * 200 | round / 100')
echo "Twice the capacity is $rate requests a second."

for flag in --admit ""; do
    proxy=127.0.0.1:$(free_port)
    spawn "$SCRATCH/proxy$flag.log" "$GOODPUT" proxy --upstream "http://$llama" --listen "$proxy" \
        --admin-listen 0 --config "$SCRATCH/slo.toml" ${flag:+"$flag"}
    wait_for_url "http://$proxy/health"
    echo "proxy $flag"
    bench "$proxy" --rate "$rate" --duration "${1:-60}s" |
        jq --compact-output '.classes.chat | {requests, good, outcomes, failed}' |
        tee --append "$SCRATCH/figures"
done
expect "more requests are good with --admit than without" '.[0].good > .[1].good' "$SCRATCH/figures"
