"""Converting a recorder's timestamps to seconds from the first frame."""

from collections import deque
from collections.abc import Iterable
from itertools import pairwise

from faintspot.core.errors import UsageError

RATE_SAMPLE_COUNT = 250
"""The number of timestamps from which a frame rate is estimated."""
_MIN_PAUSE_INTERVALS = 5
_DEFAULT_INTERVAL = 0.04
_INTERVAL_SAMPLE_COUNT = 15
_TIME_DECIMALS = 6
_MIN_STEP = 2 * 10**-_TIME_DECIMALS
_MAX_WRAP_STEP = 10.0
"""Seconds. A longer step through the counter's zero is a reset, not a wrap."""
_REPEAT_STEP_FRACTION = 1 / 16
"""The fraction of the frame interval by which a frame with a repeated timestamp is advanced."""


class Timeline:
    """Strictly increasing times from timestamps that can pause, repeat, wrap or reset.

    A pause keeps its length. The length of a reset is unknown, so it takes one frame interval.

    Parameters
    ----------
    frame_rate : float, optional
        The nominal frames per second, used until an interval has been measured.
    wrap_period : float, optional
        The range of the timestamp counter in seconds, if the counter wraps.
    """

    def __init__(self, frame_rate: float | None = None, wrap_period: float | None = None) -> None:
        self._nominal_interval = 1 / frame_rate if frame_rate else _DEFAULT_INTERVAL
        self._wrap_period = wrap_period
        self._intervals: deque[float] = deque(maxlen=_INTERVAL_SAMPLE_COUNT)
        self._timestamp: float | None = None
        self._time: float | None = None
        self._offset = 0.0

    @property
    def interval(self) -> float:
        """The median of the recent frame intervals, in seconds."""
        return _get_median(self._intervals) if self._intervals else self._nominal_interval

    def measure_step(self, timestamp: float | None) -> float | None:
        """Return the seconds from the last timestamp to this one. A reset is negative."""
        if timestamp is None or self._timestamp is None:
            return None
        if self._wrap_period is None:
            return timestamp - self._timestamp
        counter = timestamp % self._wrap_period
        step = counter - self._timestamp % self._wrap_period
        return step + self._wrap_period if step + self._wrap_period <= _MAX_WRAP_STEP else step

    def advance(self, timestamp: float | None) -> float:
        """Return the time of the next frame, whose `timestamp` is in seconds or unknown."""
        step = self.measure_step(timestamp)
        if self._time is None:
            time = 0.0
        elif timestamp is None or self._timestamp is None or step is None or step < 0:
            time = self._time + self.interval
        else:
            time = self._timestamp + self._offset + step
            if step > _MIN_STEP:
                self._intervals.append(step)
        if timestamp is not None:
            self._timestamp, self._offset = timestamp, time - timestamp
        if self._time is not None and time <= self._time + _MIN_STEP:
            time = self._time + max(_REPEAT_STEP_FRACTION * self.interval, _MIN_STEP)
        self._time = time
        return round(time, _TIME_DECIMALS)


def estimate_frame_rate(timestamps: Iterable[float]) -> float | None:
    """Return the mean frames per second of `timestamps` in seconds, without their pauses."""
    intervals = [later - earlier for earlier, later in pairwise(sorted(set(timestamps)))]
    if not intervals:
        return None
    max_interval = _MIN_PAUSE_INTERVALS * _get_median(intervals)
    intervals = [interval for interval in intervals if interval <= max_interval]
    return len(intervals) / sum(intervals)


def _get_median(values: Iterable[float]) -> float:
    ordered = sorted(values)
    return ordered[(len(ordered) - 1) // 2]


def check_timing(fps: float | None, duration: float | None) -> None:
    """Raise `UsageError` unless `fps` and `duration` are each None or positive."""
    for name, value in (("fps", fps), ("duration", duration)):
        if value is not None and not 0 < value < float("inf"):
            raise UsageError(f"{name} must be a positive, finite number, got {value}")
