"""The inputs of a recording: their lengths, and the frames at which reading can start."""

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from faintspot.batch.settings import RunSettings
from faintspot.core.errors import FileError
from faintspot.io.directories import is_still_sequence
from faintspot.io.errors import wrap_read_errors
from faintspot.io.formats import INDEXED_FORMATS, STILL_SUFFIXES, detect_format
from faintspot.io.frame_ranges import RangeStart, StillRange, list_still_range
from faintspot.io.frames import get_frame_count, is_sequence
from faintspot.io.raw import RawLayout

if TYPE_CHECKING:
    from faintspot.io.demuxing import SeekPoint

REORDER_MARGIN = 16
"""Packets after a keyframe that may hold frames which depend on the previous keyframe."""


@dataclass
class RecordingPart:
    """One input. An unreadable one has no frames, and is reported when it is read."""

    path: Path
    frame_count: int = 0
    is_indexed: bool = False
    """Whether reading can start at any index."""
    stills: StillRange | None = None
    keyframes: list[SeekPoint] | None = field(default=None, repr=False)
    """None unless it is a video."""

    def find_start(self, number: int, stop: int | None = None) -> RangeStart:
        """Return the latest start from which the frames from `number` up to `stop` can be read."""
        if self.keyframes is not None:
            count = bisect_right(self.keyframes, number - REORDER_MARGIN, key=lambda p: p.number)
            return RangeStart(number, self.keyframes[count - 1] if count else None)
        stills = self.stills and self.stills.select(number, stop)
        return RangeStart(number if self.is_indexed else 0, None, stills)

    def can_start_at(self, number: int, max_skipped_frames: int) -> bool:
        """Return whether `number` is reached after decoding at most `max_skipped_frames`."""
        if self.keyframes is None:
            return self.is_indexed
        from faintspot.io.video_seeking import is_reachable

        keyframe = self.find_start(number).keyframe
        if keyframe and not is_reachable(self.path, keyframe):
            self.keyframes.remove(keyframe)
            return False
        return number - (keyframe.number if keyframe else 0) <= max_skipped_frames


def count_header_frames(paths: Sequence[Path], raw: RawLayout | None) -> float:
    """Return the frames that the headers declare: infinity if one does not say, 0 with a still."""
    if len(paths) == 1 and paths[0].suffix.lower() in STILL_SUFFIXES and "*" not in paths[0].name:
        return 0
    total = 0.0
    for path in paths:
        if (
            (count := get_frame_count(path, raw)) == 1
            and len(paths) > 1
            and not is_sequence(path, raw)
        ):
            return 0
        total += inf if count is None else count
    return total


def index_part(path: Path, settings: RunSettings, max_frame_count: int | None) -> RecordingPart:
    """Inspect the input `path`, as far as `max_frame_count` if that is given."""
    part = RecordingPart(path)
    if max_frame_count is not None and max_frame_count <= 0:
        return part
    with suppress(FileError), wrap_read_errors(path):
        if is_still_sequence(path):
            part.stills = list_still_range(path, settings.raw, settings.fps)
            part.frame_count, part.is_indexed = len(part.stills.names), True
        elif (format_name := detect_format(path, settings.raw)) == "VIDEO":
            from faintspot.io.video_seeking import scan_video

            part.frame_count, part.keyframes = scan_video(path, max_frame_count)
        else:
            part.frame_count = get_frame_count(path, settings.raw) or 0
            part.is_indexed = format_name in INDEXED_FORMATS
    return part
