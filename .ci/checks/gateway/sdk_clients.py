"""Calls llama-server through the gateway, and compares its records with what the SDKs saw.

Usage: sdk_clients.py GATEWAY_URL RECORDS_FILE SERVER_PID. It ends by killing the server.
"""

import contextlib
import json
import os
import signal
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import anthropic
import openai
from openai.types.chat import ChatCompletionChunk

GATEWAY, RECORDS, SERVER_PID = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
CLIENT = openai.OpenAI(base_url=f"{GATEWAY}/v1", api_key="none", max_retries=0)
MODEL = "asked-for"
PROMPT = "Count to fifty."


def record_of(request_id: str) -> dict[str, Any]:
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        complete_lines = RECORDS.read_text().split("\n")[:-1]
        records: list[dict[str, Any]] = [json.loads(line) for line in complete_lines]
        found = [record for record in records if record.get("id") == request_id]
        if found:
            assert len(found) == 1, found
            return found[0]
        time.sleep(0.05)
    raise AssertionError(f"no record of {request_id}")


def expect(request_id: str, **wanted: object) -> None:
    record = record_of(request_id)
    assert {key: record.get(key) for key in wanted} == wanted, (wanted, record)


def expect_completed(
    request_id: str, tokens_in: int, tokens_out: int, **wanted: object
) -> None:
    counts = {
        "input_tokens": tokens_in,
        "output_tokens": tokens_out,
        "tokens_reported": True,
    }
    expect(request_id, outcome="completed", model=MODEL, **counts, **wanted)


def metric(name: str, label: str = "") -> float:
    with urllib.request.urlopen(f"{GATEWAY}/metrics", timeout=60) as page:
        lines = page.read().decode().splitlines()
    series = [line for line in lines if line.startswith(name + "{") and label in line]
    assert series, f"no series of {name} {label}"
    return sum(float(line.rsplit(" ", 1)[1]) for line in series)


def open_chat(
    request_id: str, tokens: int, choices: int = 1
) -> openai.Stream[ChatCompletionChunk]:
    return CLIENT.chat.completions.create(
        model=MODEL,
        messages=[{"role": "user", "content": PROMPT}],
        max_tokens=tokens,
        n=choices,
        stream=True,
        stream_options={"include_usage": True},
        extra_headers={"x-request-id": request_id},
        extra_body={"ignore_eos": True},
    )


def streamed_chat(number: int) -> int:
    name, cap = f"chat-{number}", 2 + number % 5
    events = list(open_chat(name, cap))
    usage = events[-1].usage
    assert usage is not None
    chunks = sum(
        any(choice.delta.content for choice in event.choices) for event in events
    )
    shape = {"class": "chat", "streamed": True, "chunks": chunks, "target_tokens": cap}
    expect_completed(
        name, usage.prompt_tokens, usage.completion_tokens, finish="length", **shape
    )
    return usage.completion_tokens


def thirty_requests() -> None:
    with ThreadPoolExecutor(4) as pool:
        tokens = sum(pool.map(streamed_chat, range(30)))
    assert metric("llm_requests_total", 'outcome="completed"') == 30
    assert metric("llm_requests_total") == 30
    assert metric("llm_output_tokens_total") == tokens
    print(
        f"30 requests: 30 completed, none cancelled, {tokens} tokens as the server counted"
    )


def other_endpoints() -> None:
    whole = CLIENT.completions.create(
        model=MODEL,
        prompt=PROMPT,
        max_tokens=3,
        extra_headers={"x-request-id": "whole"},
    )
    assert whole.usage is not None
    shape = {"class": "whole", "streamed": False}
    expect_completed(
        "whole", whole.usage.prompt_tokens, whole.usage.completion_tokens, **shape
    )

    *_, last = CLIENT.responses.create(
        model=MODEL,
        input=PROMPT,
        max_output_tokens=4,
        stream=True,
        extra_headers={"x-request-id": "responses"},
    )
    assert last.type == "response.completed" and last.response.usage is not None
    counted = last.response.usage
    expect_completed(
        "responses", counted.input_tokens, counted.output_tokens, target_tokens=4
    )

    with anthropic.Anthropic(base_url=GATEWAY, api_key="none").messages.stream(
        model=MODEL,
        messages=[{"role": "user", "content": PROMPT}],
        max_tokens=4,
        extra_headers={"x-request-id": "messages"},
    ) as stream:
        usage = stream.get_final_message().usage
    tokens_in = usage.input_tokens + (usage.cache_read_input_tokens or 0)
    expect_completed("messages", tokens_in, usage.output_tokens)

    tallies = [
        event.usage for event in open_chat("two-choices", 4, choices=2) if event.usage
    ]
    expect_completed("two-choices", tallies[0].prompt_tokens, 8)

    native = {
        "model": MODEL,
        "prompt": PROMPT,
        "n_predict": 3,
        "stream": True,
        "ignore_eos": True,
    }
    request = urllib.request.Request(
        f"{GATEWAY}/completion", json.dumps(native).encode(), {"x-request-id": "native"}
    )
    with urllib.request.urlopen(request, timeout=600) as body:
        end = json.loads(body.read().decode().rsplit("data: ", 1)[1])
    expect_completed(
        "native", end["tokens_evaluated"], end["tokens_predicted"], finish="length"
    )
    print(
        "completions, Responses, Messages, two choices and /completion: the server's counts"
    )


def bad_endings() -> None:
    with contextlib.suppress(openai.BadRequestError):
        CLIENT.completions.create(
            model=MODEL,
            prompt="word " * 3000,
            stream=True,
            extra_headers={"x-request-id": "too-long"},
        )
    expect("too-long", outcome="invalid", status=400, verdict="excluded")

    with open_chat("hang-up", 400) as stream:
        next(event for event in stream if event.choices[0].delta.content)
    expect("hang-up", outcome="cancelled", verdict="miss")

    with open_chat("killed", 400) as stream:
        next(event for event in stream if event.choices[0].delta.content)
        os.kill(SERVER_PID, signal.SIGKILL)
        outcome = record_of("killed")["outcome"]
    assert outcome in ("failed", "cut_off"), outcome

    with contextlib.suppress(openai.InternalServerError):
        open_chat("no-server", 1)
    expect("no-server", outcome="failed", status=502, model=MODEL, streamed=True)

    with contextlib.suppress(openai.InternalServerError):
        CLIENT.completions.create(
            model=MODEL, prompt=PROMPT, extra_headers={"x-request-id": "none-whole"}
        )
    shape = {"class": "whole", "streamed": False}
    expect("none-whole", outcome="failed", status=502, model=MODEL, **shape)
    print(f"a hang-up is cancelled; a server killed midway is {outcome}")


thirty_requests()
other_endpoints()
bad_endings()
