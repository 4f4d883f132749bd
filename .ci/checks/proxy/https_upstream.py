"""Puts the proxy in front of an HTTPS server, whose certificate it must check.

Usage: https_upstream.py GOODPUT FOLDER. The folder has server.{pem,key}, ca.pem and stranger.pem.
"""

import contextlib
import os
import ssl
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

GOODPUT, FOLDER = sys.argv[1], Path(sys.argv[2])
ANSWER = b'data: {"choices":[{"delta":{"content":"Hi"}}]}\n\ndata: [DONE]\n\n'
ports_seen: list[int] = []


class Chat(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        ports_seen.append(self.client_address[1])
        self.rfile.read(int(self.headers["content-length"]))
        head = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"
        self.wfile.write(head + b"%x\r\n%s\r\n0\r\n\r\n" % (len(ANSWER), ANSWER))
        # As llama-server does, without saying so.
        self.close_connection = self.path.endswith("?close")


@contextlib.contextmanager
def proxy(upstream: str, trusted: str) -> Iterator[str]:
    command = [
        GOODPUT,
        "proxy",
        "--upstream",
        upstream,
        "--listen=0",
        "--admin-listen=0",
    ]
    env = os.environ | {"SSL_CERT_FILE": str(FOLDER / trusted)}
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        try:
            assert process.stdout is not None
            yield process.stdout.readline().split()[-1] + "/v1/chat/completions"
        finally:
            process.terminate()


def call(url: str) -> bytes:
    try:
        with urlopen(url, b'{"stream":true}', timeout=60) as reply:
            return bytes(reply.read())
    except HTTPError as error:
        return error.read()


context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(FOLDER / "server.pem", FOLDER / "server.key")
server = ThreadingHTTPServer(("127.0.0.1", 0), Chat)
server.socket = context.wrap_socket(server.socket, server_side=True)
threading.Thread(target=server.serve_forever, daemon=True).start()

with proxy(f"https://localhost:{server.server_port}", "ca.pem") as url:
    for query, pause in [("", 0.2)] * 5 + [("?close", 1)] * 2 + [("", 0)]:
        assert (answer := call(url + query)) == ANSWER, answer
        time.sleep(pause)
assert len(set(ports_seen[:5])) < 5, "no connection was used again"
print("ok: an HTTPS upstream answers, and only its open connections are used again")

for host, trusted in [("localhost", "stranger.pem"), ("127.0.0.1", "ca.pem")]:
    with proxy(f"https://{host}:{server.server_port}", trusted) as url:
        assert b"invalid peer certificate" in (answer := call(url)), answer
print("ok: a certificate of another authority, or for another name, is refused")
