#!/usr/bin/env bash
# Loads a real llama-server at twice its capacity through `goodput proxy`, without and with --admit.
# It needs a quiet machine, so CI does not run it.
# Usage: [GOODPUT=BINARY] .ci/overload.sh [SECONDS]   (of each run; default 60)
source .ci/lib.sh

[[ -n ${GOODPUT:-} ]] || need_binaries
need_llama
need_python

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

# show EXPRESSION: evaluates it on the figures `chat` of the report on standard input.
show() {
    "$PYTHON" -c "import json, sys; chat = json.load(sys.stdin)['classes']['chat']; print($1)"
}

rate=$(bench "$llama" --concurrency 4 --warmup 3s --duration 20s | show "round(2 * chat['throughput_rps'], 2)")
echo "Twice the capacity is $rate requests a second."

for flag in --admit ""; do
    proxy=127.0.0.1:$(free_port)
    spawn "$SCRATCH/proxy$flag.log" "$GOODPUT" proxy --upstream "http://$llama" --listen "$proxy" \
        --admin-listen 0 --config "$SCRATCH/slo.toml" ${flag:+"$flag"}
    wait_for_url "http://$proxy/health"
    echo "proxy $flag"
    bench "$proxy" --rate "$rate" --duration "${1:-60}s" |
        show "{key: chat[key] for key in ['requests', 'good', 'outcomes', 'failed']}"
done
