#!/usr/bin/env bash
# The rules that `goodput rules` writes, under promtool: valid, and right on made-up histories.
source .ci/lib.sh
need_binaries
need_prometheus
need_python

cp .ci/checks/rules/* "$SCRATCH"
cd "$SCRATCH"

"$GOODPUT" rules --config chat.toml >chat.rules
"$GOODPUT" rules --config loose.toml >loose.rules
"$GOODPUT" rules --config names.toml --runbook-url 'https://wiki.example/{{ops}}' >names.rules
fleets=(--config chat.toml --selector 'job="api",zone=~"eu-.*"' --group-by namespace)
"$GOODPUT" rules "${fleets[@]}" >fleets.rules
"$PROMTOOL" check rules --lint-fatal ./*.rules

"$GOODPUT" rules --config names.toml --runbook-url 'https://wiki.example/{{ops}}' \
    --kubernetes --kubernetes-label release=1.0 >wrapped.yaml
"$PYTHON" - <<'PYTHON'
import yaml

wrapped = yaml.safe_load(open("wrapped.yaml", encoding="utf-8"))
assert wrapped["metadata"] == {"name": "goodput", "labels": {"release": "1.0"}}
assert wrapped["spec"] == yaml.safe_load(open("names.rules", encoding="utf-8"))
PYTHON

# promtool keeps an interval of its own, and the counts must not depend on it.
for interval in 10s 1m; do
    sed "s/^evaluation_interval: .*/evaluation_interval: $interval/" counting.yml >"counting-$interval.yml"
done

printf '%s\0' ./*.yml | xargs -0 -n 1 -P 2 "$PROMTOOL" test rules
