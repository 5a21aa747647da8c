"""What each preloaded library takes from its surroundings when it is imported."""

import ctypes
import functools
import glob
import os
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

# Hidden apart from their package, because they alone tie it to another one.
SEPARATE_PARTS = ("pandas.plotting._matplotlib",)

VARIABLE_PREFIXES = {
    "numpy": ("NPY_", "NUMPY_"),
    "pandas": ("PANDAS_",),
    "matplotlib": ("MPL", "MATPLOTLIB", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"),
    "PIL": ("PILLOW_",),
    "pydantic": ("PYDANTIC_",),
}


def file_stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


@functools.cache
def _matplotlib_files() -> list[str]:
    config = os.path.expanduser("~/.config/matplotlib")
    font_lists = glob.glob(os.path.expanduser("~/.cache/matplotlib/fontlist-*.json"))
    return ["matplotlibrc", f"{config}/matplotlibrc", f"{config}/stylelib", *font_lists]


def settings(package: str) -> object:
    """If this differs from the zygote's, the package has to be imported afresh."""
    prefixes = VARIABLE_PREFIXES.get(package)
    if not prefixes:
        return None
    variables = {name: os.environ[name] for name in os.environ if name.startswith(prefixes)}
    files = _matplotlib_files() if package == "matplotlib" else []
    return variables, [file_stamp(file) for file in files]


class OpenBlas:
    """numpy's OpenBLAS, which the zygote loads with one thread."""

    def __init__(self) -> None:
        mapped = (line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines())
        library = ctypes.CDLL(next(path for path in mapped if "openblas" in path))
        self._set_threads = library.scipy_openblas_set_num_threads64_
        self._stop_threads = library.blas_thread_shutdown_

    def follow_environment(self) -> None:
        count = len(os.sched_getaffinity(0))
        for name in ("OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "OMP_NUM_THREADS"):
            wanted = os.environ.get(name, "")
            if wanted.isdecimal() and int(wanted):
                count = min(count, int(wanted))
                break
        self._set_threads(count)
        self._stop_threads()  # New ones spin for a while. They come back when there is work.


@functools.cache
def openblas() -> OpenBlas:
    return OpenBlas()


def adapt(package: str, modules: Mapping[str, ModuleType] | None) -> None:
    """Does for the sandbox what the import did for the zygote. A dropped package has no modules."""
    if package == "numpy":
        openblas().follow_environment()  # Another numpy may well link to the same library.
        if modules:
            modules["numpy.random"].seed()
