"""Tracks for methods whose rows are not linked: each row is kept as it is, and gains an ID."""

from dataclasses import replace

import numpy as np

from faintspot.core.detections import Detections
from faintspot.core.detector import BasicDetector
from faintspot.core.frame import Frame
from faintspot.core.sequences import FrameEvidence, LinkLimits
from faintspot.tracking.association import Measurements
from faintspot.tracking.linker import Linker


class SingleFrameAnalyser:
    """Adapts a single-frame detector to the `SequenceAnalyser` protocol, with no delay."""

    def __init__(self, detector: BasicDetector) -> None:
        self._detector = detector
        self._previous: FrameEvidence | None = None

    def update(self, frame: Frame, elapsed: float) -> list[FrameEvidence]:
        previous = self._previous
        if not np.isfinite(frame.pixels).any():
            self._previous = FrameEvidence(frame, Detections.of(frame.shape))
        elif previous is not None and np.array_equal(frame.pixels, previous.frame.pixels):
            self._previous = replace(previous, frame=frame)
        else:
            self._previous = FrameEvidence(frame, self._detector.evidence(frame))
        return [self._previous]

    def flush(self) -> list[FrameEvidence]:
        return []


class RowLinker:
    """Links the rows of successive frames that reach `threshold`."""

    def __init__(self, threshold: float, limits: LinkLimits) -> None:
        self._threshold, self._limits = threshold, limits
        self._linker: Linker | None = None
        self._previous: tuple[FrameEvidence, Detections] | None = None
        self._elapsed = 0.0

    def link(self, result: FrameEvidence, elapsed: float) -> tuple[Detections, set[int]]:
        """Return the rows with track IDs, and the IDs of the live tracks."""
        linker = self._linker = self._linker or Linker(result.frame.shape, self._limits)
        self._elapsed += elapsed
        previous = self._previous
        if previous and previous[0].evidence is result.evidence and len(previous[1]):
            rows = previous[1]  # The frame is a repeat.
        else:
            rows = result.evidence.above(self._threshold)
            measurements = Measurements(
                rows.x + 1j * rows.y,
                np.sqrt(rows.area.clip(1)),
                np.ones(len(rows)),
                np.zeros((len(rows), 0)),
            )
            indices = linker.link(measurements, self._elapsed)
            rows = replace(rows, track=linker.tracks["id"][indices])
            self._previous, self._elapsed = (result, rows), 0.0
        return rows, set(linker.tracks["id"].tolist())
