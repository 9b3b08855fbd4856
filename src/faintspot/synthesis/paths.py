"""Trajectories: one row of (x, y) for each frame."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from faintspot.synthesis.targets import GaussianTarget
from faintspot.synthesis.textures import make_noise_profile

Trajectory = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class MovingTarget:
    """A target that follows `path` from frame `first` on, in the coordinates of the first view."""

    path: Trajectory
    snr: float | NDArray[np.float64]
    """One value, or one for each position."""
    blur: float = 1.2
    first: int = 0
    label: str = ""
    exposure: float = 0.0
    """The fraction of each step over which it is motion-blurred."""

    def get_frame_target(
        self, index: int, track: int, offset: ArrayLike = (0, 0)
    ) -> GaussianTarget | None:
        """Return the target in frame `index` of a view displaced by `offset`, if it exists then."""
        age = index - self.first
        if not 0 <= age < len(self.path):
            return None
        x, y = self.path[age] - np.asarray(offset)
        right, down = self.exposure * (self.path[age] - self.path[max(0, age - 1)])
        snr = np.broadcast_to(self.snr, len(self.path))[age]
        return GaussianTarget(x, y, snr, self.blur, (right, down), track, self.label)


def make_random_path(
    start: ArrayLike,
    length: int,
    rng: np.random.Generator,
    speed: float = 2.0,
    turn: float = 0.0,
    heading: float | None = None,
) -> Trajectory:
    """Return a path at `speed` pixels a frame, turning by about `turn` radians a frame.

    `heading` is in radians from the x axis towards the y axis, and random by default.
    """
    heading = rng.uniform(0, 2 * np.pi) if heading is None else heading
    angle = heading + np.cumsum(turn * make_noise_profile(length, rng, 30), dtype=np.float64)
    return _integrate_steps(start, speed * np.stack([np.cos(angle), np.sin(angle)], axis=1))


def make_ballistic_path(
    start: ArrayLike, velocity: ArrayLike, length: int, gravity: float, drag: float
) -> Trajectory:
    """Return a path whose velocity gains `gravity` and loses the fraction `drag` per frame."""
    terminal = np.array([0, gravity / drag])
    decay = (1 - drag) ** np.arange(length)[:, None]
    return _integrate_steps(start, terminal + (np.asarray(velocity) - terminal) * decay)


def _integrate_steps(start: ArrayLike, steps: Trajectory) -> Trajectory:
    return np.asarray(start) + np.cumsum(steps, axis=0) - steps
