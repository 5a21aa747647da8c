"""What a provider is told to answer, and what a wire format must supply."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from email.message import Message
from typing import Any, Protocol

Json = dict[str, Any]


@dataclass
class Reply:
    text: str = ""
    calls: Sequence[tuple[str, Json | str]] = ()  # name and arguments; a string may be malformed
    reasoning: str = ""
    usage: tuple[int, int] | None = (10, 5)  # input and output tokens
    cached: int = 0  # of the input tokens
    truncated: bool = False  # it ran into the limit of tokens

    status: int = 200  # with another one, `text` is the error's message
    headers: dict[str, str] = field(default_factory=dict)
    # These three take effect after the content, and before the end.
    cut: bool = False  # the connection drops
    hang: bool = False  # nothing more comes until release(), or until the client leaves
    error: str = ""  # an error event
    raw: bytes | None = None  # the whole stream, in place of all the above

    def arguments(self) -> Iterator[tuple[str, str]]:
        for name, given in self.calls:
            yield name, given if isinstance(given, str) else json.dumps(given)


def pieces(text: str) -> list[str]:
    return [text[start : start + 8] for start in range(0, len(text), 8)]


def event(data: Json, name: str = "", end: str = "\n") -> str:
    head = f"event: {name}{end}" if name else ""
    return f"{head}data: {json.dumps(data, ensure_ascii=False)}{end}{end}"


class Format(Protocol):
    base: str

    def key(self, headers: Message) -> str | None: ...
    def check(self, path: str, headers: Message, body: Json) -> None:
        """Raises AssertionError or KeyError for a request that the real API would refuse."""

    def content(self, reply: Reply, body: Json) -> Iterator[str]: ...
    def ending(self, reply: Reply, body: Json) -> Iterator[str]: ...
    def error(self, status: int, message: str) -> Json: ...
    def error_event(self, message: str) -> str: ...
    def page(self, models: list[Json], query: dict[str, str]) -> Json: ...
