"""Answers the guest's requests, one cell at a time."""

import contextlib
import os
import signal
import site
import sys
import time
import traceback
from collections.abc import Iterator, Mapping
from typing import NoReturn

from areia_kernel import events, formats, randomness, streams
from areia_kernel.channel import GUEST_FD, Channel, Request
from areia_kernel.loop import CellLoop
from areia_kernel.shell import Shell

INLINE_BACKEND = "module://matplotlib_inline.backend_inline"


def _arrange_import_path() -> None:
    """As in a notebook, the working folder comes after the standard library."""
    own_folder = os.path.dirname(os.path.dirname(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != own_folder]
    packages = {*site.getsitepackages(), site.getusersitepackages()}
    position = next((i for i, entry in enumerate(sys.path) if entry in packages), len(sys.path))
    sys.path.insert(position, "")


def _set_variables(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if "TZ" in variables:
        time.tzset()


@contextlib.contextmanager
def _cell_variables(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    try:
        _set_variables(variables)
        yield
    finally:
        _set_variables(before)


class Kernel:
    def __init__(self) -> None:
        streams.set_up()
        self.channel: Channel | None = None
        self.loop = CellLoop()
        self.shell = Shell.create(self._emit)
        self.shell.loop_runner = self.loop.run
        self._interruptible = False

        os.environ.setdefault("MPLBACKEND", INLINE_BACKEND)
        sys.argv = [""]
        sys.meta_path.insert(0, formats.SavedImageHook())
        _arrange_import_path()

    def serve(self, channel: Channel) -> NoReturn:
        self.channel = channel
        streams.buffer_by_line_in_children()
        signal.signal(signal.SIGINT, self._on_interrupt)
        self.greet(channel)
        while request := self._await_request(channel):
            if request.verb == "setup":
                self.set_up(request)
            elif request.verb == "forked":
                os.environ.update(request.env)
                randomness.reseed()
            else:
                self.run(request)
        os._exit(0)  # without waiting for the cells' threads

    def greet(self, channel: Channel) -> None:
        channel.send(f"hello {os.getpid()}")

    def set_up(self, request: Request) -> None:
        """A cold kernel was started with all that the request holds."""

    def run(self, request: Request) -> None:
        self.loop.activate()
        try:
            with _cell_variables(request.env):
                self._run_interruptibly(request)
        except BaseException as failure:  # from outside the cell's code, where IPython misses it
            self._emit(events.error(failure, "".join(traceback.format_exception(failure))))
        streams.flush()
        if self.channel and not self.channel.is_open:
            os._exit(0)  # A process that the cell forked has come to the cell's end.
        self.send("done")

    def send(self, line: str) -> None:
        if self.channel and self.channel.is_open:
            self.channel.send(line)

    def _await_request(self, channel: Channel) -> Request | None:
        if not channel.has_unread:
            self.loop.run_until_readable(GUEST_FD)
        return channel.receive()

    def _run_interruptibly(self, request: Request) -> None:
        try:
            self._interruptible = True
            self.send("started")
            self.shell.execute(request.code, request.count)
        finally:
            self._interruptible = False
            signal.signal(signal.SIGINT, self._on_interrupt)  # The cell may have set its own.

    def _on_interrupt(self, _signal: int, _frame: object) -> None:
        if self._interruptible:
            raise KeyboardInterrupt

    def _emit(self, event: str) -> None:
        streams.flush()
        self.send(f"event {event}")
