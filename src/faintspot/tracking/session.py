"""The state of tracking in one input: restarts, thresholds, public track IDs and track events."""

from collections import deque
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace

import numpy as np

from faintspot.core.detections import Detections
from faintspot.core.detector import BasicDetector
from faintspot.core.frame import Frame
from faintspot.core.sequences import FrameEvidence, LinkLimits, SequenceAnalyser, SequenceDetector
from faintspot.tracking.clock import SequenceClock
from faintspot.tracking.frame_linking import RowLinker, SingleFrameAnalyser


@dataclass(frozen=True, eq=False)
class TrackedFrame:
    """The final rows of one frame, and the track events that it carries."""

    frame: Frame
    detections: Detections
    started: tuple[int, ...]
    """The IDs of the tracks whose first row is in this frame."""
    ended: tuple[int, ...]
    """The IDs of the tracks that are now known to have no row after this frame."""


class TrackingSession:
    """Runs a detector once per frame, and reports its tracks at each of `thresholds`.

    `update` and `flush` return, for each frame that became final, one result per threshold.
    """

    def __init__(
        self,
        detector: BasicDetector | SequenceDetector,
        thresholds: Sequence[float],
        limits: LinkLimits,
    ) -> None:
        self._detector, self._limits = detector, limits
        self._reporters = [_TrackReporter(threshold, limits) for threshold in thresholds]
        self._clock = SequenceClock(limits.max_gap)
        self._analyser: SequenceAnalyser | None = None
        self._pending_elapsed: deque[float] = deque()
        self._finished: list[list[TrackedFrame]] = []
        self._last_index = -1

    def update(self, frame: Frame) -> list[list[TrackedFrame]]:
        self._last_index = max(self._last_index + 1, frame.index)
        # Frames are buffered, and a camera driver may reuse its array.
        frame = replace(frame, pixels=frame.pixels.copy(), index=self._last_index)
        elapsed = self._clock.advance(frame)
        if elapsed is None or self._analyser is None:
            self._end_sequence()
            self._analyser, elapsed = self._start_analyser(), 1.0
        results = self._analyser.update(frame, elapsed)
        self._pending_elapsed.append(elapsed)
        self._report(results)
        return self._take_finished()

    def flush(self) -> list[list[TrackedFrame]]:
        self._end_sequence()
        return self._take_finished()

    def _start_analyser(self) -> SequenceAnalyser:
        if isinstance(self._detector, SequenceDetector):
            return self._detector.start_sequence(self._limits)
        return SingleFrameAnalyser(self._detector)

    def _end_sequence(self) -> None:
        analyser, self._analyser = self._analyser, None
        if analyser is not None:
            self._report(analyser.flush(), is_end=True)
        for reporter in self._reporters:
            reporter.restart()

    def _report(self, results: list[FrameEvidence], is_end: bool = False) -> None:
        for result in results:
            elapsed, is_last = self._pending_elapsed.popleft(), is_end and result is results[-1]
            self._finished.append([r.report(result, elapsed, is_last) for r in self._reporters])

    def _take_finished(self) -> list[list[TrackedFrame]]:
        finished, self._finished = self._finished, []
        return finished


class _TrackReporter:
    """Applies one threshold, and numbers the reported tracks consecutively from 1."""

    def __init__(self, threshold: float, limits: LinkLimits) -> None:
        self._threshold, self._limits = threshold, limits
        self._linker = RowLinker(threshold, limits)
        self._public_ids: dict[int, int] = {}
        self._ended: list[int] = []
        self._track_count = 0

    def restart(self) -> None:
        """End all tracks. The next result carries the events."""
        self._end_tracks_except(set())
        self._linker = RowLinker(self._threshold, self._limits)

    def report(self, result: FrameEvidence, elapsed: float, is_last: bool) -> TrackedFrame:
        live_tracks: Set[int]
        if result.live_tracks is None:
            rows, live_tracks = self._linker.link(result, elapsed)
        else:
            rows, live_tracks = result.evidence.above(self._threshold), result.live_tracks
        first_new_id = self._track_count + 1
        ids = [self._get_public_id(track) for track in rows.track.tolist()]
        rows = replace(
            rows,
            track=np.array(ids, np.int64),
            frame=result.frame.index,
            time=result.frame.time,
            extras={"seen": np.ones(len(rows), np.uint8), **rows.extras},
        )
        if result.live_tracks is not None and ids != sorted(ids):
            rows = rows[np.argsort(ids)]
        self._end_tracks_except(set() if is_last else live_tracks)
        ended, self._ended = tuple(self._ended), []
        started = tuple(range(first_new_id, self._track_count + 1))
        return TrackedFrame(result.frame, rows, started, ended)

    def _get_public_id(self, track: int) -> int:
        if track not in self._public_ids:
            self._track_count += 1
            self._public_ids[track] = self._track_count
        return self._public_ids[track]

    def _end_tracks_except(self, live_tracks: Set[int]) -> None:
        self._ended += sorted(map(self._public_ids.pop, self._public_ids.keys() - live_tracks))
