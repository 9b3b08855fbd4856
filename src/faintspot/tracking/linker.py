"""Linking the detections of successive frames into tracks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from faintspot.core.sequences import LinkLimits
from faintspot.ops.assignment import Indices
from faintspot.ops.similarity import IDENTITY, Similarity
from faintspot.tracking.association import (
    AssociationContext,
    Associations,
    LaterFrame,
    Measurements,
    associate,
)
from faintspot.tracking.kalman import (
    STATE_FIELDS,
    Floats,
    correct_states,
    get_measurement_variance,
    predict_states,
)

_MAX_ELAPSED = 60.0
_MIN_AREA = 256 * 256
_MIN_SEARCHED_FRACTION = 0.05
_MIN_BIRTH_RATE = 0.03
_BIRTH_RATE_SMOOTHING = 0.1
_BIRTH_EXPONENT = 8
"""Only a detection of high confidence counts as the birth of a target."""
_APPEARANCE_RATE = 0.3
_QUALITY_RATE = 0.2
_MISSES_PER_HIT = 2
"""A track with fewer than `_ESTABLISHED_HITS` survives this many missed frames per detection."""
_ESTABLISHED_HITS = 6

_TRACK_FIELDS = [
    *STATE_FIELDS,
    ("id", np.int64),
    ("hits", np.int64),
    ("missed", np.int64),
    ("unseen_time", float),
    ("last_position", complex),  # The last detection, moved with the scene.
    ("sensor_position", complex),  # The last detection, where it was on the sensor.
    ("is_outside", bool),  # Whether `position` is outside the frame.
    ("size", float),
    ("quality", float),
    ("likelihood", float),  # Of the last association; 0 for a new track.
]


class Linker:
    """The live tracks of one sequence, in the coordinates of its latest frame.

    Parameters
    ----------
    shape
        The rows and columns of the frames.
    limits
        The maximum speed and gap of a track.
    appearance_count
        The number of columns of `Measurements.appearances`.

    Attributes
    ----------
    tracks
        A structured array, sorted by `id`. Its size does not grow with the sequence's length.
    """

    def __init__(
        self, shape: tuple[int, int], limits: LinkLimits, appearance_count: int = 0
    ) -> None:
        fields: list[Any] = [*_TRACK_FIELDS, ("appearance", float, (appearance_count,))]
        self.tracks = np.zeros(0, fields)
        self._shape, self._limits = shape, limits
        self._area = max(shape[0] * shape[1], _MIN_AREA)
        self._next_id = 1
        self._birth_rate = 0.0

    def link(
        self,
        measurements: Measurements,
        elapsed: float = 1.0,
        camera: Similarity = IDENTITY,
        later_frames: Sequence[LaterFrame] = (),
        searched_fraction: float = 1.0,
    ) -> Indices:
        """Return each detection's index in `tracks`; one that fits no track starts a new one.

        `elapsed` is in frame periods since the last call, and `camera` maps the coordinates of
        that call to the current ones. The detections come from `searched_fraction` of the frame.
        """
        self._predict(min(elapsed, _MAX_ELAPSED), camera)
        confidences = measurements.confidences
        variances = get_measurement_variance(measurements.sizes, confidences)
        indices = np.full(len(confidences), -1)
        if len(confidences) and len(self.tracks):
            clutter_count = np.sum(1 - confidences) / max(searched_fraction, _MIN_SEARCHED_FRACTION)
            clutter_rates = (1 - confidences) ** 2 * (clutter_count + 1) / 2
            densities = (_MIN_BIRTH_RATE + self._birth_rate + clutter_rates) / self._area
            context = AssociationContext(
                variances, densities, self._area, self._limits.max_speed, later_frames
            )
            pairs = associate(self.tracks, measurements, context)
            self._correct(pairs, measurements, variances)
            indices[pairs.detections] = pairs.tracks
        new = np.flatnonzero(indices < 0)
        if len(self.tracks):
            births = np.sum(confidences[new] ** _BIRTH_EXPONENT)
            self._birth_rate += _BIRTH_RATE_SMOOTHING * (births - self._birth_rate)
        if len(new):
            indices[new] = self._start_tracks(measurements.select(new))
        return indices

    def _predict(self, elapsed: float, camera: Similarity) -> None:
        tracks, (rows, columns) = self.tracks, self._shape
        has_left = tracks["is_outside"] & (tracks["missed"] > 1)
        max_missed = np.where(
            tracks["hits"] < _ESTABLISHED_HITS, _MISSES_PER_HIT * tracks["hits"], np.inf
        )
        max_missed = np.minimum(max_missed, self._limits.max_gap)
        tracks = self.tracks = tracks[(tracks["missed"] <= max_missed) & ~has_left]
        predict_states(tracks, elapsed, camera)
        x, y = tracks["position"].real, tracks["position"].imag
        tracks["is_outside"] = (np.minimum(x, y) < -1) | (x > columns) | (y > rows)
        tracks["last_position"] = camera.apply(tracks["last_position"])
        tracks["unseen_time"] += elapsed
        tracks["quality"] *= np.where(tracks["missed"] > 0, 1 - _QUALITY_RATE / 2, 1)
        tracks["missed"] += 1

    def _correct(self, pairs: Associations, measurements: Measurements, variances: Floats) -> None:
        tracks, variances = self.tracks[pairs.tracks], variances[pairs.detections]
        positions, sizes, confidences, appearances = measurements.select(pairs.detections)
        prior_velocities = tracks["velocity"].copy()
        correct_states(tracks, positions, variances)
        if pairs.is_manoeuvre.any():
            # The filter restarts, from the implied velocity or halfway to it if that is doubtful.
            elapsed = tracks["unseen_time"]
            implied = (positions - tracks["last_position"]) / elapsed
            doubt = (implied - prior_velocities) / 2 * ~(pairs.is_supported | (tracks["hits"] == 1))
            for name, values in (
                ("position", positions),
                ("velocity", implied - doubt),
                ("position_variance", variances),
                ("covariance", variances / elapsed),
                ("velocity_variance", 2 * variances / elapsed**2 + np.abs(doubt) ** 2),
            ):
                np.copyto(tracks[name], values, where=pairs.is_manoeuvre)
        tracks["hits"] += 1
        tracks["missed"] = tracks["unseen_time"] = 0
        tracks["last_position"] = tracks["sensor_position"] = positions
        tracks["size"] += _APPEARANCE_RATE * (sizes - tracks["size"])
        tracks["appearance"] += _APPEARANCE_RATE * (appearances - tracks["appearance"])
        rates = np.maximum(1 / tracks["hits"], _QUALITY_RATE)
        tracks["quality"] += rates * (confidences - tracks["quality"])
        tracks["likelihood"] = pairs.likelihoods
        self.tracks[pairs.tracks] = tracks

    def _start_tracks(self, measurements: Measurements) -> Indices:
        new = np.zeros(len(measurements.positions), self.tracks.dtype)
        new["id"], new["hits"] = self._next_id + np.arange(len(new)), 1
        new["position"] = new["last_position"] = new["sensor_position"] = measurements.positions
        new["size"], new["quality"] = measurements.sizes, measurements.confidences
        new["appearance"] = measurements.appearances
        self._next_id += len(new)
        self.tracks = np.concatenate([self.tracks, new], dtype=new.dtype)
        return np.arange(len(self.tracks) - len(new), len(self.tracks))
