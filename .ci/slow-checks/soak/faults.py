"""Both ends of a request, each playing its part of one fault.

The two ends wait for each other before a fault, so that every request has exactly one right outcome
and token count, however slow the machine is.
"""

import asyncio
import contextlib
import json
import random
import re
import socket
import struct
import zlib
from dataclasses import dataclass, field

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
    "html": "failed",
    "plain text": "unreadable",
    "400": "invalid",
    "429": "rejected",
    "500": "failed",
    "504": "timed_out",
    "silence": "timed_out",
    "end in the drain": "completed",
    "outlast the drain": "cut_off",
}
HEADERS = {"gzip": "content-encoding: gzip\r\n", "html": "content-type: text/html\r\n"}
WITHOUT_TOKENS = re.compile(r"head|upload|html|plain|\d")

# A token, and the ending, in each of three formats.
DIALECTS = [
    (
        'data: {"choices":[{"index":0,"delta":{"content":"TEXT"}}]}\n\n',
        'data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n',
    ),
    (
        'event: x\ndata: {"type":"content_block_delta","delta":{"text":"TEXT"}}\n\n',
        (
            'data: {"type":"message_delta","delta":{"stop_reason":"end_turn"}}\n\n'
            'data: {"type":"message_stop"}\n\n'
        ),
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
is_draining = asyncio.Event()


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
        await reader.readuntil(b"}")
        plan.has_arrived.set()
        if plan.fault == "reset before the head":
            reset(writer)
        elif plan.fault == "hang up before the head":
            await reader.read()
        else:
            await answer(plan, reader, writer)


async def answer(
    plan: Plan, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    status = plan.fault if plan.fault.isdigit() else "200"
    gzip = zlib.compressobj(wbits=31) if plan.fault == "gzip" else None
    head = f"HTTP/1.1 {status} X\r\nconnection: close\r\ntransfer-encoding: chunked\r\n"
    writer.write(f"{head}{HEADERS.get(plan.fault, '')}\r\n".encode())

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
    elif plan.fault == "end in the drain":
        await is_draining.wait()
    elif plan.fault in ("silence", "outlast the drain"):
        await reader.read()
        return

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
        await send("<html>Sorry</html>" if plan.fault == "html" else "Sorry, not now")
    elif plan.fault != "hang up":
        await send(ending)
    if plan.fault in ("hang up", "close on the end marker"):
        await reader.read()
    else:
        writer.write(b"0\r\n\r\n")


async def call(port: int, name: str, plan: Plan) -> None:
    body = json.dumps({"model": f"model-{plan.rng.randrange(1000)}", "stream": True})
    head = f"POST /v1/chat/completions HTTP/1.1\r\nx-request-id: {name}\r\n"
    head += f"host: x\r\nconnection: close\r\nx-tenant: t{plan.rng.randrange(3)}\r\n"
    if plan.fault == "outlast the drain":
        head += "x-class: left\r\n"
    head += f"content-length: {len(body)}\r\n"
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    with contextlib.closing(writer):
        if plan.fault == "hang up in mid-upload":
            # The proxy holds a body until it is whole, so the server never hears of this one.
            writer.write(f"{head}expect: 100-continue\r\n\r\n".encode())
            await reader.readuntil(b"100 Continue\r\n\r\n")
            writer.write(body[:9].encode())
            return
        writer.write(f"{head}\r\n{body}".encode())
        await plan.has_arrived.wait()
        if plan.fault.startswith("hang up "):
            return
        await reader.readuntil(b"\r\n\r\n")
        if plan.fault.endswith("drain"):
            await read_stream(plan, reader)
            plan.client_has_tokens.set()
        elif plan.fault in ("hang up", "reset", "close on the end marker"):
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


def new_plan(name: str, fault: str, rng: random.Random) -> Plan:
    tokens = 0 if WITHOUT_TOKENS.search(fault) else rng.randint(1, 40)
    plan = Plan(fault, tokens, rng.choice(DIALECTS), random.Random(rng.random()))
    open_plans[name], expected[name] = plan, (fault, tokens)
    return plan
