"""The work on one group of inputs, the same for `detect` and `track`: read, analyse and format."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

from faintspot.batch.input_state import InputState
from faintspot.batch.interrupts import stop_event
from faintspot.batch.outputs import MediaWriter
from faintspot.batch.reading import SequenceReader, describe_failure
from faintspot.batch.settings import RunSettings
from faintspot.batch.stages import FrameResult
from faintspot.batch.track_log import TrackLog
from faintspot.io.csv_text import format_detection_rows
from faintspot.io.inputs import Input
from faintspot.io.run_schema import InputRow, SpanRow

_CHUNK_SECONDS = 0.1


class ResultChunk(NamedTuple):
    """The next results of one sequence. Its last chunk has the rows of its inputs and spans."""

    detections: str = ""
    tracks: str = ""
    events: str = ""
    frame_count: int = 0
    """The progress in the current input, of `expected_frame_count`."""
    expected_frame_count: int | None = None
    inputs: Sequence[InputRow] = ()
    spans: Sequence[SpanRow] = ()
    is_interrupted: bool = False


class SequenceRecorder:
    """Turns the results of one sequence into rows and files. `states` grows as inputs open."""

    def __init__(self, settings: RunSettings, states: Sequence[InputState], is_live: bool) -> None:
        self._settings, self._states, self._state_index = settings, states, 0
        self._columns = settings.detection_columns
        self._track_log = TrackLog(states, settings.events, order_by_id=not is_live)

    @property
    def state(self) -> InputState:
        """The input of the last frame."""
        return self._states[self._state_index]

    def format_rows(self, result: FrameResult) -> str:
        """Return the frame's rows of detections.csv. Call it before `add`."""
        frame = result.frame
        for later in self._states[self._state_index + 1 :]:
            self._state_index += later.index_offset <= frame.index
        if not len(result.detections):
            return ""
        state = self.state
        position = state.source, frame.index - state.index_offset
        timing = frame.time, state.get_frame_clock(frame)
        return format_detection_rows(result.detections, self._columns, *position, *timing)

    def add(self, result: FrameResult) -> None:
        """Count the frame, and write its media. A `FileError` leaves the counts consistent."""
        self.state.add_frame(result.frame, len(result.detections))
        has_media = bool(self._settings.media)
        if self._settings.stage.tracked:
            self._track_log.add(result, self._media.assign_clip(result) if has_media else "")
        if has_media:
            self._media.add(self.state, result, self.state.get_frame_clock(result.frame))

    def end_open_tracks(self) -> None:
        if self._settings.output_directory:
            self._track_log.forget_missing_clips(self._settings.output_directory)
        self._track_log.finish()

    def close_clip(self) -> None:
        if self._settings.media:
            self._media.close_clip()

    def close(self) -> None:
        """End the open tracks, and complete the media files."""
        self._track_log.finish()
        if self._settings.media and self._states:
            self._media.close()

    def take_chunk(self, detections: str = "") -> ResultChunk:
        """Return `detections` with the track rows and events that were not taken before."""
        log, state = self._track_log, self.state
        progress = state.frame_count, state.expected_frame_count
        return ResultChunk(detections, log.take_rows(), log.take_events(), *progress)

    def summarize(self) -> tuple[list[InputRow], list[SpanRow]]:
        """Return the rows of inputs.csv and spans.csv."""
        summaries = [state.summarize(self._states[0].item.name) for state in self._states]
        return [row for row, _ in summaries], [span for _, spans in summaries for span in spans]

    @cached_property
    def _media(self) -> MediaWriter:
        return MediaWriter(self._settings, self._states[0])


def process_inputs(
    settings: RunSettings,
    inputs: Sequence[Input],
    make_reader: Callable[[RunSettings, deque[Input], bool], SequenceReader] = SequenceReader,
) -> Generator[ResultChunk]:
    """Yield the results of consecutive `inputs`, joined. Only a failure to write raises."""
    pending = deque(inputs)
    while pending and not stop_event.is_set():
        reader = make_reader(settings, pending, len(pending) == len(inputs))
        yield from _process_sequence(settings, reader)
    if stop_event.is_set():
        yield ResultChunk(is_interrupted=True)


def _process_sequence(settings: RunSettings, reader: SequenceReader) -> Iterator[ResultChunk]:
    recorder = SequenceRecorder(settings, reader.states, is_live=False)
    rows: list[str] = []
    last_chunk_time = time.monotonic()
    with closing(recorder), closing(_analyse_frames(settings, reader, recorder)) as results:
        for result in results:
            rows.append(recorder.format_rows(result))
            recorder.add(result)
            if recorder.state.is_sequence and time.monotonic() - last_chunk_time > _CHUNK_SECONDS:
                yield recorder.take_chunk("".join(rows))
                rows, last_chunk_time = [], time.monotonic()
    if reader.states:
        # An interrupted sequence gets no row in inputs.csv, so that a resumed run repeats it.
        inputs, spans = ([], []) if stop_event.is_set() else recorder.summarize()
        yield recorder.take_chunk("".join(rows))._replace(inputs=inputs, spans=spans)


def _analyse_frames(
    settings: RunSettings, reader: SequenceReader, recorder: SequenceRecorder
) -> Generator[FrameResult]:
    """Yield results until the detector fails, and then record that for the unfinished inputs."""
    try:
        with closing(iter(reader)) as frames:
            if first := list(islice(frames, 1)):
                yield from reader.analyse(chain(first, frames))
    except Exception as error:
        for state in reader.states[reader.states.index(recorder.state) :]:
            path = settings.base_directory / state.item.path
            state.error = describe_failure(path, error, state.frame_count)
