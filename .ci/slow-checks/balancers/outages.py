"""Freezes a server under steady traffic, then kills it, and counts what each balancer loses.

Usage: outages.py SERVER_PID HAPROXY_LOG NAME=PORT...
"""

import json
import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from pathlib import Path
from urllib.request import Request, urlopen

SERVER_PID, HAPROXY_LOG = int(sys.argv[1]), Path(sys.argv[2])
FRONTS = dict(argument.split("=") for argument in sys.argv[3:])
BODY = {"prompt": "One, two,", "max_tokens": 4, "ignore_eos": True, "stream": True}
PATIENCE, FREEZE, PAUSE = 10, 120, 0.5


def is_answered(front: str) -> bool:
    url = f"http://127.0.0.1:{FRONTS[front]}/v1/completions"
    headers = {"content-type": "application/json"}
    try:
        request = Request(url, json.dumps(BODY).encode(), headers)
        with urlopen(request, timeout=PATIENCE) as answer:
            return b"[DONE]" in answer.read()
    except (OSError, HTTPException):
        return False


def lost(
    fronts: list[str], seconds: int, meanwhile: Callable[[float], None]
) -> Counter[str]:
    """Sends each front a call at every step, and tells `meanwhile` the time."""
    began, calls = time.monotonic(), []
    with ThreadPoolExecutor(64) as pool:
        for step in range(int(seconds / PAUSE)):
            time.sleep(max(0, began + step * PAUSE - time.monotonic()))
            meanwhile(step * PAUSE)
            calls += [(front, pool.submit(is_answered, front)) for front in fronts]
    return Counter(front for front, call in calls if not call.result())


def is_in_rotation() -> bool:
    log = HAPROXY_LOG.read_text()
    return log.rfind("replicas/c is UP") >= log.rfind("replicas/c is DOWN")


def freeze() -> None:
    start, in_rotation = 10, {}

    def meanwhile(now: float) -> None:
        if now in (start, start + FREEZE):
            os.kill(SERVER_PID, signal.SIGSTOP if now == start else signal.SIGCONT)
        in_rotation[now] = is_in_rotation()

    try:
        losses = lost(["haproxy", "haproxy-health"], start + FREEZE + 35, meanwhile)
    finally:
        os.kill(SERVER_PID, signal.SIGCONT)
    times_out = [now for now, is_in in in_rotation.items() if not is_in]
    out, back = times_out[0] - start, max(0, times_out[-1] + PAUSE - start - FREEZE)
    print(
        f"frozen: out after {out} s, back {back} s after the thaw; lost {dict(losses)}"
    )
    assert 0 < out <= 10 and back <= 30
    assert 5 * losses["haproxy"] <= losses["haproxy-health"]


def kill() -> None:
    os.kill(SERVER_PID, signal.SIGKILL)
    # A process that is dying still accepts a call, and one that was accepted is not sent again.
    deadline = time.monotonic() + PATIENCE
    while Path(f"/proc/{SERVER_PID}").exists():
        assert time.monotonic() < deadline, "the server did not end"
        time.sleep(0.01)
    losses = lost(["haproxy", "nginx", "nginx-stock"], 30, lambda _: None)
    print(f"killed: of 60 calls each, lost {dict(losses)}")
    # Unless it is told to send a POST again, nginx loses the one that it tries every ten seconds.
    assert losses["haproxy"] == losses["nginx"] == 0 and losses["nginx-stock"] <= 4


freeze()
kill()
