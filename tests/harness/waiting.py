"""Waiting for things that happen in other processes."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_until(
    probe: Callable[[], T], what: str = "the condition", timeout: float = 30, pause: float = 0.05
) -> T:
    """Returns the first true value of `probe`. The timeout only keeps a failure from hanging."""
    deadline = time.monotonic() + timeout
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(pause)
    return value
