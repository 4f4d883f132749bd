# shellcheck shell=bash
#
# For the checks of one service under a real Prometheus. Source it after lib.sh.

# check_added_lines FILE [MOST]: at most MOST lines (15) are marked as added, and no other line
# knows of goodput.
check_added_lines() {
    local marked='/\/\/ \+ from here/ { rest = 1; next } /^ *\/\// { next }' added
    added=$(awk "$marked"' rest || /\/\/ \+$/' "$1" | wc -l)
    ((added > 0 && added <= ${2:-15})) || fail "$1 has $added added lines"
    if awk "$marked"' !rest && !/\/\/ \+$/' "$1" | grep -iE 'goodput|monitor|HttpHandle'; then
        fail "the lines above are not marked as added"
    fi
    echo "ok: $1 has $added added lines"
}

# watch_service ADDRESS CONFIG [LABEL]: starts a Prometheus that scrapes ADDRESS and runs the rules,
# sets PROMETHEUS_ADDRESS, and writes $SCRATCH/dashboard.json.
watch_service() {
    local service=$1 config=$2
    shift 2
    PROMETHEUS_ADDRESS=127.0.0.1:$(free_port)
    "$GOODPUT" rules --config "$config" ${1:+--by "$1"} --interval 2s >"$SCRATCH/rules.yml"
    "$GOODPUT" dashboard --config "$config" ${1:+--by "$1"} >"$SCRATCH/dashboard.json"
    cat >"$SCRATCH/prometheus.yml" <<YAML
global: {scrape_interval: 1s}
rule_files: [rules.yml]
scrape_configs: [{job_name: service, static_configs: [{targets: ["$service"]}]}]
YAML
    spawn "$SCRATCH/prometheus.log" "$PROMETHEUS" --config.file "$SCRATCH/prometheus.yml" \
        --storage.tsdb.path "$SCRATCH/tsdb" --web.listen-address "$PROMETHEUS_ADDRESS"
    wait_for_url "http://$PROMETHEUS_ADDRESS/-/ready"
}

# check_service ADDRESS CONFIG MODELS [LABEL VALUE...]: asks each of the comma-separated MODELS, and
# tries the rules and the dashboard on what Prometheus saw.
check_service() {
    watch_service "$1" "$2" "${4:-}"
    python3 -B .ci/checks/fleet/service.py --prometheus "$PROMETHEUS_ADDRESS" --service "$1" \
        --dashboard "$SCRATCH/dashboard.json" --models "$3" "${@:4}"
}
