"""Processing a live stream, with each frame's rows written at once."""

import os
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import chain

from faintspot.batch.input_state import START_OPTION_ORIGIN, InputState
from faintspot.batch.processor import ResultChunk, SequenceRecorder
from faintspot.batch.reading import describe_failure
from faintspot.batch.record import RunTotals, build_outcome
from faintspot.batch.run import RunCallbacks
from faintspot.batch.run_directory import RunDirectory
from faintspot.batch.settings import RunSettings
from faintspot.batch.stages import FrameResult
from faintspot.core.errors import FileError
from faintspot.core.frame import Frame
from faintspot.io.addresses import redact_address
from faintspot.io.coco_results import write_coco
from faintspot.io.csv_text import format_named_row
from faintspot.io.inputs import Input
from faintspot.io.no_data import has_data
from faintspot.io.run_schema import DETECTIONS, INPUTS, SPANS, TRACKS, InputRow, SpanRow
from faintspot.io.streams import LiveStream

_CHECKPOINT_SECONDS = 5.0
_RESERVE_NAME = ".faintspot-reserve"
_RESERVE_BYTES = 2**16
"""Disk space that is held back for the last rows and the record."""


class StreamProcessor:
    """Writes the results of `stream` to `directory`, whose tables are open, and `callbacks`."""

    def __init__(
        self,
        settings: RunSettings,
        stream: LiveStream,
        item: Input,
        directory: RunDirectory | None,
        callbacks: RunCallbacks,
    ) -> None:
        self._settings, self._stream = settings, stream
        self._directory, self._callbacks = directory, callbacks
        self._state = state = InputState(item, stream.source, stream.gaps)
        state.start_time, state.nominal_frame_rate = 0.0, stream.frame_rate
        if settings.start is not None:
            state.sequence_clock, state.clock_origin = settings.start, START_OPTION_ORIGIN
        elif stream.start_clock is not None:
            state.sequence_clock = stream.start_clock.value
            state.clock_origin = stream.start_clock.origin
        self._recorder = SequenceRecorder(settings, [state], is_live=True)
        self._empty_frame_count = self._written_track_count = 0
        self._unwritten_tracks, self._has_write_error = "", False

    def process(self, frames: Iterator[Frame | None]) -> RunTotals:
        """Process `frames`. After a failure to write, complete the files with the rows so far."""
        with self._record_write_error(), self._reserve_disk_space():
            self._process_connections(frames)
        self._stream.close()
        # The tables come first, because closing the media can use up the reserved space.
        self._recorder.end_open_tracks()
        for finish in (self._write_pending_rows, self._write_summary, self._close_media):
            with self._record_write_error():
                finish()
        with self._record_write_error():
            self._write_summary(is_complete=not self._has_write_error)
        row = self._summarize_input()[0]
        self._callbacks.on_input(row)
        return RunTotals().add(row)

    @contextmanager
    def _record_write_error(self) -> Generator[None]:
        try:
            yield
        except FileError as error:
            self._state.error, self._has_write_error = self._state.error or str(error), True

    def _close_media(self) -> None:
        self._recorder.close()
        if self._directory:
            self._directory.compact_manifest()
            if self._settings.coco:
                write_coco(self._directory.path, None)

    def _process_connections(self, frames: Iterator[Frame | None]) -> None:
        """At each loss of the connection, flush the tracker: the camera may not return soon."""
        for first in filter(None, frames):
            connection = chain([first], iter(partial(next, frames, None), None))
            with closing(self._analyse_frames(connection)) as results:
                self._record_results(results)
            if self._state.error:
                return
            self._recorder.end_open_tracks()
            self._write_pending_rows()
            self._write_summary()
            self._recorder.close_clip()

    def _analyse_frames(self, frames: Iterator[Frame]) -> Generator[FrameResult]:
        settings, state = self._settings, self._state
        id_offset = state.track_count
        try:
            valid_frames = filter(self._check_data, frames)
            for result in settings.stage.process(valid_frames, "stream", settings.core_count):
                yield result.offset_track_ids(id_offset)
        except Exception as error:
            state.error = redact_address(describe_failure(state.source, error, state.frame_count))

    def _check_data(self, frame: Frame) -> bool:
        is_valid = has_data(frame.pixels)
        self._empty_frame_count += not is_valid
        return is_valid

    def _record_results(self, results: Iterator[FrameResult]) -> None:
        checkpoint_time = time.monotonic()
        for result in results:
            rows = self._recorder.format_rows(result)
            if self._directory:
                self._directory.tables.append(DETECTIONS, rows)
            self._recorder.add(result)
            self._write_chunk(self._recorder.take_chunk(rows))
            self._callbacks.progress("frames", self._state.frame_count, None)
            if time.monotonic() - checkpoint_time > _CHECKPOINT_SECONDS:
                self._write_summary()
                checkpoint_time = time.monotonic()

    def _write_pending_rows(self) -> None:
        self._write_chunk(self._recorder.take_chunk())

    def _write_chunk(self, chunk: ResultChunk) -> None:
        self._unwritten_tracks += chunk.tracks
        try:
            if self._directory:
                self._directory.tables.append(TRACKS, self._unwritten_tracks)
            self._unwritten_tracks, self._written_track_count = "", self._state.track_count
        finally:
            self._callbacks.on_chunk(chunk)

    def _summarize_input(self) -> tuple[InputRow, list[SpanRow]]:
        self._state.dropped_frame_count = self._stream.dropped_frame_count
        self._state.damaged_frame_count = self._stream.damaged_frame_count + self._empty_frame_count
        (row,), spans = self._recorder.summarize()
        return row._replace(tracks=self._written_track_count), spans

    def _write_summary(self, is_complete: bool = False) -> None:
        """Rewrite inputs.csv, spans.csv and run.json, so that a kill leaves a readable run."""
        if self._directory:
            row, spans = self._summarize_input()
            self._directory.tables.replace(SPANS, "".join(map(format_named_row, spans)))
            self._directory.tables.replace(INPUTS, format_named_row(row))
            outcome = build_outcome(RunTotals().add(row), spans)
            self._directory.write_record(complete=is_complete, **outcome)

    @contextmanager
    def _reserve_disk_space(self) -> Generator[None]:
        path = self._directory and self._directory.path / _RESERVE_NAME
        try:
            with suppress(OSError):
                if path:
                    path.write_bytes(os.urandom(_RESERVE_BYTES))  # Incompressible.
            yield
        finally:
            if path:
                path.unlink(missing_ok=True)
