"""Cases that were made without a look at the rules of the diagnosis. Do not fit them to the rules."""

import asyncio
import json
import random
import re
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from blind_server import Server, Setup
from cause_case import Case


async def command(goodput: str, options: str, *more: str | Path) -> None:
    process = await asyncio.create_subprocess_exec(
        goodput, *options.split(), *more, stdout=DEVNULL, stderr=PIPE
    )
    _, errors = await process.communicate()
    if process.returncode:
        raise RuntimeError(f"{options}: {errors.decode()}")


@dataclass(frozen=True)
class Sim:
    name: str
    slo: str
    options: str
    # Without them, the records are what a client of a silent engine would have.
    has_stages: bool = True

    def case(self, cause: str, seed: int) -> Case:
        async def run(goodput: str, folder: Path) -> list[Path]:
            log = folder / "run.jsonl"
            options = f"sim {self.options} --slo {self.slo} --seed {seed} --out"
            await command(goodput, options, log)
            if not self.has_stages:
                log.write_text(re.sub(r'"stages_ms":\{.*?\},', "", log.read_text()))
            return [log]

        name = f"blind sim, {cause}: {self.name}, seed {seed}"
        return Case((cause,), name, self.slo, run, is_real_time=False)


@asynccontextmanager
async def proxy(goodput: str, options: str, log: Path) -> AsyncIterator[str]:
    ports = "--listen 127.0.0.1:0 --admin-listen 127.0.0.1:0"
    process = await asyncio.create_subprocess_exec(
        goodput,
        *f"proxy {ports} {options} --records".split(),
        log,
        stdout=PIPE,
        stderr=DEVNULL,
    )
    try:
        assert process.stdout
        greeting = (await process.stdout.readline()).decode()
        yield re.findall(r"127\.0\.0\.1:\d+", greeting)[0]
    finally:
        process.terminate()
        await process.communicate()


async def ollama_users(address: str, pause: float, seed: int) -> None:
    """Sends a request every `pause` seconds or so, since `bench` lacks Ollama's own API."""
    draw = random.Random(seed)

    async def ask(at: float) -> None:
        turn = {"role": "user", "content": "word " * draw.randint(100, 400)}
        options = {"num_predict": draw.randint(15, 25)}
        body = json.dumps({"model": "mock", "messages": [turn], "options": options})
        await asyncio.sleep(at)
        reader, writer = await asyncio.open_connection(*address.split(":"))
        writer.write(
            f"POST /api/chat HTTP/1.1\r\nhost: {address}\r\nconnection: close\r\n"
            f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()
        )
        await reader.read()
        writer.close()

    turns = range(int(12 / pause))
    await asyncio.gather(*(ask((n + draw.random() / 4) * pause) for n in turns))


@dataclass(frozen=True)
class Mock:
    name: str
    slo: str
    setup: Setup
    # Options of `bench`, over those of USUAL_TRAFFIC.
    traffic: str = ""
    # Whose records are scored. An Ollama is always behind the proxy.
    seen_by: Literal["bench", "proxy", "proxy --admit"] = "bench"
    healthy_replicas: int = 0

    async def replica(self, goodput: str, setup: Setup, seed: int, log: Path) -> Path:
        words = f"{USUAL_TRAFFIC} {self.traffic}".split()
        traffic = dict(zip(words[::2], words[1::2], strict=True))
        bench = f"bench --model mock --slo {self.slo} --seed {seed} " + " ".join(
            f"{option} {value}" for option, value in traffic.items()
        )
        async with Server(setup, seed) as url:
            if self.seen_by == "bench" and setup.timings != "ollama":
                await command(goodput, f"{bench} --url {url} --out", log)
                return log
            admit = self.seen_by.partition(" ")[2]
            options = f"--upstream {url} --slo {self.slo} {admit}"
            async with proxy(goodput, options, log) as address:
                if setup.timings == "ollama":
                    await ollama_users(address, 1 / float(traffic["--rate"]), seed)
                else:
                    await command(goodput, f"{bench} --url {address}")
        return log

    def case(self, cause: str, seed: int) -> Case:
        async def run(goodput: str, folder: Path) -> list[Path]:
            healthy = replace(self.setup, spells=())
            setups = [self.setup] + [healthy] * self.healthy_replicas
            return await asyncio.gather(
                *(
                    self.replica(goodput, setup, seed + 1000 * n, folder / f"{n}.jsonl")
                    for n, setup in enumerate(setups)
                )
            )

        right = (cause, *ALSO_RIGHT.get(cause, ()))
        name = f"blind mock, {cause}: {self.name}"
        return Case(right, name, self.slo, run, is_real_time=True)


USUAL_TRAFFIC = (
    "--rate 4 --duration 12s --prompt-tokens 100..400 --output-tokens 20..40"
)
ALSO_RIGHT = {"outage": ("errors",), "errors": ("outage",)}

CHAT = "ttft=1s,tpot=40ms,max_gap=5s"
GROWING = "ttft.base=500ms,ttft.per_1k_input=100ms,ttft.max=20s"
# For the mock, whose healthy pace is 25 ms a token, with room for a busy machine.
PACED = "ttft=700ms,tpot=60ms"
SMOOTH = "ttft=700ms,max_gap=600ms"
FULL = "ttft=700ms,tpot=60ms,max_gap=1s"
TOTAL = "e2e=2s"

# fmt: off
SIMS = {
    "queueing": [
        Sim("a small batch", CHAT, "--rate 8 --cap 16"),
        Sim("a burst", CHAT, "--rate 6 --cap 32 --burst 4x"),
        Sim("a full KV cache", "ttft=2s,tpot=50ms", "--rate 8 --kv-tokens 20000"),
        Sim("bursty arrivals, total time", "e2e=4s", "--rate 3.5 --cap 8 --arrivals gamma --output-tokens 180..260 --duration 120s"),
        Sim("a ramp over three replicas", CHAT, "--rate 6 --ramp-to 18 --replicas 3 --cap 8", has_stages=False),
        Sim("more users than slots", "ttft=1s,reader_wait=1s", "--concurrency 40 --cap 16", has_stages=False),
    ],
    "slow_decode": [
        Sim("a card a little too slow", CHAT, "--rate 1 --decode-base 40ms"),
        Sim("a model far too large", "ttft=2s,reader_wait=1s", "--rate 0.5 --decode-base 120ms --duration 120s", has_stages=False),
        Sim("a batch too large", CHAT, "--rate 6 --cap 512 --decode-per-sequence 1ms"),
        Sim("total time by the token", "e2e.base=1s,e2e.per_output_token=30ms,e2e.max=2m", "--rate 1 --decode-base 50ms"),
        Sim("a burst, total time", "e2e=6s", "--rate 3 --burst 6x --cap 512 --decode-per-sequence 0.6ms --output-tokens 200", has_stages=False),
    ],
    "overload": [
        Sim("twice the capacity", CHAT, "--rate 30 --cap 192"),
        Sim("a slow card", CHAT, "--rate 7 --cap 48 --decode-per-sequence 1ms"),
        Sim("two replicas", "ttft=500ms,tpot=20ms", "--rate 45 --replicas 2 --duration 40s", has_stages=False),
        Sim("too many users", CHAT, "--concurrency 128 --cap 64 --decode-per-sequence 0.8ms", has_stages=False),
        Sim("a long burst", "ttft=1s,tpot=30ms", "--rate 4 --burst 8x --burst-for 25s --cap 64 --decode-per-sequence 0.6ms"),
    ],
    "prefill": [
        Sim("documents", CHAT, "--rate 0.2 --arrivals constant --duration 200s --prompt-tokens 20000..100000 --output-tokens 100"),
        Sim("a processor without a card", "ttft=2s,tpot=100ms", "--concurrency 1 --requests 50 --prefill-per-token 2ms", has_stages=False),
        Sim("a few long prompts, ample replicas", CHAT, "--rate 2 --replicas 16 --long-share 10% --long-tokens 80000", has_stages=False),
        Sim("summaries, total time", "e2e=3s", "--concurrency 1 --requests 60 --prompt-tokens mean=20000,sigma=0.9 --prefill-per-token 0.1ms --output-tokens 40..60"),
        Sim("conversations that grow", "ttft=500ms,tpot=40ms", "--concurrency 1 --requests 60 --turns 10 --prefill-per-token 0.08ms"),
    ],
    "output_length": [
        Sim("a heavy tail", "e2e=5s", "--rate 2 --output-tokens mean=400,sigma=0.9"),
        Sim("beside limits that hold", f"{CHAT},e2e=10s", "--rate 2 --output-tokens 200..2000"),
        Sim("every answer too long", "ttft=1s,tpot=40ms,e2e=10s", "--rate 0.5 --output-tokens 2000..3000", has_stages=False),
        Sim("rare essays", "e2e=15s", "--rate 5 --duration 120s --output-tokens mean=300,sigma=1.1", has_stages=False),
        Sim("a large model", "e2e=20s,max_gap=2s", "--rate 1 --decode-base 28ms --duration 120s --output-tokens 100..1000"),
    ],
    "reasoning": [
        Sim("some think long", "ttft=1s,ttfa=8s", "--rate 2 --reasoning-tokens mean=700"),
        Sim("all think long", "ttfa=5s", "--rate 1 --reasoning-tokens 1500"),
        Sim("beside limits that hold", f"{CHAT},ttfa=4s", "--rate 3 --reasoning-tokens 100..700", has_stages=False),
        Sim("a heavy tail", "ttfa=30s,reader_wait=2s", "--rate 1 --duration 180s --decode-base 20ms --reasoning-tokens mean=900,sigma=1"),
        Sim("short answers", "ttft=500ms,ttfa=2s", "--rate 4 --replicas 2 --reasoning-tokens 50..500 --output-tokens 5..20", has_stages=False),
    ],
    "shed": [
        Sim("twice the capacity", CHAT, "--admit --rate 29"),
        Sim("a little over", CHAT, "--admit --rate 9 --cap 16 --duration 120s"),
        Sim("a burst", CHAT, "--admit --rate 5 --cap 32 --burst 8x", has_stages=False),
        Sim("ten times the capacity", "ttft=2s,tpot=50ms", "--admit --rate 40 --cap 8"),
        Sim("two replicas on a ramp", CHAT, "--admit --rate 8 --ramp-to 40 --cap 16 --replicas 2"),
    ],
    "long_prompt_nearby": [
        Sim("whole prompts stop the streams", f"{GROWING},max_gap=300ms", "--rate 4 --chunk 0 --long-share 3% --long-tokens 24000"),
        Sim("rare huge prompts", "ttft=1s,tpot=40ms,max_gap=1s", "--rate 5 --chunk 0 --long-share 1% --long-tokens 100000 --duration 180s"),
        Sim("late starts behind chunks", GROWING, "--rate 5 --long-share 2% --long-tokens 90000 --duration 120s"),
        Sim("large chunks slow the pace", f"{GROWING},tpot=20ms", "--rate 3 --chunk 8192 --long-share 4% --long-tokens 40000 --output-tokens 30..80 --duration 120s", has_stages=False),
        Sim("two replicas", f"{GROWING},max_gap=500ms", "--rate 8 --replicas 2 --chunk 0 --long-share 2% --long-tokens 32000", has_stages=False),
        Sim("total time", "e2e=2.5s", "--rate 5 --chunk 0 --long-share 1% --long-tokens 120000 --output-tokens 80..120 --duration 180s"),
    ],
}

LONG = "--output-tokens 60..90 --rate 3"
ALONE = "--rate 0.45 --arrivals constant --duration 16s --output-tokens 8..12"
MIXED = "--rate 5 --long-share 6% --long-tokens 8000 --output-tokens 30..60"
MOCKS = {
    "queueing": [
        Mock("two slots", PACED, Setup(slots=2), "--rate 3.5 --duration 10s"),
        Mock("vLLM in a burst", FULL, Setup(slots=4, timings="vllm"), "--rate 3 --burst 6x", "proxy"),
        Mock("llama.cpp with four slots", PACED, Setup(slots=4, timings="llama"), "--rate 6.5"),
        Mock("a burst at a silent engine", SMOOTH, Setup(slots=6), "--rate 3 --burst 8x", "proxy"),
        Mock("Ollama with one slot", PACED, Setup(slots=1, timings="ollama"), "--rate 2.4"),
        Mock("total time", TOTAL, Setup(slots=3), "--rate 5", "proxy"),
        Mock("vLLM, total time", TOTAL, Setup(slots=3, timings="vllm"), "--rate 5"),
    ],
    "slow_decode": [
        Mock("a slow card", PACED, Setup(step=0.075)),
        Mock("llama.cpp on a processor", FULL, Setup(step=0.15, timings="llama"), "--rate 1.5", "proxy"),
        Mock("a hot card for a while", FULL, Setup(fault="throttled", spells=((4, 5),), timings="vllm")),
        Mock("a hot card, total time", TOTAL, Setup(fault="throttled", spells=((5, 5),)), "--output-tokens 30"),
        Mock("Ollama partly off the card", PACED, Setup(step=0.09, timings="ollama"), "--rate 1"),
        Mock("a large batch", PACED, Setup(per_stream=0.004), "--rate 8 --duration 8s"),
    ],
    "overload": [
        Mock("a silent engine", PACED, Setup(slots=8, per_stream=0.007), "--rate 7 --duration 8s --output-tokens 15..25"),
        Mock("vLLM", FULL, Setup(slots=10, per_stream=0.006, timings="vllm"), "--rate 9 --duration 8s --output-tokens 15..25", "proxy"),
        Mock("llama.cpp", PACED, Setup(slots=4, per_stream=0.015, timings="llama"), "--rate 4 --duration 8s --output-tokens 15..25"),
    ],
    "prefill": [
        Mock("a silent engine", PACED, Setup(per_prompt_token=0.0003), f"{ALONE} --prompt-tokens 500..5000"),
        Mock("llama.cpp", FULL, Setup(per_prompt_token=0.001, timings="llama"), f"{ALONE} --prompt-tokens 900..1500", "proxy"),
        Mock("vLLM, total time", "e2e=1s", Setup(per_prompt_token=0.0002, chunk=2048, timings="vllm"), f"{ALONE} --prompt-tokens 2000..8000"),
        Mock("Ollama", PACED, Setup(per_prompt_token=0.004, timings="ollama"), "--rate 0.45"),
    ],
    "output_length": [
        Mock("a wide range", TOTAL, Setup(), "--rate 3 --output-tokens 10..140"),
        Mock("vLLM, beside limits that hold", f"{FULL},e2e=3s", Setup(timings="vllm"), "--rate 2 --output-tokens 40..200", "proxy"),
        Mock("llama.cpp, every answer too long", f"{PACED},e2e=2s", Setup(timings="llama"), "--rate 2 --output-tokens 120..160"),
    ],
    "reasoning": [
        Mock("in a field", "ttft=700ms,ttfa=1.5s", Setup(thinking=(10, 120)), "--rate 2.5"),
        Mock("vLLM, a few think long", "ttfa=2.5s,max_gap=1s", Setup(thinking=(5, 130), timings="vllm"), "--rate 3"),
        Mock("llama.cpp, in tags", "ttfa=1s,tpot=60ms", Setup(thinking=(50, 90), thinks_in_tags=True, timings="llama"), "--rate 2", "proxy"),
    ],
    "shed": [
        Mock("429 over three open", PACED, Setup(most_open=3), "--rate 6"),
        Mock("503 over four open", FULL, Setup(most_open=4, refusal=503, timings="llama"), "--rate 7", "proxy"),
        Mock("503 in a burst", TOTAL, Setup(most_open=6, refusal=503), "--rate 3 --burst 8x"),
        Mock("a rate limit", PACED, Setup(most_a_second=4, timings="vllm"), "--rate 5"),
        Mock("the proxy's admission", PACED, Setup(slots=3), "--rate 9 --duration 15s", "proxy --admit"),
    ],
    "buffering": [
        Mock("whole answers", PACED, Setup(buffer_bytes=1e9), LONG),
        Mock("whole answers of vLLM", FULL, Setup(buffer_bytes=1e9, timings="vllm"), "--output-tokens 10..80", "proxy"),
        Mock("whole answers of Ollama", "ttft=300ms,tpot=60ms", Setup(buffer_bytes=1e9, timings="ollama"), "--rate 2"),
        Mock("blocks of 4 KiB", "ttft=2s,max_gap=500ms", Setup(buffer_bytes=4096), LONG),
        Mock("blocks of 8 KiB from llama.cpp", PACED, Setup(buffer_bytes=8192, timings="llama"), "--output-tokens 80..160 --rate 2", "proxy"),
        Mock("blocks of 16 KiB", FULL, Setup(buffer_bytes=16384), "--output-tokens 40..200 --rate 2"),
        Mock("a flush each second", SMOOTH, Setup(buffer_bytes=1e9, buffer_time=1), "--output-tokens 100..150 --rate 2", "proxy"),
        Mock("a guard that reads ahead of vLLM", "ttft=1s,max_gap=300ms", Setup(buffer_bytes=2800, timings="vllm"), LONG),
    ],
    "long_prompt_nearby": [
        Mock("streams stop", f"{GROWING},max_gap=400ms", Setup(per_prompt_token=0.00008), MIXED),
        Mock("llama.cpp reads in batches", FULL, Setup(per_prompt_token=0.00015, chunk=2048, timings="llama"), MIXED, "proxy"),
        Mock("vLLM starts late", GROWING, Setup(per_prompt_token=0.00012, chunk=512, timings="vllm"), MIXED),
        Mock("vLLM reads whole prompts", SMOOTH, Setup(per_prompt_token=0.00012, timings="vllm"), MIXED),
        Mock("total time", "e2e=2.2s", Setup(per_prompt_token=0.00018), f"{MIXED} --long-share 3% --output-tokens 35..45", "proxy"),
    ],
    "freeze": [
        Mock("suspended briefly", SMOOTH, Setup(fault="suspended", spells=((5, 1.2),)), LONG),
        Mock("suspended long", FULL, Setup(fault="suspended", spells=((4, 5),)), "", "proxy"),
        Mock("llama.cpp suspended", PACED, Setup(fault="suspended", spells=((4, 3),), timings="llama")),
        Mock("vLLM suspended", FULL, Setup(fault="suspended", spells=((5, 4),), timings="vllm"), "", "proxy"),
        Mock("the card of vLLM hangs", FULL, Setup(spells=((5, 3),), timings="vllm")),
        Mock("pauses that recur", SMOOTH, Setup(spells=((2, 0.9), (5.5, 0.9), (9, 0.9))), "--rate 6"),
        Mock("total time", TOTAL, Setup(spells=((5, 3),))),
        Mock("one replica of three", FULL, Setup(fault="suspended", spells=((4, 4),)), "--rate 3", "proxy", healthy_replicas=2),
        Mock("one vLLM of two", SMOOTH, Setup(spells=((6, 2),), timings="vllm"), LONG, healthy_replicas=1),
        Mock("past the clients' patience", FULL, Setup(spells=((6, 60),)), "--timeout 4s"),
    ],
    "stall": [
        Mock("a few preempted", SMOOTH, Setup(share=0.25, mishap="preempted", delay=1), LONG),
        Mock("many preempted in vLLM", FULL, Setup(share=0.35, mishap="preempted", delay=2, timings="vllm"), "--rate 5", "proxy"),
        Mock("only the pace is limited", PACED, Setup(share=0.2, mishap="preempted", delay=2.5), "--rate 5"),
        Mock("total time", TOTAL, Setup(share=0.2, mishap="preempted", delay=3), "--rate 5"),
        Mock("lost packets", SMOOTH, Setup(share=0.2, mishap="lost_packet", delay=0.9), LONG, "proxy"),
        Mock("lost packets of llama.cpp", FULL, Setup(share=0.2, mishap="lost_packet", delay=1.5, timings="llama"), "--output-tokens 100..150 --rate 2.5"),
        Mock("streams that never resume", FULL, Setup(share=0.15, mishap="preempted", delay=60), "--rate 5 --timeout 4s"),
    ],
    "outage": [
        Mock("killed for good", FULL, Setup(fault="killed", spells=((6, 60),))),
        Mock("killed and restarted", PACED, Setup(fault="killed", spells=((4, 3),), timings="vllm"), "", "proxy"),
        Mock("a crash loop", TOTAL, Setup(fault="killed", spells=((2, 1), (5, 1), (8, 1)), timings="llama")),
        Mock("one replica of two", FULL, Setup(fault="killed", spells=((5, 60),)), "--rate 3", "proxy", healthy_replicas=1),
    ],
    "errors": [
        Mock("some 500s", PACED, Setup(share=0.15, mishap="500")),
        Mock("mostly 500s", TOTAL, Setup(share=0.7, mishap="500", timings="vllm"), "", "proxy"),
        Mock("broken connections", FULL, Setup(share=0.25, mishap="reset"), "", "proxy"),
        Mock("errors in the stream", FULL, Setup(share=0.2, mishap="event", timings="vllm")),
    ],
    "outside_engine": [
        Mock("a slow gateway before vLLM", PACED, Setup(share=1, delay=1, timings="vllm")),
        Mock("some slow lookups before vLLM", FULL, Setup(share=0.2, delay=2, timings="vllm"), "", "proxy"),
        Mock("a slow spell before vLLM, total time", TOTAL, Setup(fault="slow_lookup", spells=((4, 4),), delay=2, timings="vllm")),
        Mock("some slow lookups before llama.cpp", PACED, Setup(share=0.3, delay=1.2, timings="llama"), "--rate 2"),
        Mock("a slow gateway before Ollama", PACED, Setup(share=1, delay=1.2, timings="ollama"), "--rate 1"),
    ],
    "other_stages": [
        Mock("a load for each request", PACED, Setup(load=1, timings="ollama"), "--rate 0.45"),
        Mock("long loads that several wait for", FULL, Setup(load=3, timings="ollama"), "--rate 0.8"),
        Mock("total time", "e2e=1.5s", Setup(load=1.5, timings="ollama"), "--rate 0.6"),
    ],
    "unexplained": [
        Mock("rare slow lookups", PACED, Setup(share=0.15, delay=1.5)),
        Mock("many slow lookups", FULL, Setup(share=0.4, delay=1), "--rate 2", "proxy"),
        Mock("a delay for everyone", PACED, Setup(share=1, delay=1.1), "--rate 1.5"),
        Mock("total time", TOTAL, Setup(share=0.3, delay=2.5), "--rate 3"),
    ],
}
# fmt: on

MOCK_ROWS = [(cause, mock) for cause, mocks in MOCKS.items() for mock in mocks]
CASES = [
    sim.case(cause, seed)
    for cause, sims in SIMS.items()
    for sim in sims
    for seed in (11, 12)
] + [mock.case(cause, seed) for seed, (cause, mock) in enumerate(MOCK_ROWS)]
