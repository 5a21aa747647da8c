"""Loopback ports for servers that bind them later, and again after a restart.

A port that the kernel picked could meanwhile be picked again, for a suite that runs beside this
one. These lie below the kernel's range, in a block that no other test process has."""

import functools
import itertools
import socket
from collections.abc import Iterator
from contextlib import suppress

BLOCK = 200
BLOCK_STARTS = range(12000, 20000, BLOCK)

_claim = socket.socket(socket.AF_UNIX)  # holds the block's name for as long as this process lives


@functools.cache
def _own_ports() -> Iterator[int]:
    for first in BLOCK_STARTS:
        with suppress(OSError):
            _claim.bind(f"\0areia-test-ports-{first}")
            return itertools.cycle(range(first, first + BLOCK))
    raise RuntimeError("other test processes hold every block of ports")


def port_is_free(port: int) -> bool:
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False


def free_port() -> int:
    for port in itertools.islice(_own_ports(), BLOCK):
        if port_is_free(port):
            return port
    raise RuntimeError("every port of this process's block is in use")
