"""Synthetic clips for the video benchmarks, independent of those that `motion` is trained on."""

import cv2
import numpy as np

import faintspot as fs
from faintspot.core.truth import Truth
from faintspot.synthesis.targets import GaussianTarget, add_targets

NOISE = 10


def render_frames(backgrounds, targets_by_frame, rng):
    """Yield labelled 16-bit frames. Backgrounds and peaks are in units of the noise."""
    for index, (background, targets) in enumerate(zip(backgrounds, targets_by_frame, strict=False)):
        signal = background + rng.standard_normal(background.shape, np.float32)
        truth = Truth(add_targets(signal, targets, 1))
        yield fs.Frame(np.rint(7000 + NOISE * signal).astype(np.uint16), index=index), truth


def make_moving_camera_clip(still, roll_degrees, zoom, rng, length=50, shape=(192, 256)):
    """Three targets, of 8 to 25 times the noise, in front of `still` under roll and zoom."""
    scene = cv2.resize(still.astype(np.float32), (400, 400), interpolation=cv2.INTER_AREA)
    scene *= 200 / np.ptp(scene)
    centre = np.divide(shape[::-1], 2)
    matrices = [
        cv2.getRotationMatrix2D((200, 200), roll_degrees * index, (1 + zoom) ** index)
        + np.outer(centre - 200, [0, 0, 1])
        for index in range(length)
    ]
    flags = cv2.INTER_CUBIC
    backgrounds = (cv2.warpAffine(scene, m, shape[::-1], flags=flags) for m in matrices)
    steps = rng.uniform(1, 2.5, 3) * np.exp(2j * np.pi * rng.random(3))
    middles, peaks = centre + rng.uniform(-45, 45, (3, 2)), rng.uniform(8, 25, 3)
    targets = (
        [
            GaussianTarget(x + step.real * time, y + step.imag * time, peak, track=track)
            for track, ((x, y), step, peak) in enumerate(zip(middles, steps, peaks, strict=True))
        ]
        for time in np.arange(length) - length / 2
    )
    return render_frames(backgrounds, targets, rng)


def make_fast_clip(speed, rng, shape=(128, 640)):
    """One target that crosses the frame at `speed` pixels a frame, after 10 empty frames."""
    length = 20 + int(shape[1] / speed)
    targets = (
        [GaussianTarget(5 + speed * (i - 10), 40 + 0.5 * i, 25, track=1)] for i in range(length)
    )
    return render_frames([np.zeros(shape, np.float32)] * length, targets, rng)


def make_roost_clip(per_frame, speed, rng, length=80, shape=(256, 320)):
    """About `per_frame` flapping targets at a time, which cross from left to right."""
    life = shape[1] / speed
    count = round(per_frame * (length + life) / life)
    starts, rows = rng.uniform(-life, length, count), rng.uniform(0.1, 0.9, count) * shape[0]
    scales, slopes = rng.lognormal(0, 0.25, count), rng.normal(0, 0.12, count)
    phases = rng.uniform(0, 2 * np.pi, count)

    def get_targets(index):
        x = (index - starts) * speed * np.sqrt(scales)
        y = rows + slopes * (x - shape[1] / 2) + 3 * np.sin(index / 5 + phases)
        flap = 1 + 0.25 * np.sin(2.1 * index + phases)
        columns = zip(x, y, 15 * scales * flap, 1.3 * scales / np.sqrt(flap), strict=True)
        return [GaussianTarget(*values, track=track) for track, values in enumerate(columns)]

    sky = np.linspace(0, 30, shape[0], dtype=np.float32)[:, None] + np.zeros(shape, np.float32)
    return render_frames([sky] * length, map(get_targets, range(length)), rng)
