"""Makes up the services' requests, and holds the dashboard against their true percentiles."""

import argparse
import json
import math
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from dashboard import Dashboard, Query
from http_api import Prometheus

Request = dict[str, Any]
# A line of the report, and whether it is as it should be.
Findings = Iterator[tuple[str, bool]]

STOCK = ["install", "axum-prometheus", "service-wide-buckets"]
OWN = "own-buckets"
WORST_REPLICA = "worst replica, whole class"
# The services do not use goodput-tail.
UNUSED_PANELS = ("Breaker", "Admission")
EMBEDDING_PANELS = ("Goodput", "Attainment", "Burn rate", "Budget", "Outcomes")


def made_up_requests() -> Iterator[Request]:
    chance = random.Random(1)
    for _ in range(200):
        ttft, pace = chance.randint(100_000, 1_310_000), chance.uniform(10_000, 35_000)
        count = chance.randint(60, 140)
        gaps = [round(pace * chance.uniform(0.2, 1.8)) for _ in range(count - 1)]
        yield {
            "input_tokens": chance.randint(200, 4000),
            "queue_us": ttft // 4,
            "tokens_us": list(accumulate([ttft, *gaps])),
        }


def samples_by_panel(requests: list[Request]) -> dict[str, list[float]]:
    samples: dict[str, list[float]] = defaultdict(list)
    for request in requests:
        times = [micros / 1e6 for micros in request["tokens_us"]]
        gaps = [later - earlier for earlier, later in pairwise(times)]
        for panel, values in {
            "Time to first token": times[:1],
            "Time to first token by backend": times[:1],
            "Time per output token": [sum(gaps) / len(gaps)],
            "Gap between chunks": gaps,
            "Longest gap": [max(gaps)],
            "Time to last token": times[-1:],
            "End to end": times[-1:],
            "Time in each stage": [request["queue_us"] / 1e6],
            "Prompt growth": [request["input_tokens"]],
            "Answer length": [len(times)],
        }.items():
            samples[panel] += values
    return {panel: sorted(values) for panel, values in samples.items()}


def check_data(prometheus: Prometheus, queries: list[Query], end: float) -> Findings:
    empty = [
        f"{query.panel}: {query.legend}"
        for query in queries
        if not any(map(math.isfinite, prometheus.values(query.text, end)))
    ]
    yield f"{len(queries)} queries; without data: {empty}", bool(queries) and not empty


def check_percentiles(
    prometheus: Prometheus,
    queries: list[Query],
    samples: dict[str, list[float]],
    source: str,
    end: float,
) -> Findings:
    sources, errors = set(), {}
    for query in queries:
        if percentile := re.search(r"\bp(\d\d)\b", query.legend):
            values = samples[query.panel]
            exact = values[math.ceil(len(values) * int(percentile[1]) / 100) - 1]
            [line] = prometheus.get("query", query=query.text, time=end)["result"]
            sources.add(line["metric"]["measured_on"])
            errors[query.panel, percentile[0]] = float(line["value"][1]) / exact - 1
    yield f"the legends say {sources}", sources == {source}
    if source != WORST_REPLICA:
        # fleet.sh holds the buckets against the truth.
        return

    has_all = {panel for panel, _ in errors} == set(samples)
    worst = max(errors, key=lambda key: abs(errors[key]))
    text = f"of {len(errors)} percentiles the worst is {worst}: {errors[worst]:+.1%}"
    yield text, has_all and all(abs(error) <= 0.1 for error in errors.values())


def check(prometheus: Prometheus, folder: Path) -> Findings:
    dashboard = Dashboard(folder / "dashboard.json")
    samples = samples_by_panel(json.loads((folder / "requests.json").read_text()))
    # The embeddings come one a round, so they are the last to have `min_samples`.
    budgets = "count(class:llm_slo_budget_remaining:ratio)"
    end = prometheus.wait_for(f"{budgets} == {2 * len([*STOCK, OWN])} and min(up) == 1")

    classes = dashboard.menu("class", prometheus)
    yield f"menu class: {classes}", classes == ["chat", "embedding"]
    # In the last, only one of two replicas has the monitor's buckets.
    for jobs in [*([job] for job in STOCK), [OWN], [OWN, STOCK[-1]]]:
        chat, embedding = (
            list(dashboard.queries({"class": [name], "job": jobs}, "5m"))
            for name in classes
        )
        used = [q for q in chat if not q.panel.startswith(UNUSED_PANELS)]
        used += [q for q in embedding if q.panel.startswith(EMBEDDING_PANELS)]
        source = "fleet" if jobs == [OWN] else WORST_REPLICA
        for text, is_right in [
            *check_data(prometheus, used, end),
            *check_percentiles(prometheus, chat, samples, source, end),
        ]:
            yield f"{' and '.join(jobs)}: {text}", is_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("step", choices=["write-requests", "check"])
    parser.add_argument("prometheus", type=Prometheus, nargs="?")
    args = parser.parse_args()
    if args.step == "write-requests":
        (args.folder / "requests.json").write_text(json.dumps([*made_up_requests()]))
        return

    findings = list(check(args.prometheus, args.folder))
    for text, is_right in findings:
        print("ok    " if is_right else "FAILED", text)
    if not all(is_right for _, is_right in findings):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
