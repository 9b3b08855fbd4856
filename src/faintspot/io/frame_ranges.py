"""Reading a recording from a frame in its middle."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from faintspot.core.frame import Frame
from faintspot.io.clocks import read_still_times
from faintspot.io.directories import is_still_sequence
from faintspot.io.errors import check_damage
from faintspot.io.formats import decode_frames
from faintspot.io.frames import read_file, read_frame, read_frames
from faintspot.io.numbering import number_frames
from faintspot.io.raw import RawLayout
from faintspot.io.sequences import list_stills

if TYPE_CHECKING:
    from faintspot.io.demuxing import SeekPoint


class StillRange(NamedTuple):
    """Consecutive files of a sequence of stills."""

    names: Sequence[str]
    times: Sequence[float] | None
    shape: tuple[int, int]
    """The shape of the whole sequence."""
    has_more: bool = False
    """Whether the sequence has further files."""

    def select(self, start: int, stop: int | None) -> StillRange:
        times, has_more = self.times and self.times[start:stop], stop is not None
        return StillRange(self.names[start:stop], times, self.shape, has_more)


def list_still_range(path: Path, raw: RawLayout | None, fps: float | None) -> StillRange:
    """Return all stills of the directory or pattern `path`, as `read_frames` takes them."""
    shape, files = next(read_frames(path, raw, fps=fps)).shape, list_stills(path, raw)
    return StillRange([f.name for f in files], None if fps else read_still_times(files), shape)


@dataclass(frozen=True)
class RangeStart:
    """Where reading starts. A number is a packet's ordinal in a video, and otherwise an index."""

    number: int = 0
    keyframe: SeekPoint | None = None
    """Where a video's decoding starts; None for the start of the file."""
    stills: StillRange | None = None
    """The files of a sequence of stills, from `number` on."""


class RangeReader:
    """Reads the input `path` from `start`, and reports damage as `read_frames` does.

    After a seek in a video, indices and times are exact relative to one another, but can differ
    by a constant from those of `read_frames`: frames that were lost earlier are not counted.
    """

    def __init__(
        self, path: Path, raw: RawLayout | None, fps: float | None, start: RangeStart
    ) -> None:
        self._path, self._raw, self._fps, self._start = path, raw, fps, start
        self._packet_number: int | None = None
        self._is_stopping = False

    def get_number(self, frame: Frame) -> int:
        """Return the number of `frame`, which must be the last one that was read."""
        return frame.index if self._packet_number is None else self._packet_number

    def stop(self) -> None:
        """Make the iteration end at its next step, with the error for the damage so far."""
        self._is_stopping = True

    def read_frames(self) -> Generator[Frame]:
        if is_still_sequence(self._path):
            return self._read_stills()
        return read_file(self._path, str(self._path), self._raw, self._decode_file)

    def _should_continue(self, *_: object) -> bool:
        return not self._is_stopping

    def _read_stills(self) -> Generator[Frame]:
        path, first = self._path, self._start.number
        stills = self._start.stills or list_still_range(path, self._raw, self._fps)
        directory = path if path.is_dir() else path.parent
        entries = takewhile(self._should_continue, self._list_stills(stills))
        reads = ((directory / n, partial(self._read_still, directory / n, t)) for n, t in entries)
        for frame, time in number_frames(path, reads, first, stills.shape):
            yield replace(frame, time=time)

    def _list_stills(self, stills: StillRange) -> Iterator[tuple[str, float | None]]:
        yield from zip_longest(stills.names, stills.times or ())
        if stills.has_more:  # They are needed only after many unreadable files.
            whole = list_still_range(self._path, self._raw, self._fps)
            yield from self._list_stills(whole.select(self._start.number + len(stills.names), None))

    def _read_still(self, file: Path, time: float | None) -> tuple[Frame, float | None]:
        return read_frame(file, self._raw), time

    def _decode_file(self, path: Path, format_name: str, raw: RawLayout | None) -> Iterator[Frame]:
        if format_name == "VIDEO":
            yield from self._decode_video(path)
            return
        next_index, lost_indices = self._start.number, list[int]()
        for frame in decode_frames(path, format_name, raw, next_index):
            lost_indices.extend(range(next_index, frame.index))
            next_index = frame.index + 1
            yield frame
            if not self._should_continue():
                check_damage(path, lost_indices, None, next_index)
                return

    def _decode_video(self, path: Path) -> Iterator[Frame]:
        from faintspot.io.video import check_decoder_damage, check_no_appended_file, open_video
        from faintspot.io.video_decoder import VideoDecoder
        from faintspot.io.video_pixels import PixelConverter

        converter = PixelConverter(path)
        with open_video(path) as opened:
            decoder = VideoDecoder(*opened)
            frames = iter(decoder)
            if self._start.number:
                # The first frame sets the origin of time, and selects the palette.
                converter.convert(next(frames).frame, decoder.field_order)
            if self._start.keyframe:
                decoder.seek(self._start.keyframe)
                frames = iter(decoder)
            for frame, index, time, _ in frames:
                # Skipped frames are converted too, because deinterlacing depends on earlier ones.
                pixels = converter.convert(frame, decoder.field_order)
                if self._packet_number is None and decoder.packet_number < self._start.number:
                    continue
                self._packet_number = decoder.packet_number
                yield Frame(pixels, str(path), index, time)
                if not self._should_continue():
                    decoder.stop()
                    break
        check_decoder_damage(path, decoder)
        if self._should_continue():
            check_no_appended_file(path, decoder)
