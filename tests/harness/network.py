"""Network namespaces with no uplink, to play hosts in."""

import ctypes
import os
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from harness.waiting import wait_until

CLONE_NEWNET = 0x40000000
OWN_NAMESPACE = "/proc/thread-self/ns/net"
libc = ctypes.CDLL(None, use_errno=True)


def check(result: int) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def returning_home() -> Iterator[None]:
    with open(OWN_NAMESPACE, "rb") as home:
        try:
            yield
        finally:
            check(libc.setns(home.fileno(), CLONE_NEWNET))


def pump(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


class Network:
    """A namespace with only a loopback device. It has no name, so it cannot be left behind."""

    def __init__(self) -> None:
        self._owned = ExitStack()
        self._links = 0
        with returning_home():
            check(libc.unshare(CLONE_NEWNET))
            self._fd = os.open(OWN_NAMESPACE, os.O_RDONLY)
        self._owned.callback(os.close, self._fd)
        self.path = f"/proc/{os.getpid()}/fd/{self._fd}"
        self.run("ip", "link", "set", "lo", "up")

    def close(self) -> None:
        self._owned.close()

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Sockets, threads and processes that this thread makes meanwhile belong here."""
        with returning_home():
            check(libc.setns(self._fd, CLONE_NEWNET))
            yield

    def run(self, *command: str | Path) -> str:
        with self.entered():
            return subprocess.check_output(command, text=True, timeout=60)

    def link(self, address: str, peer: "Network", peer_address: str) -> None:
        """Joins two namespaces with a veth pair. Addresses have a prefix length."""
        near, far = self._new_device(), peer._new_device()
        self.run("ip", "link", "add", near, "type", "veth", "peer", far, "netns", peer.path)
        for network, device, own in (self, near, address), (peer, far, peer_address):
            network.run("ip", "address", "add", own, "dev", device)
            network.run("ip", "link", "set", device, "up")
        wait_until(
            lambda: (
                "state UP" in self.run("ip", "link", "show", near)
                and "state UP" in peer.run("ip", "link", "show", far)
            ),
            "the link to come up",
        )

    def expose(self, port: int) -> None:
        """Relays a port on the tests' loopback to the same port on this one."""
        listener = self._owned.enter_context(socket.create_server(("127.0.0.1", port)))
        self._owned.callback(listener.shutdown, socket.SHUT_RDWR)
        threading.Thread(target=self._accept, args=(listener, port), daemon=True).start()

    def _new_device(self) -> str:
        self._links += 1
        return f"eth{self._links}"

    def _accept(self, listener: socket.socket, port: int) -> None:
        with suppress(OSError):
            while True:
                client, _ = listener.accept()
                threading.Thread(target=self._relay, args=(client, port), daemon=True).start()

    def _relay(self, client: socket.socket, port: int) -> None:
        with (
            client,
            suppress(OSError),
            self.entered(),
            socket.create_connection(("127.0.0.1", port)) as server,
        ):
            for end in client, server:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = threading.Thread(target=pump, args=(server, client), daemon=True)
            replies.start()
            pump(client, server)
            replies.join()
