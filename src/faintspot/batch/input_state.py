"""The position of one input in its sequence, and the counts that become its row of inputs.csv."""

from collections.abc import Sequence
from datetime import datetime

from faintspot.batch.timeline import KnownGap, SpanRecorder, get_clock
from faintspot.core.frame import Frame
from faintspot.io.inputs import Input
from faintspot.io.run_schema import InputRow, SpanRow

START_OPTION_ORIGIN = "--start"
_MAX_LISTED_SIZE_CHANGES = 100


class InputState:
    """The reader sets the position before the first frame, and `add_frame` updates the counts."""

    def __init__(self, item: Input, source: str, known_gaps: Sequence[KnownGap] = ()) -> None:
        self.item, self.source = item, source
        self.is_sequence = True
        self.index_offset = 0
        """The index of its frame 0 in the sequence."""
        self.start_time: float | None = None
        self.sequence_clock: datetime | None = None
        """The clock at time 0 of the sequence."""
        self.clock_origin = ""
        self.expected_frame_count: int | None = None
        self.nominal_frame_rate: float | None = None
        self.gap_cause = ""
        """Why the time between it and the next input was not recorded."""
        self.byte_count = self.damaged_frame_count = self.dropped_frame_count = 0
        self.checksum = self.error = ""
        self.frame_count = self.analysed_frame_count = self.detection_count = self.track_count = 0
        self._first_shape = self._shape = 0, 0
        self._size_changes: list[str] = []
        self._spans = SpanRecorder(source, known_gaps)

    def get_frame_clock(self, frame: Frame) -> datetime | None:
        """Return the clock of `frame`. A still has a clock but no time."""
        return get_clock(self.sequence_clock, frame.time if self.is_sequence else frame.time or 0)

    def add_frame(self, frame: Frame, detection_count: int) -> None:
        """Count `frame`, whose index and time are those of the sequence."""
        index = frame.index - self.index_offset
        if not self.analysed_frame_count:
            self._first_shape = frame.shape
        elif frame.shape != self._shape and len(self._size_changes) < _MAX_LISTED_SIZE_CHANGES:
            self._size_changes.append(f"{index}:{frame.shape[1]}x{frame.shape[0]}")
        self._shape, self.frame_count = frame.shape, index + 1
        self.analysed_frame_count += 1
        self.detection_count += detection_count
        if frame.time is not None:
            self._spans.add(index, frame.time)

    def summarize(self, sequence: str) -> tuple[InputRow, list[SpanRow]]:
        """Return its rows of inputs.csv and spans.csv, for the frames added so far."""
        spans = self._spans.get_spans(self.sequence_clock, self.gap_cause)
        seconds = sum((span.end_time or 0) - (span.start_time or 0) for span in spans)
        frame_count = sum(span.last_frame - span.first_frame + 1 for span in spans)
        start_time = self.start_time if spans else None
        start_clock = get_clock(self.sequence_clock, start_time if self.is_sequence else 0)
        row = InputRow(
            self.source,
            self.item.name,
            self.byte_count,
            self.frame_count,
            width=self._first_shape[1],
            height=self._first_shape[0],
            detections=self.detection_count,
            tracks=self.track_count,
            error=self.error,
            sequence=sequence,
            start_time=start_time,
            start_clock=start_clock,
            clock_origin=self.clock_origin if start_clock else "",
            frame_rate=frame_count / seconds if seconds and frame_count > 1 else None,
            spans=len(spans),
            analysed_frames=self.analysed_frame_count,
            damaged_frames=self.damaged_frame_count,
            dropped_frames=self.dropped_frame_count,
            size_changes=" ".join(self._size_changes),
            checksum=self.checksum,
        )
        return row, spans
