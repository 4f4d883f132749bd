"""What the proxy counted and logged, against what was played."""

import json
import statistics
import urllib.request
from collections import Counter
from pathlib import Path

from faults import OUTCOMES, expected

MAX_GROWTH_KIB = 2048


def scrape(port: int) -> list[str]:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}/metrics", timeout=60) as page:
        return str(page.read().decode()).splitlines()


def total(page: list[str], name: str, label: str = "") -> int:
    """Of the class `chat`, whose requests have all ended at the last scrape."""
    named = [line for line in page if line.startswith(f"llm_{name}{{")]
    series = [line for line in named if 'class="chat"' in line and label in line]
    assert series, f"no series of {name} {label}"
    return round(sum(float(line.rsplit(" ", 1)[1]) for line in series))


def resident_kib(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0])


def check_books(page: list[str], log: Path) -> None:
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    records = [line for line in lines if "verdict" in line]
    assert sorted(record["id"] for record in records) == sorted(expected), (
        "not one record each"
    )
    for record in records:
        fault, tokens = expected[record["id"]]
        found = (record["outcome"], record["output_tokens"])
        assert found == (OUTCOMES[fault], tokens), (fault, tokens, record)

    records = [record for record in records if record["class"] == "chat"]
    outcomes = Counter(record["outcome"] for record in records)
    for outcome, count in outcomes.items():
        assert total(page, "requests_total", f'outcome="{outcome}"') == count, outcome
    verdicts = Counter(record["verdict"] for record in records)
    for verdict, count in verdicts.items():
        assert total(page, "slo_requests_total", f'verdict="{verdict}"') == count, (
            verdict
        )
    assert (
        total(page, "requests_total")
        == total(page, "slo_requests_total")
        == len(records)
    )
    tenants = Counter(record["labels"]["tenant"] for record in records)
    for tenant, count in tenants.items():
        assert total(page, "requests_total", f'tenant="{tenant}"') == count, tenant
    counts = [record["output_tokens"] for record in records if record["output_tokens"]]
    assert total(page, "output_tokens_total") == sum(counts)
    assert total(page, "ttft_seconds_count") == len(counts)
    assert total(page, "gap_seconds_count") == sum(counts) - len(counts)
    late = sum("max_gap" in record.get("failed", []) for record in records)
    assert total(page, "slo_violations_total", 'objective="max_gap"') == late > 0
    print(
        f"{len(records)} requests, {sum(counts)} tokens: records and counters add up exactly"
    )
    print(dict(outcomes), dict(verdicts))
    print(f"{len(expected) - len(records)} more were cut off at the drain's deadline")


def check_memory(samples: list[int]) -> None:
    quarter = len(samples) // 4
    warm = statistics.median(samples[quarter : 2 * quarter])
    last = statistics.median(samples[-quarter:])
    print(
        f"resident memory: {warm:.0f} KiB in the second quarter, {last:.0f} KiB in the last"
    )
    assert last - warm < MAX_GROWTH_KIB, samples
