"""Sends requests that miss, and follows the dashboard's exemplars to their spans."""

import json
import secrets
import sys
import time
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from dashboard import Dashboard
from http_api import Prometheus
from prometheus_client.openmetrics.parser import text_string_to_metric_families

Span = dict[str, Any]

HANG_SECONDS = 3.0
# For a busy machine to notice that the client has left.
SLACK_SECONDS = 0.3
BODY = json.dumps({"model": 'a "model" # {\\', "stream": True})
FAILED = {"late": "ttft", "fail": "completion", "hang": "max_gap"}

scratch, prometheus = Path(sys.argv[1]), Prometheus(sys.argv[2])
service, proxy, *pages = sys.argv[3:]


def expect(what: str, holds: object) -> None:
    if not holds:
        raise SystemExit(f"not so: {what}")
    print(f"ok: {what}")


def wait_until(what: str, holds: Callable[[], object]) -> None:
    deadline = time.time() + 60
    while not holds():
        if time.time() > deadline:
            raise SystemExit(f"gave up waiting until {what}")
        time.sleep(0.05)


def lines(name: str) -> list[Any]:
    return [json.loads(it) for it in (scratch / name).read_text().split("\n")[:-1]]


def request_spans() -> dict[str, Span]:
    """By trace: the proxy sends a call again if its question for counts may have failed it."""
    spans = lines("spans.jsonl")
    return {span["trace"]: span for span in spans if span["name"] == "llm_request"}


def exemplars(query: str) -> set[tuple[str, str, str]]:
    """Each one's job, the objective of its series and its trace id."""
    return {
        (labels["job"], labels.get("objective", ""), it["labels"]["trace_id"])
        for series in prometheus.get("query_exemplars", query=query)
        for labels in [series["seriesLabels"]]
        for it in series["exemplars"]
    }


def traces_of(job: str) -> set[str]:
    return {it[2] for it in exemplars(f'llm_slo_requests_total{{job="{job}"}}')}


def send(address: str, script: str, jobs: list[str], traceparent: str = "") -> float:
    """Stays until Prometheus has a new exemplar of each job. Gives how long that took."""
    before = {job: traces_of(job) for job in jobs}
    headers = {"x-script": script, "content-type": "application/json"}
    headers |= {"traceparent": traceparent} if traceparent else {}
    connection, started = HTTPConnection(address, timeout=60), time.time()
    connection.request("POST", "/v1/chat/completions", BODY, headers)
    response = connection.getresponse()
    if script != "hang":
        response.read()
    wait_until(
        f"{jobs} have an exemplar of {script}",
        lambda: all(traces_of(job) > before[job] for job in jobs),
    )
    if script == "hang":
        time.sleep(max(0, started + HANG_SECONDS - time.time()))
    response.close()
    connection.close()
    return time.time() - started


def check_hang(span: Span, took: float) -> None:
    lasted = span["end"] - span["start"]
    expect(
        f"the span of a hang of {took:.3f} s lasts {lasted:.3f} s",
        abs(lasted - took) < SLACK_SECONDS,
    )
    found = span["events"]["miss while open"] - span["start"]
    expect(f"it has the event of its miss, at {found:.3f} s", 1 < found < lasted)
    others = {it["id"]: it for it in lines("spans.jsonl")}
    expect("it is a child of the server's", others[span["parent"]]["name"] == "server")
    stages = {it["name"]: it for it in others.values() if it["parent"] == span["id"]}
    queue, prefill = stages["queue"], stages["prefill (reported)"]
    expect(
        "its stages are beneath it",
        0.02 <= queue["end"] - queue["start"] < 1
        and prefill["fields"]["duration_ms"] == 7,
    )


def check_pages() -> None:
    for address in pages:
        connection = HTTPConnection(address, timeout=60)
        accept = {"accept": "application/openmetrics-text"}
        connection.request("GET", "/metrics", headers=accept)
        page = connection.getresponse().read().decode()
        families = list(text_string_to_metric_families(page))  # type: ignore[no-untyped-call]
        expect(f"the reference parser reads {len(families)} families", families)

    def series(job: str) -> set[str]:
        found = prometheus.get("query", query=f'{{job="{job}"}}')["result"]
        names = ({**it["metric"], "job": "", "instance": ""} for it in found)
        return {json.dumps(name, sort_keys=True) for name in names}

    wait_until("the formats agree", lambda: series("install") == series("text"))
    own = [name for name in series("install") if '"own_' in name]
    expect(
        f"both formats give the same {len(series('text'))} series, {len(own)} of them the service's",
        any('"own_logins"' in name for name in own),
    )


def main() -> None:
    prometheus.wait_for("sum(up) == 4")
    jobs, sent = ["install", "collector"], []
    send(service, "good", [])
    hangs = [send(service, "hang", jobs)]
    send(service, "late", jobs)
    send(service, "fail", jobs, f"00-{'0' * 32}-{'1' * 16}-01")
    send(proxy, "fail", [], f"00-{secrets.token_hex(16)}-{'1' * 16}-00")
    for script in FAILED:
        sent.append(secrets.token_hex(16))
        took = send(proxy, script, [*jobs, "proxy"], f"00-{sent[-1]}-{'1' * 16}-01")
        hangs += [took] if script == "hang" else []
    # The request that was not sampled has none.
    wait_until("the spans have come", lambda: len(request_spans()) == 7)
    spans = request_spans()
    verdicts = {trace: span["fields"]["verdict"] for trace, span in spans.items()}
    misses = {trace for trace, verdict in verdicts.items() if verdict == "miss"}

    for job in jobs:
        expect(
            f"the exemplars of {job} are the 6 traces whose span says miss",
            traces_of(job) == misses and len(misses) == 6,
        )
    expect("those of the proxy are the 3 sampled ones", traces_of("proxy") == set(sent))
    logged = {it.get("trace_id") for it in lines("requests.jsonl")}
    expect("its records have their ids", logged > set(sent) and misses > set(sent))
    expect("no span is an error", not any(span["status"] for span in spans.values()))

    dashboard = Dashboard(scratch / "dashboard.json")
    targets = (it for panel in dashboard.panels for it in panel.get("targets", []))
    [query] = [target["expr"] for target in targets if target["exemplar"]]
    shown = exemplars(dashboard.fill(query, {"class": ["chat"]}, "1m"))
    expect(
        f"each of the dashboard's {len(shown)} exemplars leads to a span that failed its objective",
        {trace for _, _, trace in shown} == misses
        and all(it in spans[trace]["fields"]["failed"] for _, it, trace in shown),
    )

    hung = [it for it in spans.values() if "max_gap" in it["fields"].get("failed", "")]
    for span, took in zip(hung, hangs, strict=True):
        check_hang(span, took)
    check_pages()


main()
