"""A file as a pandas DataFrame, read as its profile says."""

import os
import sys
from typing import Any

from areia_kernel.tables.columns import AMBIGUOUS, Column, type_columns
from areia_kernel.tables.layout import find_layout
from areia_kernel.tables.sources import Grid, TableError, read_grids

DTYPES = {"number": "float64", "date": "datetime64[us]", "boolean": "boolean", "integer": "Int64"}


def _choose(grids: list[Grid], sheet: str | None) -> Grid:
    if sheet is None and grids:
        # Not a cover sheet, nor an empty one.
        return next((g for g in grids if sum(any(row[1:]) for row in g.rows[:50]) > 1), grids[0])
    for grid in grids:
        if grid.facts.get("sheet") == sheet:
            return grid
    raise TableError(f"it has no sheet {sheet!r}" if sheet else "it holds no table")


def _check(column: Column, notes: list[str]) -> None:
    if column.facts.get("order") == AMBIGUOUS:
        raise TableError(
            f"the dates in column {column.name!r} may be day-first or month-first: "
            "pass dayfirst=True or dayfirst=False"
        )
    if column.facts.get("decimal") == AMBIGUOUS:
        raise TableError(
            f"the mark in the numbers of column {column.name!r} may stand for decimals or for "
            "thousands: pass decimal='.' or decimal=','"
        )
    if count := column.facts.get("unreadable"):
        notes.append(
            f"{count} cells of column {column.name!r} are no {column.type}, and are read as "
            f"missing; the first is in row {column.facts['firstUnreadableRow']}"
        )


def read(
    path: str | os.PathLike[str],
    sheet: str | None = None,
    *,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Any:
    """The whole table, with the names and types of its profile. What is left out is on stderr."""
    import pandas as pd

    if decimal not in (None, ".", ","):
        raise ValueError("decimal must be '.' or ','")
    order = None if dayfirst is None else "day-first" if dayfirst else "month-first"
    try:
        grid = _choose(read_grids(os.fspath(path), is_sample=False, encoding=encoding), sheet)
        layout = find_layout(grid)
        columns, _ = type_columns(layout, grid.facts.get("separator"), decimal, order)
        for column in columns:
            _check(column, layout.notes)
    except TableError as error:
        raise TableError(f"{os.fspath(path)}: {error}") from None
    for note in layout.notes:
        print(f"{os.fspath(path)}: {note}", file=sys.stderr)

    def series(column: Column) -> Any:
        values = column.values()
        is_plain = column.type == "integer" and None not in values
        return pd.Series(values, dtype="int64" if is_plain else DTYPES.get(column.type, "object"))

    return pd.DataFrame({column.name: series(column) for column in columns})
