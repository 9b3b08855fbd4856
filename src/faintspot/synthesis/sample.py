"""The demo footage: a frame and a clip of clouds over a town, with faint targets."""

import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import Frame
from faintspot.synthesis.clips import render_clip
from faintspot.synthesis.paths import MovingTarget, make_random_path
from faintspot.synthesis.scenes import render_landscape
from faintspot.synthesis.sensor import Camera, Sensor
from faintspot.synthesis.targets import GaussianTarget, add_targets

SAMPLE_TARGETS = (
    GaussianTarget(96.3, 246.6, snr=20, blur=1.3),
    GaussianTarget(402.7, 152.2, snr=40, blur=1.1),
    GaussianTarget(538.4, 61.8, snr=16, blur=1.5),
    GaussianTarget(318.1, 262.5, snr=60, blur=1.4),
)
SAMPLE_CLIP_SHAPE = (256, 320)
SAMPLE_CLIP_DIRECTIONS = (1, 1, -1, 1, 1, 1, -1, 1, 1, 1)
"""For each animal of the clip, 1 if it crosses the frame from left to right, and otherwise -1."""
_CLIP_FRAME_COUNT = 150
_FRAMES_BETWEEN_ANIMALS = 8
_BAND_ORDER = (3, 7, 1, 5, 9, 0, 6, 2, 8, 4)


def sample_frame() -> Frame:
    """Return the synthetic demo scene: 640 x 512, 16-bit, with four faint targets."""
    rng = np.random.default_rng(17)
    shape, camera = (512, 640), Camera(span=900)
    counts = Sensor(camera, shape, rng).expose(
        render_landscape(shape, rng, horizon=0.78, cover=0.45)
    )
    add_targets(counts, SAMPLE_TARGETS, camera.noise)
    return Frame(np.rint(counts).astype(np.uint16), "sample")


def render_sample_clip() -> NDArray[np.uint16]:
    """Return the frames of the demo clip, in which ten faint animals cross the sky in 6 seconds."""
    rng, width, animals = np.random.default_rng(17), SAMPLE_CLIP_SHAPE[1], []
    for index, direction in enumerate(SAMPLE_CLIP_DIRECTIONS):
        speed, start = rng.uniform(5, 8), (width / 2 - direction * (width / 2 + 3), 0)
        heading = np.arccos(direction) + rng.normal(0, 0.08)
        path = make_random_path(start, int(1.1 * width / speed), rng, speed, 0.005, heading)
        path[:, 1] += 30 + 15 * _BAND_ORDER[index] - path[:, 1].mean()
        first = _FRAMES_BETWEEN_ANIMALS * (index + 1)
        animals.append(MovingTarget(path, rng.uniform(10, 25), 1.3, first, exposure=0.3))
    background = render_landscape(SAMPLE_CLIP_SHAPE, rng, horizon=0.8, cover=0.45)
    camera = Camera(span=900)
    clip = render_clip(background, SAMPLE_CLIP_SHAPE, _CLIP_FRAME_COUNT, rng, camera, animals)
    return np.array([frame.pixels for frame, _ in clip])
