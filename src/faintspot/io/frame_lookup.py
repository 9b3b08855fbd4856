"""Reading a few frames of a long recording again, without decoding all that precede them."""

from bisect import bisect_right
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from faintspot.core.errors import FileError
from faintspot.core.frame import Frame
from faintspot.io.errors import wrap_read_errors
from faintspot.io.formats import detect_format
from faintspot.io.frame_ranges import RangeReader, RangeStart
from faintspot.io.frames import read_frames_at
from faintspot.io.raw import RawLayout

if TYPE_CHECKING:
    from faintspot.io.demuxing import SeekPoint

_MAX_LEADING_FRAMES = 16
"""Packets after a keyframe that may give no frame after a seek, as they depend on earlier ones."""
_MIN_SKIPPED_FRAMES = 2 * _MAX_LEADING_FRAMES + 1


def seek_frames_at(
    path: Path, indices: Sequence[int], raw: RawLayout | None, frame_count: int
) -> Iterator[Frame]:
    """Yield what `read_frames_at` does, for a file that is known to have no lost frames.

    `indices` are in ascending order. A video must have `frame_count` packets for a seek to be used.
    """
    remaining = list(reversed(indices))
    # An error recurs below, unless only the seek has failed.
    with suppress(FileError), wrap_read_errors(path):
        yield from _seek_frames(path, remaining, raw, frame_count)
    if remaining:
        yield from read_frames_at(path, remaining, raw)


def _seek_frames(
    path: Path, remaining: list[int], raw: RawLayout | None, frame_count: int
) -> Iterator[Frame]:
    """Yield frames for as long as that works, and pop their indices from `remaining`."""
    if not remaining or remaining[0] < _MIN_SKIPPED_FRAMES or not path.is_file():
        return
    if (format_name := detect_format(path, raw)) in ("RAW", "NPY"):
        while remaining:
            yield next(RangeReader(path, raw, None, RangeStart(remaining[-1])).read_frames())
            remaining.pop()
    elif format_name == "VIDEO":
        from faintspot.io.video_seeking import scan_video

        packet_count, keyframes = scan_video(path)
        while remaining and packet_count == frame_count:
            yield from _read_from_keyframe(path, remaining, keyframes)


def _read_from_keyframe(
    path: Path, remaining: list[int], keyframes: Sequence[SeekPoint]
) -> Iterator[Frame]:
    """Read on from the keyframe before the next index, until another keyframe is nearer."""

    def find_keyframe() -> SeekPoint | None:
        count = bisect_right(keyframes, remaining[-1] - _MIN_SKIPPED_FRAMES, key=lambda k: k.number)
        return keyframes[count - 1] if count else None

    with closing(_number_frames(path, find_keyframe())) as frames:
        for frame in frames:
            if frame.index == remaining[-1]:
                yield frame
                remaining.pop()
                if not remaining or ((later := find_keyframe()) and later.number > frame.index):
                    return
    raise FileError(path, f"has no frame {remaining[-1]}")


def _number_frames(path: Path, keyframe: SeekPoint | None) -> Generator[Frame]:
    """A frame's index is the count of the packets whose frames precede it, decodable or not."""
    first = keyframe.number if keyframe else 0
    reader = RangeReader(path, None, None, RangeStart(first, keyframe))
    undecoded = set(range(first, first + _MAX_LEADING_FRAMES * bool(keyframe)))
    with closing(reader.read_frames()) as frames:
        for index, frame in enumerate(frames, first):
            undecoded.discard(reader.get_number(frame))
            # By then it is known which of the first packets give no frame.
            if not keyframe or index + len(undecoded) >= first + _MIN_SKIPPED_FRAMES:
                yield replace(frame, index=index + len(undecoded))
