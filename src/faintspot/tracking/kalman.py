"""Constant-velocity Kalman filters for a table of tracks. Both axes share one covariance.

Positions and velocities are complex numbers x + iy, in pixels and pixels per frame period.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintspot.ops.similarity import Points, Similarity

type Floats = NDArray[np.float64]
type TrackTable = NDArray[Any]

STATE_FIELDS = [
    ("position", complex),
    ("velocity", complex),
    ("position_variance", float),
    ("covariance", float),
    ("velocity_variance", float),
    ("mean_square_innovation", float),
]
GATE_SIGMAS = 3.0
_MIN_ACCELERATION = 0.15
_ACCELERATION_PER_SPEED = 0.06
_ADAPTIVE_NOISE_GAIN = 0.1
_INNOVATION_RATE = 0.15


def get_measurement_variance(sizes: Floats, confidences: Floats) -> Floats:
    """Return the variance of the centroid of targets that are `sizes` pixels wide."""
    return (0.4 + 0.06 * sizes) ** 2 + 0.4 * (1 - confidences)


def predict_states(tracks: TrackTable, elapsed: float, camera: Similarity) -> None:
    """Advance `tracks` in place by `elapsed` periods, into the coordinates of the new frame."""
    velocity, velocity_variance = camera.scale * tracks["velocity"], tracks["velocity_variance"]
    acceleration = _MIN_ACCELERATION + _ACCELERATION_PER_SPEED * np.abs(velocity)
    noise = elapsed * (acceleration**2 + _ADAPTIVE_NOISE_GAIN * tracks["mean_square_innovation"])
    tracks["position"] = camera.apply(tracks["position"]) + elapsed * velocity
    tracks["velocity"] = velocity
    tracks["position_variance"] += elapsed * (
        2 * tracks["covariance"] + elapsed * (velocity_variance + noise / 3)
    )
    tracks["covariance"] += elapsed * (velocity_variance + noise / 2)
    tracks["velocity_variance"] += noise


def correct_states(tracks: TrackTable, positions: Points, variances: Floats) -> None:
    """Update `tracks` in place with one measured position each."""
    innovation = positions - tracks["position"]
    square = np.abs(innovation) ** 2
    # Inflate the covariance when the innovation exceeds GATE_SIGMAS.
    inflation = 3 * np.maximum(square / GATE_SIGMAS**2 - tracks["position_variance"] - variances, 0)
    position_variance, covariance, velocity_variance = (
        tracks[name] + inflation
        for name in ("position_variance", "covariance", "velocity_variance")
    )
    total = position_variance + variances
    tracks["position"] += position_variance / total * innovation
    tracks["velocity"] += covariance / total * innovation
    tracks["position_variance"] = position_variance * variances / total
    tracks["covariance"] = covariance * variances / total
    tracks["velocity_variance"] = velocity_variance - covariance**2 / total
    excess = np.minimum(square, 2 * GATE_SIGMAS**2 * variances) - tracks["mean_square_innovation"]
    tracks["mean_square_innovation"] += _INNOVATION_RATE * excess
