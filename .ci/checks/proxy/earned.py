"""Checks the default verdicts against what the SDKs saw, and then kills the server.

Usage: earned.py PROXY_URL RECORDS_FILE SERVER_PID
"""

import contextlib
import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import anthropic
import openai
from record_log import record_of

PROXY, RECORDS, SERVER_PID = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
OPENAI = openai.OpenAI(base_url=f"{PROXY}/v1", api_key="right", max_retries=0)
ANTHROPIC = anthropic.Anthropic(base_url=PROXY, api_key="right", max_retries=0)
# The limits of the chat preset, in seconds.
TTFT, TPOT, MAX_GAP = 1.0, 0.04, 5.0

QUESTION = "What is the weather in Paris?"
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
CHAT = {"messages": [{"role": "user", "content": QUESTION}], "max_tokens": 32}
OPENAI_TOOLS = [
    {"type": "function", "function": {"name": "weather", "parameters": CITY}}
]
ANTHROPIC_TOOLS = [{"name": "weather", "input_schema": CITY}]

Api = tuple[Callable[..., Any], dict[str, Any]]
GENERATING: dict[str, Api] = {
    "chat": (OPENAI.chat.completions.create, CHAT),
    "chat-tools": (OPENAI.chat.completions.create, CHAT | {"tools": OPENAI_TOOLS}),
    "completions": (
        OPENAI.completions.create,
        {"prompt": "One, two,", "max_tokens": 32},
    ),
    "responses": (
        OPENAI.responses.create,
        {"input": QUESTION, "max_output_tokens": 32},
    ),
    "messages": (ANTHROPIC.messages.create, CHAT),
    "messages-tools": (ANTHROPIC.messages.create, CHAT | {"tools": ANTHROPIC_TOOLS}),
}
CALLS: dict[str, Api] = {
    f"{name}-{'streamed' if stream else 'whole'}": (create, fields | {"stream": stream})
    for name, (create, fields) in GENERATING.items()
    for stream in (True, False)
} | {"embeddings": (OPENAI.embeddings.create, {"input": [QUESTION, "Rain."]})}


def call(name: str, api: Api) -> tuple[float, str]:
    """Gives the seconds that it took, and all that it returned."""
    (create, fields), began = api, time.monotonic()
    answer = create(
        model="small",
        extra_headers={"x-request-id": name},
        extra_body={"temperature": 0},
        **fields,
    )
    parts: Iterable[object] = answer if fields.get("stream") else [answer]
    text = "".join(map(repr, parts))
    return time.monotonic() - began, text


def healthy() -> None:
    verdicts: Counter[str] = Counter()
    for name, api in CALLS.items():
        took, text = call(name, api)
        assert "tools" not in name or "name='weather'" in text, text
        record = record_of(RECORDS, name)
        assert record["outcome"] == "completed", record
        # A tool call's count has hidden tokens, so a pace near the limit cannot be judged.
        best, worst = record.get("tpot_least_ms", 0), record.get("tpot_most_ms", 0)
        undecided = best <= TPOT * 1000 < worst
        allowed = ("miss", "unjudged") if undecided else ("miss", "good")
        assert record["verdict"] in allowed, record
        verdicts[record["verdict"]] += 1
        # A slow machine earns misses, but then the client must have waited that long too.
        decoding = TPOT * (record.get("output_tokens", 1) - 1)
        least = {"e2e": TTFT + decoding}
        if api[1].get("stream"):
            least = {"ttft": TTFT, "max_gap": MAX_GAP}
            least["tpot"] = record["ttft_ms"] / 1000 + TPOT * (record["chunks"] - 1)
        for objective in record.get("failed", []):
            assert took > least[objective], (took, record)
        assert name == "embeddings" or record["tokens_reported"], record
    print(f"ok: a healthy server has no miss that it did not earn: {dict(verdicts)}")


def killed() -> None:
    errors = (openai.APIError, anthropic.APIError)
    with contextlib.suppress(Exception):
        for _ in OPENAI.completions.create(
            model="small",
            prompt=QUESTION,
            max_tokens=1900,
            stream=True,
            extra_headers={"x-request-id": "open"},
            extra_body={"ignore_eos": True},
        ):
            os.kill(SERVER_PID, signal.SIGKILL)
    for name, api in CALLS.items():
        with contextlib.suppress(*errors):
            call(f"dead-{name}", api)
    names = ["open", *(f"dead-{name}" for name in CALLS)]
    for name in names:
        assert (record := record_of(RECORDS, name))["verdict"] == "miss", record
    print(f"ok: a killed server has nothing but misses: {len(names)}")


healthy()
killed()
