"""Sends the same seeded calls directly and through the proxy, and compares what comes back.

Usage: differential.py uvicorn|llama DIRECT_PORT PROXY_PORT RECORDS_FILE
"""

import contextlib
import gzip
import json
import random
import re
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any

import zstandard
from record_log import record_of

SERVER, RECORDS = sys.argv[1], Path(sys.argv[4])
DIRECT_PORT, PROXY_PORT = int(sys.argv[2]), int(sys.argv[3])
SEEDED = random.Random(7)
WORDS = ["river", "stone", "window", "seven", "morning", "blue"]
# What a server makes anew for each call. The names of the timings stay.
UNSTABLE = re.compile(
    rb'"(id|created|\w+_ms|\w+_per_second)":("[^"]*"|[-+.\w]+)',
)


@dataclass
class Call:
    fields: dict[str, Any] = field(default_factory=dict)
    padding: int = 0
    key: str = "right"
    coding: str | None = None
    is_chunked: bool = False
    is_read_slowly: bool = False
    pause_before: float = 0

    def body(self) -> bytes:
        prompt = " ".join(SEEDED.choices(WORDS, k=5))
        request = {
            "model": "small",
            "messages": [{"role": "user", "content": prompt}],
            "metadata": {"padding": "a" * self.padding},
            "stream": SEEDED.random() < 0.6,
            "max_tokens": SEEDED.randint(1, 6),
            "temperature": 0,
            "cache_prompt": False,
        }
        text = json.dumps(request | self.fields).encode()
        if self.coding == "zstd":
            return zstandard.compress(text)
        return gzip.compress(text) if self.coding == "gzip" else text


def exchange(port: int, call: Call, body: bytes, name: str) -> tuple[int, bytes]:
    """Writes the whole body before it reads anything."""
    headers = {"authorization": f"Bearer {call.key}", "x-request-id": name}
    headers["content-type"] = "application/json"
    if call.coding:
        headers["content-encoding"] = call.coding
    with contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=120)) as client:
        # A server may close on a body that it has refused. The proxy must not.
        tolerated = [ConnectionError] if port == DIRECT_PORT else []
        with contextlib.suppress(*tolerated):
            sent = iter([body[:9], body[9:]]) if call.is_chunked else body
            client.request("POST", "/v1/chat/completions", sent, headers)
        response = HTTPResponse(client.sock)
        response.begin()
        pieces = []
        while piece := response.read(1 << 16 if call.is_read_slowly else None):
            pieces.append(piece)
            time.sleep(0.02 * call.is_read_slowly)
        return response.status, UNSTABLE.sub(rb"\1", b"".join(pieces))


def calls() -> list[Call]:
    asking = {"stream": True, "stream_options": {"include_usage": True}}
    mixed = [
        Call(),
        Call(),
        Call(asking),
        Call(is_chunked=True),
        Call(padding=3_000_000),
        Call(key="wrong"),
        Call(key="wrong", padding=4_000_000),
        Call(coding="gzip"),
        Call(coding="zstd", padding=100_000),
        Call(is_read_slowly=True),
    ]
    if SERVER == "llama":
        mixed = 3 * [*mixed, Call({"messages": 7})]
        return SEEDED.sample(mixed, len(mixed))
    mixed = 8 * [*mixed, Call(padding=12_000_000), Call(padding=20_000_000)]
    mixed += [
        Call({"stream": False, "max_tokens": 2_000_000}, is_read_slowly=True),
        Call({"stream": True, "max_tokens": 50_000}, is_read_slowly=True),
    ]
    # These come just as uvicorn closes the connection that the proxy has kept.
    racing = [Call(pause_before=1 + millis / 1000) for millis in range(-12, 3, 2)]
    strict = Call({"model": "strict", "stream": True})
    return [*SEEDED.sample(mixed, len(mixed)), *racing, strict, strict, Call()]


statuses: Counter[int] = Counter()
expected = {}
for number, call in enumerate(calls()):
    name, body = f"call-{number}", call.body()
    direct = exchange(DIRECT_PORT, call, body, name)
    time.sleep(call.pause_before)
    proxied = exchange(PROXY_PORT, call, body, name)
    assert direct == proxied, (call, str(direct)[-900:], str(proxied)[-900:])
    statuses[direct[0]] += 1
    expected[name] = (direct[0], call)

for name, (status, call) in expected.items():
    record = record_of(RECORDS, name)
    outcome = {2: "completed", 4: "invalid", 5: "failed"}[status // 100]
    assert (record["status"], record["outcome"]) == (status, outcome), (call, record)
    assert status != 200 or "target_tokens" in record, (call, record)
assert statuses[200] and statuses[401], statuses
print(f"ok: {SERVER} answers alike with and without the proxy: {dict(statuses)}")
