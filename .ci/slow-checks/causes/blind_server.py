"""A batching engine behind a gateway, each with the faults that `Setup` can switch on."""

import asyncio
import json
import math
import random
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import Literal

Json = dict[str, object]
# When something starts, counted from the first request, and how long it lasts.
Spell = tuple[float, float]


@dataclass(frozen=True)
class Setup:
    """Times are in seconds. The defaults are a healthy server."""

    # The engine. A step reads up to `chunk` prompt tokens and writes a token for each stream.
    slots: int = 64
    step: float = 0.025
    per_stream: float = 0.0
    per_prompt_token: float = 0.00002
    chunk: int = 1_000_000
    timings: Literal["none", "vllm", "llama", "ollama"] = "none"
    thinking: tuple[int, int] = (0, 0)
    thinks_in_tags: bool = False
    # An idle engine unloads its model at once, and takes this long to load it.
    load: float = 0.0
    # The spells in which the fault below is on.
    spells: tuple[Spell, ...] = ()
    # A hung engine still takes requests. Those for a suspended process wait in the kernel.
    fault: Literal["throttled", "hung", "suspended", "killed", "slow_lookup"] = "hung"
    throttled_step: float = 0.1
    # The share of requests that meet the mishap, and how long it lasts.
    share: float = 0.0
    mishap: Literal["lookup", "preempted", "lost_packet", "500", "reset", "event"] = (
        "lookup"
    )
    delay: float = 0.0
    # The gateway refuses what is over either limit.
    most_open: float = math.inf
    most_a_second: float = math.inf
    refusal: int = 429
    # It passes output on once it holds this many bytes, or has held them this long.
    buffer_bytes: float = 0
    buffer_time: float = math.inf


@dataclass
class Job:
    prompt: int
    length: int
    thinking: int
    mishap: str | None
    arrived: float = field(default_factory=monotonic)
    tokens: asyncio.Queue[None] = field(default_factory=asyncio.Queue)
    read: int = 0
    written: int = 0
    loading: float = 0.0
    resumes: float = 0.0
    scheduled: float = 0.0
    first: float = 0.0
    last: float = 0.0


def event(body: Json) -> bytes:
    return f"data: {json.dumps(body)}\n\n".encode()


def chat_chunk(choices: list[Json], **more: object) -> bytes:
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "model": "mock"}
    return event({**head, "choices": choices, **more})


def ollama_line(text: str, **more: object) -> bytes:
    message = {"role": "assistant", "content": text}
    return json.dumps({"model": "mock", "message": message, **more}).encode() + b"\n"


def token(setup: Setup, job: Job, index: int) -> bytes:
    if setup.timings == "ollama":
        return ollama_line(" word", done=False)
    delta = {"content": " word"}
    if index < job.thinking and setup.thinks_in_tags:
        delta = {
            "content": {0: "<think>", job.thinking - 1: "</think>"}.get(index, " hm")
        }
    elif index < job.thinking:
        delta = {"reasoning_content": " hm"}
    return chat_chunk([{"index": 0, "delta": delta, "finish_reason": None}])


def ending(setup: Setup, job: Job) -> bytes:
    prefill, decode = job.first - job.scheduled, job.last - job.first
    if setup.timings == "ollama":
        return ollama_line(
            "",
            done=True,
            done_reason="stop",
            total_duration=int((job.last - job.arrived) * 1e9),
            load_duration=int(job.loading * 1e9),
            prompt_eval_count=job.prompt,
            prompt_eval_duration=int(prefill * 1e9),
            eval_count=job.length,
            eval_duration=int(decode * 1e9),
        )
    vllm = {
        "queue_time_ms": (job.scheduled - job.arrived) * 1e3,
        "time_to_first_token_ms": prefill * 1e3,
        "generation_time_ms": decode * 1e3,
    }
    llama = {
        "cache_n": 0,
        "prompt_n": job.prompt,
        "prompt_ms": prefill * 1e3,
        "predicted_n": job.length,
        "predicted_ms": decode * 1e3,
    }
    timings = {"none": {}, "vllm": {"metrics": vllm}, "llama": {"timings": llama}}
    usage = {"prompt_tokens": job.prompt, "completion_tokens": job.length}
    return (
        chat_chunk([{"index": 0, "delta": {}, "finish_reason": "stop"}])
        + chat_chunk([], usage=usage, **timings[setup.timings])
        + b"data: [DONE]\n\n"
    )


class Server:
    def __init__(self, setup: Setup, seed: int) -> None:
        self.setup = setup
        self.random = random.Random(seed)
        self.began = math.inf
        self.waiting: deque[Job] = deque()
        self.batch: list[Job] = []
        self.has_work = asyncio.Event()
        self.loaded_at = 0.0
        self.admitted: deque[float] = deque()
        self.clients: set[asyncio.StreamWriter] = set()
        self.port = 0

    async def __aenter__(self) -> str:
        await self.listen()
        self.tasks = [asyncio.create_task(job) for job in (self.engine(), self.crash())]
        return f"http://127.0.0.1:{self.port}"

    async def __aexit__(self, *_: object) -> None:
        self.listener.close()
        for task in self.tasks:
            task.cancel()
        await asyncio.wait(self.tasks)

    async def listen(self) -> None:
        self.listener = await asyncio.start_server(self.accept, "127.0.0.1", self.port)
        self.port = self.listener.sockets[0].getsockname()[1]

    def accept(
        self, reader: asyncio.StreamReader, client: asyncio.StreamWriter
    ) -> None:
        self.tasks.append(asyncio.create_task(self.serve(reader, client)))

    def left_of(self, *faults: str) -> float:
        """What is left of the present spell of one of these faults."""
        now = monotonic() - self.began
        spells = self.setup.spells if self.setup.fault in faults else ()
        return sum(at + span - now for at, span in spells if at <= now < at + span)

    async def crash(self) -> None:
        if self.setup.fault != "killed":
            return
        await self.has_work.wait()
        for at, span in self.setup.spells:
            await asyncio.sleep(self.began + at - monotonic())
            self.listener.close()
            for client in self.clients:
                client.transport.abort()
            await asyncio.sleep(span)
            await self.listen()

    async def engine(self) -> None:
        while await self.has_work.wait():
            await asyncio.sleep(self.loaded_at - monotonic())
            while self.waiting or self.batch:
                await self.take_step()
            self.has_work.clear()

    async def take_step(self) -> None:
        setup, room = self.setup, self.setup.chunk
        while self.waiting and len(self.batch) < setup.slots:
            self.batch.append(self.waiting.popleft())
        for job in self.batch:
            if piece := min(room, job.prompt - job.read):
                job.scheduled = job.scheduled or monotonic()
                job.read += piece
                room -= piece
        await asyncio.sleep(
            (setup.throttled_step if self.left_of("throttled") else setup.step)
            + setup.per_stream * len(self.batch)
            + setup.per_prompt_token * (setup.chunk - room)
        )
        await asyncio.sleep(self.left_of("hung", "suspended"))
        now = monotonic()
        for job in self.batch:
            if job.read == job.prompt and job.resumes <= now:
                job.first, job.last = job.first or now, now
                job.written += 1
                job.tokens.put_nowait(None)
                if job.mishap == "preempted" and job.written == job.length // 2:
                    job.resumes = now + setup.delay
        self.batch = [job for job in self.batch if job.written < job.length]

    def refuses(self) -> bool:
        while self.admitted and self.admitted[0] < monotonic() - 1:
            self.admitted.popleft()
        return (
            len(self.clients) > self.setup.most_open
            or len(self.admitted) >= self.setup.most_a_second
        )

    def submit(self, prompt: int, answer: int, mishap: str | None) -> Job:
        thinking = self.random.randint(*self.setup.thinking)
        job = Job(prompt, thinking + answer, thinking, mishap)
        if not self.has_work.is_set():
            self.loaded_at = job.arrived + self.setup.load
        job.loading = max(0, self.loaded_at - job.arrived)
        self.waiting.append(job)
        self.has_work.set()
        return job

    async def output(self, job: Job) -> AsyncIterator[bytes]:
        for index in range(job.length):
            await job.tokens.get()
            match job.mishap if index == job.length // 3 else None:
                case "lost_packet":
                    await asyncio.sleep(self.setup.delay)
                case "reset":
                    raise ConnectionResetError
                case "event":
                    error = {"message": "engine error", "type": "server_error"}
                    yield event({"error": {**error, "code": 500}})
                    return
            yield token(self.setup, job, index)
        yield ending(self.setup, job)

    async def buffered(self, job: Job) -> AsyncIterator[bytes]:
        held, since = b"", monotonic()
        async for piece in self.output(job):
            held += piece
            is_due = monotonic() - since >= self.setup.buffer_time
            if is_due or len(held) >= self.setup.buffer_bytes:
                yield held
                held, since = b"", monotonic()
        if held:
            yield held

    async def answer(self, request: bytes, client: asyncio.StreamWriter) -> None:
        setup, body = self.setup, json.loads(request)
        # The first request is the trial of `bench`, which must succeed.
        is_unlucky = self.began < math.inf and self.random.random() < setup.share
        mishap = setup.mishap if is_unlucky else None
        self.began = min(self.began, monotonic())
        await asyncio.sleep(self.left_of("suspended"))
        if mishap == "lookup" or self.left_of("slow_lookup"):
            await asyncio.sleep(setup.delay * self.random.uniform(0.8, 1.2))
        head = "HTTP/1.1 {} Mock\r\nconnection: close\r\ncontent-type: {}\r\n{}\r\n\r\n"
        if mishap == "500" or self.refuses():
            status = 500 if mishap == "500" else setup.refusal
            error = json.dumps({"error": {"message": "no answer", "code": status}})
            size = f"content-length: {len(error)}"
            client.write(
                (head.format(status, "application/json", size) + error).encode()
            )
            return
        self.admitted.append(monotonic())
        prompt = sum(len(turn["content"].split()) for turn in body["messages"])
        length = body.get("max_tokens") or body["options"]["num_predict"]
        job = self.submit(prompt, length, mishap)
        kind = (
            "application/x-ndjson" if setup.timings == "ollama" else "text/event-stream"
        )
        client.write(head.format(200, kind, "transfer-encoding: chunked").encode())
        async for piece in self.buffered(job):
            client.write(b"%x\r\n%b\r\n" % (len(piece), piece))
            await client.drain()
        client.write(b"0\r\n\r\n")

    async def serve(
        self, reader: asyncio.StreamReader, client: asyncio.StreamWriter
    ) -> None:
        self.clients.add(client)
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            size = int(head.partition(b"content-length:")[2].split()[0])
            await self.answer(await reader.readexactly(size), client)
        self.clients.remove(client)
        client.close()
