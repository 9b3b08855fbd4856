"""The time axis of a sequence: frame intervals, pauses, and the spans that were recorded."""

from collections import deque
from collections.abc import Sequence
from datetime import datetime, timedelta
from math import inf
from typing import Protocol

from faintspot.io.run_schema import SpanRow

FALLBACK_FRAME_RATE = 25.0
"""Frames per second, where a duration is needed and nothing gives one."""
_INTERVAL_WINDOW = 32
_MIN_PAUSE_SECONDS = 1.0
_MIN_PAUSE_INTERVALS = 3
_EPSILON_SECONDS = 1e-6


class FrameTimer:
    """Estimates the frame interval from recent timestamps, and detects pauses."""

    def __init__(self) -> None:
        self.last_index = -1
        self.last_time: float | None = None
        self._intervals: deque[float] = deque(maxlen=_INTERVAL_WINDOW)

    @property
    def interval(self) -> float:
        """The mean of the recent frame intervals in seconds."""
        intervals = self._intervals
        return sum(intervals) / len(intervals) if intervals else 1 / FALLBACK_FRAME_RATE

    def is_pause(self, time: float) -> bool:
        """Return whether recording was interrupted between the last frame and one at `time`."""
        if self.last_time is None or not self._intervals:
            return False
        step = time - self.last_time
        return step > _MIN_PAUSE_SECONDS and step > _MIN_PAUSE_INTERVALS * self.interval

    def add(self, index: int, time: float) -> None:
        if self.last_time is not None and index > self.last_index:
            interval = (time - self.last_time) / (index - self.last_index)
            # A pause enters the mean capped, so that only a lasting drop in rate changes it much.
            if self.is_pause(time):
                interval = min(interval, _MIN_PAUSE_INTERVALS * self.interval)
            self._intervals.append(interval)
        self.last_index, self.last_time = index, time


def get_clock(start_clock: datetime | None, time: float | None) -> datetime | None:
    """Return the clock `time` seconds after `start_clock`, or None if either is unknown."""
    return None if start_clock is None or time is None else start_clock + timedelta(seconds=time)


class KnownGap(Protocol):
    """An interruption that the reader of a stream reported."""

    @property
    def start(self) -> float: ...

    @property
    def cause(self) -> str: ...


class SpanRecorder:
    """Splits the frames of one input into spans at pauses and at `known_gaps`, which may grow."""

    def __init__(self, source: str, known_gaps: Sequence[KnownGap] = ()) -> None:
        self._source, self._known_gaps = source, known_gaps
        self._used_gap_count = 0
        self._timer = FrameTimer()
        self._closed: list[SpanRow] = []
        self._first: tuple[int, float] | None = None

    def add(self, index: int, time: float) -> None:
        if self._first is not None and (cause := self._find_gap_cause(index, time)):
            self._closed.append(self._make_span(self._first, cause, time))
            self._first = None
        self._first = self._first or (index, time)
        self._timer.add(index, time)

    def get_spans(self, start_clock: datetime | None, final_gap_cause: str = "") -> list[SpanRow]:
        """Return the spans so far. `start_clock` is the clock at time 0."""
        if self._first is None:
            return []
        unused_gaps = self._known_gaps[self._used_gap_count :]
        cause = unused_gaps[0].cause if unused_gaps else final_gap_cause
        return [
            span._replace(
                start_clock=get_clock(start_clock, span.start_time),
                end_clock=get_clock(start_clock, span.end_time),
            )
            for span in [*self._closed, self._make_span(self._first, cause)]
        ]

    def _find_gap_cause(self, index: int, time: float) -> str:
        cause, gaps = "", self._known_gaps
        while self._used_gap_count < len(gaps):
            if gaps[self._used_gap_count].start > time + _EPSILON_SECONDS:
                break
            cause = cause or gaps[self._used_gap_count].cause
            self._used_gap_count += 1
        if not cause and self._timer.is_pause(time):
            return "pause" if index == self._timer.last_index + 1 else "lost or dropped frames"
        return cause

    def _make_span(self, first: tuple[int, float], cause: str, limit: float = inf) -> SpanRow:
        timer = self._timer
        end_time = min((timer.last_time or 0.0) + timer.interval, limit)
        return SpanRow(
            self._source, first[0], timer.last_index, first[1], end_time, gap_cause=cause
        )
