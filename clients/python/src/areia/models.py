"""The SDK's results, with the attributes that they had in 2024."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from e2b_code_interpreter import models as sdk

_MIME_TYPES = {
    "text": "text/plain",
    "html": "text/html",
    "markdown": "text/markdown",
    "svg": "image/svg+xml",
    "png": "image/png",
    "jpeg": "image/jpeg",
    "pdf": "application/pdf",
    "latex": "text/latex",
    "json": "application/json",
    "javascript": "application/javascript",
}


class KernelException(Exception):
    """A kernel could not be created, found, restarted or shut down."""


class Result(sdk.Result):
    @classmethod
    def of(cls, result: sdk.Result) -> "Result":
        copy = cls()
        vars(copy).update(vars(result))
        return copy

    @property
    def raw(self) -> dict[str, Any]:
        """Every format, by MIME type."""
        formats = {mime: getattr(self, name) for name, mime in _MIME_TYPES.items()}
        present = {mime: value for mime, value in formats.items() if value is not None}
        return present | (self.extra or {})

    def __getitem__(self, key: str) -> Any:
        return self.raw[key] if "/" in key else getattr(self, key)


@dataclass
class Error(sdk.ExecutionError):
    @property
    def traceback_raw(self) -> list[str]:
        return self.traceback.split("\n")


class Execution(sdk.Execution):
    results: Sequence[Result]  # type: ignore[assignment]
    error: Error | None

    @classmethod
    def of(cls, execution: sdk.Execution) -> "Execution":
        error = execution.error
        return cls(
            results=[Result.of(result) for result in execution.results],
            logs=execution.logs,
            error=Error(error.name, error.value, error.traceback) if error else None,
            execution_count=execution.execution_count,
        )
