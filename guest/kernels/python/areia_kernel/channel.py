"""The kernel's end of the line protocol that ../../README.md describes."""

import os
import select
import signal
import socket
import threading
from dataclasses import dataclass, field

GUEST_FD = 3
READ_SIZE = 1 << 16


@dataclass
class Request:
    """A `setup`, a `forked` or a `run`, with the lines that led up to it."""

    verb: str = ""
    count: int = 0
    code: str = ""
    cwd: str = "/"
    cpus: int = 1
    env: dict[str, str] = field(default_factory=dict)


def unescape(argument: bytes) -> str:
    parts = (part.replace(b"\\n", b"\n") for part in argument.split(b"\\\\"))
    return b"\\".join(parts).decode(errors="surrogateescape")


class Channel:
    def __init__(self) -> None:
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, GUEST_FD)
        self._socket.set_inheritable(False)
        self._socket.setblocking(True)
        self._unread = bytearray()
        self._sending = threading.RLock()
        os.register_at_fork(after_in_child=self._socket.close)

    @property
    def is_open(self) -> bool:
        """False in a process that a cell has forked."""
        return self._socket.fileno() >= 0

    @property
    def has_unread(self) -> bool:
        return bool(self._unread)

    def send(self, line: str) -> None:
        data = f"{line}\n".encode()
        with self._sending:
            if len(data) <= select.PIPE_BUF:
                self._socket.sendall(data)
                return
            # A long line goes out in pieces, and a signal's handler could raise between two.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
            try:
                signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
                self._socket.sendall(data)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def adopt_output_pipes(self) -> None:
        """Waits for the guest's first bytes, which bring a warm kernel its stdout and stderr."""
        data, pipes, _, _ = socket.recv_fds(self._socket, READ_SIZE, 2)
        self._unread += data
        for target, pipe in enumerate(pipes, start=1):
            os.dup2(pipe, target)
            os.close(pipe)

    def receive(self) -> Request | None:
        """The next request, or None once the guest has gone."""
        request = Request()
        while (line := self._read_line()) is not None:
            word, _, escaped = line.partition(b" ")
            argument = unescape(escaped)
            match word:
                case b"cwd":
                    request.cwd = argument
                case b"cpus":
                    request.cpus = int(argument)
                case b"env":
                    name, _, value = argument.partition("=")
                    request.env[name] = value
                case b"code":
                    request.code = argument
                case b"forked":
                    return Request("forked", env={"E2B_SANDBOX_ID": argument})
                case b"setup" | b"run":
                    request.verb = word.decode()
                    request.count = int(argument or 0)
                    return request
        return None

    def _read_line(self) -> bytes | None:
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched = len(self._unread)
            data = self._socket.recv(READ_SIZE)
            if not data:
                return None
            self._unread += data
        line = bytes(self._unread[:end])
        del self._unread[: end + 1]
        return line
