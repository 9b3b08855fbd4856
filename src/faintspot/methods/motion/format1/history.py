"""Running features of each track, on which it is confirmed and classified."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from faintspot.core.sequences import LinkLimits
from faintspot.methods.motion.format1.candidates import BackgroundCandidates
from faintspot.methods.motion.format1.linker import Floats, Format1Linker
from faintspot.ops.activations import apply_sigmoid

KINEMATICS = (
    *("hits", "hit_rate", "logit", "logit_sum", "range", "mean_speed", "straightness", "jitter"),
    *(
        "speed",
        "horizontal_speed",
        "vertical_speed",
        "vertical_acceleration",
        "sensor_range",
        "camera_range",
    ),
)
"""A track's features are these, then running means of its candidates' logits and features."""
_MEAN_LENGTH = 16


@cache
def _make_state_dtype(width: int) -> np.dtype:
    pairs = ("start", "sensor_start", "camera_start", "position", "velocity", "drift")
    numbers = (
        "time",
        "start_time",
        "logit_sum",
        "jitter",
        "vertical_acceleration",
        "path",
        "hit_rate",
    )
    ranges = ("range", "sensor_range", "camera_range")
    return np.dtype(
        [(name, float, 2) for name in pairs]
        + [(name, float) for name in numbers + ranges]
        + [("means", float, width)]
    )


class TrackHistory:
    """Links candidates in the scene's coordinates, and keeps each track's running features."""

    def __init__(self, limits: LinkLimits | None = None) -> None:
        self._limits = limits or LinkLimits()
        self._linker: Format1Linker | None = None
        self._time = 0

    def get_live_tracks(self) -> set[int]:
        return set(self._linker.tracks["id"].tolist()) if self._linker else set()

    def skip_frame(self) -> None:
        if self._linker:
            self._linker.skip_frame()

    def add(
        self, candidates: BackgroundCandidates, logits: Floats
    ) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """Link `candidates`, and return the ID and the features of each one's track."""
        # The logarithm keeps one bright frame from dominating a mean.
        appearance = np.column_stack([logits, np.arcsinh(candidates.features)])
        self._linker = linker = self._linker or Format1Linker(
            _make_state_dtype(appearance.shape[1]), self._limits
        )
        self._time += 1
        positions = candidates.positions + candidates.camera
        sizes = np.sqrt(
            np.prod(candidates.boxes[:, 2:] - candidates.boxes[:, :2] + 1, axis=1), dtype=float
        )
        # The square root lets weak candidates be linked too.
        rows = linker.link(positions, sizes, apply_sigmoid(logits) ** 0.5)
        tracks = linker.tracks[rows]
        state, hits = tracks["state"], tracks["hits"]
        self._initialise_states(state, hits == 1, candidates, positions)
        self._update_states(state, tracks, candidates, positions)
        state["means"] += (appearance - state["means"]) / np.minimum(hits, _MEAN_LENGTH)[:, None]
        state["logit_sum"] = 0.97 * state["logit_sum"] + np.minimum(logits, 3) + 3
        linker.tracks["state"][rows] = state
        drift = _get_norms(positions - state["start"])
        columns = {
            "hits": np.minimum(hits, 40),
            "logit": logits,
            "mean_speed": state["range"] / (self._time - state["start_time"] + 1),
            "straightness": drift / (state["path"] + 1),
            "speed": _get_norms(state["drift"]),
            "horizontal_speed": np.abs(state["drift"][:, 0]),
            "vertical_speed": state["drift"][:, 1],
        }
        kinematics = [columns[name] if name in columns else state[name] for name in KINEMATICS]
        return tracks["id"], np.column_stack([*kinematics, state["means"]]).astype(np.float32)

    def _initialise_states(
        self, state: NDArray, new: NDArray, candidates: BackgroundCandidates, positions: Floats
    ) -> None:
        state["start"][new] = state["position"][new] = positions[new]
        state["sensor_start"][new], state["camera_start"][new] = (
            candidates.positions[new],
            candidates.camera,
        )
        state["start_time"][new], state["time"][new] = self._time, self._time - 1

    def _update_states(
        self, state: NDArray, tracks: NDArray, candidates: BackgroundCandidates, positions: Floats
    ) -> None:
        hits, steps = tracks["hits"], self._time - state["time"]
        moved = positions - state["position"]
        # A velocity needs two observations, and an innovation three.
        rate = (hits > 2) / np.clip(hits - 2, 1, _MEAN_LENGTH)
        innovation = _get_norms(moved - steps[:, None] * state["velocity"])
        state["jitter"] += rate * (innovation - state["jitter"])
        state["vertical_acceleration"] += rate * (
            (tracks["velocity"] - state["velocity"])[:, 1] / steps - state["vertical_acceleration"]
        )
        state["drift"] += (tracks["velocity"] - state["drift"]) / np.clip(hits - 1, 1, 8)[:, None]
        state["hit_rate"] = state["hit_rate"] * 0.92**steps + 0.08
        state["path"] += _get_norms(moved)
        for name, offset in (
            ("range", positions - state["start"]),
            ("sensor_range", candidates.positions - state["sensor_start"]),
            ("camera_range", candidates.camera - state["camera_start"]),
        ):
            state[name] = np.clip(_get_norms(offset), state[name], 60)
        state["position"], state["velocity"], state["time"] = (
            positions,
            tracks["velocity"],
            self._time,
        )


def _get_norms(vectors: Floats) -> Floats:
    return np.hypot(vectors[:, 0], vectors[:, 1])
