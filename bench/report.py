"""Samples, targets and the Markdown table."""

import math
import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol


def percentile(samples: Sequence[float], percent: int) -> float:
    """By nearest rank, so p99 of up to 99 samples is the largest."""
    return sorted(samples)[math.ceil(len(samples) * percent / 100) - 1]


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


class Target(Protocol):
    def judge(self, ours: float, theirs: float) -> tuple[str, str, bool | None]:
        """From the two medians: the outcome, the target, and whether it is met."""


@dataclass
class TimesLess:
    """For times and sizes. Without a factor the peer is only listed."""

    factor: float | None = None

    def judge(self, ours: float, theirs: float) -> tuple[str, str, bool | None]:
        if min(ours, theirs) <= 0:
            return "lost in noise", "", None
        outcome = f"{theirs / ours:.1f}× less" if theirs >= ours else f"{ours / theirs:.1f}× more"
        if self.factor is None:
            return outcome, "", None
        return outcome, f"{self.factor:g}×", theirs / ours >= self.factor


@dataclass
class TimesAtMost:
    factor: float

    def judge(self, ours: float, theirs: float) -> tuple[str, str, bool | None]:
        if min(ours, theirs) <= 0:
            return "lost in noise", "", None
        return f"{ours / theirs:.2f}×", f"at most {self.factor:g}×", ours / theirs <= self.factor


@dataclass
class TimesMore:
    """For rates."""

    factor: float

    def judge(self, ours: float, theirs: float) -> tuple[str, str, bool | None]:
        return f"{ours / theirs:.1f}× more", f"{self.factor:g}×", ours / theirs >= self.factor


@dataclass
class ShareOf:
    """For rates."""

    percent: float

    def judge(self, ours: float, theirs: float) -> tuple[str, str, bool | None]:
        return f"{ours / theirs:.0%}", f"{self.percent:g}%", 100 * ours / theirs >= self.percent


@dataclass
class AddedAtMost:
    milliseconds: float

    def judge(self, ours: float, theirs: float) -> tuple[str, str, bool | None]:
        added = ours - theirs
        return f"{added:+.2f} ms", f"+{self.milliseconds:g} ms", added <= self.milliseconds


@dataclass
class Comparison:
    work: str
    ours: Sequence[float]
    peer: str
    theirs: Sequence[float]
    target: Target
    unit: str = "ms"

    def cells(self) -> list[str]:
        outcome, target, met = self.target.judge(
            percentile(self.ours, 50), percentile(self.theirs, 50)
        )
        verdict = {True: "met", False: "**missed**", None: ""}[met]
        ours, theirs = self._summary(self.ours), self._summary(self.theirs)
        count = f"{len(self.ours)}, {len(self.theirs)}"
        return [self.work, ours, self.peer, theirs, count, outcome, target, verdict]

    def _summary(self, samples: Sequence[float]) -> str:
        if len(samples) == 1:
            return f"{_number(samples[0])} {self.unit}"
        slow_end = 1 if self.unit.endswith("/s") else 99
        median, tail = percentile(samples, 50), percentile(samples, slow_end)
        return f"{_number(median)} / {_number(tail)} {self.unit}"


HEADER = ["Work", "Areia p50 / p99", "Peer", "Peer p50 / p99", "Samples", "Result", "Target", ""]


def render(comparisons: Sequence[Comparison], notes: Sequence[str]) -> str:
    table = [HEADER, ["---"] * len(HEADER), *(each.cells() for each in comparisons)]
    cores = len(os.sched_getaffinity(0))
    machine = f"{cores} cores, {platform.machine()}, Linux {platform.release()}."
    legend = "Results compare medians. For a rate, p99 is the slow end."
    lines = [f"| {' | '.join(row)} |" for row in table]
    return "\n".join([*lines, "", *(f"- {note}" for note in (machine, legend, *notes))])
