"""The test's side of fail_at.c."""

import ctypes
import itertools
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE

from harness import AREIA
from harness.preload import preload

STACKS_MAX = 16384
# How many turns of a loop get a fault.
REPEATS = int(os.environ.get("FAULT_REPEATS", "1"))


class Plan(ctypes.Structure):
    _fields_ = (
        ("is_armed", ctypes.c_int),
        ("repeats", ctypes.c_int),
        ("only", ctypes.c_char * 256),
        ("failed", ctypes.c_char * 32),
        ("frames", ctypes.c_uint64 * 64),
        ("seen", ctypes.c_int * STACKS_MAX),
        ("turns", ctypes.c_int * STACKS_MAX),
        ("hashes", ctypes.c_uint64 * STACKS_MAX),
    )


class Symbols:
    """One addr2line for all questions, because it takes long to read the program."""

    def __init__(self):
        command = ["addr2line", "--addresses", "--functions", "--inlines", "--exe", AREIA]
        self.process = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True, bufsize=1)

    def functions_at(self, address):
        # The answer about address 0 marks the end.
        self.process.stdin.write(f"{address:#x}\n0\n")
        lines = iter(self.process.stdout.readline, "??:0\n")
        return [line.strip() for line in lines][1:-2:2]


class Injector:
    """`only` names the calls that may fail; by default all do."""

    def __init__(self, folder, only=()):
        self.plan, self.environ = preload(Path(__file__).with_name("fail_at.c"), folder, Plan)
        self.is_on, self.symbols = True, Symbols()
        self.plan.repeats = REPEATS
        self.plan.only = f" {' '.join(only)} ".encode() if only else b""

    def close(self):
        self.symbols.process.communicate()

    def reset(self):
        self.plan.failed = b""
        ctypes.memset(self.plan.seen, 0, ctypes.sizeof(self.plan.seen))

    @contextmanager
    def off(self):
        self.is_on = False
        yield
        self.is_on = True

    @contextmanager
    def armed(self):
        self.plan.is_armed = self.is_on and not self.failed
        try:
            yield
        finally:
            self.plan.is_armed = False

    @property
    def failed(self):
        """The name of the call that has failed since the reset, or ""."""
        return self.plan.failed.decode()

    def stack(self):
        """That call and its callers, innermost first."""
        if not self.failed:
            return []
        names = [self.failed]
        for frame in filter(None, self.plan.frames):
            names += self.symbols.functions_at(frame - 1)
        return [name for name, _ in itertools.groupby(names)]
