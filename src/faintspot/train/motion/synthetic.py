"""Synthetic clips, which cover what a few labelled scenes cannot.

They vary the clutter, the camera's motion and defects, the compression, and the targets' number,
size, contrast, polarity and speed. Some have no target.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from faintspot.core.frame import Image
from faintspot.methods.motion.noise import estimate_noise
from faintspot.ops.no_data import preprocess_pixels
from faintspot.ops.scaling import normalize_range
from faintspot.synthesis.clips import render_clip
from faintspot.synthesis.paths import MovingTarget, make_random_path
from faintspot.synthesis.scenes import render_landscape
from faintspot.synthesis.sensor import Camera
from faintspot.synthesis.targets import add_targets
from faintspot.synthesis.textures import make_fractal_noise
from faintspot.train.motion.augmentation import (
    Clip,
    LabelledFrame,
    add_block,
    add_caption,
    add_drifting_layer,
    add_fixed_pattern,
    add_sway,
    compress_clip,
    merge_targets,
    reduce_clip,
    render_small_clouds,
    sample_log_uniform,
    transpose_clip,
)
from faintspot.train.motion.synthetic_targets import (
    ClipProperties,
    sample_distant_target,
    sample_flock,
    sample_roost,
    sample_target,
)

_SHAPE = (160, 224)
_BACKGROUND_SHAPE = (288, 352)
_NOISELESS_GAIN = 400


def generate_clip(rng: Generator, stills: Sequence[Image]) -> Clip:
    """Return a random clip, on a random background or one of the target-free `stills`."""
    length = int(rng.integers(26, 60))
    background, scene_range = _sample_background(rng, stills)
    if rng.random() < 0.3:
        clouds = render_small_clouds(background.shape, rng)
        background = background + np.float32(sample_log_uniform(rng, 0.1, 0.6)) * clouds
    camera = _sample_camera(rng, length, scene_range)
    encoding = rng.choice(["raw", "compressed", "noiseless"], p=[0.62, 0.3, 0.08])
    # Eight bits cannot hold a faint target in a scene of wide range.
    min_snr = max(5, scene_range / 40) if encoding == "compressed" else 2.4
    properties = ClipProperties(_SHAPE, length, min_snr, scene_range, camera.pan)
    targets = _sample_population(rng, properties)
    if encoding == "noiseless":
        camera = replace(camera, noise=Camera.noise / _NOISELESS_GAIN, stuck=0)
        targets = [replace(target, snr=3 * _NOISELESS_GAIN * target.snr) for target in targets]
    clip: Clip = render_clip(background, _SHAPE, length, rng, camera, targets)
    if not camera.freezes:
        if rng.random() < 0.25:
            clip = _add_random_block(clip, rng, length, Camera.noise * (15 + scene_range / 4))
        if rng.random() < 0.15:
            clip = add_sway(clip, rng, sample_log_uniform(rng, 0.1, 0.8))
        if rng.random() < 0.12:
            clip = add_caption(clip, rng)
    if encoding != "noiseless" and rng.random() < 0.5:
        clip = add_fixed_pattern(clip, rng, camera.noise * sample_log_uniform(rng, 0.2, 1.5))
    if encoding == "compressed":
        clip = compress_clip(clip, rng, rng.uniform(1, 3) / camera.noise)
    return clip


def generate_streamed_clip(rng: Generator) -> Clip:
    """Return a plain sky as an IP camera encodes it: the noise survives in sparse blocks only."""
    length, shape, scene_range = (
        int(rng.integers(40, 80)),
        (96, 160),
        sample_log_uniform(rng, 1, 40),
    )
    background = normalize_range(make_fractal_noise(_BACKGROUND_SHAPE, rng, 300, 0.2))
    properties = ClipProperties(shape, length, 8, scene_range)
    targets = [sample_target(rng, properties) for _ in range(rng.choice([0, 1, 2]))]
    camera = Camera(span=Camera.noise * scene_range, columns=0)
    clip = render_clip(background, shape, length, rng, camera, targets)
    options = {"crf": str(rng.integers(18, 30)), "preset": str(rng.choice(["ultrafast", "fast"]))}
    options |= {"tune": "zerolatency"} if rng.random() < 0.5 else {}
    return compress_clip(clip, rng, rng.uniform(1, 3.5) / camera.noise, **options)


def augment_clip(frames: Sequence[LabelledFrame], rng: Generator) -> Clip:
    """Return labelled `frames` with synthetic targets, and at random rescaled or degraded."""
    # A target that is labelled by a point is too small to survive a reduction.
    if frames[0][1].kind != "point" and rng.random() < 0.75:
        frames = list(reduce_clip(frames, sample_log_uniform(rng, 1.3, 2.4)))
    if rng.random() < 0.35:
        frames = list(transpose_clip(frames))
    if rng.random() < 0.5:
        peak = np.ptp(frames[0][0].pixels) * sample_log_uniform(rng, 0.08, 0.5)
        clouds = peak * render_small_clouds(frames[0][0].shape, rng)
        velocity = rng.normal(0, (1, 0.3)) * sample_log_uniform(rng, 0.02, 0.3)
        frames = list(add_drifting_layer(frames, clouds, velocity))
    clip: Clip = _add_random_targets(frames, rng, len(frames))
    if rng.random() < 0.25:
        clip = add_sway(clip, rng, sample_log_uniform(rng, 0.1, 0.6))
    return compress_clip(clip, rng, np.inf) if rng.random() < 0.5 else clip


def _sample_population(rng: Generator, properties: ClipProperties) -> list[MovingTarget]:
    population = rng.choice(["singles", "flock", "roost"], p=[0.8, 0.1, 0.1])
    if population == "singles":
        return [sample_target(rng, properties) for _ in range(rng.choice([0, 0, 1, 1, 2, 3, 5, 8]))]
    return sample_flock(rng, properties) if population == "flock" else sample_roost(rng, properties)


def _add_random_targets(clip: Clip, rng: Generator, length: int) -> Iterator[LabelledFrame]:
    targets: list[MovingTarget] = []
    for index, (frame, truth) in enumerate(clip):
        image = preprocess_pixels(frame.pixels)[0]
        noise, min_noise = estimate_noise(image)
        if index == 0:
            unit = max(noise, 0.002)
            properties = ClipProperties(frame.shape, max(length, 16), 6, 1 / unit)
            targets = [sample_target(rng, properties) for _ in range(rng.integers(3))]
            targets += [
                sample_distant_target(rng, image / unit, length) for _ in range(rng.integers(2))
            ]
        added = add_targets(
            image, filter(None, (t.get_frame_target(index, 0) for t in targets)), unit
        )
        counts = np.rint(image.clip(0, 1) / (2 * min_noise))  # The footage's own quantisation.
        yield replace(frame, pixels=counts), merge_targets(truth, added)


def _add_random_block(clip: Clip, rng: Generator, length: int, min_contrast: float) -> Clip:
    height = round(sample_log_uniform(rng, 1, 14))
    speed = sample_log_uniform(rng, 1.5, 5) if height == 1 or rng.random() < 0.6 else 0
    path = make_random_path(rng.uniform(0.2, 0.8, 2) * _SHAPE[::-1], length, rng, speed, 0.01)
    size = height, round(height * sample_log_uniform(rng, 0.7, 1.4))
    return add_block(clip, path, size, min_contrast * sample_log_uniform(rng, 1, 6))


def _sample_background(rng: Generator, stills: Sequence[Image]) -> tuple[Image, float]:
    """Return a scene from 0 to 1, and the ratio of that range to the noise."""
    source = rng.choice(["still", "landscape", "clutter", "plain"], p=[0.33, 0.19, 0.3, 0.18])
    if source == "still" and stills:
        still = stills[int(rng.integers(len(stills)))][:, :: rng.choice([-1, 1])]
        zoom = sample_log_uniform(rng, 0.5, 1.1)
        image = normalize_range(cv2.resize(still, None, fx=zoom, fy=zoom))
        return image, sample_log_uniform(rng, 25, 500)
    if source == "plain":
        image = normalize_range(make_fractal_noise(_BACKGROUND_SHAPE, rng, 300, 0.2))
        return image, float(rng.choice([0, sample_log_uniform(rng, 2, 100)]))
    if source == "clutter":
        return normalize_range(_sample_clutter(rng)), sample_log_uniform(rng, 10, 900)
    return render_landscape(_BACKGROUND_SHAPE, rng), sample_log_uniform(rng, 30, 700)


def _sample_clutter(rng: Generator) -> Image:
    """Return texture at a few scales, at random with edges and with target-like specks."""
    shape = _BACKGROUND_SHAPE
    field = np.zeros(shape, np.float32)
    for _ in range(rng.integers(1, 4)):
        sigma = sample_log_uniform(rng, 0.8, 14)
        layer = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), sigma)
        field += layer * sigma ** rng.uniform(0.5, 1.5) / layer.std()
    field /= field.std()
    if rng.random() < 0.3:
        edges = (make_fractal_noise(shape, rng, 80) > 0.3).astype(np.float32)
        field += rng.uniform(1, 5) * cv2.GaussianBlur(edges, (0, 0), rng.uniform(0.6, 2))
    if rng.random() < 0.35:
        sigma, density = rng.uniform(0.9, 2.5), sample_log_uniform(rng, 3e-4, 3e-3)
        specks = (rng.random(shape) < density) * rng.random(shape, np.float32)
        peak = 2 * np.pi * sigma**2 * sample_log_uniform(rng, 0.5, 3)
        field += peak * cv2.GaussianBlur(specks, (0, 0), sigma)
    return field


def _sample_camera(rng: Generator, length: int, scene_range: float) -> Camera:
    speed = (rng.random() < 0.55) * sample_log_uniform(rng, 0.08, 3)
    heading = rng.uniform(0, 2 * np.pi)
    gain_change = int(rng.integers(length)), sample_log_uniform(rng, 0.6, 1.6)
    freeze = int(rng.integers(5, length)), int(rng.integers(2, 12))
    return Camera(
        span=Camera.noise * scene_range,
        columns=float(rng.choice([0, rng.uniform(0, 1)])),
        pan=(speed * np.cos(heading), speed * np.sin(heading)),
        shake=(rng.random() < 0.3) * sample_log_uniform(rng, 0.1, 2),
        gain_changes=(gain_change,) if rng.random() < 0.25 else (),
        freezes=(freeze,) if rng.random() < 0.15 else (),
        stuck=int(rng.choice([0, 5, 30])),
    )
