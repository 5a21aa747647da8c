"""Files and command output, against a plain copy between a file and a loopback socket."""

import base64
import io
import os
import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.client import command_output
from bench.context import MIB, SHELL_TEMPLATE, Bench, expect, milliseconds
from bench.report import Comparison, ShareOf

PEER = "`cat` over loopback"


def _text(bench: Bench) -> bytes:
    return base64.b64encode(os.urandom(MIB * 3 // 4)) * bench.count(256, 16)


def _rates(bench: Bench, content: bytes, copy: Callable[[], object]) -> list[float]:
    return [len(content) / MIB / milliseconds(copy) * 1000 for _ in range(bench.count(5, 2))]


class Receiver:
    """Keeps a stream in memory that is already mapped, to be checked after the clock stops."""

    def __init__(self, content: bytes) -> None:
        self._space = memoryview(bytearray(content) * 2)
        self.received = self._space[:0]

    def drain(self, stream: io.BufferedIOBase) -> None:
        size = 0
        while count := stream.readinto(self._space[size:]):
            size += count
        self.received = self._space[:size]


@contextmanager
def _loopback() -> Iterator[tuple[socket.socket, socket.socket]]:
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as near,
        listener.accept()[0] as far,
    ):
        yield near, far


def _plain_upload(content: bytes, path: Path) -> None:
    with _loopback() as (near, far), path.open("wb") as file:
        cat = subprocess.Popen(["cat"], stdin=far.fileno(), stdout=file)
        near.sendall(content)
        near.shutdown(socket.SHUT_WR)
        expect(cat.wait(), 0)


def _plain_download(path: Path, receiver: Receiver) -> None:
    with _loopback() as (near, far), subprocess.Popen(["cat", path], stdout=far.fileno()):
        far.close()
        with near.makefile("rb") as stream:
            receiver.drain(stream)


def _plain_download_rates(bench: Bench, content: bytes, receiver: Receiver) -> list[float]:
    path = bench.folder / "download"
    path.write_bytes(content)
    rates = _rates(bench, content, lambda: _plain_download(path, receiver))
    expect(bytes(receiver.received) == content, True)
    path.unlink()
    return rates


def upload(bench: Bench) -> Iterator[Comparison]:
    content = _text(bench)
    # New names, since ext4 starts writing a file out when it replaces another.
    paths = (bench.folder / f"upload-{number}" for number in range(100))
    theirs = _rates(bench, content, lambda: _plain_upload(content, next(paths)))
    for path in bench.folder.glob("upload-*"):
        path.unlink()
    with bench.client().create(SHELL_TEMPLATE) as sandbox:
        ours = _rates(bench, content, lambda: sandbox.upload(next(paths).name, content))
        expect(int(sandbox.run("cat upload-* | wc -c")), len(content) * len(ours))
    yield Comparison("Upload", ours, PEER, theirs, ShareOf(50), "MiB/s")


def download(bench: Bench) -> Iterator[Comparison]:
    content = _text(bench)
    receiver = Receiver(content)
    theirs = _plain_download_rates(bench, content, receiver)
    with bench.client().create(SHELL_TEMPLATE) as sandbox:
        sandbox.upload("text", content)
        ours = _rates(bench, content, lambda: receiver.drain(sandbox.download("text")))
    expect(bytes(receiver.received) == content, True)
    yield Comparison("Download", ours, PEER, theirs, ShareOf(50), "MiB/s")


def output(bench: Bench) -> Iterator[Comparison]:
    content = _text(bench)
    receiver = Receiver(content)
    theirs = _plain_download_rates(bench, content, receiver)
    with bench.client().create(SHELL_TEMPLATE) as sandbox:
        sandbox.upload("text", content)
        ours = _rates(bench, content, lambda: receiver.drain(sandbox.start("cat text")))
    expect(command_output(receiver.received) == content, True)
    yield Comparison("Command output", ours, PEER, theirs, ShareOf(50), "MiB/s")


ROWS = {"upload": upload, "download": download, "output": output}
