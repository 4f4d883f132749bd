#!/usr/bin/env bash
# `goodput proxy` between the official SDKs and a real llama-server, scraped by a real Prometheus,
# as docs/proxy.md sets it up. Then in front of an HTTPS server.
source .ci/lib.sh

need_binaries
need_python
need_llama
need_prometheus
need_program openssl
export NO_PROXY=127.0.0.1,localhost

mapfile -t ports < <(for _ in {1..8}; do free_port; done | awk '!seen[$0]++')
llama=127.0.0.1:${ports[0]} proxy=127.0.0.1:${ports[1]}
admin=127.0.0.1:${ports[2]} prometheus=127.0.0.1:${ports[3]}

spawn "$SCRATCH/llama.log" "$LLAMA_SERVER" --model "$GOODPUT_GGUF" --host 127.0.0.1 \
    --port "${ports[0]}" --ctx-size 4096 --parallel 2 --threads 1 --alias small --metrics --offline

# Limits that any machine meets: its speed is not under test.
cat >"$SCRATCH/slo.toml" <<'TOML'
default_class = "chat"
class.chat = { ttft = "10m", max_gap = "10m" }
class.whole.completion_only = true
label.tenant = {}
TOML
spawn "$SCRATCH/proxy.log" "$GOODPUT" proxy --upstream "http://$llama" --listen "$proxy" \
    --admin-listen "$admin" --config "$SCRATCH/slo.toml" --records "$SCRATCH/records.jsonl" \
    --non-streamed-class whole --label tenant=x-tenant --drain-timeout 10m
proxy_pid=$SPAWNED

"$GOODPUT" rules --config "$SCRATCH/slo.toml" --interval 2s >"$SCRATCH/rules.yml"
cat >"$SCRATCH/prometheus.yml" <<YAML
global: { scrape_interval: 1s }
rule_files: [rules.yml]
scrape_configs:
  - job_name: llm
    static_configs: [{ targets: ["$admin"] }]
YAML
spawn "$SCRATCH/prometheus.log" "$PROMETHEUS" --config.file "$SCRATCH/prometheus.yml" \
    --storage.tsdb.path "$SCRATCH/tsdb" --web.listen-address "$prometheus"
wait_for_url "http://$proxy/health"
wait_for_url "http://$prometheus/-/ready"

"$PYTHON" -B -W ignore::DeprecationWarning .ci/checks/proxy/through_proxy.py \
    "http://$proxy" "http://$prometheus" "$SCRATCH/records.jsonl" "$proxy_pid"
wait "$proxy_pid" || fail "the proxy did not end well"
expect "the stream that was open at SIGTERM is in the log" \
    'last | .id == "drained" and .outcome == "completed"' "$SCRATCH/records.jsonl"

(
    cd "$SCRATCH"
    new_certificate=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1)
    "${new_certificate[@]}" -subj /CN=authority -keyout ca.key -out ca.pem
    "${new_certificate[@]}" -subj /CN=localhost -keyout server.key -out server.pem \
        -CA ca.pem -CAkey ca.key -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:false
    "${new_certificate[@]}" -subj /CN=stranger -keyout stranger.key -out stranger.pem
) 2>"$SCRATCH/openssl.log" || fail "$(cat "$SCRATCH/openssl.log")"
"$PYTHON" -B .ci/checks/proxy/https_upstream.py "$GOODPUT" "$SCRATCH"
