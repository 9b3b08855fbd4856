"""Format-1 inference on one sequence: candidates, their logits, tracks and track scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from faintspot.core.detections import Detections
from faintspot.core.detector import Evidence
from faintspot.core.frame import Frame, Image, Mask
from faintspot.core.model import Model
from faintspot.core.sequences import FrameEvidence, LinkLimits
from faintspot.methods.detector import FrameDetector
from faintspot.methods.motion.format1.background import BackgroundLayers
from faintspot.methods.motion.format1.candidates import (
    MIN_MOVING_CHANGE,
    BackgroundCandidates,
    CandidateFinder,
)
from faintspot.methods.motion.format1.class_votes import Format1ClassVotes
from faintspot.methods.motion.format1.classifiers import MotionClassifiers, select_candidates
from faintspot.methods.motion.format1.confirmation import (
    DELAY,
    MIN_SCORE,
    ConfirmationBuffer,
    FrameObservations,
    Observation,
)
from faintspot.methods.motion.format1.history import TrackHistory
from faintspot.methods.motion.frame_size import MIN_FRAME_SIZE, check_frame_size
from faintspot.methods.motion.masks import compute_mask, make_ellipse_mask


@dataclass(frozen=True, eq=False)
class FrameBackend:
    """The preprocessing and the inference of the embedded single-frame detector."""

    prepare: Callable[[Frame], tuple[Image, Mask | None]]
    """Returns the preprocessed image and its invalid mask."""
    infer: Callable[[Image], Evidence]


@dataclass(frozen=True, eq=False)
class FrameAnalysis:
    """The candidates of a frame, and the layers that they were found in."""

    candidates: BackgroundCandidates
    layers: BackgroundLayers
    invalid_mask: Mask | None


def make_frame_backend(detector: FrameDetector) -> FrameBackend:
    # The image is already inverted for dark targets, and must not be inverted again.
    upright = detector if detector.polarity == "bright" else replace(detector, polarity="bright")
    return FrameBackend(detector.preprocess, upright.evidence)


class _Observer:
    def __init__(self, backend: FrameBackend) -> None:
        self._backend = backend
        self._proposer: CandidateFinder | None = None
        self._last: Image | None = None
        self._has_changed = False

    def __call__(self, frame: Frame) -> FrameAnalysis | None:
        """Return the candidates of `frame`, or None if it repeats the previous frame."""
        image, invalid_mask = self._backend.prepare(frame)
        repeat = self._last is not None and np.array_equal(image, self._last)
        # An image that has never changed is a static scene without noise, and not a freeze.
        self._has_changed |= self._last is not None and not repeat
        self._last = image
        if (repeat and self._has_changed) or min(frame.shape) < MIN_FRAME_SIZE:
            return None
        self._proposer = self._proposer or CandidateFinder(self._backend.infer, frame.shape)
        return FrameAnalysis(*self._proposer(image, invalid_mask), invalid_mask)


def load_analyser_factory(
    model: Model, frame_detector: FrameDetector
) -> Callable[[LinkLimits], BackgroundAnalyser]:
    """Raises `KeyError` or `ValueError` if `model` is damaged."""
    frame_detector.validate()
    classifiers = MotionClassifiers.from_model(model)
    return partial(BackgroundAnalyser, classifiers, make_frame_backend(frame_detector))


class BackgroundAnalyser:
    """The `SequenceAnalyser` of format-1 models. Its trees assume one period between frames."""

    def __init__(
        self, classifiers: MotionClassifiers, backend: FrameBackend, limits: LinkLimits
    ) -> None:
        self._observer, self._tracks = _Observer(backend), _TrackScorerState(classifiers, limits)
        self._buffer = ConfirmationBuffer()
        self._previous: FrameObservations | None = None

    def update(self, frame: Frame, elapsed: float) -> list[FrameEvidence]:
        check_frame_size(frame.shape)
        seen, observed_frame = self._observer(frame), self._previous
        if seen is None:
            self._tracks.history.skip_frame()
            observed_frame = (
                replace(observed_frame, frame=frame)
                if observed_frame
                else FrameObservations(frame, {}, np.zeros(2))
            )
        else:
            observed_frame = FrameObservations(
                frame, self._tracks.observations(seen), seen.candidates.camera, seen.invalid_mask
            )
        self._previous = observed_frame
        self._buffer.pending.append(observed_frame)
        return [self._release()] if len(self._buffer.pending) > DELAY else []

    def flush(self) -> list[FrameEvidence]:
        return [self._release() for _ in range(len(self._buffer.pending))]

    def _release(self) -> FrameEvidence:
        frame, observed, interpolated = self._buffer.pop()
        rows = observed | interpolated
        columns: dict[str, Any] = {
            name: [getattr(row, name) for row in rows.values()] for name in Observation._fields
        }
        extras = {"seen": np.array([track in observed for track in rows], np.uint8)}
        masks = columns.pop("mask")
        detections = Detections.of(frame.shape, masks, extras, track=list(rows), **columns)
        live_tracks = self._tracks.history.get_live_tracks()
        live_tracks.update(
            *(observed_frame.observations for observed_frame in self._buffer.pending)
        )
        return FrameEvidence(frame, detections, live_tracks)


class _TrackScorerState:
    """The tracks of one sequence, with their class votes and mask sizes."""

    def __init__(self, classifiers: MotionClassifiers, limits: LinkLimits) -> None:
        self.history = TrackHistory(limits)
        self._classifiers, self._class_votes = classifiers, Format1ClassVotes(classifiers.classes)
        self._sizes: dict[int, float] = {}

    def observations(self, seen: FrameAnalysis) -> dict[int, Observation]:
        logits = self._classifiers.candidates.predict(seen.candidates.features)
        rows = select_candidates(seen.candidates, logits)
        candidates = seen.candidates[rows]
        tracks, features = self.history.add(candidates, logits[rows])
        scores = self._classifiers.tracks.predict_probability(features)
        labels = self._class_votes(tracks, features, scores)
        observations, sizes = {}, {}
        columns = (
            each.tolist()
            for each in (tracks, candidates.positions, candidates.peaks, candidates.boxes, scores)
        )
        for label, track, (x, y), (u, v), box, score in zip(labels, *columns, strict=True):
            if score < MIN_SCORE:  # These are rarely reported, so no mask is fitted.
                left, top, mask = make_ellipse_mask(*map(int, box))
            else:
                baseline, level = self._sizes.get(track, 0.0), self._classifiers.mask_level
                layers = seen.layers
                is_moving = bool(layers.change[v, u] > MIN_MOVING_CHANGE)
                left, top, mask, sizes[track] = compute_mask(
                    layers.image, layers.residual, is_moving, u, v, level, baseline
                )
            observations[track] = Observation(x, y, left, top, mask, score, label)
        self._sizes = sizes
        return observations
