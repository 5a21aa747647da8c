"""Lets one asynchronous test body drive both the synchronous and the asynchronous Python SDK."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import e2b

FLAVOURS = ["sync", "async"]


class Awaited:
    """An object of the synchronous SDK, with its methods made awaitable."""

    def __init__(self, wrapped: Any) -> None:
        self.wrapped = wrapped

    def __getattr__(self, name: str) -> Any:
        member = getattr(self.wrapped, name)
        if name in ("commands", "files", "git", "pty"):
            return Awaited(member)
        if not callable(member):
            return member

        async def call(*args: Any, **options: Any) -> Any:
            result = member(*args, **options)
            return Awaited(result) if type(result).__name__.endswith("Handle") else result

        return call


@asynccontextmanager
async def sandbox_of(flavour: str, **options: Any) -> AsyncIterator[Any]:
    if flavour == "async":
        async with await e2b.AsyncSandbox.create(**options) as asynchronous:
            yield asynchronous
    else:
        with e2b.Sandbox.create(**options) as synchronous:
            yield Awaited(synchronous)


async def eventually(probe: Callable[[], Awaitable[Any]], timeout: float = 30) -> Any:
    """Returns the first true value of `probe`. The timeout only keeps a failure from hanging."""
    async with asyncio.timeout(timeout):
        while not (value := await probe()):
            await asyncio.sleep(0.05)
    return value
