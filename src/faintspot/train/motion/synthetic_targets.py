"""Random targets for synthetic clips: single ones, flocks and roost emergences."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from faintspot.core.frame import Image
from faintspot.synthesis.paths import MovingTarget, make_ballistic_path, make_random_path
from faintspot.synthesis.textures import make_noise_profile
from faintspot.train.motion.augmentation import sample_log_uniform

_DARK_PROBABILITY = 0.15
_BEHAVIOURS = {"flying": 0.42, "fast": 0.12, "slow": 0.16, "hovering": 0.2, "thrown": 0.1}


@dataclass(frozen=True)
class ClipProperties:
    """The clip that targets are made for."""

    shape: tuple[int, int]
    length: int
    min_snr: float
    scene_range: float
    """The range of the background, in units of the noise."""
    pan: tuple[float, float] = (0.0, 0.0)


def sample_target(rng: Generator, properties: ClipProperties) -> MovingTarget:
    behaviour = rng.choice(list(_BEHAVIOURS), p=list(_BEHAVIOURS.values()))
    first = 0 if rng.random() < 0.7 else int(rng.integers(properties.length - 12))
    life = properties.length if rng.random() < 0.8 else int(rng.integers(15, properties.length))
    start = rng.uniform(0.08, 0.92, 2) * properties.shape[::-1] + np.multiply(properties.pan, first)
    snr = properties.min_snr * sample_log_uniform(rng, 1, 2.5 if rng.random() < 0.45 else 40)
    if behaviour == "thrown":
        path = make_ballistic_path(start, rng.normal(0, 6, 2), life, rng.uniform(0.05, 0.3), 0.04)
    elif behaviour == "flying":
        speed, turn = sample_log_uniform(rng, 0.7, 7), sample_log_uniform(rng, 0.002, 0.1)
        path = make_random_path(start, life, rng, speed, turn)
        if rng.random() < 0.2:  # It stops, or turns back.
            steps = np.arange(life) - life // 3
            path = path[np.abs(life // 3 + np.minimum(steps, steps * -rng.integers(2)))]
            snr = max(snr, properties.scene_range / 10)
    elif behaviour == "fast":
        path = make_random_path((0, 0), life, rng, sample_log_uniform(rng, 7, 70), 0.02)
        path, snr = path + start - path[rng.integers(life)], 2 * snr
    elif behaviour == "slow":
        path = make_random_path(start, life, rng, sample_log_uniform(rng, 0.05, 0.7), 0.02)
        snr = max(2 * snr, properties.scene_range / 30)
    else:
        # Only its contrast distinguishes a stationary target from clutter.
        snr = max(3 * snr, properties.scene_range * sample_log_uniform(rng, 0.15, 0.9))
        path = make_random_path(start, life, rng, float(rng.choice([0, 0.03])), 0.3)
        path += np.outer(np.arange(life), properties.pan) * (
            rng.random() < 0.3
        )  # The camera follows.
    blur = sample_log_uniform(rng, 0.45, 1.8) if rng.random() < 0.88 else rng.uniform(1.8, 4.5)
    snr *= -1 if behaviour != "hovering" and rng.random() < _DARK_PROBABILITY else 1
    return _make_target(rng, path, snr, blur, first, float(rng.choice([0, 0.2])))


def sample_distant_target(rng: Generator, scene: Image, length: int) -> MovingTarget:
    """Return a nearly stationary point in a smooth part of `scene`, which is in units of noise."""
    detail = np.abs(scene - np.asarray(cv2.blur(scene, (9, 9)), np.float32))
    clutter = np.asarray(cv2.blur(detail, (25, 25)))
    y, x = (rng.uniform(0.06, 0.94, (6, 2)) * scene.shape).astype(int).T
    best = clutter[y, x].argmin()
    snr = max(20 * clutter[y[best], x[best]], np.ptp(scene) * sample_log_uniform(rng, 0.05, 0.5))
    path = make_random_path((x[best], y[best]), length, rng, sample_log_uniform(rng, 0.005, 0.15))
    blur, flicker = rng.uniform(0.55, 1.2), float(rng.choice([0, 0.1]))
    return _make_target(rng, path, float(snr), blur, 0, flicker)


def sample_flock(rng: Generator, properties: ClipProperties) -> list[MovingTarget]:
    """Return similar targets in a cluster with one heading."""
    count, blur = round(sample_log_uniform(rng, 8, 70)), sample_log_uniform(rng, 0.7, 1.8)
    speed, heading = sample_log_uniform(rng, 0.3, 4), rng.uniform(0, 2 * np.pi)
    spread = np.sqrt(count) * blur * rng.uniform(1.8, 5, 2)
    disorder, flicker = rng.choice([0, 0.03, 0.15]), float(rng.choice([0, 0.3]))
    snr = (
        1.6
        * properties.min_snr
        * sample_log_uniform(rng, 1, 20)
        * rng.choice([1, -1], p=[0.85, 0.15])
    )
    targets = []
    for _ in range(count):
        path = make_random_path(
            *((0, 0), properties.length, rng, speed * rng.normal(1, disorder), disorder / 10),
            heading=heading + rng.normal(0, disorder),
        )
        path += rng.normal(np.divide(properties.shape[::-1], 2), spread) - path.mean(axis=0)
        size = blur * rng.uniform(0.8, 1.25)
        targets.append(_make_target(rng, path, snr * rng.uniform(0.7, 1.4), size, 0, flicker))
    return targets


def sample_roost(rng: Generator, properties: ClipProperties) -> list[MovingTarget]:
    """Return a stream of flapping targets that cross the frame. Near ones are large and fast."""
    speed, heading = sample_log_uniform(rng, 3, 22), rng.uniform(0, 2 * np.pi)
    spread, turn = sample_log_uniform(rng, 0.1, 1.5), sample_log_uniform(rng, 0.01, 0.15)
    life = int(1.5 * max(properties.shape) / speed) + 6
    count = int(rng.uniform(8, 35) * (1 + 2 * properties.length / life))
    snr = 2 * properties.min_snr * sample_log_uniform(rng, 1, 12)
    targets = []
    for _ in range(count):
        nearness, direction = sample_log_uniform(rng, 0.55, 2.2), rng.normal(heading, spread)
        path = make_random_path((0, 0), life, rng, speed * nearness**0.7, turn, direction)
        path += rng.uniform(0.1, 0.9, 2) * properties.shape[::-1] - path[life // 2]
        path += rng.normal(0, 0.3 * nearness, path.shape)
        first = int(rng.integers(-life // 2, properties.length - life // 4)) - life // 4
        blur = 1.3 * nearness**1.3
        targets.append(_make_target(rng, path, snr * nearness, blur, first, 0.3))
    return targets


def _make_target(
    rng: Generator, path: np.ndarray, snr: float, blur: float, first: int, flicker: float
) -> MovingTarget:
    gains = np.exp(flicker * make_noise_profile(len(path), rng, 4, 0.8), dtype=float)
    max_step = np.hypot(*np.diff(path, axis=0).T).max()
    exposure = float(rng.choice([0, min(0.5, 9 / (max_step + 1))]))
    return MovingTarget(path, snr * max(1, 1.1 / blur) * gains, blur, first, "", exposure)
