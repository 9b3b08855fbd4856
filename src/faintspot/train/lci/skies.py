"""Synthetic flat skies as video codecs store them, and the positions of a flock's members."""

from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from faintspot.core.frame import Image

MAX_LEVEL = 255
_SKY_SIZES = (128, 257)
_SKY_LEVELS = (10, 150)
_NOISE_SIGMAS = (0.15, 3)
_RAMP_AMPLITUDES = (0.3, 40)
"""In 8-bit levels, like the two ranges above."""
_CLOUD_GRID_SIZES = (3, 9)
_JPEG_QUALITIES = (35, 98)
_FLOCK_SPACINGS = (4, 18)
"""The mean distance between neighbours at the centre of a flock, in pixels."""
_MAX_FLOCK_ELONGATION = 2


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def render_flat_sky(rng: Generator) -> Image:
    """Return a ramp, smooth variations and weak noise, in units of the 8-bit range."""
    height, width = rng.integers(*_SKY_SIZES, 2).tolist()
    noise: NDArray[Any] = rng.standard_normal((height, width), np.float32)
    if rng.random() < 0.4:
        noise = 2 * cv2.GaussianBlur(noise, (5, 5), rng.uniform(0.5, 1))
    levels = rng.uniform(*_SKY_LEVELS) + sample_log_uniform(rng, *_NOISE_SIGMAS) * noise
    for grid_size in (2, int(rng.integers(*_CLOUD_GRID_SIZES))):
        grid = rng.random((grid_size, grid_size), np.float32)
        grid *= 2 * sample_log_uniform(rng, *_RAMP_AMPLITUDES) / grid_size
        levels += cv2.resize(grid, (width, height), interpolation=cv2.INTER_CUBIC)
    return np.asarray(levels / MAX_LEVEL, np.float32)


def compress_pixels(pixels: NDArray[np.uint8], rng: Generator) -> NDArray[np.uint8]:
    """Return `pixels` after JPEG compression at a random quality."""
    quality = int(rng.integers(*_JPEG_QUALITIES))
    encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE), np.uint8)


def sample_flock_positions(clutter: Image, count: int, rng: Generator) -> NDArray[np.int64]:
    """Return up to `count` (row, column) pairs, normally distributed around a low-clutter point."""
    centres = rng.integers(clutter.shape, size=(8, 2))
    centre = centres[clutter[*centres.T].argmin()]
    std = sample_log_uniform(rng, *_FLOCK_SPACINGS) * np.sqrt(count / (2 * np.pi))
    elongation = sample_log_uniform(rng, 1 / _MAX_FLOCK_ELONGATION, _MAX_FLOCK_ELONGATION)
    positions = rng.normal(centre, [std * elongation, std / elongation], (count, 2)).astype(int)
    return positions[((positions >= 0) & (positions < clutter.shape)).all(axis=1)]
