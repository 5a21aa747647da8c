"""Makes a forked kernel behave like an interpreter that was started in its sandbox."""

import os
import platform
import select
import site
import sys
import tempfile
import time
from collections.abc import Mapping

from areia_kernel.channel import GUEST_FD, Channel, Request
from areia_kernel.kernel import INLINE_BACKEND, Kernel
from areia_kernel.preloaded import Preloaded, tree_stamp

# Variables that Python, the C library or OpenBLAS read once, as the process starts.
STARTUP_PREFIXES = ("PYTHON", "LD_", "LC_", "LANG", "MALLOC_", "GLIBC_", "OPENBLAS_", "OPENSSL_")
# Those among them that a running kernel can still honour, or that change nothing for it.
ADJUSTABLE = {
    "OPENBLAS_NUM_THREADS",
    "PYTHON_CPU_COUNT",
    "PYTHON_VERSION",
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONUNBUFFERED",
}
DEFAULTS = {("LANG", "C.UTF-8"), ("LC_ALL", "C.UTF-8"), ("HOME", "/root")}


def _startup_variables(env: Mapping[str, str]) -> set[tuple[str, str]]:
    return {
        (name, value)
        for name, value in env.items()
        if name == "HOME" or (name.startswith(STARTUP_PREFIXES) and name not in ADJUSTABLE)
    } - DEFAULTS


def _replace_variables(variables: Mapping[str, str]) -> None:
    for name in set(os.environ) - variables.keys():
        del os.environ[name]
    os.environ.update(variables)


def _set_cpu_count(count: int) -> None:
    def cpu_count() -> int:
        """Return the number of logical CPUs in the sandbox."""
        return count

    for name in ("cpu_count", "process_cpu_count"):
        if hasattr(os, name):
            setattr(os, name, cpu_count)


def _forget_zygote() -> None:
    """Drops what the standard library remembers. `random` reseeds itself at every fork."""
    tempfile.tempdir = None
    vars(tempfile)["_name_sequence"] = None
    vars(platform)["_uname_cache"] = None
    if process := sys.modules.get("multiprocessing.process"):
        process.current_process().authkey = os.urandom(32)
        vars(process)["ORIGINAL_DIR"] = os.getcwd()


class WarmKernel(Kernel):
    def __init__(self) -> None:
        super().__init__()
        self.preloaded = Preloaded()
        self._variables = _startup_variables(os.environ)
        folders = filter(None, [*sys.path, site.getusersitepackages()])
        self._folders = {folder: tree_stamp(folder) for folder in folders}
        self._stale_reason: str | None = None

    def greet(self, channel: Channel) -> None:
        super().greet(channel)
        if not select.select([GUEST_FD], [], [], 0)[0]:
            self._warm_up()
        channel.adopt_output_pipes()

    def _warm_up(self) -> None:
        """While the sandbox is pooled, takes the page faults that any first cell would."""
        channel, self.channel = self.channel, None
        self.set_up(Request(env=dict(os.environ), cwd=os.getcwd()))
        with self.shell.leaving_no_history():
            self.run(Request(count=1, code="0 + 0"))
        self.channel = channel

    def set_up(self, request: Request) -> None:
        self._stale_reason = self._find_stale_reason(request.env)
        _replace_variables({"MPLBACKEND": INLINE_BACKEND} | request.env)
        os.chdir(request.cwd)
        self.shell.user_ns["_dh"][:] = [request.cwd]
        time.tzset()
        sys.dont_write_bytecode = bool(request.env.get("PYTHONDONTWRITEBYTECODE"))
        count = request.env.get("PYTHON_CPU_COUNT", "")
        _set_cpu_count(int(count) if count.isdecimal() and int(count) else request.cpus)
        _forget_zygote()

    def run(self, request: Request) -> None:
        if self._stale_reason:
            self.send(f"stale {self._stale_reason}")
        else:
            super().run(request)

    def _find_stale_reason(self, env: Mapping[str, str]) -> str | None:
        if _startup_variables(env) != self._variables:
            return "the environment has a variable that is read at start"
        if any(tree_stamp(folder) != stamp for folder, stamp in self._folders.items()):
            return "the installed packages have changed"
        return None
