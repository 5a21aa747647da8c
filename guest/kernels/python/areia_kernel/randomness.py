"""Gives the kernel of a forked sandbox random streams of its own."""

import contextlib
import os
import sys
from collections.abc import Callable
from typing import Any

# The generators that a module shares among its users. One that a cell made is the cell's variable.
RESEEDERS: dict[str, Callable[[Any], object]] = {
    "random": lambda random: random.seed(),
    "numpy.random": lambda random: random.seed(),
    "torch": lambda torch: torch.seed(),
    "tempfile": lambda tempfile: setattr(tempfile, "_name_sequence", None),
    # OpenSSL notices a fork by its pid, which is the same here.
    "_ssl": lambda ssl: ssl.RAND_add(os.urandom(48), 48.0),
}


def reseed() -> None:
    if "_hashlib" in sys.modules:  # OpenSSL is loaded, and may have drawn numbers already
        with contextlib.suppress(ImportError):
            __import__("_ssl")
    for name, reseeder in RESEEDERS.items():
        if module := sys.modules.get(name):
            with contextlib.suppress(Exception):  # a user's module may have the same name
                reseeder(module)
