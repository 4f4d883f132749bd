#!/usr/bin/env bash
# The rules that `goodput rules` writes, under promtool: valid, and right on made-up histories.
source .ci/lib.sh
need_binaries
need_prometheus
need_python

freeze=$(sed -n 's/.*&freeze count(\(.*\))$/\1/p' .ci/checks/rules/leaks.yml)
grep --quiet --fixed-strings "query=$freeze'" docs/runbook.md ||
    fail "the runbook's query for a freeze is not the one that is tested"

cp .ci/checks/rules/* "$SCRATCH"
cd "$SCRATCH"

"$GOODPUT" rules --config chat.toml >chat.rules
"$GOODPUT" rules --config loose.toml >loose.rules
"$GOODPUT" rules --config names.toml --runbook-url 'https://wiki.example/{{ops}}' >names.rules
fleets=(--config chat.toml --selector 'job="api",zone=~"eu-.*"' --group-by namespace)
"$GOODPUT" rules "${fleets[@]}" >fleets.rules
"$GOODPUT" rules --config labels.toml --by tenant,model >labels.rules
printf '[class.chat]\nttft = "1s"\nwindow = "292y"\n' >longest.toml
"$GOODPUT" rules --config longest.toml --interval 2m --selector 'job=~"[[]|{a}|a{,2}"' >longest.rules
"$GOODPUT" rules --config chat.toml --group-by instance >instances.rules
"$PROMTOOL" check rules --lint-fatal ./*.rules

"$GOODPUT" rules --config names.toml --runbook-url 'https://wiki.example/{{ops}}' \
    --kubernetes --kubernetes-label release=1.0 >wrapped.yaml
for number in {1..60}; do
    printf '[class."<%s> & é"]\nttft = "1s"\n' "$number"
done | sed '1i default_class = "<1> & é"' >many.toml
"$GOODPUT" rules --config many.toml --kubernetes >many.yaml
"$PYTHON" - <<'PYTHON'
import json
import re

import yaml

# As `kubectl apply` keeps it in an annotation.
objects = list(yaml.safe_load_all(open("many.yaml", encoding="utf-8")))
texts = [json.dumps(each, ensure_ascii=False, separators=(",", ":")) for each in objects]
sizes = [len(re.sub("[<>&]", "x" * 6, text).encode()) for text in texts]
assert len(sizes) > 1 and max(sizes) < 256 * 1024, sizes
assert sum(len(each["spec"]["groups"]) for each in objects) == 123

wrapped = yaml.safe_load(open("wrapped.yaml", encoding="utf-8"))
assert wrapped["metadata"] == {"name": "goodput", "labels": {"release": "1.0"}}
assert wrapped["spec"] == yaml.safe_load(open("names.rules", encoding="utf-8"))
PYTHON

"$GOODPUT" dashboard --config chat.toml >dashboard.json
PYTHONPATH=$OLDPWD/.ci/checks/fleet "$PYTHON" -B - <<'PYTHON'
from pathlib import Path

import yaml
from dashboard import Dashboard

queries = Dashboard(Path("dashboard.json")).queries({"class": ["chat"]}, "1m")
texts = {f"{query.panel}: {query.legend}": query.text for query in queries}
panels = yaml.safe_load(Path("panels.yml").read_text())
for case in panels["tests"][0]["promql_expr_test"]:
    case["expr"] = texts[case["expr"]]
Path("panels.yml").write_text(yaml.safe_dump(panels))
PYTHON

# promtool keeps an interval of its own, and the counts must not depend on it.
for interval in 10s 1m; do
    sed "s/^evaluation_interval: .*/evaluation_interval: $interval/" counting.yml >"counting-$interval.yml"
done

printf '%s\0' ./*.yml | xargs -0 -n 1 -P 2 "$PROMTOOL" test rules
