"""A synthetic stand-in for MWIRSTD, whose own data needs a signed licence.

It has that set's size, frame shape, 8-bit JPEG files and three classes: rockets that climb fast and
burst, their falling debris, and slow targets on the ground. The classes overlap in size and
brightness, and every sequence has its own landscape and camera.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from faintspot.core.detections import Detections
from faintspot.core.frame import Pixels
from faintspot.synthesis.clips import render_clip
from faintspot.synthesis.paths import MovingTarget, make_ballistic_path, make_random_path
from faintspot.synthesis.scenes import render_landscape
from faintspot.synthesis.sensor import Camera
from faintspot.synthesis.textures import make_noise_profile

SHAPE = (509, 655)
CLASSES = ("rocket", "debris", "other")
LENGTHS = {"train": (119, 53, 74, 66, 88, 59, 81, 70, 63), "test": (57, 97, 68, 85, 73)}
_MARGIN = 40
_MAX_SNR = 40


def render_sequence(length: int, rng: np.random.Generator) -> Iterator[tuple[Pixels, Detections]]:
    """Yield the 8-bit frames of one sequence, with their labels."""
    horizon = rng.uniform(0.55, 0.85) * SHAPE[0]
    rows, columns = (size + 2 * _MARGIN for size in SHAPE)
    background = render_landscape((rows, columns), rng, (horizon + _MARGIN) / rows)
    targets = [_sample_ground_target(length, horizon, rng) for _ in range(rng.integers(1, 4))]
    for launch in (rng.integers(8), rng.integers(15, length - 25))[: rng.integers(1, 3)]:
        rocket = _sample_rocket(int(launch), horizon, rng)
        targets += [rocket, *(_sample_fragment(rocket, rng) for _ in range(rng.integers(2, 7)))]
    camera = _sample_camera(length, rng)
    # The grey scale has headroom for the brightest target on the warmest ground.
    black_level = camera.pedestal - 8 * camera.noise
    gain = 255 / (camera.span * float(background.max()) + (8 + _MAX_SNR) * camera.noise)
    for frame, truth in render_clip(background, SHAPE, length, rng, camera, targets):
        grey = (
            np.rint((frame.pixels - np.float32(black_level)) * gain).clip(0, 255).astype(np.uint8)
        )
        extras = {**truth.targets.extras, "peak": gain * truth.targets.extras["peak"]}
        yield grey, replace(truth.targets, extras=extras)


def _sample_camera(length: int, rng: np.random.Generator) -> Camera:
    """Return a cooled camera with shake and, at random, a slow pan."""
    return Camera(
        span=Camera.noise * rng.uniform(50, 200),
        columns=rng.uniform(0, 0.6),
        pan=(rng.uniform(-0.3, 0.3), rng.uniform(-0.1, 0.1)) if rng.random() < 0.4 else (0, 0),
        shake=rng.uniform(0, 0.4),
        gain_changes=((int(rng.integers(length)), rng.uniform(0.85, 1)),),
        stuck=int(rng.integers(6)),
    )


def _sample_rocket(launch: int, horizon: float, rng: np.random.Generator) -> MovingTarget:
    lifetime = int(rng.integers(18, 36))
    climb = min(rng.uniform(7, 15), 1.3 * horizon / lifetime)
    start = (rng.uniform(0.2, 0.8) * SHAPE[1], horizon + rng.uniform(-10, 25))
    path = make_ballistic_path(start, (rng.normal(0, 2), -climb), lifetime, gravity=0.08, drag=0.02)
    snr = _sample_flicker(lifetime, rng, 0.2) * rng.uniform(10, 30)
    return MovingTarget(path, np.minimum(snr, _MAX_SNR), rng.uniform(1, 1.9), launch, "rocket", 0.4)


def _sample_fragment(rocket: MovingTarget, rng: np.random.Generator) -> MovingTarget:
    """Return debris that falls from the rocket's last position, and fades to a low SNR."""
    lifetime = int(rng.integers(25, 70))
    velocity = rng.normal(0, 2.5, 2) + 0.3 * (rocket.path[-1] - rocket.path[-2])
    path = make_ballistic_path(
        rocket.path[-1] + 2 * velocity, velocity, lifetime, rng.uniform(0.1, 0.25), drag=0.06
    )
    snr = _sample_flicker(lifetime, rng, 0.15) * np.geomspace(
        rng.uniform(10, 28), rng.uniform(4, 7), lifetime
    )
    burst = rocket.first + len(rocket.path)
    return MovingTarget(path, snr, rng.uniform(0.9, 1.6), burst, "debris", 0.4)


def _sample_ground_target(length: int, horizon: float, rng: np.random.Generator) -> MovingTarget:
    start = (rng.uniform(0.1, 0.9) * SHAPE[1], rng.uniform(horizon + 20, SHAPE[0] - 15))
    heading = np.pi * rng.integers(2) + rng.normal(0, 0.15)
    path = make_random_path(start, length, rng, rng.uniform(0.3, 1.5), 0.005, heading)
    snr = _sample_flicker(length, rng, 0.05) * rng.uniform(7, 25)
    return MovingTarget(path, snr, rng.uniform(1.3, 2.6), label="other")


def _sample_flicker(length: int, rng: np.random.Generator, amplitude: float) -> np.ndarray:
    return np.exp(amplitude * make_noise_profile(length, rng, 6, 0.8), dtype=np.float64)
