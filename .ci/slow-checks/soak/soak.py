"""Plays both the clients and the server around the proxy, and checks its books afterwards.

Usage: soak.py GOODPUT SCRATCH_FOLDER SECONDS
"""

import asyncio
import itertools
import random
import signal
import sys
import time
from asyncio.subprocess import Process
from collections.abc import Callable
from pathlib import Path

from books import check_books, check_memory, resident_kib, scrape, total
from faults import OUTCOMES, call, is_draining, new_plan, open_plans, serve

CLIENTS = 48
# Long enough that only a fault reaches them, even on a busy machine.
TIMEOUTS = ["--silence-timeout=30s", "--drain-timeout=25s"]
# A silence holds its client until the timeout, so it is rare.
WEIGHTS = {fault: 1.0 for fault in OUTCOMES if "drain" not in fault} | {"silence": 0.1}

BASE = "default_class = 'chat'\nlabel.tenant = {}\nclass.left.completion_only = true\n"
# The proxy starts with the first. The last two must be refused.
CONFIGS = [
    BASE + "class.chat = { ttft = '1s', max_gap = '1s' }",
    BASE + "class.chat = { ttft = '2s', max_gap = '1500ms' }\nclass.new.e2e = '1m'",
    BASE + "class.chat = { ttft = ",
    BASE + "prefix = 'other'\nclass.chat.ttft = '1s'",
]


async def eventually(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not await asyncio.to_thread(holds):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        await asyncio.sleep(0.1)


async def keep_calling(port: int, client: int, until: float) -> None:
    rng = random.Random(client)
    for number in itertools.count():
        if time.monotonic() > until:
            return
        name = f"c{client}r{number}"
        [fault] = rng.choices(list(WEIGHTS), list(WEIGHTS.values()))
        await asyncio.wait_for(call(port, name, new_plan(name, fault, rng)), 120)
        del open_plans[name]


async def reload(proxy: Process, scratch: Path, turn: int) -> None:
    choice = turn % len(CONFIGS)
    answer = "reloaded the config" if choice < 2 else "the old config stays"
    before = (scratch / "stderr").read_text().count(answer)
    (scratch / "slo.toml").write_text(CONFIGS[choice])
    proxy.send_signal(signal.SIGHUP)
    await eventually(
        answer, lambda: (scratch / "stderr").read_text().count(answer) > before
    )


async def drain(proxy: Process, port: int, admin: int, scratch: Path) -> list[str]:
    """Stops the proxy with streams open, and gives the last page that it served."""
    rng = random.Random(0)
    faults = ["end in the drain"] * CLIENTS + ["outlast the drain"] * 8
    plans = {f"d{n}": new_plan(f"d{n}", fault, rng) for n, fault in enumerate(faults)}
    calls = asyncio.gather(*(call(port, name, plan) for name, plan in plans.items()))
    for plan in plans.values():
        await asyncio.wait_for(plan.client_has_tokens.wait(), 60)
    proxy.terminate()
    await eventually(
        "the drain", lambda: "draining" in (scratch / "stderr").read_text()
    )
    is_draining.set()
    await eventually(
        "the streams", lambda: total(scrape(admin), "requests_in_flight") == 0
    )
    page = await asyncio.to_thread(scrape, admin)
    await asyncio.wait_for(calls, 120)
    assert await proxy.wait() == 0
    return page


async def main(binary: str, scratch: Path, seconds: float) -> None:
    upstream = await asyncio.start_server(serve, "127.0.0.1", 0)
    (scratch / "slo.toml").write_text(CONFIGS[0])
    log = scratch / "records.jsonl"
    flags = {
        "listen": "127.0.0.1:0",
        "admin-listen": "127.0.0.1:0",
        "upstream": f"http://127.0.0.1:{upstream.sockets[0].getsockname()[1]}",
        "config": scratch / "slo.toml",
        "records": log,
        "label": "tenant=x-tenant",
        "class-header": "x-class",
    }
    arguments = [f"--{flag}={value}" for flag, value in flags.items()] + TIMEOUTS
    with (scratch / "stderr").open("w") as stderr:
        proxy = await asyncio.create_subprocess_exec(
            binary, "proxy", *arguments, stdout=asyncio.subprocess.PIPE, stderr=stderr
        )
    try:
        assert proxy.stdout is not None
        port = int((await proxy.stdout.readline()).rsplit(b":", 1)[1])
        admin = int((await proxy.stdout.readline()).rsplit(b":", 1)[1])
        until = time.monotonic() + seconds
        clients = asyncio.gather(
            *(keep_calling(port, client, until) for client in range(CLIENTS))
        )
        samples: list[int] = []
        while time.monotonic() < until and not clients.done():
            await asyncio.wait([clients], timeout=seconds / 120)
            await asyncio.to_thread(scrape, admin)
            samples.append(resident_kib(proxy.pid))
            await reload(proxy, scratch, len(samples))
        await clients
        print(f"{len(samples)} reloads, half of them of a file that was refused")
        page = await drain(proxy, port, admin, scratch)
    finally:
        if proxy.returncode is None:
            proxy.kill()
            await proxy.wait()
    check_books(page, log)
    check_memory(samples)


asyncio.run(main(sys.argv[1], Path(sys.argv[2]), float(sys.argv[3])))
