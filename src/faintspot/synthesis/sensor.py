"""A thermal camera's noise, fixed pattern, movement and faults."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from faintspot.synthesis.textures import Texture, make_fractal_noise, make_noise_profile


@dataclass(frozen=True)
class Camera:
    """The parameters that map radiance to counts. The default is static and has no faults."""

    noise: float = 8.0
    """The standard deviation of a pixel from frame to frame, in counts."""
    span: float = 1500.0
    """Counts from the coldest sky to the warmest ground."""
    pedestal: float = 7000.0
    columns: float = 0.3
    """The fixed offsets of the columns, as a multiple of the noise."""
    pan: tuple[float, float] = (0.0, 0.0)
    """Pixels a frame that the view moves right and down."""
    shake: float = 0.0
    """The standard deviation of the view's jitter, in pixels."""
    gain_changes: tuple[tuple[int, float], ...] = ()
    """From each of these frames on, the signal and its noise are multiplied by the factor."""
    freezes: tuple[tuple[int, int], ...] = ()
    """The first frame and the length of each shutter calibration. The level jumps after it."""
    stuck: int = 0
    """The number of stuck-high pixels. Every third one blinks."""

    @classmethod
    def sample(cls, rng: np.random.Generator) -> Self:
        """Return a static camera without faults, between an uncooled and a cooled one in noise."""
        return cls(span=8 * np.exp(rng.uniform(4, 6.5)).item(), columns=rng.uniform(0, 0.7))

    def sample_offsets(self, length: int, rng: np.random.Generator) -> NDArray[np.float64]:
        """Return the view's displacement right and down, in pixels, for each frame."""
        jitter = np.stack([make_noise_profile(length, rng, 4, 0.8) for _ in "xy"], axis=1)
        return np.outer(np.arange(length), self.pan) + self.shake * jitter

    def get_gain(self, index: int) -> float:
        return float(np.prod([factor for start, factor in self.gain_changes if start <= index]))

    def is_frozen(self, index: int) -> bool:
        return any(start <= index < start + length for start, length in self.freezes)


class Sensor:
    """One camera's fixed pattern and stuck pixels, which do not move with the scene."""

    def __init__(self, camera: Camera, shape: tuple[int, int], rng: np.random.Generator) -> None:
        self.camera, self._rng = camera, rng
        column_offsets = camera.columns * rng.standard_normal(shape[1], np.float32)
        self._pattern = camera.noise * (column_offsets + make_fractal_noise(shape, rng, 300, 0.3))
        self.stuck = rng.integers(shape, size=(camera.stuck, 2))
        """The row and column of each bad pixel."""
        self._stuck_offsets = camera.noise * rng.uniform(8, 40, camera.stuck)
        self._level_steps = [
            (sum(freeze), camera.noise * rng.normal(0, 10)) for freeze in camera.freezes
        ]

    def expose(self, radiance: Texture, index: int = 0) -> Texture:
        """Return the counts of frame `index`, before rounding."""
        camera = self.camera
        counts = self._rng.standard_normal(radiance.shape, np.float32)
        counts *= camera.noise
        counts += camera.span * radiance + self._pattern
        is_active = (np.arange(camera.stuck) % 3 < 2) | (self._rng.random(camera.stuck) < 0.5)
        counts[tuple(self.stuck.T)] += is_active * self._stuck_offsets
        counts *= camera.get_gain(index)
        counts += camera.pedestal + sum(step for start, step in self._level_steps if start <= index)
        return counts
