#!/usr/bin/env bash
# Services that give their exporters none of the monitor's buckets, under a real Prometheus. Every
# panel must have data, and every percentile must be near the truth.
source .ci/lib.sh
need_binaries
need_prometheus

service=$EXAMPLES/check-stock-exporters
exporters=(install axum-prometheus service-wide-buckets own-buckets)
mapfile -t addresses < <(for _ in {1..12}; do echo "127.0.0.1:$(free_port)"; done | awk '!seen[$0]++')
prometheus=${addresses[-1]}

panels() {
    PYTHONPATH=.ci/checks/fleet python3 -B .ci/checks/stock-exporters/panels.py "$SCRATCH" "$@"
}

"$service" config >"$SCRATCH/slo.toml"
"$GOODPUT" rules --config "$SCRATCH/slo.toml" --group-by job --interval 2s >"$SCRATCH/rules.yml"
"$GOODPUT" dashboard --config "$SCRATCH/slo.toml" --group-by job >"$SCRATCH/dashboard.json"
panels write-requests

cat >"$SCRATCH/prometheus.yml" <<YAML
global: { scrape_interval: 2s }
rule_files: [rules.yml]
scrape_configs:
YAML
for index in "${!exporters[@]}"; do
    job=${exporters[index]} address=${addresses[index]}
    spawn "$SCRATCH/$job.log" "$service" serve "$job" "$address" "$SCRATCH/requests.json"
    echo "  - { job_name: $job, static_configs: [{ targets: ['$address'] }] }" >>"$SCRATCH/prometheus.yml"
done
spawn "$SCRATCH/prometheus.log" "$PROMETHEUS" --config.file "$SCRATCH/prometheus.yml" \
    --storage.tsdb.path "$SCRATCH/tsdb" --web.listen-address "$prometheus"
wait_for_url "http://$prometheus/-/ready"

panels check "$prometheus"
