"""A small OpenAI server for uvicorn, whose answer shows what reached it."""

import gzip
import hashlib
import json
from collections.abc import Awaitable, Callable
from typing import Any

import zstandard

Message = dict[str, Any]
LARGEST_BODY = 10_000_000


async def app(
    scope: Message,
    receive: Callable[[], Awaitable[Message]],
    send: Callable[[Message], Awaitable[None]],
) -> None:
    async def answer(status: int, kind: bytes, *pieces: str) -> None:
        headers = [(b"content-type", kind)]
        await send(
            {"type": "http.response.start", "status": status, "headers": headers}
        )
        for piece in pieces:
            await send(
                {
                    "type": "http.response.body",
                    "body": piece.encode(),
                    "more_body": True,
                }
            )
        await send({"type": "http.response.body"})

    async def refuse(status: int) -> None:
        await answer(status, b"application/json", f'{{"error":"refused: {status}"}}')

    headers = dict(scope["headers"])
    if scope["path"] == "/health":
        return await answer(200, b"text/plain", "ok")
    if headers.get(b"authorization") != b"Bearer right":
        return await refuse(401)
    if int(headers.get(b"content-length", 0)) > LARGEST_BODY:
        return await refuse(413)

    body = bytearray()
    while True:
        message = await receive()
        body += message.get("body", b"")
        if not message.get("more_body"):
            break
    request = json.loads(decoded(bytes(body), headers.get(b"content-encoding")))
    if request["model"] == "strict" and "stream_options" in request:
        return await refuse(422)

    digest = hashlib.sha256(json.dumps(request["messages"]).encode()).hexdigest()
    tokens = [digest[n % 60 :][:4] for n in range(request["max_tokens"])]
    usage = {"prompt_tokens": 9, "completion_tokens": len(tokens)}
    if not request["stream"]:
        whole = {"message": {"content": "".join(tokens)}, "finish_reason": "stop"}
        document = json.dumps({"choices": [whole], "usage": usage})
        return await answer(200, b"application/json", document)
    events: list[Message] = [{"choices": [{"delta": {"content": it}}]} for it in tokens]
    events.append({"choices": [{"delta": {}, "finish_reason": "stop"}]})
    if request.get("stream_options", {}).get("include_usage"):
        events.append({"choices": [], "usage": usage})
    data = [*map(json.dumps, events), "[DONE]"]
    await answer(200, b"text/event-stream", *(f"data: {it}\n\n" for it in data))


def decoded(body: bytes, coding: bytes | None) -> bytes:
    if coding == b"zstd":
        return zstandard.decompress(body)
    return gzip.decompress(body) if coding == b"gzip" else body
