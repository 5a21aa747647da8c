"""What the text of one cell may mean."""

import datetime
import re
import unicodedata
from typing import Any, NamedTuple

MISSING = {"", "-", "--", "n/a", "N/A", "n/d", "N/D", "NaN", "nan", "null", "NULL", "#N/A"}
TRUTHS = {"true": True, "false": False, "verdadeiro": True, "falso": False}

_UNIT = r"(?:[A-Z]{0,2}\$|[€£¥₹%])"
_NUMBER = re.compile(
    rf"([-+]?) ?({_UNIT}?) ?([-+]?)([.,]?\d[\d.,' ]*?)([eE][-+]?\d{{1,3}})? ?({_UNIT}?)"
)
_DIGITS = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}([{other}' ])\d{{3}}(?:\2\d{{3}})*|[1-9]\d?(?:,\d\d)+,\d{{3}})"
        rf"(?:[{mark}](\d*))?"
    )
    for mark, other in (".,", ",.")
}
_TIME = r"(?:[T ,]+(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?([AaPp][Mm])? ?(Z|[-+]\d\d:?\d\d)?)?"
_DATE = re.compile(rf"(\d{{1,4}})([-/.])(\d\d?)\2(\d{{1,4}}){_TIME}")
_DAY_THEN_NAME = re.compile(r"(\d\d?)(?: de |[-/ ])([^\W\d]{3,9})\.?(?: de |[-/ ])(\d{4}|\d\d)")
_NAME_THEN_DAY = re.compile(r"([^\W\d]{3,9})\.? (\d\d?),? (\d{4})")
_MONTH_NAMES = (
    "january janeiro enero",
    "february fevereiro febrero",
    "march março marzo",
    "april abril",
    "may maio mayo",
    "june junho junio",
    "july julho julio",
    "august agosto",
    "september setembro septiembre sept",
    "october outubro octubre",
    "november novembro noviembre",
    "december dezembro diciembre",
)
_MONTHS = {
    spelling: number
    for number, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for spelling in (name, name[:3])
}
_PLAIN_SPACES = str.maketrans("\xa0\u202f\u2009", "   ", "\0\u200b\ufeff")


class Number(NamedTuple):
    by_mark: dict[str, int | float]  # its value under each decimal mark that makes sense
    unit: str


def clean(cell: Any) -> Any:
    """None if it is missing. Text loses what cannot be seen."""
    if not isinstance(cell, str):
        return None if cell != cell else str(cell) if isinstance(cell, list | dict) else cell
    if not cell.isascii() or "\0" in cell:
        cell = unicodedata.normalize("NFC", cell).translate(_PLAIN_SPACES)
    cell = cell.strip()
    return None if cell in MISSING else cell


def parse_number(text: str) -> Number | None:
    if len(text) > 40:
        return None
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").replace("\u2019", "'")
    if text[0] == "(" and text[-1] == ")":
        text = "-" + text[1:-1]
    if not (match := _NUMBER.fullmatch(text)):
        return None
    sign, before, inner_sign, digits, exponent, after = match.groups("")
    by_mark: dict[str, int | float] = {}
    for mark, pattern in _DIGITS.items():
        if parts := pattern.fullmatch(digits):
            whole = (sign or inner_sign) + (re.sub(r"\D", "", parts[1]) or "0")
            is_whole = not parts[3] and not exponent
            by_mark[mark] = int(whole) if is_whole else float(f"{whole}.{parts[3] or 0}{exponent}")
    return Number(by_mark, before or after) if by_mark else None


def is_code(text: str) -> bool:
    """Digits that would not survive as a number: a postal code, an account."""
    return text.isdecimal() and (len(text) > 18 or (len(text) > 1 and text[0] == "0"))


def _moment(year: str, month: int, day: int, time: tuple[Any, ...]) -> datetime.datetime | None:
    hour, minute, second, fraction, half, zone = time or (None,) * 6
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour or 0)
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
    micro = int((fraction or "").ljust(6, "0")[:6])
    try:
        moment = datetime.datetime(
            century + int(year), month, day, hours, int(minute or 0), int(second or 0), micro
        )
        if zone and zone != "Z":
            offset = datetime.timedelta(hours=int(zone[1:3]), minutes=int(zone[-2:]))
            moment += offset if zone[0] == "-" else -offset
    except (ValueError, OverflowError):
        return None
    return moment


def parse_date(text: str) -> dict[str, datetime.datetime]:
    """Its value under each order that makes sense. One with an offset is put in UTC."""
    found: dict[str, datetime.datetime | None] = {}
    if match := _DATE.fullmatch(text):
        first, mark, second, third, *rest = match.groups()
        if len(first) == 4 and len(third) <= 2:
            found["year-first"] = _moment(first, int(second), int(third), tuple(rest))
        elif len(first) <= 2 and (len(third) == 4 or (len(third) == 2 and mark != ".")):
            found["day-first"] = _moment(third, int(second), int(first), tuple(rest))
            found["month-first"] = _moment(third, int(first), int(second), tuple(rest))
    elif match := _DAY_THEN_NAME.fullmatch(text):
        found["named-month"] = _moment(
            match[3], _MONTHS.get(match[2].lower(), 0), int(match[1]), ()
        )
    elif match := _NAME_THEN_DAY.fullmatch(text):
        found["named-month"] = _moment(
            match[3], _MONTHS.get(match[1].lower(), 0), int(match[2]), ()
        )
    return {order: moment for order, moment in found.items() if moment}


def is_word(cell: Any) -> bool:
    """Whether a cell that is not missing is plain text."""
    return isinstance(cell, str) and not parse_number(cell) and not parse_date(cell)
