"""Turns IPython's MIME bundles and exceptions into the JSON events of `/execute`."""

import base64
import datetime
import decimal
import enum
import json
import math
import re
import sys
import uuid
from collections.abc import Mapping
from typing import Any

EVENT_MAX = (64 << 20) - 1024  # the guest's limit, less room for the keys
TRACEBACK_MAX = 1 << 20
DEPTH_MAX = 200

FIELDS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    "e2b/data": "data",
    "e2b/chart": "chart",
}

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def plain(value: Any, depth: int = 0) -> Any:
    """The value in JSON's own types, with null for what is missing or not finite.

    Raises TypeError or ValueError for a value that has no such form.
    """
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if depth > DEPTH_MAX:
        raise ValueError("nested too deeply")
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, dict):
        return {_key(key): plain(item, depth + 1) for key, item in value.items()}
    return plain(_simplify(value), depth + 1)


def _key(key: object) -> Any:
    return str(key) if isinstance(key, tuple) else plain(key)


def _simplify(value: Any) -> Any:
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, decimal.Decimal):
        return float(value)
    if isinstance(value, uuid.UUID):
        return str(value)
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.ndarray | numpy.generic):
        if value.dtype.kind == "M":  # tolist() would make integers of nanoseconds
            value = value.astype("datetime64[us]")
        return value.tolist()
    raise TypeError(f"{type(value).__name__} has no JSON form")


def _encode(value: Any) -> str:
    """In ASCII, since some clients also split lines at U+2028 and its kin."""
    if isinstance(value, bytes):
        value = base64.b64encode(value).decode()
    try:
        return json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return json.dumps(plain(value))


def _unquote(text: object) -> object:
    if isinstance(text, str) and len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    return text


def _encode_each(bundle: Mapping[str, Any]) -> dict[str, str]:
    """A format that cannot be sent costs the result only that format."""
    encoded = {}
    for mime, value in bundle.items():
        try:
            encoded[mime] = _encode(_unquote(value) if mime == "text/plain" else value)
        except (TypeError, ValueError, RecursionError):
            continue
    while sum(len(mime) + len(text) + 8 for mime, text in encoded.items()) > EVENT_MAX:
        largest = max(encoded, key=lambda mime: len(encoded[mime]))
        del encoded[largest]
        print(f"The result's {largest} was left out: a result holds 64 MiB.", file=sys.stderr)
    return encoded


def _object(members: Mapping[str, str]) -> str:
    return "{" + ",".join(f"{json.dumps(key)}:{text}" for key, text in members.items()) + "}"


def result(bundle: Mapping[str, Any], *, is_main: bool) -> str:
    members = {"type": '"result"', "is_main_result": json.dumps(is_main)}
    extra = {}
    for mime, text in _encode_each(bundle).items():
        if mime in FIELDS:
            members[FIELDS[mime]] = text
        else:
            extra[mime] = text
    return _object(members | {"extra": _object(extra)})


def error(exception: BaseException, traceback: str) -> str:
    try:
        value = str(exception)
    except Exception:
        value = "<exception str() failed>"
    event = {
        "type": "error",
        "name": type(exception).__name__,
        "value": value[:EVENT_MAX],
        "traceback": _COLOUR.sub("", traceback[:TRACEBACK_MAX]),
    }
    # The value is kept whole where it fits: smolagents sends its final answer in one.
    while len(text := json.dumps(event)) > EVENT_MAX and event["value"]:
        event["value"] = event["value"][: len(event["value"]) // 2]
    return text
