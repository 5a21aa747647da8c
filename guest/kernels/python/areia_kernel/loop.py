"""The event loop of top-level `await`, which also runs between cells, as in a notebook.

Unlike in a notebook it rests during a cell without `await`, so `asyncio.run()` works there.
"""

import asyncio
import contextlib
import functools
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class CellLoop:
    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._allow_tasks_in_plain_cells()

    def activate(self) -> asyncio.AbstractEventLoop:
        """Makes it the main thread's loop again; a cell may have closed or replaced it."""
        if self._loop is None or self._loop.is_closed():
            self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        return self._loop

    def close(self) -> None:
        self.activate().close()
        asyncio.set_event_loop(None)

    def run(self, cell: Coroutine[Any, Any, T]) -> T:
        loop = self.activate()
        task = loop.create_task(cell)
        try:
            return loop.run_until_complete(task)
        except KeyboardInterrupt:
            task.cancel()  # Or the cell would go on in the background.
            return loop.run_until_complete(task)

    def run_until_readable(self, fd: int) -> None:
        readable = False

        def stop() -> None:
            nonlocal readable
            readable = True
            loop.stop()

        loop = self.activate()
        loop.add_reader(fd, stop)
        while not readable:
            # No task and no signal handler that a cell left behind may end the kernel.
            with contextlib.suppress(BaseException):
                loop.run_forever()
        loop.remove_reader(fd)

    def _allow_tasks_in_plain_cells(self) -> None:
        original = asyncio.create_task

        @functools.wraps(original)
        def create_task(coro: Coroutine[Any, Any, T], **options: Any) -> asyncio.Task[T]:
            in_main_thread = threading.current_thread() is threading.main_thread()
            if in_main_thread and asyncio._get_running_loop() is None:
                return self.activate().create_task(coro, **options)
            return original(coro, **options)

        vars(asyncio)["create_task"] = create_task
