"""Moves the code that typical cells run onto few pages.

Python writes to bytecode as it runs it, if only to note which way a branch went. Where imports
left them, nearly each function that a forked kernel calls costs it a copy of another page.
"""

import contextlib
import ctypes
import gc
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType

from areia_kernel import sharing

CODE_OFFSET = 6 * ctypes.sizeof(ctypes.c_void_p)  # of `func_code` in a function


def _replace(function: FunctionType, code: CodeType) -> None:
    """Setting `__code__` would keep calls of it from being specialised ever again."""
    field = ctypes.c_size_t.from_address(id(function) + CODE_OFFSET)
    if field.value == id(function.__code__):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(code))
        field.value = id(code)


def _pack(hot: dict[int, CodeType]) -> None:
    functions = [f for f in gc.get_objects() if type(f) is FunctionType and id(f.__code__) in hot]
    copies: dict[int, CodeType] = {}

    def copy(code: CodeType) -> CodeType:
        if id(code) not in copies:
            constants = code.co_consts
            if any(id(value) in hot for value in constants):
                constants = tuple(copy(value) if id(value) in hot else value for value in constants)
            copies[id(code)] = code.replace(co_consts=constants)
        return copies[id(code)]

    # A copy reads these, which are made on first use and would lie between the copies.
    _ = [(code.co_code, code.co_varnames) for code in hot.values()]
    sharing.fill_gaps()
    for code in hot.values():
        copy(code)
    for function in functions:
        _replace(function, copies[id(function.__code__)])


@contextlib.contextmanager
def packing() -> Iterator[None]:
    """Packs the functions that run within it. They then have to be specialised anew."""
    if sys.version_info < (3, 12) or sys.version_info[:2] not in sharing.IMMORTAL_VERSIONS:
        yield
        return

    hot: dict[int, CodeType] = {}
    monitoring, tool = sys.monitoring, sys.monitoring.OPTIMIZER_ID

    def note(code: CodeType, _offset: int) -> object:
        hot[id(code)] = code
        return monitoring.DISABLE

    monitoring.use_tool_id(tool, "areia")
    monitoring.register_callback(tool, monitoring.events.PY_START, note)
    monitoring.set_events(tool, monitoring.events.PY_START)
    try:
        yield
    finally:
        monitoring.set_events(tool, 0)
        monitoring.register_callback(tool, monitoring.events.PY_START, None)
        monitoring.free_tool_id(tool)
    _pack(hot)
