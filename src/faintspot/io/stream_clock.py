"""One time axis for all the connections of a live stream."""

import time
from datetime import datetime, timedelta
from typing import NamedTuple

from faintspot.io.clocks import StartClock

_INTERVAL_SMOOTHING = 0.05
_STALL_CAUSE = "no frames arrived"
_MIN_GAP = 1.0
"""Seconds. A gap is also longer than `_MIN_GAP_INTERVALS` frame intervals."""
_MIN_GAP_INTERVALS = 5
_MAX_STEP_ERROR = 2.0
"""Seconds by which a jump in the timestamps can differ from the host's clock and be believed."""


class StreamGap(NamedTuple):
    """A period that was not recorded, in seconds on the axis of `Frame.time`."""

    start: float
    end: float
    cause: str


class FrameTiming(NamedTuple):
    """The timing of a frame within one connection, in seconds."""

    time: float
    arrival: float
    """The value of `time.monotonic()` when it was decoded."""
    interval: float
    follows_reset: bool


class ArrivalTimer:
    """Times frames that have no timestamps by their arrival, spreading out bursts."""

    def __init__(self, initial_interval: float) -> None:
        self.interval = initial_interval
        """The moving average of the seconds between arrivals."""
        self._arrival: float | None = None
        self._origin = self._time = 0.0

    def advance(self, arrival: float) -> float:
        """Return the seconds from the first frame, given a value of `time.monotonic()`."""
        if self._arrival is None:
            self._origin = arrival
        else:
            self.interval += (arrival - self._arrival - self.interval) * _INTERVAL_SMOOTHING
            self._time = max(arrival - self._origin, self._time + max(self.interval / 2, 1e-5))
        self._arrival = arrival
        return self._time


class StreamClock:
    """Maps each connection's timestamps to seconds from the stream's first frame."""

    def __init__(self) -> None:
        self.gaps: list[StreamGap] = []
        self._last: FrameTiming | None = None
        self._offset = self._end = 0.0
        self.origin: float | None = None
        """The value of `time.monotonic()` at time 0."""
        self.start_clock: StartClock | None = None
        self.loss_cause: str | None = None
        """Why no frames are arriving, between two connections."""

    def start_connection(self, frame: FrameTiming) -> None:
        """Align a connection's timestamps to the host's clock at its first frame."""
        zero = frame.arrival - frame.time
        if self.origin is None:
            age = timedelta(seconds=time.monotonic() - zero)
            self.start_clock = StartClock(datetime.now().astimezone() - age, "host clock")
            self.origin = zero
        self._offset = max(zero - self.origin, self._end - frame.time)
        self._last = None
        self.close_gap(frame.time + self._offset)

    def close_gap(self, end: float) -> None:
        """Record the time from the last frame to `end`, if the connection was lost."""
        cause, self.loss_cause = self.loss_cause, None
        if cause is not None:
            self.gaps.append(StreamGap(self._end, max(round(end, 6), self._end), cause))

    def close_open_gap(self, end: float) -> None:
        """Record the time up to `end` at which the stream is closed, if frames have stopped."""
        if self._last and end - self._end > _get_min_gap(self._last):
            is_stalled = time.monotonic() - self._last.arrival > _get_min_gap(self._last)
            self.loss_cause = self.loss_cause or (_STALL_CAUSE if is_stalled else None)
        self.close_gap(end)

    def map_frame(self, frame: FrameTiming) -> float:
        """Return the time of the next frame, and record a gap before it."""
        if (last := self._last) is not None:
            step, elapsed = frame.time - last.time, frame.arrival - last.arrival
            min_gap = _get_min_gap(frame)
            is_jump = step > min_gap and abs(step - elapsed) > _MAX_STEP_ERROR
            if frame.follows_reset or is_jump:  # The sender restarted with another clock.
                correction = max(elapsed, frame.interval) - step
                self._offset, step = self._offset + correction, step + correction
            if step > min_gap:
                self.loss_cause = _STALL_CAUSE
                self.close_gap(frame.time + self._offset)
        self._last, self._end = frame, round(frame.time + self._offset + frame.interval, 6)
        return round(frame.time + self._offset, 6)


def _get_min_gap(frame: FrameTiming) -> float:
    return max(_MIN_GAP, _MIN_GAP_INTERVALS * frame.interval)
