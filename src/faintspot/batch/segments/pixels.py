"""Reading again the frames that an overlay or a clip shows. Records have no pixels."""

from collections.abc import Generator, Sequence
from contextlib import suppress

import numpy as np

from faintspot.batch.segments.parts import REORDER_MARGIN, RecordingPart
from faintspot.batch.segments.records import FrameRecord
from faintspot.batch.settings import RunSettings
from faintspot.core.errors import FileError
from faintspot.core.frame import Frame, Pixels
from faintspot.io.frame_ranges import RangeReader, RangeStart

_MIN_SEEK_FRAMES = 32
"""A seek that skips fewer frames costs more than it saves."""


class PixelSource:
    """Reads forwards, and seeks over long stretches that nothing shows."""

    def __init__(self, settings: RunSettings, parts: Sequence[RecordingPart]) -> None:
        self._settings, self._parts = settings, parts
        self._frames: Generator[tuple[int, Frame]] | None = None
        self._file = self._number = -1

    def read_pixels(self, record: FrameRecord) -> Pixels:
        """Return the pixels of `record`, or zeros if the input no longer has them."""
        part = self._parts[record.file]
        is_near = record.file == self._file and not self._is_far(part, record.number)
        if is_near and (pixels := self._advance_to(record.number)) is not None:
            return pixels
        # A frame can be shown before one with a lower packet number.
        start = part.find_start(max(record.number - REORDER_MARGIN * (not part.is_indexed), 0))
        for attempt in (start, RangeStart(start.number, None, start.stills)):
            self.close()
            self._file, self._frames = record.file, self._read_frames(part, attempt)
            if (pixels := self._advance_to(record.number)) is not None:
                return pixels
        return np.zeros(record.shape, np.uint8)

    def close(self) -> None:
        if self._frames:
            self._frames.close()

    def _is_far(self, part: RecordingPart, number: int) -> bool:
        if number - self._number <= _MIN_SEEK_FRAMES:
            return False
        keyframe = part.find_start(number, number).keyframe
        return part.is_indexed or bool(
            keyframe and keyframe.number > self._number + _MIN_SEEK_FRAMES
        )

    def _advance_to(self, number: int) -> Pixels | None:
        for current, frame in self._frames or ():
            self._number = current
            if current == number:
                return frame.pixels
            if current > number + 2 * REORDER_MARGIN:
                break
        return None

    def _read_frames(self, part: RecordingPart, start: RangeStart) -> Generator[tuple[int, Frame]]:
        reader = RangeReader(part.path, self._settings.raw, self._settings.fps, start)
        with suppress(FileError):  # The records report it.
            yield from ((reader.get_number(frame), frame) for frame in reader.read_frames())
