"""Libraries that tests preload into a server, and steer through shared memory."""

import ctypes
import mmap
import subprocess
from pathlib import Path
from typing import TypeVar

Shared = TypeVar("Shared", ctypes.Structure, ctypes.c_long)


def preload(source: Path, folder: Path, layout: type[Shared]) -> tuple[Shared, dict[str, str]]:
    """Returns the memory, and the server's variables. NAME.c finds the memory's file in $NAME."""
    library, memory = folder / f"{source.stem}.so", folder / source.stem
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, source], check=True)
    memory.write_bytes(bytes(ctypes.sizeof(layout)))
    with memory.open("r+b") as file:
        shared = layout.from_buffer(mmap.mmap(file.fileno(), 0))
    return shared, {"LD_PRELOAD": str(library), source.stem.upper(): str(memory)}
