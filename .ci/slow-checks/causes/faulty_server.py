"""A chat server with one fault. Times are in seconds, and a prompt's words are its tokens."""

import asyncio
import contextlib
import json
import random
from dataclasses import dataclass


@dataclass(frozen=True)
class Fault:
    slots: int = 1000
    # Whether a request that finds no slot gets a 429.
    sheds: bool = False
    step: float = 0.025
    step_per_stream: float = 0.0
    prefill_per_token: float = 0.00005
    # Whether all streams stop while a prompt is read.
    prefill_blocks: bool = False
    # A wait before the engine, for this share of the requests.
    delay: float = 0.0
    delay_share: float = 1.0
    # Whether that wait lasts only from five to ten seconds after the first request.
    is_spell: bool = False
    # Whether the last chunk has the engine's timings, as vLLM gives them.
    timings: bool = False
    # How many events a gateway collects before it sends them on.
    buffer: int = 1
    # A stall in the middle of one stream in six.
    own_stall: float = 0.0
    # These two begin five seconds after the first request.
    freeze: float = 0.0
    is_killed: bool = False


class Server:
    def __init__(self, fault: Fault, seed: int) -> None:
        self.fault = fault
        self.random = random.Random(seed)
        self.slots = asyncio.Semaphore(fault.slots)
        self.streams = 0
        self.blocked_until = 0.0
        self.writers: set[asyncio.StreamWriter] = set()
        self.began_at: float | None = None
        self.loop = asyncio.get_running_loop()

    async def start(self) -> int:
        self.listener = await asyncio.start_server(self.serve, "127.0.0.1", 0)
        return int(self.listener.sockets[0].getsockname()[1])

    def stop(self) -> None:
        self.listener.close()
        for writer in self.writers:
            writer.transport.abort()

    def strike(self) -> None:
        self.block(self.fault.freeze)
        if self.fault.is_killed:
            self.stop()

    def block(self, time: float) -> None:
        self.blocked_until = max(self.blocked_until, self.loop.time()) + time

    async def work(self, time: float) -> None:
        await asyncio.sleep(time)
        while (left := self.blocked_until - self.loop.time()) > 0:
            await asyncio.sleep(left)

    async def serve(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.writers.add(writer)
        with contextlib.suppress(OSError, asyncio.IncompleteReadError):
            head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
            length = head.partition("content-length:")[2].partition("\r")[0]
            body = await reader.readexactly(int(length or 0))
            if not body:
                writer.write(head_of(404))
            elif self.fault.sheds and self.slots.locked():
                writer.write(head_of(429))
            else:
                call = json.loads(body)
                words = sum(len(it["content"].split()) for it in call["messages"])
                await self.answer(words, call["max_tokens"], writer)
        self.writers.discard(writer)
        writer.close()

    async def answer(
        self, prompt: int, tokens: int, writer: asyncio.StreamWriter
    ) -> None:
        fault = self.fault
        if self.began_at is None:
            self.began_at = self.loop.time()
            self.loop.call_later(5, self.strike)
        is_delayed = not fault.is_spell or 5 < self.loop.time() - self.began_at < 10
        if self.random.random() < fault.delay_share and is_delayed:
            await asyncio.sleep(fault.delay)
        stall = fault.own_stall * (self.random.random() < 1 / 6)
        arrived = self.loop.time()
        async with self.slots:
            scheduled = self.loop.time()
            if fault.prefill_blocks:
                self.block(prompt * fault.prefill_per_token)
            await self.work(
                0.02 + (not fault.prefill_blocks) * prompt * fault.prefill_per_token
            )
            metrics = {
                "queue_time_ms": 1e3 * (scheduled - arrived),
                "time_to_first_token_ms": 1e3 * (self.loop.time() - scheduled),
            }
            writer.write(head_of(200))
            held = []
            self.streams += 1
            for token in range(tokens):
                if writer.is_closing():
                    break
                held.append(event({"choices": [{"delta": {"content": " word"}}]}))
                if len(held) == fault.buffer:
                    writer.write(b"".join(held))
                    held.clear()
                step = fault.step + fault.step_per_stream * self.streams
                await self.work(step + stall * (token == tokens // 2))
            self.streams -= 1
        last = {
            "choices": [{"delta": {}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": prompt, "completion_tokens": tokens},
            "metrics": metrics if fault.timings else None,
        }
        writer.write(b"".join([*held, event(last), b"data: [DONE]\n\n"]))


def head_of(status: int) -> bytes:
    headers = "content-type: text/event-stream\r\nconnection: close"
    return f"HTTP/1.1 {status} -\r\n{headers}\r\n\r\n".encode()


def event(data: object) -> bytes:
    return f"data: {json.dumps(data)}\n\n".encode()
