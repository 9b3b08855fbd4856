"""The false detections of target-free footage, for each of many thresholds."""

from array import array
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import Detections

Positions = NDArray[np.float64]
"""One row of x and y for each detection."""
Events = NDArray[np.float64]
"""One row of frame index, x and y for each detection, in order of time."""

_MAX_RATE_FACTOR = 10
_COUNT_MARGIN = 2000


def get_positions(detections: Detections) -> Positions:
    return np.column_stack([detections.x, detections.y])


class FalseAlarms:
    """The frames and positions of the detections at each threshold.

    A threshold whose rate far exceeds `max_rate` is abandoned, with all those below it, which
    keeps time and memory proportional to the result.
    """

    def __init__(self, thresholds: Sequence[float], max_rate: float) -> None:
        self.complete = sorted(map(float, thresholds))
        """The thresholds that have not been abandoned, ascending."""
        self._max_rate = max_rate
        self._events = {threshold: array("d") for threshold in self.complete}

    def record(self, frame_index: int, positions: Mapping[float, Positions]) -> None:
        """Add one frame's detections, by threshold. `frame_index` must increase."""
        if not positions:
            return
        for threshold in positions.keys() & self.complete:
            events = np.insert(positions[threshold], 0, frame_index, axis=1)
            self._events[threshold].frombytes(events.tobytes())
        max_count = _MAX_RATE_FACTOR * self._max_rate * (frame_index + 1) + _COUNT_MARGIN
        cutoff = max((t for t in self.complete if self.get_count(t) > max_count), default=-np.inf)
        self.complete = [threshold for threshold in self.complete if threshold > cutoff]

    def get_count(self, threshold: float) -> int:
        return len(self._events[threshold]) // 3

    def get_events(self, threshold: float) -> Events:
        return np.array(self._events[threshold]).reshape(-1, 3)

    def may_reach(self, score: float) -> bool:
        """Return False if the counts show that no detection scores `score` or more."""
        below = [threshold for threshold in self._events if threshold <= score]
        return not below or below[-1] not in self.complete or self.get_count(below[-1]) > 0

    def find_bracket(self, max_count: int) -> tuple[float | None, float | None]:
        """Return the highest threshold with more than `max_count` detections, and the next one.

        The search descends because the count is not monotonic: at a low enough threshold, a whole
        score map is one component.
        """
        upper = None
        for threshold in reversed(self._events):
            if threshold not in self.complete or self.get_count(threshold) > max_count:
                return threshold, upper
            upper = threshold
        return None, upper
