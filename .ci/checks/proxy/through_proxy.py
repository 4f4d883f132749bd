"""Calls llama-server through the proxy, and compares the SDKs, the records and Prometheus.

Usage: through_proxy.py PROXY_URL PROMETHEUS_URL RECORDS_FILE PROXY_PID. It ends by stopping the proxy.
"""

import contextlib
import json
import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from urllib.request import urlopen

import anthropic
import openai
from openai.types.chat import ChatCompletionChunk

PROXY, PROMETHEUS = sys.argv[1], sys.argv[2]
RECORDS, PROXY_PID = Path(sys.argv[3]), int(sys.argv[4])
OPENAI = openai.OpenAI(base_url=f"{PROXY}/v1", api_key="none", max_retries=0)
PROMPT = "Count to fifty."


def eventually(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)


def get(url: str) -> str:
    with urlopen(url, timeout=120) as page:
        return str(page.read().decode())


def records() -> dict[str, dict[str, Any]]:
    whole_lines = RECORDS.read_text().split("\n")[:-1]
    lines = map(json.loads, whole_lines)
    return {line["id"]: line for line in lines if "verdict" in line}


def expect(name: str, **wanted: object) -> None:
    eventually(f"the record of {name}", lambda: name in records())
    record = records()[name]
    assert {key: record.get(key) for key in wanted} == wanted, (wanted, record)


def expect_good(name: str, tokens: int, **wanted: object) -> None:
    expect(name, verdict="good", output_tokens=tokens, tokens_reported=True, **wanted)


def chat(name: str, tokens: int) -> openai.Stream[ChatCompletionChunk]:
    return OPENAI.chat.completions.create(
        model="small",
        messages=[{"role": "user", "content": PROMPT}],
        max_tokens=tokens,
        stream=True,
        extra_headers={"x-request-id": name, "x-tenant": "blue"},
        extra_body={"ignore_eos": True},
    )


def streamed_chat(number: int) -> tuple[str, int, int]:
    name, tokens = f"chat-{number}", 2 + number % 4
    # This would raise at an event of usage alone, which the client has not asked for.
    chunks = sum(bool(event.choices[0].delta.content) for event in chat(name, tokens))
    return name, tokens, chunks


def both_sdks() -> None:
    # With no pause: llama-server closes a connection after a stream, without saying so.
    with ThreadPoolExecutor(2) as pool:
        streams = list(pool.map(streamed_chat, range(12)))
    for name, tokens, chunks in streams:
        expect_good(name, tokens, chunks=chunks, labels={"tenant": "blue"})

    whole = OPENAI.completions.create(model="small", prompt=PROMPT, max_tokens=3)
    assert whole.usage is not None and whole._request_id is not None
    expect_good(whole._request_id, whole.usage.completion_tokens, **{"class": "whole"})

    *_, last = OPENAI.responses.create(
        model="small",
        input=PROMPT,
        max_output_tokens=4,
        stream=True,
        extra_headers={"x-request-id": "responses"},
    )
    assert last.type == "response.completed" and last.response.usage is not None
    expect_good("responses", last.response.usage.output_tokens)

    client = anthropic.Anthropic(base_url=PROXY, api_key="none", max_retries=0)
    with client.messages.stream(
        model="small", messages=[{"role": "user", "content": PROMPT}], max_tokens=4
    ) as stream:
        tokens = stream.get_final_message().usage.output_tokens
        expect_good(stream.response.headers["x-request-id"], tokens)
    print("ok: chat, completions, Responses and Messages have the server's own counts")

    assert [model.id for model in OPENAI.models.list()] == ["small"]
    client.messages.count_tokens(
        model="small", messages=[{"role": "user", "content": PROMPT}]
    )
    assert "llamacpp:" in get(f"{PROXY}/metrics")
    print("ok: the server's other routes and its own /metrics pass through")


def bad_endings() -> None:
    with contextlib.suppress(openai.BadRequestError):
        OPENAI.completions.create(
            model="small",
            prompt="word " * 3000,
            extra_headers={"x-request-id": "too-long"},
        )
    expect("too-long", outcome="invalid", status=400, verdict="excluded")

    with chat("hang-up", 1900) as stream:
        next(event for event in stream if event.choices[0].delta.content)
    expect("hang-up", outcome="cancelled", verdict="miss")

    def slots() -> Any:
        return json.loads(get(f"{PROXY}/slots"))

    eventually("idle slots", lambda: not any(it["is_processing"] for it in slots()))
    decoded = max(it["next_token"][0]["n_decoded"] for it in slots())
    assert decoded < 1000, decoded
    print(f"ok: after a hang-up the server stopped at {decoded} of 1,900 tokens")


def query(text: str, by: str) -> dict[str, float]:
    found = json.loads(get(f"{PROMETHEUS}/api/v1/query?{urlencode({'query': text})}"))
    return {it["metric"][by]: float(it["value"][1]) for it in found["data"]["result"]}


def prometheus_agrees() -> None:
    logged = list(records().values())
    assert len(logged) == 17, "another route was measured"
    tokens: Counter[str] = Counter()
    for record in logged:
        tenant = record.get("labels", {}).get("tenant", "unknown")
        tokens[tenant] += record.get("output_tokens", 0)
    wanted = [
        ("requests", "outcome", Counter(record["outcome"] for record in logged)),
        ("slo_requests", "verdict", Counter(record["verdict"] for record in logged)),
        ("output_tokens", "tenant", tokens),
    ]
    eventually(
        f"Prometheus to have {wanted}",
        lambda: all(
            query(f"sum by ({by}) (llm_{name}_total) > 0", by) == counts
            for name, by, counts in wanted
        ),
    )
    recorded = 'count by (class) ({__name__=~".+:.+", class="chat"})'
    eventually("the recording rules", lambda: "chat" in query(recorded, "class"))
    print(
        f"ok: Prometheus has the outcomes, verdicts and tokens of {len(logged)} records"
    )


def drain() -> None:
    with chat("drained", 30) as stream:
        next(event for event in stream if event.choices[0].delta.content)
        os.kill(PROXY_PID, signal.SIGTERM)
        *_, last = stream
    assert last.choices[0].finish_reason == "length"


both_sdks()
bad_endings()
prometheus_agrees()
drain()
