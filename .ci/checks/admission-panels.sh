#!/usr/bin/env bash
# An overloaded server behind `goodput proxy --admit`, under a real Prometheus. The dashboard's
# admission panels must have data.
source .ci/lib.sh
source .ci/service.sh
need_binaries
need_prometheus

printf '[class.chat]\nttft = "1s"\n' >"$SCRATCH/slo.toml"
mapfile -t addresses < <(for _ in {1..9}; do echo "127.0.0.1:$(free_port)"; done | awk '!seen[$0]++')
server=${addresses[0]} proxy=${addresses[1]} admin=${addresses[2]}

spawn "$SCRATCH/server.log" "$GOODPUT" sim --listen "$server" --cap 4
spawn "$SCRATCH/proxy.log" "$GOODPUT" proxy --upstream "http://$server" --listen "$proxy" \
    --admin-listen "$admin" --config "$SCRATCH/slo.toml" --admit
wait_for_url "http://$proxy/v1/models"
watch_service "$admin" "$SCRATCH/slo.toml"
spawn "$SCRATCH/bench.log" "$GOODPUT" bench --url "http://$proxy" --rate 10 --duration 3m

PYTHONPATH=.ci/checks/fleet python3 -B - "$PROMETHEUS_ADDRESS" "$SCRATCH/dashboard.json" <<'PYTHON'
import sys
from pathlib import Path

from dashboard import Dashboard
from http_api import Prometheus

queries = Dashboard(Path(sys.argv[2])).queries({"class": ["chat"]}, "1m")
admission = [query for query in queries if query.panel.startswith("Admission")]
assert len(admission) == 4
for query in admission:
    Prometheus(sys.argv[1]).wait_for(f"({query.text}) > 0")
    print(f"ok: {query.panel}: {query.legend} is above zero")
PYTHON
