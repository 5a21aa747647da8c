"""Turns a file into grids of cells, and says how it was written."""

import codecs
import csv
import io
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

SAMPLE_BYTES = 256 << 10
SAMPLE_ROWS = 1000
JSON_SAMPLE_MAX = 32 << 20  # a document cannot be read in part
SHEETS_MAX = 20
WIDTH_MAX = 16384  # as in Excel

TEXT_TABLES = {".csv", ".tsv", ".tab", ".psv", ".txt", ".dat", ""}
JSON_TABLES = {".json", ".jsonl", ".ndjson"}
WORKBOOKS = {".xlsx", ".xlsm"}
MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
CODE_FENCE = re.compile(r"\A\s*```\w*[ \t]*(?=[\r\n])|^```\s*\Z", re.MULTILINE)
SEPARATOR_HINT = re.compile(r'"?sep=(.)"?[ \t]*(?=[\r\n])', re.IGNORECASE)
SPACE = re.compile(r"\s*")


class TableError(ValueError):
    """Its message names the cause, and quotes no cell."""


@dataclass
class Grid:
    rows: list[list[Any]]
    facts: dict[str, Any]
    share: float | None = 1.0  # how much of the file `rows` is; None if that is not known
    is_named: bool = False  # the first row is known to be the header
    notes: list[str] = field(default_factory=list)


def check_width(width: int) -> None:
    if width > WIDTH_MAX:
        raise TableError(f"it has more than {WIDTH_MAX} columns")


def _guess_encoding(data: bytes, is_whole: bool) -> str:
    for mark, name in MARKS:
        if data.startswith(mark):
            return name
    even, odd = data[0:2000:2].count(0), data[1:2000:2].count(0)
    if max(even, odd) > len(data[:2000]) / 4 > 4 * min(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    for name in "utf-8", "cp1252":
        try:
            codecs.getincrementaldecoder(name)().decode(data, is_whole)
        except UnicodeDecodeError:
            continue
        return name
    return "latin-1"


def _decode(data: bytes, is_whole: bool, encoding: str | None, notes: list[str]) -> tuple[str, str]:
    name = encoding or _guess_encoding(data, is_whole)
    try:
        text = codecs.getincrementaldecoder(name)().decode(data, is_whole)
    except UnicodeDecodeError as error:
        raise TableError(f"byte {error.start} is not valid {name}") from None
    if text.count("\0", 0, 2000) > 100:
        raise TableError("it is not text")
    # Western words have an accent here and there. Runs of them are another script, misread.
    if not encoding and name in ("cp1252", "latin-1") and re.search(r"[^\0-\x7f]{4}", text):
        notes.append("the encoding is not UTF-8 and may not be Western: pass encoding= to read()")
    return CODE_FENCE.sub("", text.lstrip("\ufeff")).rstrip("\x1a"), name


def _split(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _guess_separator(text: str) -> str:
    """The one that gives the most rows the same width. Decimal commas spare the header."""

    def score(separator: str) -> tuple[int, bool]:
        widths = Counter(len(row) for row in islice(_split(text[:32768], separator), 50))
        return max((n for width, n in widths.items() if width > 1), default=0), separator != ","

    best = max(",\t;|", key=score)
    lines = [line for line in text[:32768].splitlines()[:50] if line.strip()]
    if 2 * score(best)[0] > len(lines) and not (
        best == "," and "," not in lines[0] and all(re.fullmatch(r"[-\d.,]+", x) for x in lines[1:])
    ):
        return best
    return best if score(best)[0] and best in lines[0] else "\x1f"


def _delimited(path: str, is_sample: bool, encoding: str | None) -> Grid:
    with open(path, "rb") as file:
        data = file.read(SAMPLE_BYTES if is_sample else -1)
        share = len(data) / max(os.fstat(file.fileno()).st_size, 1)
    notes: list[str] = []
    text, encoding = _decode(data, share >= 1, encoding, notes)
    if hint := SEPARATOR_HINT.match(text):
        text = text[hint.end() :]

    limit = csv.field_size_limit(1 << 30)
    try:
        separator = hint[1] if hint else _guess_separator(text)
        rows: list[list[Any]] = list(_split(text, separator))
    finally:
        csv.field_size_limit(limit)
    if share < 1:
        del rows[-1:]
    elif rows and rows[-1] and text.count('"') % 2 and rows[-1][-1].count("\n") > 1:
        raise TableError(f"a quote in row {len(rows)} is never closed")
    if is_sample and len(rows) > SAMPLE_ROWS:
        share *= SAMPLE_ROWS / len(rows)
        del rows[SAMPLE_ROWS:]
    shown = None if separator == "\x1f" else separator
    return Grid(
        rows, {"format": "csv", "encoding": encoding, "separator": shown}, share, notes=notes
    )


def _flatten(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict) and value:
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, json.dumps(value) if isinstance(value, list | dict) else value


def _json_values(text: str, is_whole: bool) -> Iterator[Any]:
    decoder = json.JSONDecoder(strict=False)
    at = 0
    while (space := SPACE.match(text, at)) and space.end() < len(text):
        try:
            value, at = decoder.raw_decode(text, space.end())
        except json.JSONDecodeError as error:
            if at and not is_whole:
                return
            raise TableError(
                f"it is not valid JSON: line {error.lineno}, column {error.colno}: {error.msg}"
            ) from None
        yield value


def _record_lists(value: Any, path: str = "") -> Iterator[tuple[str, list[Any]]]:
    if isinstance(value, list) and value and isinstance(value[0], dict | list):
        yield path, value
    elif isinstance(value, dict):
        for key, member in value.items():
            yield from _record_lists(member, f"{path}.{key}".lstrip("."))


def _records_grid(records: list[Any], facts: dict[str, Any], share: float) -> Grid:
    if all(isinstance(record, list) for record in records):
        return Grid(records, facts, share)
    flat = [dict(_flatten(record)) for record in records if isinstance(record, dict)]
    names = list({name: None for record in flat for name in record})
    check_width(len(names))
    grid = Grid([names, *([r.get(name) for name in names] for r in flat)], facts, share, True)
    if len(flat) < len(records):
        grid.notes.append(f"{len(records) - len(flat)} items are not objects, and are left out")
    return grid


def _json(path: str, is_sample: bool, encoding: str | None) -> list[Grid]:
    is_lines = not path.lower().endswith(".json")
    size = os.path.getsize(path)
    if is_sample and not is_lines and size > JSON_SAMPLE_MAX:
        raise TableError(f"JSON above {JSON_SAMPLE_MAX >> 20} MiB is not profiled")
    with open(path, "rb") as file:
        data = file.read(SAMPLE_BYTES if is_sample and is_lines else -1)
    text, encoding = _decode(data, len(data) >= size, encoding, [])
    values = list(_json_values(text, len(data) >= size))

    is_lines = is_lines or len(values) > 1
    found = [("", values)] if is_lines or not values else list(_record_lists(values[0]))
    if not found and isinstance(values[0], dict):
        members = list(values[0].values())
        if members and all(isinstance(member, dict) for member in members):
            found = [("", [{"key": key, **member} for key, member in values[0].items()])]
        elif members and all(isinstance(m, list) and len(m) == len(members[0]) for m in members):
            rows = zip(*members, strict=True)
            found = [("", [dict(zip(values[0], row, strict=True)) for row in rows])]
        else:
            found = [("", values)]
    grids = []
    for where, records in sorted(found, key=lambda pair: -len(pair[1]))[:SHEETS_MAX]:
        kept = records[:SAMPLE_ROWS] if is_sample else records
        facts = {"format": "jsonl" if is_lines else "json", "encoding": encoding}
        share = len(data) / size * len(kept) / len(records) if records else 1
        grids.append(_records_grid(kept, facts | ({"sheet": where} if where else {}), share))
    return grids


def _workbook(path: str, is_sample: bool) -> list[Grid]:
    import openpyxl  # only here: it takes longer to import than most files take to profile

    grids = []
    with open(path, "rb") as file:
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        except Exception:
            raise TableError("it is not an xlsx workbook, or is damaged or encrypted") from None
        sheets = sorted(book.worksheets, key=lambda sheet: sheet.sheet_state != "visible")
        for sheet in sheets[:SHEETS_MAX] if is_sample else sheets:
            claimed = sheet.max_row or 0
            sheet.reset_dimensions()  # some writers state them wrongly
            cells = sheet.iter_rows(values_only=True)
            rows = [list(row) for row in islice(cells, SAMPLE_ROWS if is_sample else None)]
            is_cut = next(cells, None) is not None
            share = 1 if not is_cut else len(rows) / claimed if claimed > len(rows) else None
            grids.append(Grid(rows, {"format": "xlsx", "sheet": sheet.title}, share))
            if sheet.sheet_state != "visible":
                grids[-1].notes.append("the sheet is hidden")
    return grids


def is_table(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in TEXT_TABLES | JSON_TABLES | WORKBOOKS


def read_grids(path: str, *, is_sample: bool, encoding: str | None = None) -> list[Grid]:
    """One for each sheet of a workbook or list of records in JSON."""
    extension = os.path.splitext(path)[1].lower()
    with open(path, "rb") as file:
        start = file.read(4)
    if not start:
        raise TableError("it is empty")
    if start == b"PK\3\4" or start == b"\xd0\xcf\x11\xe0":
        return _workbook(path, is_sample)
    if extension in JSON_TABLES:
        return _json(path, is_sample, encoding)
    return [_delimited(path, is_sample, encoding)]
