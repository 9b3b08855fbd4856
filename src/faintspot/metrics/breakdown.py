"""Pd by a property of the targets: size, contrast or injected signal-to-noise ratio."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf, isnan

from faintspot.metrics.counts import compute_ratio

SIZE_EDGES = (0, 5, 10, 20, 40, 80, 160)
CONTRAST_EDGES = (0, 1, 2, 3, 5, 8, 12, 20)
_SNR_EDGES = (0, 1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 15, 20, 30, 50)
_MAX_UNIQUE_VALUES = 20


@dataclass(frozen=True)
class Bin:
    """The targets whose value is in [`low`, `high`), or equals both."""

    low: float
    high: float
    targets: int
    hits: int

    @property
    def pd(self) -> float:
        return compute_ratio(self.hits, self.targets)

    @property
    def centre(self) -> float:
        return self.low if self.high == inf else (self.low + self.high) / 2

    @property
    def label(self) -> str:
        if self.low == self.high:
            return f"{self.low:g}"
        return f"{self.low:g} or more" if self.high == inf else f"{self.low:g} to <{self.high:g}"


@dataclass
class HitHistogram:
    """Target and hit counts by value. Values keep three significant digits, to bound its size."""

    targets: Counter[float] = field(default_factory=Counter)
    hits: Counter[float] = field(default_factory=Counter)

    def add_target(self, value: float, is_hit: bool) -> None:
        """Count one target, unless `value` is NaN."""
        if not isnan(value):
            value = float(f"{value:.3g}")
            self.targets[value] += 1
            self.hits[value] += is_hit

    def add(self, other: HitHistogram) -> None:
        self.targets.update(other.targets)
        self.hits.update(other.hits)

    def bin_by_edges(self, edges: Sequence[float]) -> list[Bin]:
        """Return the non-empty bins. The last edge begins a bin with no upper bound."""
        targets, hits = Counter[int](), Counter[int]()
        for value, count in self.targets.items():
            index = max(bisect_right(edges, value) - 1, 0)
            targets[index] += count
            hits[index] += self.hits[value]
        upper_edges = [*edges[1:], inf]
        return [Bin(edges[k], upper_edges[k], targets[k], hits[k]) for k in sorted(targets)]

    def bin_by_value(self) -> list[Bin]:
        """Return one bin per unique value, or bins of SNR ranges if there are many values."""
        if len(self.targets) > _MAX_UNIQUE_VALUES:
            return self.bin_by_edges(_SNR_EDGES)
        return [
            Bin(value, value, count, self.hits[value])
            for value, count in sorted(self.targets.items())
        ]
