"""The protocols of detectors, for the layers that only call them and for users' own classes."""

from collections.abc import Callable
from typing import Protocol, Self, runtime_checkable

from faintspot.core.detections import Detections
from faintspot.core.frame import Frame, Image, Mask, Pixels, ScoreMap
from faintspot.core.model import Model


class Evidence(Protocol):
    """A method's output for one frame, before any threshold.

    It is either a table of scored candidates, or a score map whose components grow and merge as
    the threshold falls.
    """

    def above(self, threshold: float, /) -> Detections:
        """Return the detections that score at least `threshold`."""
        ...


class MethodEvidence(Evidence, Protocol):
    """The evidence of a loaded method: `Detections` or `MapEvidence`."""

    @property
    def map(self) -> ScoreMap:
        """The score of each pixel."""
        ...

    def with_frame(self, frame: Frame, /) -> Self:
        """Return the same evidence with the index and the time of `frame`."""
        ...

    def exclude(self, invalid_mask: Mask, /) -> Self:
        """Return the evidence without the detections where `invalid_mask` is true."""
        ...


Analyse = Callable[[Image], MethodEvidence]
"""A single-frame method with its weights loaded, as a function of the preprocessed image."""


@runtime_checkable
class BasicDetector(Protocol):
    """The members that a user's own single-frame detector must have."""

    @property
    def name(self) -> str: ...

    @property
    def threshold(self) -> float: ...

    def evidence(self, frame: Frame, /) -> Evidence:
        """Analyse `frame` once, for any number of thresholds."""
        ...


class Detector(Protocol):
    """A single-frame method with its threshold, as `load` returns it."""

    @property
    def name(self) -> str: ...

    @property
    def threshold(self) -> float: ...

    @property
    def model(self) -> Model:
        """The parameters, classes and provenance. A user's own class need not define it."""
        return Model(self.name, self.threshold)

    def evidence(self, frame: Frame | Pixels, /) -> MethodEvidence:
        """Analyse `frame` once, for any number of thresholds."""
        ...

    def __call__(self, frame: Frame | Pixels, /) -> Detections:
        """Return the detections in `frame` that score at least `threshold`."""
        ...
