"""Traffic through egress, against the same client on the host. The server is across a veth pair."""

import os
import socket
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from bench.context import MIB, SHELL_TEMPLATE, Bench
from bench.report import AddedAtMost, Comparison, ShareOf
from harness import Network, Server

ORIGIN, PORT = "198.51.100.10", 80
PEER = "the same client, direct"

# Asks for SIZE bytes on each of COUNT connections, and prints the milliseconds that each took.
CLIENT = f"""
import socket, sys, time
size, count = map(int, sys.argv[1:])
space = bytearray(1 << 20)
for _ in range(count):
    started, received = time.perf_counter(), 0
    with socket.socket() as connection:
        connection.connect(("{ORIGIN}", {PORT}))
        connection.sendall(b"%d" % size)
        while more := connection.recv_into(space):
            received += more
    assert received == size
    print((time.perf_counter() - started) * 1000)
"""

Timer = Callable[[int, int], list[float]]


def _serve(listener: socket.socket) -> None:
    block = memoryview(os.urandom(MIB))
    with suppress(OSError):
        while True:
            with listener.accept()[0] as connection:
                left = int(connection.recv(32))
                while left:
                    left -= connection.send(block[:left])


@contextmanager
def _timers(bench: Bench) -> Iterator[tuple[Timer, Timer]]:
    """The client in a sandbox, and on the host."""
    with ExitStack() as stack:
        host, world = (stack.enter_context(closing(Network())) for _ in range(2))
        host.link("198.51.100.1/24", world, f"{ORIGIN}/24")
        with world.entered():
            listener = stack.enter_context(socket.create_server((ORIGIN, PORT)))
        stack.callback(listener.shutdown, socket.SHUT_RDWR)
        threading.Thread(target=_serve, args=(listener,), daemon=True).start()

        flags = "--allow-private", ORIGIN, "--upstream-proxy", "", "--max-outbound-rate", "100000"
        server = stack.enter_context(closing(Server(*flags, network=host)))
        server.start()
        bench.await_zygote(server)
        sandbox = stack.enter_context(bench.connect(server).create(SHELL_TEMPLATE))
        sandbox.upload("client.py", CLIENT.encode())
        root = bench.root(SHELL_TEMPLATE)

        def inside(size: int, count: int) -> list[float]:
            return list(map(float, sandbox.run(f"python3 client.py {size} {count}").split()))

        def direct(size: int, count: int) -> list[float]:
            command = ["chroot", str(root), "python3", "-c", CLIENT, str(size), str(count)]
            with host.entered():
                return list(map(float, subprocess.check_output(command).split()))

        yield inside, direct


def egress(bench: Bench) -> Iterator[Comparison]:
    size = bench.count(1024, 32)
    with _timers(bench) as timers:
        ours, theirs = (
            [size / taken * 1000 for taken in timer(size * MIB, bench.count(5, 2))]
            for timer in timers
        )
        yield Comparison("Download through egress", ours, PEER, theirs, ShareOf(70), "MiB/s")
        ours, theirs = (timer(1, bench.count(1000, 20)) for timer in timers)
        yield Comparison("Connection through egress", ours, PEER, theirs, AddedAtMost(1))


ROWS = {"egress": egress}
