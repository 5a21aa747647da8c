"""Checks that the includes of the given files of src/ follow the table in docs/architecture.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

PAGE = Path("docs/architecture.md")


def read_order() -> list[str]:
    first_cells = re.findall(r"^\| (`src/[^|]*)\|", PAGE.read_text(), re.MULTILINE)
    return re.findall(r"`src/(\w+)`", "".join(first_cells))


def complaints(file: Path, order: list[str]) -> Iterator[str]:
    folder = file.parts[1]
    if folder not in order:
        yield f"{file}: {PAGE} does not list src/{folder}"
        return
    allowed = set(order[: order.index(folder) + 1])
    if folder not in ("supervisor", "cli"):
        allowed.discard("supervisor")
    for header in re.findall(r'^#include "(.*)"', file.read_text(), re.MULTILINE):
        if header.split("/")[0] not in allowed:
            yield f"{file}: src/{folder} may not include {header}; see {PAGE}"


if __name__ == "__main__":
    folders = read_order()
    found = [line for name in sys.argv[1:] for line in complaints(Path(name), folders)]
    sys.exit("\n".join(found) or None)
