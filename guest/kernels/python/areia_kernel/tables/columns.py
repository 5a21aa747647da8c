"""Gives each column a type and its values. What could be read in two ways is not guessed."""

import datetime
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from areia_kernel.tables.cells import TRUTHS, Number, is_code, parse_date, parse_number
from areia_kernel.tables.layout import Layout

AMBIGUOUS = "ambiguous"
TYPED_SHARE = 0.9  # of a column's cells must fit its type
DATE_NAME = re.compile(r"(^|_)(date|data|day|dia|fecha|datum)(_|$)")
SERIAL_EPOCH = datetime.datetime(1899, 12, 30)
SERIAL_RANGE = 25569, 73051  # 1970 to 2100


@dataclass
class Column:
    name: str
    cells: list[Any]
    type: str = "text"
    facts: dict[str, Any] = field(default_factory=dict)
    meanings: dict[Any, Any] = field(default_factory=dict)  # of the cells that fit the type

    def values(self) -> list[Any]:
        if self.type == "text":
            return [cell if cell is None else str(cell) for cell in self.cells]
        return [self.meanings.get(cell) for cell in self.cells]


def _fitting(counts: Counter[Any], parse: Any) -> dict[Any, Any]:
    """The cells that `parse` understands, or nothing if too many are left."""
    allowed = max(counts.total() * (1 - TYPED_SHARE), counts.total() >= 5)
    found = {}
    for cell, count in counts.items():
        if meaning := parse(cell):
            found[cell] = meaning
        elif (allowed := allowed - count) < 0:
            return {}
    return found


def _as_number(cell: Any) -> Number | None:
    if isinstance(cell, str):
        return parse_number(cell)
    return Number({".": cell, ",": cell}, "") if type(cell) in (int, float) else None


def _as_date(cell: Any) -> dict[str, datetime.datetime]:
    if isinstance(cell, datetime.datetime):
        return {"native": cell}
    return parse_date(cell) if isinstance(cell, str) else {}


def _votes(readings: Any, choices: tuple[str, str]) -> Counter[str]:
    """Counts the cells that only one of the two choices can read."""
    first, second = choices
    return Counter(
        first if first in r else second for r in readings if (first in r) != (second in r)
    )


def _winner(votes: Counter[str]) -> str | None:
    return votes.most_common(1)[0][0] if votes else None


def _differ(readings: Any) -> bool:
    return any(len(set(reading.values())) > 1 for reading in readings)


def _type_numbers(column: Column, numbers: dict[Any, Number], mark: str | None) -> None:
    if not mark and _differ(number.by_mark for number in numbers.values()):
        column.facts["decimal"] = AMBIGUOUS
    mark = mark or "."
    values = {
        cell: number.by_mark[mark] for cell, number in numbers.items() if mark in number.by_mark
    }
    is_whole = all(value % 1 == 0 and abs(value) < 2**63 for value in values.values())
    column.type = "integer" if is_whole and not column.facts else "number"
    column.meanings = {
        c: (int if column.type == "integer" else float)(v) for c, v in values.items()
    }
    if units := sorted({number.unit for number in numbers.values()} - {""}):
        column.facts["unit"] = " ".join(units)

    low, high = SERIAL_RANGE
    if DATE_NAME.search(column.name) and values and all(low <= v < high for v in values.values()):
        column.type, column.facts = "date", {"order": "spreadsheet-serial"}
        column.meanings = {
            cell: SERIAL_EPOCH + datetime.timedelta(seconds=round(days * 86400))
            for cell, days in values.items()
        }


def _type_dates(column: Column, dates: dict[Any, dict[str, Any]], order: str | None) -> None:
    if not order and _differ(dates.values()):
        order = AMBIGUOUS
    usual = _winner(Counter(name for readings in dates.values() for name in readings))
    column.type = "date"
    column.facts["order"] = order if order and usual in ("day-first", "month-first") else usual
    if order == AMBIGUOUS:
        column.facts["order"] = AMBIGUOUS
    shunned = "day-first" if order == "month-first" else "month-first"
    for cell, readings in dates.items():
        for name, moment in readings.items():
            if name != shunned:
                column.meanings[cell] = moment


def type_columns(
    layout: Layout, separator: str | None, decimal: str | None, date_order: str | None
) -> tuple[list[Column], str | None]:
    """Also returns the decimal mark. A column without evidence of its own follows the others."""
    marks, orders = (".", ","), ("day-first", "month-first")
    columns = [
        Column(n, [cells[i] for _, cells in layout.rows]) for i, n in enumerate(layout.names)
    ]
    numeric, dated = [], []
    for column in columns:
        counts = Counter(cell for cell in column.cells if cell is not None)
        if not counts:
            column.type = "empty"
        elif all(str(cell).lower() in TRUTHS for cell in counts):
            column.type = "boolean"
            column.meanings = {cell: TRUTHS[str(cell).lower()] for cell in counts}
        elif any(isinstance(cell, str) and is_code(cell) for cell in counts):
            continue
        elif dates := _fitting(counts, _as_date):
            dated.append((column, dates, _votes(dates.values(), orders)))
        elif numbers := _fitting(counts, _as_number):
            numeric.append((column, numbers, _votes((n.by_mark for n in numbers.values()), marks)))

    common_mark = _winner(sum((votes for *_, votes in numeric), Counter()))
    for column, numbers, votes in numeric:
        # 1.234 is what programs write, except those that separate with semicolons.
        is_plain = separator != ";" and not any("," in str(cell) for cell in numbers)
        mark = decimal or _winner(votes) or common_mark or ("." if is_plain else None)
        _type_numbers(column, numbers, mark)
    common_order = _winner(sum((votes for *_, votes in dated), Counter()))
    for column, dates, votes in dated:
        own = AMBIGUOUS if len(votes) > 1 else _winner(votes)
        _type_dates(column, dates, date_order or own or common_order)

    for column in columns:
        if column.type == "text":
            continue
        rows = zip(layout.rows, column.cells, strict=True)
        if bad := [n for (n, _), cell in rows if cell is not None and cell not in column.meanings]:
            column.facts |= {"unreadable": len(bad), "firstUnreadableRow": bad[0]}
    is_ambiguous = any(column.facts.get("decimal") for column in columns)
    return columns, decimal or (AMBIGUOUS if is_ambiguous else common_mark)
