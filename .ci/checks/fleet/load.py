"""Sends a fixed number of requests to the replicas on the given loopback ports."""

import asyncio
import sys
from collections import Counter
from urllib.parse import urlencode

REQUESTS = 7200
PER_SECOND = 240
CLASSES = ["chat"] * 9 + ['team "a" (it.s \\d+)']
MODELS = ["small"] * 6 + ["org/large-1.5 (q8)"]
TENANTS = ["blue", "blue", 'red & "co" \\1']
BACKENDS = ["a"] * 6 + ["b"] * 5


async def ask(number: int, port: int) -> str:
    query = urlencode(
        {
            "class": CLASSES[number % 10],
            "model": MODELS[number % 7],
            "tenant": TENANTS[number // 3 % 3],
            "backend": BACKENDS[number % 11],
        }
    )
    try:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(f"POST /generate?{query} HTTP/1.0\r\n\r\n".encode())
        reply = await reader.read()
        writer.close()
    except ConnectionError:
        return "refused"
    return "answered" if reply.startswith(b"HTTP/1.0 200") else "broken off"


async def main(ports: list[int]) -> None:
    clock = asyncio.get_running_loop().time
    room = asyncio.Semaphore(500)  # Under the usual limit of open files.
    due, asked = clock(), []
    for number in range(REQUESTS):
        # After a stall it goes on at the same pace, rather than in a burst.
        due = max(due + 1 / PER_SECOND, clock() - 0.1)
        await asyncio.sleep(due - clock())
        await room.acquire()
        asked.append(asyncio.create_task(ask(number, ports[number % len(ports)])))
        asked[-1].add_done_callback(lambda _: room.release())
    print("requests:", dict(Counter(await asyncio.gather(*asked))))


if __name__ == "__main__":
    asyncio.run(asyncio.wait_for(main([int(port) for port in sys.argv[1:]]), 300))
