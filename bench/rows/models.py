"""The time to a model's first token, through the gateway and straight from the same provider."""

import asyncio
import json
import multiprocessing
import re
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from bench.context import Bench, expect, milliseconds
from bench.report import AddedAtMost, Comparison
from harness import Server
from harness.providers import Reply
from harness.providers.openai_format import OpenAI, delta

STREAMS = 500
SLOW_TOKENS = 40
SLOW_INTERVAL_S = 0.25
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
END = b"0\r\n\r\n"


def _chunk(text: str) -> bytes:
    return b"%x\r\n%s\r\n" % (len(text), text.encode())


BODY = {"model": "m", "stream_options": {"include_usage": True}}
TOKEN = _chunk(delta(BODY, {"content": "sand"}))
ENDING = _chunk("".join(OpenAI().ending(Reply(), BODY))) + END


async def _answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """The first token comes at once, and the end a moment later, as from a real model."""
    while line := await reader.readline():
        length = re.search(rb"Content-Length: (\d+)", line + await reader.readuntil(b"\r\n\r\n"))
        assert length
        is_slow = b"slowly" in await reader.readexactly(int(length[1]))
        writer.write(HEAD + TOKEN)
        for _ in range(SLOW_TOKENS - 1 if is_slow else 0):
            await asyncio.sleep(SLOW_INTERVAL_S)
            writer.write(TOKEN)
        await asyncio.sleep(0.002)
        writer.write(ENDING)


async def _serve(listener: socket.socket) -> None:
    await (await asyncio.start_server(_answer, sock=listener, backlog=2 * STREAMS)).serve_forever()


@contextmanager
def _provider() -> Iterator[int]:
    """In a process of its own, so that it shares no interpreter lock with the client."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        context = multiprocessing.get_context("fork")
        process = context.Process(target=lambda: asyncio.run(_serve(listener)))
        process.start()
        try:
            yield listener.getsockname()[1]
        finally:
            process.kill()
            process.join()


class _Caller:
    def __init__(self, stack: ExitStack, port: int, key: str, prompt: str) -> None:
        self.socket = stack.enter_context(socket.create_connection(("127.0.0.1", port), 60))
        messages = [{"role": "user", "content": prompt}]
        body = json.dumps({"model": "m", "stream": True, "messages": messages})
        head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nX-API-Key: {key}\r\n"
        self.request = f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()
        self.received = b""

    def _read_until(self, marker: bytes) -> None:
        while marker not in self.received:
            piece = self.socket.recv(65536)
            if not piece:
                raise RuntimeError(f"the stream broke off after {self.received!r:.300}")
            self.received += piece

    def begin(self) -> None:
        self.received = b""
        self.socket.sendall(self.request)
        self._read_until(b"sand")

    def finish(self, tokens: int) -> None:
        self._read_until(b"[DONE]\n\n\r\n" + END)
        expect(self.received.count(b"sand"), tokens)

    def first_token_ms(self) -> float:
        elapsed = milliseconds(self.begin)
        self.finish(1)
        return elapsed


def _offer(server: Server, port: int) -> None:
    url = f"http://127.0.0.1:{port}/v1"
    server.admin("provider", "add", "p", "--kind", "openai", "--url", url, input="sk-bench")
    server.admin("model", "add", "m", "--provider=p", "--input-price=1", "--output-price=2")


def first_token(bench: Bench) -> Iterator[Comparison]:
    with _provider() as port, bench.own_server("--pool", "0") as server, ExitStack() as stack:
        _offer(server, port)
        prompt = "A question of a kilobyte. " * 40
        ours, theirs = (_Caller(stack, to, server.api_key, prompt) for to in (server.port, port))

        def compare(work: str, count: int) -> Comparison:
            pairs = [(ours.first_token_ms(), theirs.first_token_ms()) for _ in range(count + 1)]
            through, direct = zip(*pairs[1:], strict=True)
            return Comparison(work, through, "the provider, directly", direct, AddedAtMost(3))

        yield compare("A model's first token, metered", bench.count(500, 20))

        crowd = [_Caller(stack, server.port, server.api_key, "slowly") for _ in range(STREAMS)]
        started = time.monotonic()
        for caller in crowd:
            caller.begin()
        crowded = compare(f"The same beside {STREAMS} open streams", bench.count(200, 20))
        if time.monotonic() - started > (SLOW_TOKENS - 1) * SLOW_INTERVAL_S:
            bench.note(f"Some of the {STREAMS} streams ended before the last sample was taken.")
        for caller in crowd:
            caller.finish(SLOW_TOKENS)
        yield crowded


ROWS = {"models": first_token}
