"""Pd against false alarms at every known threshold, and the best Pd within a budget."""

from dataclasses import dataclass
from math import nan
from typing import Self

import numpy as np
from numpy.typing import NDArray

from faintspot.metrics.counts import Counts
from faintspot.metrics.curves import Curve
from faintspot.metrics.step_function import StepFunction

BUDGETS = {
    "fa": (1e-6, 3e-6, 1e-5, 3e-5, 1e-4, 3e-4),
    "false_per_frame": (0.01, 0.03, 0.1, 0.3, 1, 3),
}
"""The limits at which tables report the best Pd, by false-alarm metric."""
_MAX_KEPT_FA = 3e-3


@dataclass(frozen=True, eq=False)
class TargetRoc:
    """Operating points in descending order of threshold. Neither Pd nor Fa need be monotonic."""

    threshold: NDArray[np.float64]
    pd: NDArray[np.float64]
    fa: NDArray[np.float64]
    false_per_frame: NDArray[np.float64]

    def find_best_pd(self, metric: str, budget: float) -> float:
        """Return the highest Pd at which `metric`, "fa" or "false_per_frame", is at most `budget`.

        It is 0 if no threshold meets the budget, and NaN if Pd or `metric` is undefined.
        """
        values = getattr(self, metric)
        if np.isnan(values + self.pd).all():
            return nan
        return float(self.pd.max(where=values <= budget, initial=0))

    def select_corners(self) -> Self:
        """Return the first and the last point of each run of equal Pd."""
        is_corner = np.ones(len(self.pd), bool)
        is_corner[1:-1] = (self.pd[1:-1] != self.pd[:-2]) | (self.pd[1:-1] != self.pd[2:])
        return type(self)(*(column[is_corner] for column in vars(self).values()))


def compute_target_roc(steps: StepFunction, grid: Curve, totals: Counts) -> TargetRoc:
    """Return the exact `steps` if they cover every frame, then the points of `grid` below them."""
    points = [(t, c.hits, c.false_targets, c.false_pixels) for t, c in reversed(grid)]
    table = np.array(points, float).reshape(-1, 4)
    if steps.frames == totals.frames > 0 and len(exact := np.column_stack(steps.accumulate())):
        table = np.vstack([exact, table[table[:, 0] <= steps.floor]])
    threshold, hits, false_targets, false_pixels = table.T
    return TargetRoc(
        threshold,
        hits / (totals.targets or nan),
        false_pixels / (totals.pixels or nan),
        false_targets / (totals.complete_frames or nan),
    )


def discard_unused_steps(steps: StepFunction, totals: Counts) -> None:
    """Free the memory of the thresholds that are far beyond every budget."""
    if steps.frames:
        _, false_targets, false_pixels = steps.accumulate()[1].T
        is_used = false_pixels <= _MAX_KEPT_FA * totals.pixels
        is_used |= false_targets <= max(BUDGETS["false_per_frame"]) * totals.complete_frames
        steps.truncate(int(np.flatnonzero(is_used).max(initial=0)) + 1)
