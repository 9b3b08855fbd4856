"""Adapters that give a user's own detector class the options and members of a loaded detector."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from faintspot.core.detections import Detections
from faintspot.core.detector import Evidence, MethodEvidence
from faintspot.core.errors import FaintspotError, UsageError
from faintspot.core.frame import Frame, Mask, ScoreMap
from faintspot.core.model import Model
from faintspot.methods.base import LoadedDetector
from faintspot.methods.detector import FrameDetector
from faintspot.ops.threshold import MapEvidence


@dataclass(frozen=True)
class CustomModel(Model):
    """The model of a user's detector object, which is never written to a model file."""

    detector: Any = field(kw_only=True)

    storable = False


@dataclass(frozen=True, eq=False)
class _Adapter(LoadedDetector):
    @property
    def wrapped(self) -> Any:
        """The user's object."""
        if not isinstance(self.model, CustomModel):
            raise UsageError("a model file cannot hold a detector object: pass the object itself")
        return self.model.detector

    @property
    def name(self) -> str:
        return self.wrapped.name

    def validate(self) -> None:
        _ = self.wrapped


@dataclass(frozen=True, eq=False)
class CustomDetector(_Adapter, FrameDetector):
    """A user's single-frame detector. It receives each `Frame` whole, in the camera's counts."""

    def _analyse_frame(self, frame: Frame) -> MethodEvidence:
        evidence = self.wrapped.evidence(self._apply_polarity(frame))
        if not isinstance(evidence, Detections | MapEvidence):
            return _CustomEvidence(evidence, self.name, frame, self.ignore)
        return evidence if self.ignore is None else evidence.exclude(self.ignore)

    def _detect_in_frame(self, frame: Frame) -> Detections:
        if self.threshold != self.wrapped.threshold or not callable(self.wrapped):
            return self._analyse_frame(frame).above(self.threshold)
        detections = self.wrapped(self._apply_polarity(frame))
        return _finalize_detections(detections, self.name, frame, self.ignore)

    def _apply_polarity(self, frame: Frame) -> Frame:
        return replace(frame, pixels=self._orient_pixels(frame.pixels))


@dataclass(frozen=True, eq=False)
class CustomSequenceDetector(_Adapter):
    """A user's multi-frame detector. Of the options of `load`, only `threshold` applies to it."""

    multi_frame = True

    def validate(self) -> None:
        if self.polarity != self.default_polarity or self.ignore is not None:
            raise UsageError(f"polarity and ignore cannot be applied to {self.name}")

    def start_sequence(self, *arguments: Any) -> Any:
        return self.wrapped.start_sequence(*arguments)


@dataclass(frozen=True, eq=False)
class _CustomEvidence:
    """A user's evidence, whose detections get the frame's index and time and the ignore mask."""

    evidence: Evidence
    name: str
    frame: Frame
    invalid_mask: Mask | None

    @property
    def map(self) -> ScoreMap:
        return self.evidence.map  # type: ignore[attr-defined]

    def above(self, threshold: float) -> Detections:
        detections = self.evidence.above(threshold)
        return _finalize_detections(detections, self.name, self.frame, self.invalid_mask)

    def with_frame(self, frame: Frame) -> Self:
        return replace(self, frame=frame)

    def exclude(self, invalid_mask: Mask) -> Self:
        return replace(self, invalid_mask=invalid_mask)


def _finalize_detections(
    detections: Any, name: str, frame: Frame, invalid_mask: Mask | None
) -> Detections:
    if not isinstance(detections, Detections):
        raise FaintspotError(f"{name} must return Detections, got {type(detections).__name__}")
    if invalid_mask is not None:
        detections = detections.exclude(invalid_mask)
    return detections.with_frame(frame)
