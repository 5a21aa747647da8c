"""Building a template through E2B's SDK, with and without the cache."""

import functools
from collections.abc import Iterator
from pathlib import Path

from e2b import Template

from bench.context import Bench, expect, milliseconds
from bench.report import Comparison, TimesLess

SOURCES = 20


def _build(context: Path, *, skip_cache: bool = False) -> None:
    """The SDK remembers skip_cache in the template, so each build describes it anew."""
    template = (
        Template(file_context_path=context)
        .from_base_image()
        .set_workdir("/app")
        .run_cmd("python3 -m venv venv")
        .copy("*.c", "src/")
        .run_cmd("gcc -O2 -shared -fPIC -o parts.so src/*.c")
    )
    Template.build(template, "bench", skip_cache=skip_cache)


def rebuild(bench: Bench) -> Iterator[Comparison]:
    """The steps use no network, which would only make a first build slower."""
    context = bench.folder / "context"
    context.mkdir()
    for number in range(SOURCES):
        (context / f"part{number}.c").write_text(f"int part{number}(void) {{ return {number}; }}\n")

    with bench.own_server("--pool", "0") as server, server.activated():
        build = functools.partial(_build, context)
        fresh = functools.partial(_build, context, skip_cache=True)
        first = [milliseconds(fresh) for _ in range(bench.count(3, 1))]
        cached = [milliseconds(build) for _ in range(bench.count(20))]
        with bench.connect(server).create("bench") as sandbox:
            expect(sandbox.run("ls"), b"parts.so\nsrc\nvenv\n")
    yield Comparison("A fully cached rebuild", cached, "the first build", first, TimesLess(20))


ROWS = {"rebuild": rebuild}
