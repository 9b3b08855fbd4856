"""Positioning a camera's consecutive files in time, from their timestamps and clocks."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from faintspot.batch.settings import RunSettings
from faintspot.io.clocks import read_start_clock, read_start_timestamp
from faintspot.io.frames import get_frame_count, get_frame_rate

_CLOCK_TOLERANCE_SECONDS = 2.0
"""File clocks are rounded to 1 s, and to 2 s on FAT file systems."""
_TIMESTAMP_TOLERANCE_INTERVALS = 0.5


@dataclass(frozen=True)
class FileTiming:
    """What a file says about its position in time, in seconds. None stands for unknown."""

    clock: datetime | None = None
    """The clock at its first frame."""
    timestamp: float | None = None
    """The container's timestamp of its first frame."""
    duration: float | None = None
    clock_offset: float = 0.0
    """The start that it was given on the time axis, minus `clock`."""


class Alignment(NamedTuple):
    gap: float = 0.0
    """The unrecorded seconds before a file. Negative if it overlaps the previous one."""
    clock_offset: float = 0.0


def read_file_timing(path: Path, settings: RunSettings) -> FileTiming:
    clock = read_start_clock(path, settings.raw)
    count, rate = get_frame_count(path, settings.raw), get_frame_rate(path, settings.fps)
    duration = count / rate if count and rate else None
    return FileTiming(clock.value if clock else None, read_start_timestamp(path), duration)


def align_files(previous: FileTiming, current: FileTiming, interval: float) -> Alignment:
    """Compare two consecutive files, whose frames are `interval` seconds apart.

    A difference within the rounding of clocks is carried on as `clock_offset`, so that it cannot
    accumulate unnoticed over many files.
    """
    duration = previous.duration or 0.0
    if previous.timestamp is not None and current.timestamp is not None:
        gap = current.timestamp - previous.timestamp - duration
        tolerance = _TIMESTAMP_TOLERANCE_INTERVALS * interval
        if gap >= -tolerance and current.timestamp > interval:  # They share one timeline.
            return Alignment(gap if gap > tolerance else 0.0)
    if previous.clock is None or current.clock is None:
        return Alignment()
    if (previous.clock.tzinfo is None) != (current.clock.tzinfo is None):
        return Alignment()
    elapsed = (current.clock - previous.clock).total_seconds()
    gap = elapsed - duration - previous.clock_offset
    if _is_within_tolerance(gap) or not elapsed:  # The chapters of a recording share one clock.
        return Alignment(clock_offset=-gap)
    # Some cameras store the time at which a file was closed.
    own_duration = current.duration or duration
    if _is_within_tolerance(elapsed - own_duration) and not _is_within_tolerance(
        elapsed - duration
    ):
        return Alignment()
    return Alignment(gap)


def _is_within_tolerance(seconds: float) -> bool:
    return abs(seconds) <= _CLOCK_TOLERANCE_SECONDS
