"""When a recording started, and at which rate it runs, as far as its files record that."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import islice, pairwise
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from faintspot.core.errors import FileError
from faintspot.io import flir, stills
from faintspot.io.addresses import is_stream_address
from faintspot.io.directories import is_still_sequence
from faintspot.io.errors import wrap_read_errors
from faintspot.io.formats import decode_frames, detect_format
from faintspot.io.raw import RawLayout
from faintspot.io.sequences import list_stills
from faintspot.io.timeline import RATE_SAMPLE_COUNT, estimate_frame_rate

_VALID_YEARS = range(2002, 2100)
"""A clock that was never set starts in 1904, 1970, 1980, 2000 or 2001."""
_MIN_EPOCH_TIME = 1_200_000_000
_MAX_CLOCK_LEAD = 366 * 86_400
# Seconds with or without a fraction, or milliseconds, microseconds or nanoseconds.
_EPOCH_NAME = re.compile(r"(?<![\d.])(1\d{9})(?:\.(\d+)|((?:\d{3}){0,3}))(?!\d)")
_DATE_TIME = re.compile(r"(\d{4})[-:](\d\d)[-:](\d\d)[ T](\d\d:\d\d:\d\d.*)")
_EXIF_DIRECTORY, _EXIF_TIME, _EXIF_OFFSET, _EXIF_FRACTION = 0x8769, 0x9003, 0x9011, 0x9291
_FLIR_ORIGIN = "FLIR frame header"


class StartClock(NamedTuple):
    """The date and time of a recording's first frame."""

    value: datetime
    """Naive if the file records no zone."""
    origin: str
    """Where the value comes from, such as "EXIF DateTimeOriginal"."""


def read_start_clock(path: str | PathLike[str], raw: RawLayout | None = None) -> StartClock | None:
    """Return the clock of the first frame, or None if it is missing, unset or unreadable."""
    clock = _read_or_none(path, lambda file: _read_clock(file, raw))
    return clock if clock and clock.value.year in _VALID_YEARS else None


def read_start_timestamp(path: str | PathLike[str]) -> float | None:
    """Return the container's timestamp of a video's first frame in seconds, if it has one."""

    def read(file: Path) -> float | None:
        if detect_format(file) != "VIDEO":
            return None
        from faintspot.io.video import read_video_start_timestamp

        return read_video_start_timestamp(file)

    return _read_or_none(path, read)


def read_frame_rate(path: str | PathLike[str]) -> float | None:
    """Return the mean frames per second by the frames' timestamps, if they have any."""

    def read(file: Path) -> float | None:
        if is_still_sequence(file):
            return estimate_frame_rate(read_still_times(list_stills(file)) or [])
        format_name = detect_format(file)
        if format_name == "VIDEO":
            from faintspot.io.video import read_video_frame_rate

            return read_video_frame_rate(file)
        if format_name == "FFF":
            times = flir.read_capture_times(file, RATE_SAMPLE_COUNT)
            return estimate_frame_rate(value.timestamp() for value in times)
        frames = decode_frames(file, format_name) if format_name == "CPTV" else ()
        sample = islice(frames, RATE_SAMPLE_COUNT // 10)
        return estimate_frame_rate(frame.time for frame in sample if frame.time is not None)

    return _read_or_none(path, read)


def read_still_times(files: Sequence[Path]) -> list[float] | None:
    """Return each file's seconds from the first, if all have increasing times of capture."""
    epoch_times: list[Decimal] = []
    for file in files:
        if (clock := _read_still_clock(file)) is None:
            return None
        epoch_times.append(Decimal(f"{clock.value.timestamp():.6f}"))
    if any(later <= earlier for earlier, later in pairwise(epoch_times)):
        return None
    return [float(value - epoch_times[0]) for value in epoch_times]


def parse_container_clock(
    tags: Mapping[str, str], format_name: str, duration: float
) -> StartClock | None:
    """Return the start clock in a video's metadata `tags`. `duration` is in seconds."""
    if value := _parse_date_time(tags.get("com.apple.quicktime.creationdate", "")):
        return StartClock(value, "QuickTime creationdate")
    if not (value := _parse_date_time(tags.get("creation_time") or tags.get("date", ""))):
        return None
    if "com.android.version" in tags:  # Android stores the end of the recording.
        return StartClock(value - timedelta(seconds=duration), "creation_time minus the duration")
    # FFmpeg reports every container's time as UTC, but cameras write local time in MP4 and AVI.
    is_utc = format_name.startswith("matroska") or tags.get("encoder", "").startswith("Lavf")
    return StartClock(value if is_utc else value.replace(tzinfo=None), "container creation_time")


def _read_or_none[Result](
    path: str | PathLike[str], read: Callable[[Path], Result | None]
) -> Result | None:
    try:
        with wrap_read_errors(path):
            return None if is_stream_address(path) else read(Path(path))
    except FileError:
        return None


def _read_clock(path: Path, raw: RawLayout | None) -> StartClock | None:
    if is_still_sequence(path):
        files = list_stills(path, raw)
        return _read_still_clock(files[0]) if read_still_times(files) else None
    format_name = detect_format(path, raw)
    if format_name == "VIDEO":
        from faintspot.io.video import open_video

        with open_video(path) as (container, _, _):
            duration = (container.duration or 0) / 1e6
            return parse_container_clock(container.metadata, container.format.name, duration)
    if format_name == "CPTV":
        from faintspot.io.cptv import open_cptv

        with open_cptv(path) as reader:
            return StartClock(reader.timestamp, "CPTV header")
    if format_name == "FFF":
        return _read_flir_clock(path)
    return (_read_exif_clock(path) if format_name == "JPEG" else None) or _parse_name_clock(path)


def _read_still_clock(path: Path) -> StartClock | None:
    if path.suffix.lower() == ".fff":
        return _read_or_none(path, _read_flir_clock)
    return _parse_name_clock(path)


def _read_flir_clock(path: Path) -> StartClock | None:
    return next(
        (StartClock(value, _FLIR_ORIGIN) for value in flir.read_capture_times(path, 1)), None
    )


def _parse_name_clock(path: Path) -> StartClock | None:
    match = _EPOCH_NAME.search(path.stem)
    if not match or not _MIN_EPOCH_TIME < int(match[1]) < time.time() + _MAX_CLOCK_LEAD:
        return None
    fraction = timedelta(seconds=float(f"0.{match[2] or match[3] or 0}"))
    return StartClock(
        datetime.fromtimestamp(int(match[1]), UTC) + fraction, "epoch time in file name"
    )


def _read_exif_clock(path: Path) -> StartClock | None:
    with path.open("rb") as file:
        tags = stills.open_image(file, "JPEG").getexif().get_ifd(_EXIF_DIRECTORY)
    text, fraction, offset = (
        str(tags.get(tag, "")).strip("\0 ") for tag in (_EXIF_TIME, _EXIF_FRACTION, _EXIF_OFFSET)
    )
    text += f".{fraction}" if fraction.isdecimal() else ""
    value = _parse_date_time(text + offset) or _parse_date_time(text)
    return StartClock(value, "EXIF DateTimeOriginal") if value else None


def _parse_date_time(text: str) -> datetime | None:
    """Parse ISO 8601 or EXIF's form. A date without a time of day is not a clock."""
    match = _DATE_TIME.fullmatch(text)
    try:
        return datetime.fromisoformat(match.expand(r"\1-\2-\3T\4")) if match else None
    except ValueError:
        return None
