"""Infrared backgrounds with no target in them: a cold sky, warmer clouds, and warm ground."""

import cv2
import numpy as np

from faintspot.synthesis.ground import paint_ground
from faintspot.synthesis.sensor import Camera, Sensor
from faintspot.synthesis.textures import Texture, apply_smoothstep, make_fractal_noise


def render_scene(shape: tuple[int, int], rng: np.random.Generator) -> Texture:
    """Return a random landscape in the counts of a random camera, with its noise."""
    return Sensor(Camera.sample(rng), shape, rng).expose(render_landscape(shape, rng))


def render_landscape(
    shape: tuple[int, int],
    rng: np.random.Generator,
    horizon: float | None = None,
    cover: float | None = None,
) -> Texture:
    """Return the noise-free radiance, from about 0 (clear sky) to 1 (the warmest ground).

    `horizon` is the fraction of the height above the horizon, and 1 or more leaves only sky.
    `cover` is the cloud cover, from 0 to 1. Both are random by default.
    """
    horizon = rng.uniform(0.2, 1.4) if horizon is None else horizon
    cover = max(0.0, rng.uniform(-0.15, 0.9)) if cover is None else cover
    canvas = _render_clear_sky(shape, rng, horizon)
    if cover > 0:
        _paint_stratus(canvas, rng, cover)
        _paint_cumulus(canvas, rng, cover)
    if horizon < 1:
        paint_ground(canvas, rng, horizon * shape[0])
    cv2.GaussianBlur(canvas, (0, 0), rng.uniform(0.6, 1.1), dst=canvas)
    return canvas


def _render_clear_sky(shape: tuple[int, int], rng: np.random.Generator, horizon: float) -> Texture:
    """Return a sky whose radiance rises towards the horizon, with the air mass."""
    rows = np.linspace(0, 1, shape[0], dtype=np.float32)[:, None]
    radiance_level = np.exp(np.minimum(rows - horizon, 0) * rng.uniform(1.5, 5)) * rng.uniform(
        0.15, 0.4
    )
    return (radiance_level + 0.008 * make_fractal_noise(shape, rng, 200, 0.35, stretch=3)).astype(
        np.float32
    )


def _paint_stratus(canvas: Texture, rng: np.random.Generator, cover: float) -> None:
    streaks = make_fractal_noise(
        canvas.shape, rng, rng.uniform(25, 90), 0.55, stretch=rng.uniform(2.5, 7)
    )
    canvas += rng.uniform(0.02, 0.2) * apply_smoothstep((streaks + 2 * cover - 0.7) / 2.6)


def _paint_cumulus(canvas: Texture, rng: np.random.Generator, cover: float) -> None:
    """Where the density only just passes the threshold it leaves target-like clutter."""
    shape, size = canvas.shape, rng.uniform(50, 170)
    billows = make_fractal_noise(
        shape, rng, size / 3, rng.uniform(0.52, 0.66), stretch=1.3, billow=True
    )
    density = (
        make_fractal_noise(shape, rng, size, 0.4, stretch=rng.uniform(1.3, 2.4)) + 0.42 * billows
    )
    density += 2.4 * cover - 1.7
    opacity = apply_smoothstep(density / rng.uniform(0.3, 1.4))
    # Isolated fragments are attenuated, because an opaque one would be identical to a target.
    opacity *= apply_smoothstep(2.2 * cv2.blur(opacity, (21, 21)))
    shading = cv2.blur(billows - np.roll(billows, 3, axis=0), (3, 3))
    radiance_level = rng.uniform(0.28, 0.55) + 0.05 * np.minimum(density, 2) + 0.015 * billows
    canvas += opacity * (radiance_level + rng.uniform(0, 0.04) * shading - canvas)
