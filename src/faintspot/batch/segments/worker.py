"""Reading and analysing one segment."""

import zlib
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from faintspot.batch.input_state import InputState
from faintspot.batch.interrupts import stop_event
from faintspot.batch.reading import SequenceReader, describe_failure
from faintspot.batch.segments.plan import Segment
from faintspot.batch.segments.records import (
    DamageRecord,
    FailureRecord,
    FrameRecord,
    Record,
    SeamRecord,
)
from faintspot.batch.settings import RunSettings
from faintspot.batch.stages import FrameResult
from faintspot.core.errors import FileError
from faintspot.core.frame import Frame
from faintspot.io.errors import DamagedFramesError
from faintspot.io.frame_ranges import RangeReader, RangeStart
from faintspot.io.frames import apply_timing
from faintspot.io.no_data import skip_frames_without_data


class SegmentWorker:
    """Yields the records of a segment: lead-in frames, a seam, its own frames, and a seam."""

    def __init__(self, settings: RunSettings, segment: Segment) -> None:
        self._settings = replace(settings, output_directory=None, duration=segment.duration)
        self._segment, self._pending = segment, deque(segment.inputs)
        self._file = segment.first_file - 1
        self._range_reader: RangeReader | None = None
        self._unreported: deque[FrameRecord] = deque()
        """The frames that were read and have no result yet."""
        self._errors: deque[DamageRecord | FailureRecord] = deque()
        self._start_seam: SeamRecord | None = None
        self._end_seam: SeamRecord | None = None
        self._track_count = 0

    def __iter__(self) -> Generator[Record]:
        try:
            while self._pending and not self._end_seam and not stop_event.is_set():
                yield from self._analyse_sequence()
        except Exception as error:
            file = self._unreported[0].file if self._unreported else self._file
            index = self._unreported[0].frame_index if self._unreported else 0
            yield self._describe_error(file, error, index)._replace(is_final=True)
            return
        yield from self._take_errors(self._end_seam.file + 1 if self._end_seam else self._file + 1)
        if self._end_seam:
            yield self._end_seam

    def open_frames(self, path: Path, duration: float | None) -> Generator[Frame]:
        """Yield the frames of the next input, and note their positions and its error."""
        settings, segment = self._settings, self._segment
        file = self._file = segment.first_file + len(segment.inputs) - len(self._pending) - 1
        start = segment.lead_in if file == segment.first_file else RangeStart()
        reader = self._range_reader = RangeReader(path, settings.raw, settings.fps, start)
        frames, index = apply_timing(reader.read_frames(), path, settings.fps, duration), -1
        try:
            with closing(frames):
                for frame in skip_frames_without_data(frames, path):
                    position = file, reader.get_number(frame), (index := frame.index), frame.time
                    self._unreported.append(FrameRecord(*position, frame.shape, None, ()))
                    yield frame
        except DamagedFramesError as error:
            self._errors.append(DamageRecord(file, error.damage))
            raise
        except Exception as error:
            self._errors.append(self._describe_error(file, error, index + 1))
            raise

    def _analyse_sequence(self) -> Iterator[Record]:
        reader = _SegmentReader(self._settings, self._pending, self, self._segment.index_offset)
        id_offset = self._track_count
        with closing(iter(reader)) as frames:
            if not (first := list(islice(frames, 1))):
                return
            with closing(reader.analyse(chain(first, frames))) as results:
                for result in results:
                    self._track_count += len(result.started)
                    yield from self._report_frame(result.offset_track_ids(id_offset))
                    if self._end_seam:
                        break
            if self._end_seam and self._range_reader:
                # A reader reports damage only when it ends.
                self._pending.clear()
                self._range_reader.stop()
                deque(frames, 0)

    def _report_frame(self, result: FrameResult) -> Iterator[Record]:
        record, start, end = self._unreported.popleft(), self._segment.start, self._segment.end
        if start and not self._start_seam and record[:2] >= start:
            self._start_seam = _make_seam(record, result.frame, is_end=False)
            yield self._start_seam
        if end and record[:2] >= end:
            self._end_seam = _make_seam(record, result.frame, is_end=True)
            return
        yield from self._take_errors(record.file)
        detections = result.detections if len(result.detections) else None
        yield record._replace(detections=detections, ended=result.ended)

    def _take_errors(self, stop_file: int) -> Iterator[Record]:
        """Yield the errors of the files before `stop_file` that lie between the seams."""
        start, end = self._start_seam, self._end_seam
        while self._errors and self._errors[0].file < stop_file:
            error = self._errors.popleft()
            if self._segment.start and (start is None or error.file < start.file):
                continue
            first_index = start.frame_index if start and start.file == error.file else 0
            stop_index = end.frame_index if end and end.file == error.file else None
            if isinstance(error, DamageRecord):
                yield error._replace(damage=error.damage.select(first_index, stop_index))
            elif stop_index is None:
                yield error

    def _describe_error(self, file: int, error: Exception, frame_index: int) -> FailureRecord:
        item = self._segment.inputs[file - self._segment.first_file]
        path = self._settings.base_directory / item.path
        if isinstance(error, FileError) and error.path != str(path):
            return FailureRecord(file, error.path, error.cause, is_final=False)
        cause = describe_failure(path, error, frame_index).removeprefix(f"{path}: ")
        return FailureRecord(file, None, cause, is_final=False)


class _SegmentReader(SequenceReader):
    """Joins the worker's files on one time axis, which only the tracker sees."""

    def __init__(
        self, settings: RunSettings, pending: deque, worker: SegmentWorker, first_index: int
    ) -> None:
        super().__init__(settings, pending, is_first=False)
        self._worker, self._next_index = worker, first_index

    def _inspect_input(self, state: InputState, path: Path) -> None:
        """The process that replays the records inspects each input once."""

    def _open_frames(self, path: Path, duration: float | None) -> Generator[Frame]:
        return self._worker.open_frames(path, duration)


def _make_seam(record: FrameRecord, frame: Frame, is_end: bool) -> SeamRecord:
    checksum = zlib.crc32(np.ascontiguousarray(frame.pixels).data)
    return SeamRecord(is_end, record.file, record.number, checksum, record.frame_index, record.time)
