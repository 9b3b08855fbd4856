"""Confidence intervals for a rate of false detections that come in bursts."""

from collections import Counter
from dataclasses import dataclass
from itertools import product
from math import sqrt

import numpy as np
from numpy.typing import NDArray

MIN_EVENT_COUNT = 10
"""The number of independent events that determines a rate within a factor of two."""
_Z_95 = 1.959964
_CELL_SIZE = 6
_MAX_FRAME_GAP = 10
_SEGMENT_COUNT = 10


@dataclass(frozen=True)
class Rate:
    """False detections per frame, with a 95% interval for more footage of the same kind."""

    false: int
    frames: int
    burst: float = 1.0
    """The number of detections that is equivalent to one independent event."""

    @property
    def per_frame(self) -> float:
        return self.false / self.frames

    @property
    def independent_frames(self) -> int:
        return max(round(self.frames / self.burst), 1)

    @property
    def interval(self) -> tuple[float, float]:
        """The Poisson interval of the independent events, scaled back to detections."""
        events, scale = self.false / self.burst, self.burst / self.frames
        return scale * _compute_gamma_quantile(events, -_Z_95), scale * _compute_gamma_quantile(
            events + 1, _Z_95
        )

    def __str__(self) -> str:
        low, high = self.interval
        return (
            f"{self.false} false in {self.frames} frames: {self.per_frame:.3g} a frame "
            f"(95% interval {low:.2g} to {high:.2g})"
        )


def estimate_burst_size(events: NDArray[np.float64], frames: int) -> float:
    """Return the variance of the count of `events` (rows of frame, x, y) over a Poisson count's.

    It is the maximum of three estimates, because detections are correlated in three ways: at one
    position over time, within one frame, and within one segment of the footage.
    """
    if not len(events):
        return 1.0
    sizes = np.array(_compute_episode_sizes(events))
    frame_counts = np.bincount(events[:, 0].astype(int), minlength=frames)
    segments = np.array_split(frame_counts, min(_SEGMENT_COUNT, frames))
    segment_counts = np.array([segment.sum() for segment in segments])
    expected = np.array([len(segment) for segment in segments]) * frame_counts.mean()
    dispersion = ((segment_counts - expected) ** 2 / expected).sum() / max(len(segments) - 1, 1)
    return float(
        max((sizes**2).sum() / sizes.sum(), frame_counts.var() / frame_counts.mean(), dispersion)
    )


def _compute_episode_sizes(events: NDArray[np.float64]) -> list[int]:
    """Return the sizes of the groups of detections that are close in position and time."""
    latest: dict[tuple[int, int], tuple[float, int]] = {}
    sizes: Counter[int] = Counter()
    for frame, x, y in events.tolist():
        column, row = int(x // _CELL_SIZE), int(y // _CELL_SIZE)
        cells = product(range(column - 1, column + 2), range(row - 1, row + 2))
        last_frame, episode = max(
            (latest[cell] for cell in cells if cell in latest), default=(-np.inf, 0)
        )
        if frame - last_frame > _MAX_FRAME_GAP:
            episode = len(sizes)
        sizes[episode] += 1
        latest[column, row] = frame, episode
    return list(sizes.values())


def _compute_gamma_quantile(shape: float, z: float) -> float:
    """Return the Wilson-Hilferty approximation, at the normal quantile `z`."""
    if shape == 0:
        return 0.0
    return shape * max(1 - 1 / (9 * shape) + z / (3 * sqrt(shape)), 0) ** 3
