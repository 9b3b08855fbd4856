"""Passing the joined records to the code that writes a sequence, as if they were being computed."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from faintspot.batch.reading import SequenceReader
from faintspot.batch.segments.pixels import PixelSource
from faintspot.batch.segments.plan import RecordingPlan
from faintspot.batch.segments.records import DamageRecord, FailureRecord, FrameRecord
from faintspot.batch.segments.seams import JoinedRecord, LeadInRecord
from faintspot.batch.segments.stitching import TrackStitcher
from faintspot.batch.settings import RunSettings
from faintspot.batch.stages import FrameResult, TrackingStage
from faintspot.core.detections import Detections
from faintspot.core.errors import FileError
from faintspot.core.frame import Frame, Pixels
from faintspot.io.errors import Damage
from faintspot.io.inputs import Input


@dataclass
class _RecordedFrame:
    """Stands in for a `Frame`. Its pixels are read only if they are used."""

    index: int
    time: float | None
    record: FrameRecord
    lead_in: list[FrameRecord] | None
    """The lead-in of its segment, if it is the first frame of one."""
    source: PixelSource

    @property
    def shape(self) -> tuple[int, int]:
        return self.record.shape

    @cached_property
    def pixels(self) -> Pixels:
        return self.source.read_pixels(self.record)


class RecordReplay:
    """Serves `records` input by input. `checksums` has one entry per input."""

    def __init__(
        self, plan: RecordingPlan, records: Iterator[JoinedRecord], checksums: Sequence[str]
    ) -> None:
        self.plan, self.checksums, self._records = plan, checksums, records
        self.pixel_source = PixelSource(plan.settings, plan.parts)
        self._next_record: JoinedRecord | None = None
        self._lead_in: list[FrameRecord] | None = None
        self._final_failure: FailureRecord | None = None

    def make_reader(self, settings: RunSettings, pending: deque[Input], is_first: bool) -> Any:
        return _ReplayReader(settings, pending, is_first, self)

    def read_frames(
        self, file: int, path: Path, duration: float | None
    ) -> Generator[_RecordedFrame]:
        """Yield the frames of one input, and raise its error, as `read_frames` does."""
        damage, frame_count = Damage(), 0
        for record in self._take_records(file):
            if isinstance(record, FailureRecord):
                self._final_failure = record if record.is_final else None
                raise FileError(record.path or path, record.cause)
            if isinstance(record, DamageRecord):
                damage = damage.extend(record.damage)
            elif isinstance(record, FrameRecord):
                if duration and (record.time or 0) >= duration:
                    return
                lead_in, self._lead_in, frame_count = self._lead_in, None, record.frame_index + 1
                yield _RecordedFrame(
                    record.frame_index, record.time, record, lead_in, self.pixel_source
                )
        damage.frame_count = max(damage.frame_count, frame_count)
        damage.check(path)

    def _take_records(self, file: int) -> Iterator[JoinedRecord]:
        if self._final_failure:
            yield self._final_failure
        while record := self._next_record or next(self._records, None):
            if record.file > file:
                self._next_record = record
                return
            self._next_record = None
            if isinstance(record, LeadInRecord):
                self._lead_in = record.frames
            elif record.file == file:
                yield record


class _ReplayReader(SequenceReader):
    def __init__(
        self, settings: RunSettings, pending: deque[Input], is_first: bool, replay: RecordReplay
    ) -> None:
        super().__init__(settings, pending, is_first)
        self._replay = replay

    def analyse(self, frames: Iterable[Frame]) -> Generator[FrameResult]:
        stage, stitcher = self._settings.stage, None
        if isinstance(stage, TrackingStage):
            stitcher = TrackStitcher(self._replay.plan.lead_in_frames, stage.method.reads_sequences)
        empty = Detections.of((0, 0))
        for frame in cast(Iterable[_RecordedFrame], frames):
            record, result_frame = frame.record, cast(Frame, frame)
            empty = empty if empty.shape == frame.shape else Detections.of(frame.shape)
            rows = (record.detections or empty).with_index(frame.index, frame.time)
            if stitcher is None:
                yield FrameResult(result_frame, rows)
                continue
            if frame.lead_in is not None:
                stitcher.start_segment(frame.lead_in)
            yield FrameResult(result_frame, *stitcher.add(record, rows))

    def _get_file_index(self) -> int:
        return len(self._replay.plan.inputs) - len(self._pending) - 1

    def _prepare_checksum(self, path: Path) -> Callable[[], str]:
        checksum = self._replay.checksums[self._get_file_index()]
        return lambda: checksum

    def _open_frames(self, path: Path, duration: float | None) -> Generator[Frame]:
        return cast(Any, self._replay.read_frames(self._get_file_index(), path, duration))
