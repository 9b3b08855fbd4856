"""Fractal noise, from which clouds and terrain are rendered."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Texture = NDArray[np.float32]


def make_fractal_noise(
    shape: tuple[int, int],
    rng: np.random.Generator,
    size: float,
    roughness: float = 0.55,
    stretch: float = 1.0,
    billow: bool = False,
) -> Texture:
    """Return noise of mean 0 and standard deviation about 1, whose largest features are `size` px.

    Each octave is half as large and `roughness` times as strong, and features are `stretch` times
    as wide as high. `billow` rectifies each octave, as for cumulus and foliage.
    """
    texture: Texture = np.zeros((2, 2), np.float32)
    octaves = max(1, int(np.log2(size)))
    for octave in range(octaves):
        step = size / 2**octave
        octave_noise = rng.standard_normal(_get_grid_shape(shape, step, stretch), np.float32)
        output_shape = _get_grid_shape(shape, step / 2, stretch) if billow else octave_noise.shape
        octave_noise = _resize(octave_noise, output_shape)
        if billow:
            octave_noise = 2 * np.abs(octave_noise) - 1.35
        texture = _resize(texture, output_shape) + octave_noise * np.float32(roughness**octave)
    std = np.sqrt(np.sum(roughness ** (2.0 * np.arange(octaves))))
    return _resize(texture / np.float32(0.87 * std), shape)


def make_noise_profile(
    length: int, rng: np.random.Generator, size: float, roughness: float = 0.5
) -> Texture:
    """Return one-dimensional fractal noise, for a skyline or a slow variation in time."""
    return make_fractal_noise((1, length), rng, size, roughness)[0]


def apply_smoothstep(values: NDArray[Any]) -> Texture:
    """Return 0 for `values` up to 0, 1 from 1, and a cubic in between."""
    unit = np.clip(values, 0, 1)
    return unit * unit * (3 - 2 * unit)


def _get_grid_shape(shape: tuple[int, int], step: float, stretch: float) -> tuple[int, int]:
    return int(shape[0] / step) + 1, int(shape[1] / (step * stretch)) + 2


def _resize(texture: Texture, shape: tuple[int, ...]) -> Texture:
    return np.asarray(cv2.resize(texture, shape[::-1], interpolation=cv2.INTER_CUBIC), np.float32)
