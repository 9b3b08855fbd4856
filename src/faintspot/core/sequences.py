"""The protocol of detectors that read sequences, and the values that pass through it."""

from collections.abc import Set
from dataclasses import dataclass
from math import inf
from typing import Protocol, runtime_checkable

from faintspot.core.detector import Evidence
from faintspot.core.errors import UsageError
from faintspot.core.frame import Frame

DEFAULT_MAX_SPEED = 100.0
DEFAULT_MAX_GAP = 12


@dataclass(frozen=True)
class LinkLimits:
    """Limits on the association of detections into tracks."""

    max_speed: float = DEFAULT_MAX_SPEED
    """The highest speed of a track, in pixels per frame."""
    max_gap: int = DEFAULT_MAX_GAP
    """The most consecutive frames in which a track may be undetected and keep its ID."""

    def __post_init__(self) -> None:
        if not 0 < self.max_speed < inf:
            raise UsageError(f"max_speed must be positive and finite, got {self.max_speed}")
        if not (0 <= self.max_gap < inf and self.max_gap == int(self.max_gap)):
            raise UsageError(f"max_gap must be a non-negative integer, got {self.max_gap}")


@dataclass(frozen=True, eq=False)
class FrameEvidence:
    """The final evidence for one frame of a sequence."""

    frame: Frame
    evidence: Evidence
    live_tracks: Set[int] | None = None
    """None if the rows are not linked. Otherwise the IDs that may have rows in later frames."""


class SequenceAnalyser(Protocol):
    """The state of a detector within one uninterrupted sequence of frames of one shape."""

    def update(self, frame: Frame, elapsed: float, /) -> list[FrameEvidence]:
        """Consume `frame`, `elapsed` frame periods after the last; return what became final."""
        ...

    def flush(self) -> list[FrameEvidence]:
        """End the sequence, and return the evidence for all buffered frames."""
        ...


@runtime_checkable
class SequenceDetector(Protocol):
    """A method that uses neighbouring frames. It gives one `FrameEvidence` per frame, in order."""

    @property
    def name(self) -> str: ...

    @property
    def threshold(self) -> float: ...

    def start_sequence(self, limits: LinkLimits, /) -> SequenceAnalyser: ...
