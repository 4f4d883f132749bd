#!/usr/bin/env bash
# From a miss to its trace. A service on tracing-opentelemetry exports over OTLP, a proxy stands in
# front of it, and a real Prometheus scrapes both. Each exemplar must lead to the span of a miss.
source .ci/lib.sh
need_binaries
need_prometheus
need_python

mapfile -t addresses < <(for _ in {1..12}; do echo "127.0.0.1:$(free_port)"; done | awk '!seen[$0]++')
read -r receiver service page proxy admin prometheus _ <<<"${addresses[*]}"

echo 'class.chat = { ttft = "1s", max_gap = "1s" }' >"$SCRATCH/slo.toml"
"$GOODPUT" dashboard --config "$SCRATCH/slo.toml" >"$SCRATCH/dashboard.json"

spawn "$SCRATCH/receiver.log" "$EXAMPLES/check-traces" receive "$receiver" "$SCRATCH/spans.jsonl"
wait_until 60 test -e "$SCRATCH/spans.jsonl"
spawn "$SCRATCH/service.log" env OTEL_EXPORTER_OTLP_ENDPOINT="http://$receiver" \
    OTEL_BSP_SCHEDULE_DELAY=200 "$EXAMPLES/check-traces" serve "$service" "$page" "$SCRATCH/slo.toml"
spawn "$SCRATCH/proxy.log" "$GOODPUT" proxy --upstream "http://$service" --listen "$proxy" \
    --admin-listen "$admin" --config "$SCRATCH/slo.toml" --records "$SCRATCH/requests.jsonl"

cat >"$SCRATCH/prometheus.yml" <<YAML
global: { scrape_interval: 500ms }
scrape_configs:
  - { job_name: install, static_configs: [{ targets: ['$page'] }] }
  - { job_name: text, metrics_path: /text, static_configs: [{ targets: ['$service'] }] }
  - { job_name: collector, metrics_path: /collector, static_configs: [{ targets: ['$service'] }] }
  - { job_name: proxy, static_configs: [{ targets: ['$admin'] }] }
YAML
spawn "$SCRATCH/prometheus.log" "$PROMETHEUS" --config.file "$SCRATCH/prometheus.yml" \
    --storage.tsdb.path "$SCRATCH/tsdb" --web.listen-address "$prometheus" \
    --enable-feature=exemplar-storage
wait_for_url "http://$prometheus/-/ready"

PYTHONPATH=.ci/checks/fleet "$PYTHON" -B .ci/checks/traces/follow.py "$SCRATCH" \
    "$prometheus" "$service" "$proxy" "$page" "$admin"

# The runbook's own commands.
need_program jq
sed -n '/^curl.*query_exemplars/,/requests.jsonl$/p' docs/runbook.md >"$SCRATCH/runbook.sh"
runbook_gives() {
    local ids
    ids=$(cd "$SCRATCH" && NO_PROXY=127.0.0.1 PROMETHEUS_URL=http://$prometheus bash -e runbook.sh)
    (($(grep -cxE '[0-9a-f]{32}' <<<"$ids") == $1))
}
# Five exemplars of the two late requests, and the proxy's three sampled records once it has written them.
wait_until 20 runbook_gives 8
echo "ok: the runbook's commands give the ids"
