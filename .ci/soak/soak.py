"""Plays both the clients and the server around a gateway, and checks its books afterwards.

Usage: soak.py GATEWAY_BINARY SCRATCH_FOLDER SECONDS

The two ends of a request wait for each other before a fault, so that every request has exactly one
right outcome and token count, however slow the machine is.
"""

import asyncio
import contextlib
import itertools
import json
import random
import re
import socket
import statistics
import struct
import sys
import time
import urllib.request
import zlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

CLIENTS = 48
MAX_GROWTH_KIB = 2048
CONFIG = '[class.chat]\nttft = "1s"\nmax_gap = "1s"\n'
STALL_SECONDS = 2.5

OUTCOMES = {
    "clean": "completed",
    "gzip": "completed",
    "stall": "completed",
    "close on the end marker": "completed",
    "cut": "cut_off",
    "reset": "failed",
    "reset before the head": "failed",
    "error event": "failed",
    "hang up": "cancelled",
    "hang up before the head": "cancelled",
    "hang up in mid-upload": "cancelled",
    "html": "unreadable",
    "400": "invalid",
    "429": "rejected",
    "500": "failed",
    "504": "timed_out",
}
WITHOUT_TOKENS = re.compile(r"head|upload|html|\d")

# A token, and the ending, in each of three formats.
DIALECTS = [
    (
        'data: {"choices":[{"index":0,"delta":{"content":"TEXT"}}]}\n\n',
        'data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n',
    ),
    (
        'event: x\ndata: {"type":"content_block_delta","delta":{"text":"TEXT"}}\n\n',
        'data: {"type":"message_stop"}\n\n',
    ),
    ('{"model":"m","response":"TEXT","done":false}\n', '{"model":"m","done":true}\n'),
]


@dataclass
class Plan:
    fault: str
    tokens: int
    dialect: tuple[str, str]
    rng: random.Random
    has_arrived: asyncio.Event = field(default_factory=asyncio.Event)
    client_has_tokens: asyncio.Event = field(default_factory=asyncio.Event)


open_plans: dict[str, Plan] = {}
expected: dict[str, tuple[str, int]] = {}


def reset(writer: asyncio.StreamWriter) -> None:
    linger = struct.pack("ii", 1, 0)
    writer.get_extra_info("socket").setsockopt(
        socket.SOL_SOCKET, socket.SO_LINGER, linger
    )
    writer.transport.abort()


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        name = re.search(rb"x-request-id: (\w+)", await reader.readuntil(b"\r\n\r\n"))
        assert name is not None
        plan = open_plans[name[1].decode()]
        if plan.fault != "hang up in mid-upload":
            await reader.readuntil(b"}")
        plan.has_arrived.set()
        if plan.fault == "reset before the head":
            reset(writer)
        elif plan.fault in ("hang up before the head", "hang up in mid-upload"):
            await reader.read()
        else:
            await answer(plan, reader, writer)


async def answer(
    plan: Plan, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    status = plan.fault if plan.fault.isdigit() else "200"
    gzip = zlib.compressobj(wbits=31) if plan.fault == "gzip" else None
    encoding = "content-encoding: gzip\r\n" if gzip else ""
    head = f"HTTP/1.1 {status} X\r\nconnection: close\r\ntransfer-encoding: chunked\r\n{encoding}"
    writer.write(f"{head}\r\n".encode())

    async def send(text: str) -> None:
        data = text.encode()
        if gzip:
            data = gzip.compress(data) + gzip.flush(zlib.Z_SYNC_FLUSH)
        split = plan.rng.randrange(len(data))
        for piece in filter(None, (data[:split], data[split:])):
            writer.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        await writer.drain()

    token, ending = plan.dialect
    for _ in range(plan.tokens):
        await asyncio.sleep(plan.rng.uniform(0, 0.1))
        await send(token.replace("TEXT", "é" * plan.rng.randint(1, 9)))
    if plan.fault == "stall":
        await asyncio.sleep(STALL_SECONDS)

    if plan.fault == "reset":
        await plan.client_has_tokens.wait()
        reset(writer)
        return
    if plan.fault == "cut":
        await send(token[: plan.rng.randrange(1, token.index("TEXT"))])
    elif plan.fault == "error event":
        error = '{"error":"out of memory"}\n'
        await send((error if token.startswith("{") else f"data: {error}\n") + ending)
    elif plan.tokens == 0:
        await send("<html>Sorry</html>")
    elif plan.fault != "hang up":
        await send(ending)
    if plan.fault in ("hang up", "close on the end marker"):
        await reader.read()
    else:
        writer.write(b"0\r\n\r\n")


async def call(port: int, name: str, plan: Plan) -> None:
    body = json.dumps({"model": f"model-{plan.rng.randrange(1000)}", "stream": True})
    head = f"POST /chat HTTP/1.1\r\nhost: x\r\nx-request-id: {name}\r\nconnection: close\r\n"
    sent = body[:9] if plan.fault == "hang up in mid-upload" else body
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    with contextlib.closing(writer):
        writer.write(f"{head}content-length: {len(body)}\r\n\r\n{sent}".encode())
        await plan.has_arrived.wait()
        if plan.fault.startswith("hang up "):
            return
        await reader.readuntil(b"\r\n\r\n")
        if plan.fault in ("hang up", "reset", "close on the end marker"):
            await read_stream(plan, reader)
            plan.client_has_tokens.set()
            if plan.fault != "reset":
                if plan.rng.random() < 0.5:
                    reset(writer)
                return
        with contextlib.suppress(ConnectionError):
            await reader.read()


async def read_stream(plan: Plan, reader: asyncio.StreamReader) -> None:
    """Reads all the tokens, and the ending if the server is to send one."""
    token, ending = (part.encode() for part in plan.dialect)
    last, count = token.split(b"TEXT")[1], plan.tokens
    if plan.fault == "close on the end marker":
        last, count = ending, 1
    received = b""
    while received.count(last) < count:
        size = int(await reader.readline(), 16)
        received += (await reader.readexactly(size + 2))[:-2]


async def keep_calling(port: int, client: int, until: float) -> None:
    rng = random.Random(client)
    for number in itertools.count():
        if time.monotonic() > until:
            return
        name, fault = f"c{client}r{number}", rng.choice(list(OUTCOMES))
        tokens = 0 if WITHOUT_TOKENS.search(fault) else rng.randint(1, 40)
        plan = Plan(fault, tokens, rng.choice(DIALECTS), random.Random(rng.random()))
        open_plans[name], expected[name] = plan, (fault, tokens)
        await asyncio.wait_for(call(port, name, plan), 120)
        del open_plans[name]


def scrape(port: int) -> list[str]:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}/metrics", timeout=60) as page:
        return str(page.read().decode()).splitlines()


def total(page: list[str], name: str, label: str = "") -> int:
    series = [
        line for line in page if line.startswith(f"llm_{name}{{") and label in line
    ]
    assert series, f"no series of {name} {label}"
    return round(sum(float(line.rsplit(" ", 1)[1]) for line in series))


def resident_kib(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0])


def check_books(page: list[str], log: Path) -> None:
    records = [json.loads(line) for line in log.read_text().splitlines()]
    assert sorted(record["id"] for record in records) == sorted(expected), (
        "not one record each"
    )
    for record in records:
        fault, tokens = expected[record["id"]]
        found = (record["outcome"], record["output_tokens"])
        assert found == (OUTCOMES[fault], tokens), (fault, tokens, record)

    outcomes = Counter(OUTCOMES[fault] for fault, _ in expected.values())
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
        == len(expected)
    )
    counts = [tokens for _, tokens in expected.values() if tokens]
    assert total(page, "output_tokens_total") == sum(counts)
    assert total(page, "ttft_seconds_count") == len(counts)
    assert total(page, "gap_seconds_count") == sum(counts) - len(counts)
    late = sum("max_gap" in record.get("failed", []) for record in records)
    assert total(page, "slo_violations_total", 'objective="max_gap"') == late > 0
    print(
        f"{len(expected)} requests, {sum(counts)} tokens: records and counters add up exactly"
    )
    print(dict(outcomes), dict(verdicts))


def check_memory(samples: list[int]) -> None:
    quarter = len(samples) // 4
    warm = statistics.median(samples[quarter : 2 * quarter])
    last = statistics.median(samples[-quarter:])
    print(
        f"resident memory: {warm:.0f} KiB in the second quarter, {last:.0f} KiB in the last"
    )
    assert last - warm < MAX_GROWTH_KIB, samples


async def main(binary: str, scratch: Path, seconds: float) -> None:
    upstream = await asyncio.start_server(serve, "127.0.0.1", 0)
    (scratch / "slo.toml").write_text(CONFIG)
    log = scratch / "records.jsonl"
    flags = {
        "listen": "127.0.0.1:0",
        "upstream": f"http://127.0.0.1:{upstream.sockets[0].getsockname()[1]}",
        "config": scratch / "slo.toml",
        "records": log,
    }
    arguments = [f"--{flag}={value}" for flag, value in flags.items()]
    gateway = await asyncio.create_subprocess_exec(
        binary, *arguments, stdout=asyncio.subprocess.PIPE
    )
    try:
        assert gateway.stdout is not None
        port = int((await gateway.stdout.readline()).rsplit(b":", 1)[1])
        until = time.monotonic() + seconds
        clients = asyncio.gather(
            *(keep_calling(port, client, until) for client in range(CLIENTS))
        )
        samples = []
        while not clients.done():
            await asyncio.wait([clients], timeout=seconds / 60)
            await asyncio.to_thread(scrape, port)
            samples.append(resident_kib(gateway.pid))
        clients.result()

        deadline = time.monotonic() + 60
        while (
            total(page := await asyncio.to_thread(scrape, port), "requests_in_flight")
            > 0
        ):
            assert time.monotonic() < deadline, "requests are still open"
            await asyncio.sleep(1)
        print("open requests: 0")
    finally:
        gateway.terminate()
        await gateway.wait()
    check_books(page, log)
    check_memory(samples)


asyncio.run(main(sys.argv[1], Path(sys.argv[2]), float(sys.argv[3])))
