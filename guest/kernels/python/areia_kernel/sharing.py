"""Keeps the zygote's heap shared with its children: a page that a child writes to is copied."""

import ctypes
import gc
import itertools
import sys
from collections.abc import Iterable
from pathlib import Path
from types import CodeType

# In these versions an object with this count is immortal (PEP 683), and nothing writes to it.
IMMORTAL_COUNT = 0xFFFFFFFF
IMMORTAL_VERSIONS = ((3, 12), (3, 13))

SIZE_CLASSES = range(16, 513, 16)  # of Python's allocator for small objects
POOL_SIZE = 16 << 10
GAP_BYTES_MAX = 4 << 20  # in each class
C_SIZE_CLASSES = (1 << 16, 1 << 12, *range(1032, 23, -16))  # of glibc's, the largest first

HUGE_PAGE = 2 << 20
MADV_COLLAPSE = 25


def _referents(value: object) -> Iterable[object]:
    """The collector does not follow what cannot be part of a cycle."""
    if type(value) is CodeType:
        return value.co_consts, value.co_names, value.co_name, value.co_qualname, value.co_filename
    if type(value) is dict:
        return *value, *value.values()
    return gc.get_referents(value)


def _make_immortal() -> None:
    """Otherwise merely using an object writes to it, by counting the reference."""
    pending = gc.get_objects()
    count_at = ctypes.c_ssize_t.from_address
    while pending:
        value = pending.pop()
        count = count_at(id(value))
        if count.value < IMMORTAL_COUNT // 2:
            count.value = IMMORTAL_COUNT
            pending.extend(_referents(value))


def _fill_gaps_of_python() -> None:
    """Uses up the free blocks between old objects, so that new ones lie together."""
    allocate = ctypes.pythonapi.PyObject_Malloc
    allocate.restype = ctypes.c_size_t
    for size in SIZE_CLASSES:
        pools = (allocate(size) // POOL_SIZE for _ in range(GAP_BYTES_MAX // size))
        for _, blocks in itertools.groupby(pools):
            if sum(size for _ in blocks) > POOL_SIZE * 0.9:
                break  # That pool was empty, and the allocator takes those last.


class _HeapInfo(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = (("others", ctypes.c_size_t * 9), ("free_at_top", ctypes.c_size_t))


def _fill_gaps_of_c() -> None:
    """Likewise. Here even a search for a block writes to the free ones that it passes."""
    libc = ctypes.CDLL(None)
    libc.malloc.restype = libc.sbrk.restype = ctypes.c_size_t
    libc.mallinfo2.restype = _HeapInfo
    libc.malloc_trim(0)
    top = libc.sbrk(0) - libc.mallinfo2().free_at_top
    for size in C_SIZE_CLASSES:
        while 0 < libc.malloc(size) < top:
            pass


def fill_gaps() -> None:
    _fill_gaps_of_python()
    _fill_gaps_of_c()


def _use_huge_pages() -> None:
    """A fork then copies one page-table entry for 512. A write still copies one small page."""
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, permissions, _, _, inode, *_ = line.split()
        if (permissions, inode) == ("rw-p", "0"):
            start, end = (int(address, 16) for address in span.split("-"))
            for page in range(-(-start // HUGE_PAGE) * HUGE_PAGE, end - HUGE_PAGE + 1, HUGE_PAGE):
                madvise(page, HUGE_PAGE, MADV_COLLAPSE)  # Where it fails, forks are only slower.


def lay_arenas_together(library: ctypes.CDLL) -> None:
    """So that they fill huge pages: see guest/zygote/arenas.c."""
    allocator = (ctypes.c_void_p * 3)()  # PyObjectArenaAllocator: context, allocate, free
    ctypes.pythonapi.PyObject_GetArenaAllocator(allocator)
    allocator[1] = ctypes.cast(library.areia_arena_allocate, ctypes.c_void_p)
    ctypes.pythonapi.PyObject_SetArenaAllocator(allocator)


def freeze_heap() -> None:
    sys._clear_type_cache()  # It alone holds many names, which a child would free one by one.
    gc.collect()
    if sys.version_info[:2] in IMMORTAL_VERSIONS:
        _make_immortal()
    gc.freeze()
    fill_gaps()
    _use_huge_pages()
