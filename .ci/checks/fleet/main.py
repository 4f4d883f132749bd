"""Waits for the fleet's Prometheus, and holds it against the replicas' record logs."""

import argparse
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dashboard import Choice, Dashboard
from http_api import Prometheus
from load import BACKENDS, CLASSES, MODELS, TENANTS

Record = dict[str, Any]
# A line of the report, and whether it is as it should be.
Findings = Iterator[tuple[str, bool]]

WHOLE_RUN = "10m"
P99 = "p99 ({{measured_on}})"
P99_PANELS = {
    "ttft_ms": "Time to first token",
    "ttfa_ms": "Time to first answer",
    "tpot_ms": "Time per output token",
    "e2e_ms": "End to end",
}


def check_rules(prometheus: Prometheus, records: list[Record], end: float) -> Findings:
    restarts = "count(resets(llm_requests_total{outcome='completed'}[10m]) > 0)"
    restarted = prometheus.values(f"count({restarts} by (instance))", end)
    yield f"replicas seen to restart: {restarted}", restarted == [1]

    groups = prometheus.get("rules")["groups"]
    broken = [r["name"] for g in groups for r in g["rules"] if r["health"] != "ok"]
    yield f"rules that fail to evaluate: {broken}", bool(groups) and not broken

    for name in sorted(set(CLASSES)):
        verdicts = [r["verdict"] for r in records if r["class"] == name]
        good, missed = verdicts.count("good"), verdicts.count("miss")
        exact = good / (good + missed)
        labels = f'{{class={json.dumps(name)}, tier="main", window="28d"}}'
        [ruled] = prometheus.values(f"class:llm_slo_attainment:ratio{labels}", end)
        [count] = prometheus.values(
            f"sum(class:llm_slo_requests:increase{labels})", end
        )
        text = f"attainment of {name}: {ruled:.2%} of {count:.0f} by the rules"
        text += f", {exact:.2%} of {len(verdicts)} in the logs"
        yield text, abs(ruled - exact) <= 0.01 and 0.05 < exact < 0.95

    for tenant in sorted(set(TENANTS)):
        own = [
            r
            for r in records
            if (r["class"], r["labels"]["tenant"]) == ("chat", tenant)
        ]
        misses = sum(r["verdict"] == "miss" for r in own)
        labels = f'class="chat", tier="main", window="28d", tenant={json.dumps(tenant)}'
        series = f'class_tenant:llm_slo_requests:increase{{{labels}, verdict="miss"}}'
        [count] = prometheus.values(series, end)
        text = f"misses of {tenant}: {count:.0f} by the rules, {misses} in the logs"
        yield text, abs(count - misses) <= 0.01 * len(own) < misses


def check_quantiles(
    prometheus: Prometheus, dashboard: Dashboard, records: list[Record], end: float
) -> Findings:
    queries = list(dashboard.queries({"class": ["chat"]}, WHOLE_RUN))
    for key, panel in P99_PANELS.items():
        times = sorted(r[key] for r in records if r["class"] == "chat" and key in r)
        exact = times[math.ceil(0.99 * len(times)) - 1]
        [query] = [q for q in queries if (q.panel, q.legend) == (panel, P99)]
        [seconds] = prometheus.values(query.text, end)
        error = seconds * 1000 / exact - 1
        text = f"p99 of {key}: {seconds * 1000:.1f} from the buckets"
        yield f"{text}, {exact:.1f} in the logs ({error:+.1%})", abs(error) <= 0.05


def check_panels(prometheus: Prometheus, dashboard: Dashboard, end: float) -> Findings:
    menus = {
        "class": CLASSES,
        "model": MODELS,
        "namespace": ["prod"],
        "tenant": TENANTS,
        "backend": BACKENDS,
    }
    for name, expected in menus.items():
        offered = dashboard.menu(name, prometheus)
        yield f"menu {name}: {offered}", set(offered) - {"unknown"} == set(expected)

    choices: list[Choice] = [
        {"class": ["chat"]},
        {"class": ["chat"], "model": MODELS[-1:], "namespace": ["prod"]},
        {"class": CLASSES[-1:], "model": MODELS[-2:]},
        {"class": ["chat"], "tenant": TENANTS[-1:], "backend": BACKENDS[-1:]},
    ]
    for choice in choices:
        # The replicas have no admission control. admission-panels.sh tries those.
        every = dashboard.queries(choice, "30s")
        queries, empty = [q for q in every if not q.panel.startswith("Admission")], []
        for query in queries:
            start = end if query.instant else end - 60
            if not any(map(math.isfinite, prometheus.history(query.text, start, end))):
                empty.append(f"{query.panel}: {query.legend}")
        yield (
            f"{len(queries)} queries with {choice}; without data: {empty}",
            bool(queries) and not empty,
        )


def check(prometheus: Prometheus, folder: Path) -> None:
    end = float((folder / "end").read_text())
    logs = [path.read_text(encoding="utf-8") for path in folder.glob("records-*.jsonl")]
    lines = [json.loads(line) for log in logs for line in log.splitlines()]
    records = [line for line in lines if "verdict" in line]
    dashboard = Dashboard(folder / "dashboard.json")
    findings = [
        (f"record logs: {len(logs)}", len(logs) == 3),
        *check_rules(prometheus, records, end),
        *check_quantiles(prometheus, dashboard, records, end),
        *check_panels(prometheus, dashboard, end),
    ]
    for text, is_right in findings:
        print("ok    " if is_right else "FAILED", text)
    if not all(is_right for _, is_right in findings):
        raise SystemExit(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prometheus", type=Prometheus, required=True)
    parser.add_argument("--folder", type=Path, required=True)
    steps = ["await-scrapes", "await-requests", "await-quiet", "check"]
    parser.add_argument("step", choices=steps)
    parser.add_argument("count", type=int, nargs="?")
    args = parser.parse_args()
    prometheus: Prometheus = args.prometheus

    if args.step == "await-scrapes":
        scrapes = 'count_over_time(llm_slo_target_ratio{class="chat", tier="main"}[1m])'
        prometheus.wait_for(f"count({scrapes} > 6) == 3")
    elif args.step == "await-requests":
        prometheus.wait_for(f"sum(llm_requests_total) >= {args.count}")
    elif args.step == "await-quiet":
        steps_of_late = "max_over_time(class:llm_slo_requests:step[9s])"
        end = prometheus.wait_for(f"max({steps_of_late}) == 0 and min(up) == 1")
        (args.folder / "end").write_text(str(end))
    else:
        check(prometheus, args.folder)


if __name__ == "__main__":
    main()
