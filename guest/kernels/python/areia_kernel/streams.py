"""Standard output and error, of Python and of C, which share descriptors 1 and 2."""

import ctypes
import io
import sys

LINE_BUFFERED = 1  # _IOLBF

_libc = ctypes.CDLL(None)
_fflush = _libc.fflush


def buffer_by_line() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
    _libc.setvbuf(ctypes.c_void_p.in_dll(_libc, "stdout"), None, LINE_BUFFERED, 0)


def flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        try:
            if stream is not None:
                stream.flush()
        except Exception:  # A cell may have closed it, or put anything in its place.
            continue
    _fflush(None)
