"""The Kalman linker that format-1 track trees were fitted to."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintspot.core.sequences import LinkLimits
from faintspot.ops.assignment import assign_greedily, find_neighbours

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

MAX_GAP = 12
"""The default number of frames that an established track may miss."""
MAX_SEARCH_RADIUS = 60.0
"""The maximum distance in pixels between a track's prediction and its detection."""
_MAX_SKIPPED_FRAMES = 60
_GATE_SIGMAS = 3.5

# Each track is a constant-velocity Kalman filter. Both axes share one covariance.
_FIELDS = [
    ("id", np.int64),
    ("position", float, 2),
    ("velocity", float, 2),
    *[
        (name, float)
        for name in ("position_variance", "covariance", "velocity_variance", "size", "quality")
    ],
    ("hits", np.int64),
    ("missed", np.int64),
]


class Format1Linker:
    """The live tracks of one sequence. Its memory does not grow with the sequence's length."""

    def __init__(self, state: Any, limits: LinkLimits) -> None:
        """Each track has a zero-initialised field `state` of the given dtype, for the caller."""
        self.tracks = np.zeros(0, np.dtype([*_FIELDS, ("state", state)], align=True))
        self._max_gap, self._max_radius = limits.max_gap, min(limits.max_speed, MAX_SEARCH_RADIUS)
        self._next_id = 1
        self._skipped_frames = 0

    def skip_frame(self) -> None:
        """Account for a repeated frame."""
        self._skipped_frames = min(self._skipped_frames + 1, _MAX_SKIPPED_FRAMES)

    def link(self, positions: Floats, sizes: Floats, confidence: Floats) -> Indices:
        """Return each detection's index in `tracks`; one that fits no track starts a new one.

        `sizes` are widths in pixels. A low `confidence` narrows a detection's gate.
        """
        self._predict()
        noise = (0.4 + 0.06 * sizes) ** 2 + 0.4 * (1 - confidence)
        rows = self._assign(positions, sizes, noise, confidence)
        known = rows >= 0
        self._correct(rows[known], positions[known], sizes[known], noise[known], confidence[known])
        new = ~known
        rows[new] = self._start(positions[new], sizes[new], noise[new], confidence[new])
        return rows

    def _predict(self) -> None:
        max_missed_frames = np.minimum(2 * self.tracks["hits"], self._max_gap)
        tracks = self.tracks = self.tracks[self.tracks["missed"] <= max_missed_frames]
        steps, speed = self._skipped_frames + 1, np.hypot(*tracks["velocity"].T)
        process_noise = steps * (0.15 + 0.06 * speed) ** 2
        tracks["position"] += steps * tracks["velocity"]
        tracks["position_variance"] += steps * (
            2 * tracks["covariance"] + steps * (tracks["velocity_variance"] + process_noise / 3)
        )
        # A repeated frame may also be a pause, during which targets do not move.
        tracks["position_variance"] += (self._skipped_frames * speed / 2) ** 2
        tracks["covariance"] += steps * (tracks["velocity_variance"] + process_noise / 2)
        tracks["velocity_variance"] += process_noise
        tracks["missed"] += 1
        tracks["quality"] *= 0.8
        self._skipped_frames = 0

    def _assign(
        self, positions: Floats, sizes: Floats, noise: Floats, confidence: Floats
    ) -> Indices:
        tracks = self.tracks
        # Real turns are heavy-tailed, so the gate widens with the track's quality.
        gate_margin = tracks["quality"] * (4 + 2 * np.hypot(*tracks["velocity"].T))
        radius = np.minimum(
            _GATE_SIGMAS * np.sqrt(tracks["position_variance"] + noise.max(initial=0))
            + gate_margin,
            self._max_radius,
        )
        track, candidates = find_neighbours(tracks["position"], positions, radius)
        distance = np.hypot(*(positions[candidates] - tracks["position"][track]).T)
        innovation_variance = tracks["position_variance"][track] + noise[candidates]
        gate = (
            _GATE_SIGMAS * np.sqrt(innovation_variance)
            + gate_margin[track] * confidence[candidates]
        )
        near = distance <= np.minimum(gate, self._max_radius)
        track, candidates, distance, innovation_variance = (
            track[near],
            candidates[near],
            distance[near],
            innovation_variance[near],
        )
        cost = (
            np.log(innovation_variance / (tracks["quality"][track] * confidence[candidates]))
            + 4 * np.log1p(distance**2 / (6 * innovation_variance))
            + np.abs(np.log(sizes[candidates] / tracks["size"][track]))
        )
        order = np.argsort(cost, kind="stable")
        assignment = assign_greedily(candidates[order], track[order])
        return np.array([assignment.get(row, -1) for row in range(len(positions))], np.intp)

    def _correct(
        self, rows: Indices, positions: Floats, sizes: Floats, noise: Floats, confidence: Floats
    ) -> None:
        tracks = self.tracks[rows]
        innovation = positions - tracks["position"]
        # Inflate the covariance when the innovation exceeds _GATE_SIGMAS.
        turn = np.maximum(
            (innovation**2).sum(1) / _GATE_SIGMAS**2 - tracks["position_variance"] - noise, 0
        )
        pp, pv, vv = (
            tracks[name] + 4 * turn
            for name in ("position_variance", "covariance", "velocity_variance")
        )
        innovation_variance = pp + noise
        tracks["position"] += (pp / innovation_variance)[:, None] * innovation
        tracks["velocity"] += (pv / innovation_variance)[:, None] * innovation
        tracks["position_variance"], tracks["covariance"] = (
            pp * noise / innovation_variance,
            pv * noise / innovation_variance,
        )
        tracks["velocity_variance"] = vv - pv**2 / innovation_variance
        tracks["size"] += 0.3 * (sizes - tracks["size"])
        tracks["quality"] += 0.2 * confidence
        tracks["hits"] += 1
        tracks["missed"] = 0
        self.tracks[rows] = tracks

    def _start(
        self, positions: Floats, sizes: Floats, noise: Floats, confidence: Floats
    ) -> Indices:
        new_tracks = np.zeros(len(positions), self.tracks.dtype)
        new_tracks["id"] = self._next_id + np.arange(len(new_tracks))
        (
            new_tracks["position"],
            new_tracks["size"],
            new_tracks["position_variance"],
            new_tracks["hits"],
        ) = positions, sizes, noise, 1
        new_tracks["velocity_variance"] = (2.5 + 12 * confidence**2) ** 2
        new_tracks["quality"] = 0.2 * confidence
        self._next_id += len(new_tracks)
        self.tracks = np.concatenate([self.tracks, new_tracks])
        return np.arange(len(self.tracks) - len(new_tracks), len(self.tracks))
