"""The figures of a Profiler's sections."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass
from typing import TypedDict

from ._sections import Tree

Path = tuple[str, ...]


class Figures(TypedDict):
    """The deviation is the population form."""

    calls: int
    mean_ms: float
    min_ms: float
    max_ms: float
    std_ms: float
    total_s: float


@dataclass
class Tally:
    """Durations in nanoseconds. The sums are integers, so the deviation loses nothing to rounding."""

    calls: int = 0
    total: int = 0
    least: int = sys.maxsize
    most: int = 0
    squares: int = 0

    def add(self, other: Tally) -> None:
        self.calls += other.calls
        self.total += other.total
        self.squares += other.squares
        self.least = min(self.least, other.least)
        self.most = max(self.most, other.most)

    def figures(self) -> Figures:
        calls = max(self.calls, 1)
        return Figures(
            calls=self.calls,
            mean_ms=self.total / calls / 1e6,
            min_ms=min(self.least, self.most) / 1e6,
            max_ms=self.most / 1e6,
            std_ms=math.sqrt(self.squares * calls - self.total**2) / calls / 1e6,
            total_s=self.total / 1e9,
        )


def tallies_by_path(tree: Tree) -> dict[Path, Tally]:
    """Sections that have not yet ended after the warm-up are there too, with no calls."""
    paths: list[Path] = []
    tallies = {}
    for parent, name, calls, total, least, most, high, low in tree.nodes():
        paths.append((*paths[parent], name) if parent >= 0 else (name,))
        tallies[paths[-1]] = Tally(calls, total, least, most, high << 64 | low)
    return tallies
