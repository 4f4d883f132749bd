#!/usr/bin/env bash
# Three replicas under a real Prometheus, one of them slow and restarted under load. The rules and
# the dashboard must tell what the replicas' own record logs tell.
source .ci/lib.sh
need_binaries
need_prometheus
need_python

here=.ci/checks/fleet
scope=(--config "$here/slo.toml" --selector job=fleet --group-by namespace --by tenant)
"$GOODPUT" rules "${scope[@]}" --interval 4s >"$SCRATCH/rules.yml"
"$GOODPUT" dashboard "${scope[@]}" >"$SCRATCH/dashboard.json"

# As in a rollout, one replica has another limit, and so a bucket edge that the others lack.
sed 's/^e2e = .*/e2e = "1330ms"/' "$here/slo.toml" >"$SCRATCH/rollout.toml"

mapfile -t ports < <(for _ in {1..12}; do free_port; done | awk '!seen[$0]++')
serving=("${ports[@]:0:3}")
scraped=("${ports[@]:3:3}")
prometheus=127.0.0.1:${ports[6]}

# start_replica INDEX CONFIG TYPICAL_TTFT
start_replica() {
    spawn "$SCRATCH/replica-$1.log" "$EXAMPLES/replica" --config "$2" --ttft "$3" \
        --listen "127.0.0.1:${serving[$1]}" --metrics "127.0.0.1:${scraped[$1]}" \
        --log "$SCRATCH/records-$1.jsonl"
    replicas[$1]=$SPAWNED
    wait_for_url "http://127.0.0.1:${serving[$1]}/health"
}

stop_replicas() {
    kill -TERM "$@"
    local id
    for id; do wait "$id"; done
}

fleet() {
    "$PYTHON" -B "$here/main.py" --prometheus "$prometheus" --folder "$SCRATCH" "$@"
}

replicas=()
start_replica 0 "$here/slo.toml" 100ms
start_replica 1 "$SCRATCH/rollout.toml" 100ms
start_replica 2 "$here/slo.toml" 400ms

cat >"$SCRATCH/prometheus.yml" <<YAML
global: { scrape_interval: 1s }
rule_files: [rules.yml]
scrape_configs:
  - job_name: fleet
    static_configs:
      - targets: [127.0.0.1:${scraped[0]}, 127.0.0.1:${scraped[1]}, 127.0.0.1:${scraped[2]}]
        labels: { namespace: prod }
YAML
spawn "$SCRATCH/prometheus.log" "$PROMETHEUS" --config.file "$SCRATCH/prometheus.yml" \
    --storage.tsdb.path "$SCRATCH/tsdb" --web.listen-address "$prometheus"
wait_for_url "http://$prometheus/-/ready"
fleet await-scrapes

spawn "$SCRATCH/load.log" "$PYTHON" -B "$here/load.py" "${serving[@]}"
load=$SPAWNED
fleet await-requests 2400
stop_replicas "${replicas[2]}"
start_replica 2 "$here/slo.toml" 400ms
wait "$load"
cat "$SCRATCH/load.log"

fleet await-quiet
stop_replicas "${replicas[@]}"
fleet check
