"""Asks a real model through a measured service, and holds Prometheus against the answers."""

import argparse
import json
import math
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from dashboard import Choice, Dashboard
from http_api import Prometheus

Findings = Iterator[tuple[str, bool]]

REQUESTS = 10
# These services record no stages and do not use goodput-tail.
UNUSED_PANELS = ("Time in each stage", "Stage overruns", "Breaker", "Admission")


def ask(service: str, model: str) -> int:
    """Returns the output tokens that the server reports."""
    body = {
        "model": model,
        "messages": [{"role": "user", "content": "What is the capital of France?"}],
        "temperature": 0,
        "max_tokens": 10,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    request = Request(
        f"http://{service}/v1/chat/completions",
        json.dumps(body).encode(),
        {"content-type": "application/json"},
    )
    with build_opener(ProxyHandler({})).open(request, timeout=600) as reply:
        events = [json.loads(line[5:]) for line in reply if line.startswith(b"data: {")]
    deltas = [choice["delta"] for event in events for choice in event["choices"]]
    answer = "".join(delta.get("content") or "" for delta in deltas)
    assert "Paris" in answer, events
    return int([e["usage"] for e in events if e.get("usage")][-1]["completion_tokens"])


def check_counts(prometheus: Prometheus, tokens: int, end: float) -> Findings:
    for query, expected in [
        ("sum(llm_requests_total)", REQUESTS),
        ('sum(llm_requests_total{outcome="completed"})', REQUESTS),
        ('sum(llm_ttft_seconds_bucket{le="+Inf"})', REQUESTS),
        ("sum(llm_output_tokens_total)", tokens),
    ]:
        found = prometheus.values(query, end)
        yield f"{query} is {found}; the client saw {expected}", found == [expected]


def check_panels(
    prometheus: Prometheus, dashboard: Dashboard, choice: Choice, end: float
) -> Findings:
    queries = dashboard.queries(choice, "10m")
    used = [query for query in queries if not query.panel.startswith(UNUSED_PANELS)]
    empty = [
        f"{query.panel}: {query.legend}"
        for query in used
        if not any(map(math.isfinite, prometheus.values(query.text, end)))
    ]
    text = f"{len(used)} queries with {choice}; without data: {empty}"
    yield text, bool(used) and not empty


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prometheus", type=Prometheus, required=True)
    parser.add_argument("--service", required=True)
    parser.add_argument("--dashboard", type=Path, required=True)
    parser.add_argument("--models", required=True)
    parser.add_argument("label", nargs="?")
    parser.add_argument("values", nargs="*")
    args = parser.parse_args()
    prometheus: Prometheus = args.prometheus
    models, dashboard = args.models.split(","), Dashboard(args.dashboard)

    prometheus.wait_for("count_over_time(llm_slo_target_ratio[1m]) > 5")
    tokens = 0
    for number in range(REQUESTS):
        tokens += ask(args.service, models[number % len(models)])
        # A rate needs a series to be scraped before and after it grows.
        prometheus.wait_for(f"sum(llm_requests_total) > {number}")
    counted = 'sum(class:llm_slo_requests:increase{window="28d"})'
    done = prometheus.wait_for(f"{counted} == {REQUESTS}")
    for name in ["goodput_tokens:rate5m", "slo_budget_remaining:ratio"]:
        prometheus.wait_for(f"timestamp(class:llm_{name}) > {done}")

    choices: list[Choice] = [{"class": ["chat"]}]
    findings = []
    if args.label:
        offered = set(dashboard.menu(args.label, prometheus)) - {"unknown"}
        findings.append((f"menu {args.label}: {offered}", offered == set(args.values)))
        split = f"class_{args.label}:llm_slo_budget_remaining:ratio"
        prometheus.wait_for(f"count(timestamp({split}) > {done}) == {len(args.values)}")
        choices += [{"class": ["chat"], args.label: [value]} for value in args.values]
    end = time.time()
    findings += check_counts(prometheus, tokens, end)
    for choice in choices:
        findings += check_panels(prometheus, dashboard, choice, end)

    for text, is_right in findings:
        print("ok    " if is_right else "FAILED", text)
    if not all(is_right for _, is_right in findings):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
