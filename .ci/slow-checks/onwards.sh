#!/usr/bin/env bash
# The onwards gateway of examples/onwards before two real llama-servers, under a real Prometheus.
source .ci/lib.sh
source .ci/service.sh

check_added_lines examples/onwards/src/main.rs
need_program jq
need_binaries
need_prometheus
need_llama
[[ -e /usr/include/openssl/ssl.h ]] || need_program libssl-dev
need_program pkg-config
need_engine_example onwards

upstreams=()
for number in 0 1; do
    port=$(free_port)
    spawn "$SCRATCH/llama-$number.log" "$LLAMA_SERVER" --model "$GOODPUT_GGUF" --host 127.0.0.1 \
        --port "$port" --ctx-size 512 --parallel 1 --threads 1 --offline
    wait_for_url "http://127.0.0.1:$port/health"
    upstreams+=("http://127.0.0.1:$port/")
done
jq --null-input --args '{targets: {a: {url: $ARGS.positional[0]}, b: {url: $ARGS.positional[1]}}}' \
    "${upstreams[@]}" >"$SCRATCH/targets.json"

gateway=127.0.0.1:$(free_port)
spawn "$SCRATCH/gateway.log" "$ENGINE_EXAMPLE" "$SCRATCH/targets.json" "$gateway"
wait_for_url "http://$gateway/v1/models"
check_service "$gateway" examples/onwards/slo.toml a,b upstream "${upstreams[@]}"

curl --silent --fail --noproxy '*' "http://$gateway/metrics" >"$SCRATCH/page"
grep -q '^onwards_http_requests_total' "$SCRATCH/page" || fail "onwards's own metrics are gone"
echo "ok: onwards's own metrics are on the same page"
