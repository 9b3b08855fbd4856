"""Rendering of terrain and structures, from the farthest layer to the nearest."""

import cv2
import numpy as np

from faintspot.synthesis.textures import (
    Texture,
    apply_smoothstep,
    make_fractal_noise,
    make_noise_profile,
)


def paint_ground(canvas: Texture, rng: np.random.Generator, horizon: float) -> None:
    """Cover the sky from about row `horizon` down with hills, buildings, trees and a road."""
    depth = canvas.shape[0] - horizon
    haze = float(canvas[int(horizon)].mean())
    radiance_level = rng.uniform(0.62, 0.8)
    _paint_hill(canvas, rng, horizon - 6, rng.uniform(2, 18), (haze + radiance_level) / 2, 0.008)
    if rng.random() < 0.55:
        _paint_town(canvas, rng, horizon + 0.12 * depth, radiance_level)
    _paint_trees(canvas, rng, horizon + 0.08 * depth, rng.uniform(8, 22), radiance_level - 0.08)
    _paint_hill(canvas, rng, horizon + 0.25 * depth, rng.uniform(1, 7), radiance_level, 0.035)
    if rng.random() < 0.6:
        _paint_road(canvas, rng, horizon + rng.uniform(0.4, 0.7) * depth, radiance_level + 0.13)
    if rng.random() < 0.35:
        _paint_power_line(canvas, rng, horizon + 0.35 * depth, radiance_level + 0.05)
    if rng.random() < 0.5:
        _paint_trees(canvas, rng, horizon + 0.9 * depth, rng.uniform(30, 70), radiance_level - 0.1)


def _compute_depth_below(
    canvas: Texture, skyline: Texture, margin: float
) -> tuple[Texture, Texture]:
    """Return the rows that a layer can cover, and each pixel's depth below `skyline`."""
    top = int(np.clip(skyline.min() - margin, 0, len(canvas) - 1))
    return canvas[top:], np.arange(top, len(canvas), dtype=np.float32)[:, None] - skyline


def _paint_hill(
    canvas: Texture,
    rng: np.random.Generator,
    row: float,
    height: float,
    radiance_level: float,
    texture_std: float,
) -> None:
    part, depth = _compute_depth_below(
        canvas, row + height * make_noise_profile(canvas.shape[1], rng, 220), 1
    )
    texture = make_fractal_noise(
        part.shape, rng, 30, rng.uniform(0.6, 0.85), stretch=rng.uniform(2, 5)
    )
    part += apply_smoothstep(depth / 1.5) * (radiance_level + texture_std * texture - part)


def _paint_trees(
    canvas: Texture, rng: np.random.Generator, row: float, crown_size: float, radiance_level: float
) -> None:
    skyline = row + 0.6 * crown_size * make_noise_profile(canvas.shape[1], rng, 6 * crown_size, 0.6)
    part, depth = _compute_depth_below(canvas, skyline, crown_size)
    foliage = make_fractal_noise(part.shape, rng, crown_size, 0.72, billow=True)
    opacity = apply_smoothstep(depth / 2 + 0.1 * crown_size * foliage)
    opacity *= apply_smoothstep(2.2 * cv2.blur(opacity, (11, 11)))
    part += opacity * (radiance_level + 0.03 * foliage - part)


def _paint_town(
    canvas: Texture, rng: np.random.Generator, row: float, radiance_level: float
) -> None:
    scale = rng.uniform(14, 45)
    centre, std = rng.uniform(0, canvas.shape[1]), rng.uniform(0.1, 0.5) * canvas.shape[1]
    for left in rng.normal(centre, std, int(3 * std / scale) + 2).astype(int):
        width, height = int(scale * rng.uniform(0.6, 1.8)), int(scale * rng.uniform(0.6, 2.8))
        top = max(0, int(row) - height)
        wall = canvas[top : int(row + scale), max(0, left) : max(0, left + width)]
        floors, bays = np.arange(wall.shape[0])[:, None], np.arange(wall.shape[1])
        pitch = int(scale / 7) + rng.integers(2, 4)
        windows = (floors % pitch >= pitch / 2) & (bays % (pitch + rng.integers(2)) >= pitch / 2)
        wall[:] = radiance_level + rng.uniform(-0.12, 0.12) + windows * rng.uniform(-0.12, 0.06)
        wall[:, int(width * rng.uniform(0.65, 1)) :] -= 0.07
        wall[:2] += 0.05
        if rng.random() < 0.25:
            mast = int(left + width / 2)
            cv2.line(canvas, (mast, top), (mast, top - int(scale / 2)), radiance_level - 0.1)


def _paint_road(
    canvas: Texture, rng: np.random.Generator, row: float, radiance_level: float
) -> None:
    part, depth = _compute_depth_below(
        canvas, row + 9 * make_noise_profile(canvas.shape[1], rng, 400, 0.2), 8
    )
    part += (
        0.85 * apply_smoothstep((rng.uniform(3, 8) - np.abs(depth)) / 2) * (radiance_level - part)
    )


def _paint_power_line(
    canvas: Texture, rng: np.random.Generator, row: float, radiance_level: float
) -> None:
    span, height = int(rng.uniform(130, 300)), rng.uniform(50, 130)
    first, columns = int(rng.integers(span)), np.arange(canvas.shape[1])
    sag = 0.07 * span * (1 - (2 * ((columns - first) % span) / span - 1) ** 2)
    # OpenCV anti-aliases lines only in 8-bit images, so they are drawn as an opacity first.
    opacity = np.zeros(canvas.shape, np.uint8)
    for drop in (3, 12):
        wire = np.stack([columns, row - height + drop + sag], axis=1)
        cv2.polylines(opacity, [(16 * wire).astype(np.int32)], False, 70, 1, cv2.LINE_AA, 4)
    for x in range(first, canvas.shape[1], span):
        top = int(row - height)
        cv2.line(opacity, (x, top), (x, int(row)), 255, 2)
        cv2.line(opacity, (x - 7, top + 3), (x + 7, top + 3), 255)
    canvas += opacity / np.float32(255) * (radiance_level - canvas)
