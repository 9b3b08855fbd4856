"""Running statistics of each track: its motion in scene and sensor coordinates, and appearance."""

import numpy as np
from numpy.typing import NDArray

from faintspot.methods.motion.candidates import CANDIDATE_FEATURES, MIN_LOGIT, FrameCandidates
from faintspot.ops.assignment import Indices
from faintspot.tracking.kalman import TrackTable

_VARYING = ("logit", "contrast", "area", "aspect", "elongation", "drop_near")
_KINEMATICS = (
    *("hits", "hit_rate", "logit_sum", "max_logit", "speed", "mean_speed", "speed_to_size"),
    *("scene_offset", "sensor_offset", "scene_range", "sensor_range", "camera_range"),
    *("straightness", "jitter", "jitter_to_speed", "horizontal_speed", "vertical_speed"),
    *("acceleration", "vertical_acceleration", "mean_link_likelihood"),
)
TRACK_FEATURES = (
    *_KINEMATICS,
    *(f"mean_{name}" for name in CANDIDATE_FEATURES),
    *(f"flicker_{name}" for name in _VARYING),
)
_VARYING_COLUMNS = [CANDIDATE_FEATURES.index(name) for name in _VARYING]
_AREA_COLUMN = CANDIDATE_FEATURES.index("area")
LOGIT_SUM_DECAY = 0.95
_MEAN_LENGTH = 20
_ANCHOR_LENGTH = 60
"""An anchor is the running mean position over this many detections."""
_RANGE_DECAY = 0.995
_MAX_RANGE = 40.0
_MAX_HITS = 40

_POINTS = ("position", "scene_anchor", "sensor_anchor", "velocity", "drift", "acceleration")
_SCALARS = ("time", "hit_rate", "logit_sum", "max_logit", "jitter", "mean_speed", "likelihood")
_RANGES = ("scene_range", "sensor_range", "camera_range")
_STATE_DTYPE = np.dtype(
    [("id", np.int64)]
    + [(name, complex) for name in _POINTS]
    + [(name, float) for name in _SCALARS + _RANGES]
    + [("means", np.float32, len(CANDIDATE_FEATURES))]
    + [(name, np.float32, len(_VARYING)) for name in ("previous", "flicker")]
)


class TrackStatistics:
    """One state for each live track of a `Linker`."""

    def __init__(self) -> None:
        self._states = np.zeros(0, _STATE_DTYPE)
        self._time = 0.0

    def update(
        self, tracks: TrackTable, indices: Indices, candidates: FrameCandidates, elapsed: float
    ) -> NDArray[np.float32]:
        """Add `candidates` to the `tracks` at `indices`, and return those `TRACK_FEATURES`."""
        self._time += elapsed
        self._synchronise(tracks)
        for name in ("position", "scene_anchor"):
            self._states[name] = candidates.camera.apply(self._states[name])
        if not len(indices):
            return np.zeros((0, len(TRACK_FEATURES)), np.float32)
        states, tracks = self._states[indices], tracks[indices]
        states["hit_rate"] += 0.1 * (1 - states["hit_rate"])
        self._update_motion(states, tracks)
        _update_appearance(states, tracks["hits"], candidates.features)
        self._states[indices] = states
        return _compute_features(states, tracks)

    def _synchronise(self, tracks: TrackTable) -> None:
        """Drop the states of ended tracks, and append states for new ones."""
        is_new = tracks["id"] > (self._states["id"][-1] if len(self._states) else 0)
        states = np.zeros(len(tracks), _STATE_DTYPE)
        old_count = len(tracks) - np.count_nonzero(is_new)
        states[:old_count] = self._states[self._states["id"].searchsorted(tracks["id"][:old_count])]
        states["id"], states["time"][old_count:] = tracks["id"], self._time - 1
        states["position"][old_count:] = tracks["position"][old_count:]
        states["hit_rate"] *= np.where(tracks["missed"] > 0, 0.8, 1)
        self._states = states

    def _update_motion(self, states: TrackTable, tracks: TrackTable) -> None:
        hits, position, velocity = tracks["hits"], tracks["sensor_position"], tracks["velocity"]
        elapsed = self._time - states["time"]
        step = position - states["position"]
        # A velocity needs two detections, and an innovation three.
        first_rate, second_rate = ((hits > n) / np.clip(hits - n, 1, _MEAN_LENGTH) for n in (1, 2))
        for name, rate, value in (
            ("jitter", second_rate, np.abs(step - elapsed * states["velocity"]).clip(0, 10)),
            ("acceleration", second_rate, (velocity - states["velocity"]) / elapsed),
            ("drift", first_rate, step / elapsed),
            ("mean_speed", first_rate, np.abs(step) / elapsed),
            ("likelihood", first_rate, np.log(tracks["likelihood"] + 1e-7)),
            ("scene_anchor", 1 / np.minimum(hits, _ANCHOR_LENGTH), position),
            ("sensor_anchor", 1 / np.minimum(hits, _ANCHOR_LENGTH), position),
        ):
            states[name] += rate * (value - states[name])
        scene, sensor = states["scene_anchor"], states["sensor_anchor"]
        offsets = position - scene, position - sensor, scene - sensor
        for name, offset in zip(_RANGES, offsets, strict=True):
            states[name] = np.clip(np.abs(offset), _RANGE_DECAY * states[name], _MAX_RANGE)
        states["position"], states["velocity"], states["time"] = position, velocity, self._time


def _update_appearance(states: TrackTable, hits: Indices, features: NDArray[np.float32]) -> None:
    varying, logits = features[:, _VARYING_COLUMNS], features[:, 0] - MIN_LOGIT
    states["means"] += (features - states["means"]) / np.minimum(hits, _MEAN_LENGTH)[:, None]
    rate = (hits > 1) / np.clip(hits - 1, 1, _MEAN_LENGTH)
    states["flicker"] += rate[:, None] * (np.abs(varying - states["previous"]) - states["flicker"])
    states["previous"] = varying
    states["logit_sum"] = LOGIT_SUM_DECAY * states["logit_sum"] + logits
    states["max_logit"] = np.maximum(0.99 * states["max_logit"], logits)


def _compute_features(states: TrackTable, tracks: TrackTable) -> NDArray[np.float32]:
    drift, mean_speed = states["drift"], states["mean_speed"]
    derived = {
        "hits": np.minimum(tracks["hits"], _MAX_HITS),
        "speed": np.abs(drift),
        "speed_to_size": np.abs(drift) / np.exp(states["means"][:, _AREA_COLUMN] / 2),
        "scene_offset": np.abs(states["position"] - states["scene_anchor"]).clip(0, _MAX_RANGE),
        "sensor_offset": np.abs(states["position"] - states["sensor_anchor"]).clip(0, _MAX_RANGE),
        "straightness": np.abs(drift) / (mean_speed + 0.01),
        "jitter_to_speed": states["jitter"] / (mean_speed + 0.01),
        "horizontal_speed": np.abs(drift.real),
        "vertical_speed": drift.imag,
        "acceleration": np.abs(states["acceleration"]),
        "vertical_acceleration": states["acceleration"].imag,
        "mean_link_likelihood": states["likelihood"],
    }
    kinematics = [derived[name] if name in derived else states[name] for name in _KINEMATICS]
    return np.column_stack([*kinematics, states["means"], states["flicker"]]).astype(np.float32)
