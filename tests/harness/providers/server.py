"""The HTTP server behind every scripted provider."""

import json
import select
import ssl
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from harness.providers.anthropic_format import Anthropic
from harness.providers.gemini_format import Gemini
from harness.providers.openai_format import OpenAI
from harness.providers.script import Format, Json, Reply
from harness.server import Server

FORMATS: dict[str, Format] = {"openai": OpenAI(), "anthropic": Anthropic(), "gemini": Gemini()}


class Provider(ThreadingHTTPServer):
    """Answers with what script() queued, and after that with respond(body)."""

    request_queue_size = 1024

    def __init__(
        self,
        kind: str = "openai",
        key: str = "sk-scripted-0123456789",
        tls: ssl.SSLContext | None = None,
    ) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.kind, self.key, self.format = kind, key, FORMATS[kind]
        self.name = f"{kind}-{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}{self.format.base}"
        self.respond: Callable[[Json], Reply] = lambda body: Reply("Hello.")
        self.models: list[Json] = []  # what it lists: each has an "id"
        self.requests: list[Json] = []
        self.connections: list[object] = []
        self.hanging: set[object] = set()
        self.queue: deque[Reply] = deque()
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def script(self, *replies: Reply) -> None:
        self.queue.extend(replies)

    def release(self) -> None:
        self.released.set()

    def close(self) -> None:
        self.release()
        self.shutdown()
        self.server_close()

    def add_to(self, server: Server, *flags: str) -> None:
        where = ("--kind", self.kind, "--url", self.url)
        server.admin("provider", "add", self.name, *where, *flags, input=self.key)

    def register(
        self,
        server: Server,
        model: str,
        *flags: str,
        tools: bool = True,
        images: bool = True,
        input_price: float = 1,
        output_price: float = 2,
    ) -> None:
        """Adds this provider to `server`, with one model."""
        self.add_to(server)
        flags += ("--input-price", str(input_price), "--output-price", str(output_price))
        flags += ("--tools" if tools else "--no-tools", "--images" if images else "--no-images")
        server.admin("model", "add", model, "--provider", self.name, *flags)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Provider

    def log_message(self, *args: object) -> None:
        pass

    def handle(self) -> None:
        self.server.connections.append(self.client_address)
        with suppress(OSError):
            super().handle()

    def send_json(self, status: int, body: Json, headers: dict[str, str] | None = None) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **(headers or {})}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def admit(self) -> bool:
        key = self.server.format.key(self.headers) or ""
        if key != self.server.key:
            self.send_json(401, self.server.format.error(401, f"Incorrect API key: {key}"))
        return key == self.server.key

    def do_GET(self) -> None:
        url, wire = urlsplit(self.path), self.server.format
        if url.path != ("/v1beta/models" if self.server.kind == "gemini" else "/v1/models"):
            self.send_json(404, wire.error(404, "unknown path"))
        elif self.admit():
            self.send_json(200, wire.page(self.server.models, dict(parse_qsl(url.query))))

    def do_POST(self) -> None:
        provider, wire = self.server, self.server.format
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.admit():
            return
        provider.requests.append(body)
        try:
            wire.check(self.path, self.headers, body)
        except (AssertionError, KeyError) as fault:
            self.send_json(400, wire.error(400, repr(fault)))
            return

        reply = provider.queue.popleft() if provider.queue else provider.respond(body)
        if reply.status == 200:
            self.stream(reply, body)
        else:
            self.send_json(reply.status, wire.error(reply.status, reply.text), reply.headers)

    def stream(self, reply: Reply, body: Json) -> None:
        wire = self.server.format
        self.send_response(200)
        for name, value in {"Content-Type": "text/event-stream", **reply.headers}.items():
            self.send_header(name, value)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()

        self.send_chunks(wire.content(reply, body) if reply.raw is None else [reply.raw])
        if reply.cut or (reply.hang and not self.wait_for_release()):
            self.close_connection = True
            return
        if reply.raw is None:
            error = [wire.error_event(reply.error)]
            self.send_chunks(error if reply.error else wire.ending(reply, body))
        self.wfile.write(b"0\r\n\r\n")

    def send_chunks(self, chunks: Iterable[str | bytes]) -> None:
        for chunk in filter(None, chunks):
            data = chunk.encode() if isinstance(chunk, str) else chunk
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def wait_for_release(self) -> bool:
        """False if the client leaves first."""
        gone = select.poll()
        gone.register(self.connection, select.POLLRDHUP)
        self.server.hanging.add(self)
        while not gone.poll(0) and not self.server.released.wait(0.2):
            pass
        self.server.hanging.remove(self)
        return self.server.released.is_set()
