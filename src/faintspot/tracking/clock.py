"""Elapsed time between frames, in frame periods, and detection of interruptions."""

from collections import deque
from statistics import median_low

from faintspot.core.frame import Frame

MIN_INTERRUPTION_SECONDS = 1.5
"""Longer than the shutter calibration of an uncooled camera, during which frames may be omitted."""
_PERIOD_WINDOW = 15
_MIN_ELAPSED = 0.2


class SequenceClock:
    """Estimates the frame period as the running median of the intervals between timestamps."""

    def __init__(self, max_gap: int) -> None:
        self._max_gap = max_gap
        self._intervals: deque[float] = deque(maxlen=_PERIOD_WINDOW)
        self._previous: Frame | None = None

    def advance(self, frame: Frame) -> float | None:
        """Return the frame periods since the previous frame, or None if `frame` starts a sequence.

        A sequence starts at a change of shape, and at a forward or backward jump in time.
        """
        previous, self._previous = self._previous, frame
        if previous is None or previous.shape != frame.shape:
            return None
        index_step = frame.index - previous.index
        if frame.time is None or previous.time is None or frame.time == previous.time:
            return index_step
        interval = frame.time - previous.time
        if interval < 0:
            return None if interval < -MIN_INTERRUPTION_SECONDS else index_step
        self._intervals.append(interval / index_step)
        elapsed = interval / median_low(self._intervals)
        if interval > MIN_INTERRUPTION_SECONDS and elapsed > self._max_gap + 1.5:
            return None
        return max(elapsed, _MIN_ELAPSED)
