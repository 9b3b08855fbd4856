"""A finished run as NumPy columns, indexed by sequence, frame and track.

A *run frame* numbers the frames of all inputs consecutively, so that it also increases across the
files of a joined sequence.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import NO_TRACK
from faintspot.io.raw import RawLayout
from faintspot.io.run_columns import read_detection_columns
from faintspot.io.run_files import read_record, read_spans
from faintspot.io.run_schema import InputRow

type Indices = NDArray[np.intp]

POSITION_SCALE = 1000
"""Positions are multiples of 1/1000 pixel, so that the page can hold them as integers."""


@dataclass(frozen=True, eq=False)
class RunSequence:
    """One input, or several that were joined."""

    name: str
    """The source of its first input."""
    first_frame: int
    """A run frame."""
    frame_count: int
    clock: datetime | None
    """The clock at time 0."""
    spans: NDArray[np.float64]
    """One row per recorded interval: first and last run frame, start and end in seconds or NaN."""


@dataclass(frozen=True, eq=False)
class RunTable:
    """`columns` are those of detections.csv, with `source` and `class` as indices into lists."""

    directory: Path
    record: dict[str, Any]
    inputs: list[InputRow]
    classes: list[str]
    columns: dict[str, NDArray[Any]]

    @property
    def row_count(self) -> int:
        return len(self.columns["frame"])

    @property
    def track_count(self) -> int:
        return len(self.track_starts) - 1

    @cached_property
    def frame_size(self) -> tuple[int, int]:
        """The largest width and the largest height of any frame."""
        sizes = [(1, 1), *((row.width, row.height) for row in self.inputs)]
        for change in (change for row in self.inputs for change in row.size_changes.split()):
            width, height = change.partition(":")[2].split("x")
            sizes.append((int(width), int(height)))
        return max(width for width, _ in sizes), max(height for _, height in sizes)

    @property
    def raw_layout(self) -> RawLayout | None:
        layout = self.record.get("raw")
        return RawLayout(tuple(layout["shape"]), layout["dtype"]) if layout else None

    @cached_property
    def input_starts(self) -> NDArray[np.int64]:
        """The run frame of each input's frame 0, and then the total frame count."""
        frame_counts = np.array([row.frames for row in self.inputs], np.int64)
        np.maximum.at(frame_counts, self.columns["source"], self.columns["frame"] + 1)
        return np.append(0, frame_counts.cumsum())

    @cached_property
    def input_sequence(self) -> Indices:
        names = [row.sequence for row in self.inputs]
        return np.cumsum(
            [k > 0 and name != names[k - 1] for k, name in enumerate(names)], dtype=int
        )

    @cached_property
    def run_frame(self) -> NDArray[np.int64]:
        """For each row. The rows are in ascending order of it."""
        return self.input_starts[self.columns["source"]] + self.columns["frame"]

    @cached_property
    def sequences(self) -> list[RunSequence]:
        all_spans, sequences = read_spans(self.directory), []
        for _, group in groupby(range(len(self.inputs)), self.input_sequence.__getitem__):
            indices = list(group)
            spans, clock = [], None
            for row, start in ((self.inputs[k], self.input_starts[k]) for k in indices):
                for span in islice(all_spans, row.spans or min(row.frames, 1)):
                    frames = start + span.first_frame, start + span.last_frame
                    spans.append((*frames, span.start_time, span.end_time))
                if row.start_clock and not clock:
                    clock = row.start_clock - timedelta(seconds=row.start_time or 0)
            first, stop = self.input_starts[[indices[0], indices[-1] + 1]].tolist()
            span_array = np.array(spans, float).reshape(-1, 4)
            name = self.inputs[indices[0]].source
            sequences.append(RunSequence(name, first, stop - first, clock, span_array))
        return sequences

    @cached_property
    def spans(self) -> NDArray[np.float64]:
        return np.concatenate([np.empty((0, 4)), *(item.spans for item in self.sequences)])

    @cached_property
    def track_index(self) -> Indices:
        """For each row, its track, numbered from 0 in the order of first rows; or `NO_TRACK`."""
        rows = np.flatnonzero(self.columns["track"] != NO_TRACK)
        track_ids = self.columns["track"][rows]
        keys = self.input_sequence[self.columns["source"][rows]] * (track_ids.max(initial=0) + 1)
        _, first_rows, inverse = np.unique(keys + track_ids, True, True)
        indices = np.full(self.row_count, NO_TRACK)
        indices[rows] = np.argsort(np.argsort(first_rows))[inverse]
        return indices

    @cached_property
    def track_rows(self) -> Indices:
        """The rows that have a track, ordered by track and then by frame."""
        rows = np.argsort(self.track_index, kind="stable")
        return rows[np.count_nonzero(self.track_index == NO_TRACK) :]

    @cached_property
    def track_starts(self) -> Indices:
        """The start of each track in `track_rows`, and then the end of the last."""
        return np.append(0, np.bincount(self.track_index[self.track_rows]).cumsum())

    @cached_property
    def track_class(self) -> Indices:
        """For each track, the class that most of its rows have."""
        rows, class_count = self.track_rows, len(self.classes)
        cells = self.track_index[rows] * class_count + self.columns["class"][rows]
        counts = np.bincount(cells, minlength=self.track_count * class_count)
        return counts.reshape(-1, class_count).argmax(axis=1)

    def get_track_rows(self, track: int) -> Indices:
        return self.track_rows[self.track_starts[track] : self.track_starts[track + 1]]

    def get_input_path(self, index: int) -> Path:
        return Path(self.record["directory"], self.inputs[index].source)

    def list_readable_inputs(self) -> list[int]:
        """Return the inputs whose frames can be read again. A stream must not be reopened."""
        if self.record.get("live"):
            return []
        return [index for index, row in enumerate(self.inputs) if row.frames]

    def find_inputs(self, run_frame: NDArray[np.int64]) -> Indices:
        return np.searchsorted(self.input_starts, run_frame, "right") - 1

    def find_untimed_sequence(self) -> RunSequence | None:
        return next((item for item in self.sequences if np.isnan(item.spans).any()), None)

    def interpolate_times(self, run_frame: NDArray[np.int64]) -> NDArray[np.float64]:
        """Return the seconds of frames in their sequences, assuming an even rate in each span."""
        index = np.maximum(np.searchsorted(self.spans[:, 0], run_frame, "right") - 1, 0)
        first, last, start, end = self.spans[index].T
        offset = np.clip(run_frame, first, last) - first
        return start + offset * (end - start) / (last + 1 - first)


def read_run(directory: Path, further_columns: Iterable[str] = ()) -> RunTable:
    """Read the columns that counting needs, and `further_columns`."""
    record = read_record(directory)
    names = ("x", "y", "track", "class", "time", *further_columns)
    columns, inputs, classes = read_detection_columns(directory, names)
    for name in "xy":
        columns[name] = np.rint(columns[name] * POSITION_SCALE) / POSITION_SCALE
    return RunTable(directory, record, inputs, classes, columns)
