"""Linking candidates with lookahead, and describing each by its track's past and future."""

from collections import deque
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faintspot.core.sequences import LinkLimits
from faintspot.methods.motion.candidates import CANDIDATE_FEATURES, MIN_LOGIT, FrameCandidates
from faintspot.methods.motion.track_features import TRACK_FEATURES, TrackStatistics
from faintspot.ops.activations import apply_sigmoid
from faintspot.ops.similarity import IDENTITY, Points
from faintspot.tracking.association import LaterFrame, Measurements
from faintspot.tracking.linker import Linker

LOOKAHEAD = 12
"""Frames that are read after a frame's candidates before they are scored."""
_CAUSAL_FEATURES = ("hits", "hit_rate", "logit_sum")
ROW_FEATURES = (
    *CANDIDATE_FEATURES,
    *TRACK_FEATURES,
    *(f"past_{name}" for name in _CAUSAL_FEATURES),
    *("future_hit_rate", "future_logit", "link_likelihood", "next_link_likelihood"),
)
"""`TRACK_FEATURES` are those of the track's last detection within `LOOKAHEAD`."""
_CAUSAL_COLUMNS = [TRACK_FEATURES.index(name) for name in _CAUSAL_FEATURES]
_LINK_LOOKAHEAD = 2
"""Distinct frames that the linker sees ahead, if they arrive within `_MAX_LINK_DELAY` frames."""
_MAX_LINK_DELAY = 6
_APPEARANCE_COLUMNS = [CANDIDATE_FEATURES.index(name) for name in ("contrast", "polarity", "logit")]
_APPEARANCE_SCALES = np.array([0.5, 0.8, 1.5])
_CONFIDENCE_GAIN = 1.5
"""The network's focal loss makes its probabilities underconfident."""


@dataclass(frozen=True, eq=False)
class FrameRows:
    """The candidates of one frame, with their tracks."""

    candidates: FrameCandidates
    tracks: NDArray[np.int64]
    features: NDArray[np.float32]
    """One column for each of `ROW_FEATURES`."""
    next_offsets: NDArray[np.intp]
    """Distinct frames until the track's next detection, or 0 if there is none in `LOOKAHEAD`."""
    next_positions: Points
    """The position of that detection, in this frame's coordinates."""
    live_tracks: set[int]
    """The tracks that may have detections in later frames."""


class _LinkedFrame(NamedTuple):
    candidates: FrameCandidates
    tracks: NDArray[np.int64]
    features: NDArray[np.float32]
    likelihoods: NDArray[np.float64]


class TrackStream:
    """Returns each frame's rows `LOOKAHEAD` frames after its candidates."""

    def __init__(self, shape: tuple[int, int], limits: LinkLimits) -> None:
        self._linker = Linker(shape, limits, len(_APPEARANCE_COLUMNS))
        self._statistics = TrackStatistics()
        self._unlinked: deque[FrameCandidates] = deque()
        self._linked: deque[_LinkedFrame] = deque()
        self._elapsed = 0.0

    def update(self, candidates: FrameCandidates) -> list[FrameRows]:
        unlinked = self._unlinked
        unlinked.append(candidates)
        while (
            len(unlinked) > _MAX_LINK_DELAY
            or sum(not frame.is_repeat for frame in unlinked) > _LINK_LOOKAHEAD
        ):
            self._link_next()
        return [self._release()] if len(self._linked) + len(unlinked) > LOOKAHEAD else []

    def flush(self) -> list[FrameRows]:
        while self._unlinked:
            self._link_next()
        return [self._release() for _ in range(len(self._linked))]

    def _link_next(self) -> None:
        candidates = self._unlinked.popleft()
        self._elapsed += candidates.elapsed
        indices, features = np.zeros(0, np.intp), np.zeros((0, len(TRACK_FEATURES)), np.float32)
        if not candidates.is_repeat:
            geometry, elapsed, self._elapsed = candidates.geometry, self._elapsed, 0.0
            widths = geometry["right"] - geometry["left"] + 1
            measurements = Measurements(
                candidates.positions,
                np.sqrt(widths * (geometry["bottom"] - geometry["top"] + 1)) + 1,
                _get_confidences(candidates),
                candidates.features[:, _APPEARANCE_COLUMNS] / _APPEARANCE_SCALES,
            )
            indices = self._linker.link(
                measurements,
                elapsed,
                candidates.camera,
                self._look_ahead(),
                candidates.searched_fraction,
            )
            features = self._statistics.update(self._linker.tracks, indices, candidates, elapsed)
        tracks = self._linker.tracks
        likelihoods = np.log(tracks["likelihood"][indices] + 1e-7)
        self._linked.append(_LinkedFrame(candidates, tracks["id"][indices], features, likelihoods))

    def _look_ahead(self) -> list[LaterFrame]:
        frames, elapsed, camera = [], 0.0, IDENTITY
        for later in self._unlinked:
            elapsed, camera = elapsed + later.elapsed, later.camera.compose(camera)
            if not later.is_repeat:
                positions = camera.invert().apply(later.positions)
                frames.append(LaterFrame(elapsed, positions, _get_confidences(later)))
        return frames[:_LINK_LOOKAHEAD]

    def _release(self) -> FrameRows:
        candidates, tracks, features, likelihoods = self._linked.popleft()
        latest, next_likelihoods = features.copy(), np.full(len(tracks), np.log(1e-7))
        next_offsets, next_positions = np.zeros(len(tracks), np.intp), candidates.positions
        hits, logit_sums = np.zeros((2, len(tracks)))
        future = [f for f in islice(self._linked, LOOKAHEAD) if not f.candidates.is_repeat]
        order, camera = np.argsort(tracks), IDENTITY
        for offset, later in enumerate(future if len(tracks) else (), 1):
            camera = later.candidates.camera.compose(camera)
            rows = order[tracks.searchsorted(later.tracks, sorter=order) % len(tracks)]
            matches = np.flatnonzero(tracks[rows] == later.tracks)
            rows = rows[matches]
            latest[rows] = later.features[matches]
            hits[rows] += 1
            logit_sums[rows] += later.candidates.features[matches, 0] - MIN_LOGIT
            if (is_next := next_offsets[rows] == 0).any():
                rows, matches = rows[is_next], matches[is_next]
                next_offsets[rows], next_likelihoods[rows] = offset, later.likelihoods[matches]
                next_positions[rows] = camera.invert().apply(later.candidates.positions[matches])
        # Two frames of the track's past stand in for a future that the sequence does not have.
        past = features[:, _CAUSAL_COLUMNS]
        future_rates = np.column_stack([hits + 2 * past[:, 1], logit_sums + past[:, 2] / 10])
        future_rates /= len(future) + 2
        columns = candidates.features, latest, past, future_rates, likelihoods, next_likelihoods
        live_tracks = set(self._linker.tracks["id"].tolist())
        live_tracks.update(*(frame.tracks.tolist() for frame in self._linked))
        table = np.column_stack(columns).astype(np.float32)
        return FrameRows(candidates, tracks, table, next_offsets, next_positions, live_tracks)


def _get_confidences(candidates: FrameCandidates) -> NDArray[np.float64]:
    return apply_sigmoid(_CONFIDENCE_GAIN * candidates.features[:, 0].astype(float) + 1)
