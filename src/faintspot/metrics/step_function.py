"""Integer counts as an exact function of the threshold, in bounded memory."""

from dataclasses import dataclass, field
from math import inf

import numpy as np
from numpy.typing import NDArray

MAX_STEPS = 2**19
"""Beyond this many unique thresholds, the lowest ones are dropped."""
_MIN_PENDING_STEPS = 2**17

type _Steps = tuple[NDArray[np.float64], NDArray[np.int64]]


@dataclass(eq=False)
class StepFunction:
    """Counts that change by one row of increments as the threshold falls to each step."""

    parts: list[_Steps] = field(default_factory=list)
    """Thresholds, each with its row of increments."""
    floor: float = -inf
    """The counts are known for thresholds above this."""
    frames: int = 0
    """The number of frames that were added."""
    _pending_steps: int = 0

    def add(self, other: StepFunction) -> None:
        """Add the counts of further frames."""
        self.floor = max(self.floor, other.floor)
        self.frames += other.frames
        for thresholds, increments in other.parts:
            is_known = thresholds > self.floor
            self.parts.append((thresholds[is_known], increments[is_known]))
            self._pending_steps += len(self.parts[-1][0])
        if self.parts and self._pending_steps > max(len(self.parts[0][0]), _MIN_PENDING_STEPS):
            self._merge_parts()

    def accumulate(self) -> _Steps:
        """Return the thresholds in descending order, and the counts at each. Needs one frame."""
        if self._pending_steps or len(self.parts) > 1:
            self._merge_parts()
        thresholds, increments = self.parts[0]
        return thresholds, increments.cumsum(axis=0)

    def truncate(self, step_count: int) -> None:
        """Keep only the `step_count` highest thresholds of the merged function."""
        thresholds, increments = self.parts[0]
        if len(thresholds) > step_count:
            self.floor = float(thresholds[step_count])
            self.parts = [(thresholds[:step_count].copy(), increments[:step_count].copy())]

    def _merge_parts(self) -> None:
        thresholds, increments = map(np.concatenate, zip(*self.parts, strict=True))
        # The parts are sorted runs, which the stable sort merges in nearly linear time.
        order = np.argsort(-thresholds, kind="stable")
        order = order[: np.count_nonzero(thresholds > self.floor)]
        thresholds = thresholds[order]
        is_first = np.ones(len(order), bool)
        is_first[1:] = thresholds[1:] != thresholds[:-1]
        starts = is_first.nonzero()[0]
        self.parts = [(thresholds[starts], np.add.reduceat(increments.take(order, 0), starts))]
        self._pending_steps = 0
        self.truncate(MAX_STEPS)
