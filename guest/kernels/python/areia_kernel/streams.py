"""Standard output and error, of Python and of C, which share descriptors 1 and 2."""

import ctypes
import io
import os
import sys

LINE_BUFFERED = 1  # _IOLBF

_libc = ctypes.CDLL(None)
_fflush = _libc.fflush


def _unbuffered(name: str, fd: int) -> io.TextIOWrapper:
    raw = io.FileIO(fd, "w", closefd=False)
    raw.name = f"<{name}>"
    stream = io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)
    vars(stream)["mode"] = "w"
    return stream


def buffer_by_line_in_children() -> None:
    """Workers that print at the same time should not cut into each other's lines."""

    def switch() -> None:
        for stream in (sys.__stdout__, sys.__stderr__):
            if stream and not stream.closed:
                stream.reconfigure(line_buffering=True, write_through=False)

    os.register_at_fork(after_in_child=switch)


def set_up() -> None:
    """Python writes at once, as with `python -u`, and the guest joins the pieces of a line."""
    for name, fd in (("stdout", 1), ("stderr", 2)):
        vars(sys)[name] = vars(sys)[f"__{name}__"] = _unbuffered(name, fd)
    _libc.setvbuf(ctypes.c_void_p.in_dll(_libc, "stdout"), None, LINE_BUFFERED, 0)


def flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        try:
            if stream is not None:
                stream.flush()
        except Exception:  # A cell may have closed it, or put anything in its place.
            continue
    _fflush(None)
