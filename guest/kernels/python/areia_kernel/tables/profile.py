"""What a model is told about the inputs: their form and their column names, and no cell."""

import codecs
import json
import os
from collections.abc import Iterator
from itertools import islice
from typing import Any

from areia_kernel.tables.columns import Column, type_columns
from areia_kernel.tables.layout import find_layout
from areia_kernel.tables.sources import Grid, TableError, is_table, read_grids

FILES_MAX = 100
TABLES_MAX = 20
COLUMNS_MAX = 100
NAME_MAX = 80
PROFILE_MAX = 24000  # characters


def _describe_column(column: Column, label: str) -> dict[str, Any]:
    described: dict[str, Any] = {"name": column.name[:NAME_MAX], "type": column.type}
    if label and label != column.name:
        described["label"] = label[:NAME_MAX]
    if missing := column.cells.count(None):
        described["missing"] = missing
    if column.type == "text":
        described["distinct"] = len(set(column.cells) - {None})
    return described | column.facts


def _describe_table(grid: Grid) -> dict[str, Any]:
    try:
        layout = find_layout(grid)
    except TableError as error:
        return grid.facts | {"problem": str(error)}
    columns, decimal = type_columns(layout, grid.facts.get("separator"), None, None)
    table = grid.facts | {"decimal": decimal}
    if not grid.is_named:
        table["headerRow"] = layout.header_row
    if grid.share == 1:
        table["rows"] = len(layout.rows)
    else:
        table["rowsSampled"] = len(layout.rows)
        table["rowsEstimated"] = grid.share and round(len(layout.rows) / grid.share)
    table["columns"] = list(map(_describe_column, columns[:COLUMNS_MAX], layout.labels))
    if len(columns) > COLUMNS_MAX:
        table["moreColumns"] = len(columns) - COLUMNS_MAX
    return table | ({"notes": layout.notes[:5]} if layout.notes else {})


def profile(path: str) -> dict[str, Any]:
    described: dict[str, Any] = {"path": path, "bytes": os.path.getsize(path)}
    if not is_table(path):
        return described
    try:
        grids = read_grids(path, is_sample=True)
        # Prose would be taken for one column, and its first line for a name.
        is_table_by_name = os.path.splitext(path)[1].lower() not in ("", ".txt", ".dat")
        if is_table_by_name or _is_regular(grids[0]):
            described["tables"] = [_describe_table(grid) for grid in grids]
    except TableError as error:
        described["problem"] = str(error)
    except Exception as error:  # a library's message may quote the data
        described["problem"] = f"it could not be read ({type(error).__name__})"
    return described


def _is_regular(grid: Grid) -> bool:
    widths = [len(row) for row in grid.rows if row][-20:]
    return len(widths) > 2 and widths[-1] > 1 and widths.count(widths[-1]) >= 0.8 * len(widths)


def _walk(names: list[str]) -> Iterator[str]:
    """The inputs that were named come first, and then those in folders, level by level."""
    pending = sorted(names)
    for path in pending:
        if os.path.islink(path):
            continue
        if os.path.isfile(path):
            yield path
        elif os.path.isdir(path):
            inside = (name for name in os.listdir(path) if not name.startswith("."))
            pending.extend(os.path.join(path, name) for name in sorted(inside))


def report(names: list[str], workspace: str | None) -> None:
    """Prints one line of JSON, about files and folders in the working folder."""
    paths = _walk(names)
    inputs: list[dict[str, Any]] = []
    room = PROFILE_MAX
    for path in islice(paths, FILES_MAX):
        is_wanted = room > 0 and sum("tables" in each for each in inputs) < TABLES_MAX
        described = profile(path) if is_wanted else {}
        room -= len(json.dumps(described))
        inputs.append(described if described and room > 0 else _outline(path))
    summary: dict[str, Any] = {"inputs": inputs}
    if more := sum(1 for _ in paths):
        summary["moreInputs"] = more
    if workspace and (earlier := sorted(os.listdir(workspace))[:FILES_MAX]):
        summary["workspace"] = earlier
    print(json.dumps(summary, ensure_ascii=False).encode(errors="replace").decode())


def _outline(path: str) -> dict[str, Any]:
    return {"path": path, "bytes": os.path.getsize(path)}


def rehearse() -> None:
    """For the zygote: loads the codecs and compiles the patterns that a first profile needs."""
    for encoding in "cp1252", "utf-8-sig", "utf-16":
        codecs.lookup(encoding)
    rows = [["Day", "Região", "Sum"], *[["13/01/2026", "Pará", "1.234,5"]] * 20]
    _describe_table(Grid(list(rows), {}))
