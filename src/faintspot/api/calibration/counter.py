"""Counting a detector's or a tracker's rows in footage, at many thresholds in one pass."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from functools import partial
from math import inf
from typing import Any

from faintspot.api.calibration.footage import FootageReader
from faintspot.api.tracking import Tracker
from faintspot.core.detections import Detections
from faintspot.core.errors import FaintspotError, FileError
from faintspot.core.frame import Frame
from faintspot.core.progress import Progress, no_progress
from faintspot.metrics.false_alarms import FalseAlarms, Positions, get_positions

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""`map`, or a parallel function that gives the same results in the same order."""
type _IndexedPositions = tuple[int, dict[float, Positions]]


@dataclass
class FalseAlarmCounter:
    """Counts the rows of `tracker` if there is one, and otherwise those of `detector`."""

    detector: Any
    tracker: Tracker | None
    footage: FootageReader
    mapper: Mapper = map
    progress: Progress = no_progress
    excluded: Set[int] = field(default_factory=frozenset)
    """The running indices of the frames that are not counted."""

    def count_rows(
        self,
        stage: str,
        thresholds: Sequence[float],
        max_rate: float = inf,
        indices: Set[int] | None = None,
    ) -> FalseAlarms:
        """Make one pass. `indices`, if given, are the only frames that can have rows."""
        alarms = FalseAlarms(thresholds, max_rate)
        if self.tracker is not None:
            results = self._track_frames(self.tracker, alarms)
        else:
            # Tasks are created lazily, so each omits the thresholds abandoned so far.
            frames = self.footage.read_frames(indices)
            tasks = ((i, frame, alarms.complete) for i, frame in frames if i not in self.excluded)
            results = self.mapper(partial(_detect_positions, self.detector), tasks)
        for index, positions in results:
            if index not in self.excluded:
                alarms.record(index, positions)
            self.progress(stage, index + 1, self.footage.frame_count)
        return alarms

    def sweep_frames(
        self, frames: Iterable[Frame], thresholds: Sequence[float]
    ) -> Iterator[tuple[Frame, list[Detections]]]:
        """Yield each frame of one sequence with its rows at each of `thresholds`."""
        if self.tracker is not None:
            yield from self.tracker.sweep(frames, thresholds)
            return
        for frame in frames:
            evidence = self.detector.evidence(frame)
            yield frame, [evidence.above(threshold) for threshold in thresholds]

    def _track_frames(self, tracker: Tracker, alarms: FalseAlarms) -> Iterable[_IndexedPositions]:
        index = 0
        for frames in self.footage.read_inputs():
            thresholds = alarms.complete
            for _, tables in tracker.sweep(frames, thresholds):
                yield index, dict(zip(thresholds, map(get_positions, tables), strict=True))
                index += 1


def _detect_positions(detector: Any, task: tuple[int, Frame, list[float]]) -> _IndexedPositions:
    """Return a frame's detections at each ascending threshold, up to the first that has none."""
    index, frame, thresholds = task
    positions = {}
    try:
        evidence = detector.evidence(frame)
    except FaintspotError as error:
        raise FileError(frame.source or "footage", str(error)) from error
    for threshold in thresholds:
        if not len(detections := evidence.above(threshold)):
            break
        positions[threshold] = get_positions(detections)
    return index, positions
