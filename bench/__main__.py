import argparse
import importlib
import pkgutil
import signal
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import closing

from bench import report, rows
from bench.context import DEFAULT_POOL, Bench

Row = Callable[[Bench], Iterable[report.Comparison]]


def find_rows() -> dict[str, Row]:
    found: dict[str, Row] = {}
    for module in pkgutil.iter_modules(rows.__path__, f"{rows.__name__}."):
        found |= importlib.import_module(module.name).ROWS
    return found


def parse_arguments(names: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench", description="Measures Areia and its peers, and prints a table."
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: {' '.join(names)}")
    parser.add_argument("--quick", action="store_true", help="few samples, to see that it works")
    parser.add_argument("--pool", type=int, default=DEFAULT_POOL, help="for the figures from rest")
    parser.add_argument("--churn", type=int, default=600, metavar="S", help="that row's seconds")
    arguments = parser.parse_args()
    for unknown in set(arguments.rows) - set(names):
        parser.error(f"there is no row '{unknown}'; choose from {', '.join(names)}")
    return arguments


def main() -> None:
    known = find_rows()
    arguments = parse_arguments(list(known))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    comparisons: list[report.Comparison] = []
    bench = Bench(quick=arguments.quick, pool=arguments.pool, churn_s=arguments.churn)
    with closing(bench):
        try:
            for name in arguments.rows or known:
                print(f"{name}…", end=" ", file=sys.stderr, flush=True)
                started = time.monotonic()
                comparisons += known[name](bench)
                print(f"{time.monotonic() - started:.0f} s", file=sys.stderr)
        finally:
            print(report.render(comparisons, bench.notes))


main()
