"""The Python kernel, started warm: load everything once, then fork for each new sandbox.

Nothing that a tenant sent ever reaches the zygote. Only its children read from a guest.
"""

import ctypes
import importlib
import os
import sys

from areia_kernel import rehearsal, sharing
from areia_kernel.channel import Channel
from areia_kernel.warm import WarmKernel

WARM_FORK_LIBRARY = "/.areia/libareia-warmfork.so"


def prepare(modules: list[str]) -> WarmKernel:
    """A kernel with the libraries loaded, and with nothing that a fork would lose."""
    descriptors = os.listdir("/proc/self/fd")
    kernel = WarmKernel()
    rehearsal.rehearse_shell(kernel)
    with kernel.preloaded.collecting():
        rehearsal.rehearse_libraries(kernel)
        for name in modules:
            importlib.import_module(name)
    sharing.freeze_heap()

    if len(os.listdir("/proc/self/task")) > 1:
        raise RuntimeError("a preloaded library left a thread running")
    if os.listdir("/proc/self/fd") != descriptors:
        raise RuntimeError("a preloaded library left a file open")
    return kernel


def fork_for_each_sandbox() -> None:
    """Returns only in a new kernel, which is already confined in its sandbox."""
    serve = ctypes.PyDLL(WARM_FORK_LIBRARY).areia_warm_fork_serve
    after_fork = ctypes.pythonapi.PyOS_AfterFork_Child
    ctypes.pythonapi.PyOS_BeforeFork()
    if serve() != 0:
        os._exit(1)
    after_fork()


if __name__ == "__main__":
    # The operator's list for a trusted template: "a,b.c". A cell must not find it in sys.argv.
    preload = sys.argv.pop() if len(sys.argv) > 1 else ""
    sharing.lay_arenas_together(ctypes.CDLL(WARM_FORK_LIBRARY))
    warm_kernel = prepare([name for name in preload.split(",") if name])
    fork_for_each_sandbox()
    warm_kernel.serve(Channel())
