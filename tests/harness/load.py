"""Clients that go on through a cluster's faults, and remember what it acknowledged."""

import secrets
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import e2b
import httpx

from harness.cluster import Node

PAUSE_S = 0.5
TIMEOUT_S = 1800


class Client(ABC):
    """A step may fail in any way. What it is told that is untrue goes into `lies`."""

    def __init__(self) -> None:
        self.steps = 0
        self.made: list[str] = []
        self.lies: list[str] = []
        self.last_failure = ""

    @abstractmethod
    def step(self) -> None: ...

    def run(self, finished: threading.Event) -> None:
        while not finished.wait(PAUSE_S):
            try:
                self.step()
                self.steps += 1
            except Exception as failure:
                self.last_failure = repr(failure)

    def create(self, mounts: dict[str, Any] | None = None) -> e2b.Sandbox:
        sandbox = e2b.Sandbox.create("base", timeout=TIMEOUT_S, volume_mounts=mounts)
        self.made.append(sandbox.sandbox_id)
        return sandbox


class Churner(Client):
    """Creates and kills sandboxes through one node's gateway, as a load balancer would reach it."""

    def __init__(self, node: Node, port: int, key: str) -> None:
        super().__init__()
        self.hub, self.url, self.key = node.cluster.hub, f"http://{node.address}:{port}", key

    def step(self) -> None:
        headers, timeout = {"X-API-Key": self.key}, httpx.Timeout(60, connect=2)
        with (
            self.hub.entered(),
            httpx.Client(headers=headers, timeout=timeout, trust_env=False, verify=False) as http,
        ):
            body = {"templateID": "base", "timeout": TIMEOUT_S}
            made = http.post(f"{self.url}/sandboxes", json=body).raise_for_status().json()
            self.made.append(made["sandboxID"])
            http.delete(f"{self.url}/sandboxes/{self.made[-1]}").raise_for_status()


class Sleeper(Client):
    """Pauses and resumes sandboxes, which must remember a word."""

    def step(self) -> None:
        sandbox, word = self.create(), secrets.token_hex(8)
        try:
            sandbox.files.write("/tmp/word", word)
            sandbox.pause()
            time.sleep(self.steps % 4)  # some are written out by then, or on their way to the store
            sandbox.connect(timeout=TIMEOUT_S)
            found = sandbox.commands.run("cat /tmp/word; true").stdout
            if found != word:
                self.lies.append(f"{sandbox.sandbox_id} woke up with '{found}'")
        finally:
            sandbox.kill()


class Scribe(Client):
    """Appends rising numbers to /log in a workspace, and takes a new sandbox if its own is lost."""

    def __init__(self, volume: e2b.Volume) -> None:
        super().__init__()
        self.volume = volume
        self.sandbox: e2b.Sandbox | None = None
        self.number = 0
        self.written: list[tuple[int, str]] = []  # with the sandbox that acknowledged it

    def step(self) -> None:
        self.sandbox = self.sandbox or self.create({"/w": self.volume.name})
        self.number += 1
        try:
            self.sandbox.commands.run(f"echo {self.number} >>/w/log && sync /w/log", timeout=20)
        except Exception:
            with suppress(e2b.NotFoundException):
                self.sandbox.get_info()
                raise
            self.sandbox = None
            raise
        self.written.append((self.number, self.sandbox.sandbox_id))


@contextmanager
def running(clients: Sequence[Client]) -> Iterator[None]:
    finished = threading.Event()
    threads = [threading.Thread(target=client.run, args=(finished,)) for client in clients]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        finished.set()
        for thread in threads:
            thread.join()
        for client in clients:
            print(type(client).__name__, client.steps, "steps; last failure:", client.last_failure)
