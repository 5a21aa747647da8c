"""Finds the table in a grid: below titles, above totals, between empty rows and columns."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Any

from areia_kernel.tables.cells import clean, is_word
from areia_kernel.tables.sources import Grid, TableError, check_width

LOOK_AHEAD = 60
HEADER_ROWS_MAX = 3
TOTAL = re.compile(
    r"(grand |sub-?)?(totals?|totais|sum|soma|summe|gesamt)( geral| general)?:?", re.I
)

Row = tuple[int, list[Any]]  # its number in the file, and its cells


@dataclass
class Layout:
    header_row: int | None
    labels: list[str]  # as written
    names: list[str]
    rows: list[Row]
    notes: list[str]


def _filled(cells: list[Any]) -> int:
    return len(cells) - cells.count(None)


def _name_of(label: str) -> str:
    """Lower case, and Latin letters without accents, so that a name can be typed."""
    plain = re.sub(r"(?<=[A-Za-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", label))
    return re.sub(r"[\s!-/:-@\[-`{-~]+", "_", unicodedata.normalize("NFC", plain).lower()).strip(
        "_"
    )


def _unique_names(labels: list[str]) -> list[str]:
    names: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for number, label in enumerate(labels, 1):
        name = base = _name_of(label) or f"column_{number}"
        while name in names:
            repeats[base] += 1
            name = f"{base}_{repeats[base] + 1}"
        names[name] = None
    return list(names)


def _first_wide_row(rows: list[Row]) -> int:
    counts = [_filled(cells) for _, cells in rows[:LOOK_AHEAD]]
    usual = max(Counter(counts).items(), key=lambda pair: (pair[1], pair[0]))[0]
    for index, count in enumerate(counts):
        first = str(rows[index][1][0])
        is_remark = first.endswith(":") or first.startswith("# ")
        is_set_apart = index + 1 < len(rows) and rows[index + 1][0] > rows[index][0] + 1
        is_wide = count >= usual or (count > usual / 2 and not is_set_apart)
        if is_wide and not (is_remark and count <= 2):
            return index
    return 0


def _is_header_of_periods(cells: list[Any], below: list[Row]) -> bool:
    """As in "region,2024,2025", where years or dates head columns of amounts."""

    def is_period(cell: Any) -> bool:
        return bool(re.fullmatch(r"(19|20)\d\d(-\d\d-\d\d.*)?|\d\d?/\d\d?/\d{4}", str(cell)))

    typed = [i for i, cell in enumerate(cells) if cell is not None and not is_word(cell)]
    return all(
        is_period(cells[i]) and not all(is_period(row[i]) for _, row in below[:5]) for i in typed
    )


def _find_header(rows: list[Row]) -> tuple[int | None, int]:
    """The index of the header, and that of the first row of data."""
    start = _first_wide_row(rows)
    cells = rows[start][1]
    if not all(is_word(cell) for cell in cells if cell is not None):
        return (
            (start, start + 1) if _is_header_of_periods(cells, rows[start + 1 :]) else (None, start)
        )

    # Group names above and units below are words too, where the data has numbers or dates.
    body = [row for _, row in rows[start + HEADER_ROWS_MAX : start + HEADER_ROWS_MAX + 10]]
    typed = [
        i
        for i in range(len(cells))
        if any(row[i] is not None for row in body) and not any(is_word(row[i]) for row in body)
    ]
    end = start + 1
    while end < min(start + HEADER_ROWS_MAX, len(rows)):
        present = [rows[end][1][i] for i in typed if rows[end][1][i] is not None]
        if not present or not all(map(is_word, present)):
            break
        end += 1
    return max(range(start, end), key=lambda i: len(set(rows[i][1]) - {None})), end


def _drop_footer(rows: list[Row], width: int, notes: list[str]) -> None:
    while len(rows) > 1:
        number, cells = rows[-1]
        words = [cell for cell in cells if is_word(cell)]
        if len(words) == 1 and TOTAL.fullmatch(words[0]):
            notes.append(f"row {number} holds totals, and is left out")
        elif width > 2 and len(words) == _filled(cells) == 1 and number > rows[-2][0] + 1:
            notes.append(f"row {number} is a remark, and is left out")
        else:
            return
        rows.pop()


def find_layout(grid: Grid) -> Layout:
    cleaned = ((number, [clean(cell) for cell in row]) for number, row in enumerate(grid.rows, 1))
    rows = [(number, cells) for number, cells in cleaned if _filled(cells)]
    if not rows:
        raise TableError("it has no values")
    width = max(len(cells) for _, cells in rows)
    check_width(width)
    for _, cells in rows:
        cells.extend([None] * (width - len(cells)))

    notes = list(grid.notes)
    header, start = (0, 1) if grid.is_named else _find_header(rows)
    heads = [None] * width if header is None else rows[header][1]
    if header is not None and start > header + 1:
        notes.append(f"row {rows[header + 1][0]} holds units or the like, and is left out")
    body = rows[start:]
    if not grid.is_named:
        body = [row for row in body if row[1] != heads]
        if grid.share == 1:
            _drop_footer(body, _filled(heads), notes)

    kept = [
        i for i in range(width) if heads[i] is not None or any(r[i] is not None for _, r in body)
    ]
    if header is not None and kept and heads[kept[-1]] is None:
        first = next(number for number, cells in body if cells[kept[-1]] is not None)
        notes.append(f"row {first} has more cells than the header has names")
    if len(kept) < width:
        body = [(number, [cells[i] for i in kept]) for number, cells in body]
    labels = ["" if heads[i] is None else str(heads[i]) for i in kept]
    header_row = None if header is None or grid.is_named else rows[header][0]
    return Layout(header_row, labels, _unique_names(labels), body, notes)
