"""Transformations of a labelled clip. Each takes and returns its frames with their truths."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from faintspot.core.detections import Detections
from faintspot.core.frame import Frame, Image
from faintspot.core.truth import Truth
from faintspot.methods.enlargement import reduce_pixels, rescale_detections
from faintspot.synthesis.paths import Trajectory
from faintspot.synthesis.textures import make_fractal_noise, make_noise_profile
from faintspot.train.compression import compress_images

type LabelledFrame = tuple[Frame, Truth]
type Clip = Iterable[LabelledFrame]


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def merge_targets(truth: Truth, added: Detections) -> Truth:
    """Return `truth` with further targets. Exact boxes give way to the pixels that they cover."""
    targets = Detections.concatenate([replace(part, extras={}) for part in (truth.targets, added)])
    return replace(truth, targets=targets, boxes=None)


def transpose_clip(clip: Clip) -> Iterator[LabelledFrame]:
    """Swap rows and columns, which gives the network a view that it was not trained on."""

    def transpose(rows: Detections) -> Detections:
        masks, shape = tuple(mask.T for mask in rows.masks), rows.shape[::-1]
        return replace(
            rows, shape=shape, x=rows.y, y=rows.x, left=rows.top, top=rows.left, masks=masks
        )

    for frame, truth in clip:
        parts = {name: getattr(truth, name) for name in ("targets", "rejected", "ignored")}
        parts = {name: rows if rows is None else transpose(rows) for name, rows in parts.items()}
        yield replace(frame, pixels=frame.pixels.T.copy()), replace(truth, boxes=None, **parts)


def reduce_clip(clip: Clip, factor: float) -> Iterator[LabelledFrame]:
    """Shrink the frames, so that near targets become points and clouds become target-sized."""
    for frame, truth in clip:
        reduced = replace(frame, pixels=reduce_pixels(frame.pixels, factor))
        parts = {name: getattr(truth, name) for name in ("targets", "rejected", "ignored")}
        parts = {
            name: rows if rows is None else rescale_detections(rows, reduced.shape)
            for name, rows in parts.items()
        }
        yield reduced, replace(truth, boxes=None, **parts)


def render_small_clouds(shape: tuple[int, int], rng: Generator) -> Image:
    """Return a few isolated cloud fragments: soft, uneven, mostly wide, with peaks of up to 1."""
    layer, (rows, columns) = np.zeros(shape, np.float32), np.ogrid[: shape[0], : shape[1]]
    texture = make_fractal_noise(shape, rng, rng.uniform(6, 16), 0.6, rng.uniform(1, 2.5))
    for _ in range(rng.integers(2, 9)):
        sigma, stretch = sample_log_uniform(rng, 1.3, 4.5), sample_log_uniform(rng, 1.3, 3.5)
        dx, dy = columns - rng.uniform(0, shape[1]), rows - rng.uniform(0, shape[0])
        dy = dy + rng.normal(0, 0.2) * dx
        cloud = np.exp(-((dx / stretch) ** 2 + dy**2) / (2 * sigma**2) + 0.4 * texture)
        layer += sample_log_uniform(rng, 0.2, 1) * cloud / cloud.max()
    return layer


def add_drifting_layer(clip: Clip, layer: Image, velocity: ArrayLike) -> Iterator[LabelledFrame]:
    """Add `layer`, which has no label, moving by `velocity` pixels a frame."""
    for index, (frame, truth) in enumerate(clip):
        shift = np.column_stack([np.eye(2), np.multiply(velocity, index)])
        moved = cv2.warpAffine(layer, shift, layer.shape[::-1], flags=cv2.INTER_CUBIC)
        yield replace(frame, pixels=frame.pixels + np.rint(moved)), truth


def add_fixed_pattern(clip: Clip, rng: Generator, sigma: float) -> Iterator[LabelledFrame]:
    """Add a constant offset to each pixel, with a standard deviation of `sigma` counts."""
    pattern = None
    for frame, truth in clip:
        if pattern is None:
            pattern = np.rint(sigma * rng.standard_normal(frame.shape, np.float32))
        yield replace(frame, pixels=frame.pixels + pattern), truth


def add_block(
    clip: Clip, path: Trajectory, size: tuple[int, int], contrast: float
) -> Iterator[LabelledFrame]:
    """Add a target with a flat top and hard edges, as a near or saturated one has."""
    for (frame, truth), (left, top) in zip(clip, np.rint(path).astype(int).tolist(), strict=True):
        pixels = frame.pixels.astype(np.float32)
        max_top, max_left = np.subtract(frame.shape, size)
        if 0 <= left <= max_left and 0 <= top <= max_top:
            pixels[top : top + size[0], left : left + size[1]] += round(contrast)
            x, y, masks = left + (size[1] - 1) / 2, top + (size[0] - 1) / 2, [np.ones(size, bool)]
            block = Detections.of(
                frame.shape, masks, x=[x], y=[y], left=[left], top=[top], score=[1]
            )
            truth = merge_targets(truth, block)
        yield replace(frame, pixels=pixels), truth


def add_caption(clip: Clip, rng: Generator) -> Iterator[LabelledFrame]:
    """Burn in a line of text with a running counter."""
    font, scale, period = int(rng.integers(3)), rng.uniform(0.35, 0.8), int(rng.integers(3, 30))
    origin, start = (int(rng.integers(2, 60)), int(rng.integers(14, 40))), int(rng.integers(10_000))
    value = None
    for index, (frame, truth) in enumerate(clip):
        value = value or float(frame.pixels.max())
        text = f"T {start % 24}:{start % 60:02}.{(start + index // period) % 100:02} IR"
        alpha = np.zeros(frame.shape, np.uint8)
        cv2.putText(alpha, text, origin, font, scale, (255,), 1, cv2.LINE_AA)
        pixels = frame.pixels + (value - frame.pixels) * alpha / 255
        yield replace(frame, pixels=np.rint(pixels)), truth


def add_sway(clip: Clip, rng: Generator, amplitude: float) -> Iterator[LabelledFrame]:
    """Displace parts of the image by about `amplitude` pixels, as wind and turbulence do."""
    pairs = list(clip)
    shape, size = pairs[0][0].shape, rng.uniform(20, 150)
    grid = np.indices(shape, np.float32)[::-1].transpose(1, 2, 0)
    modes = [np.dstack([make_fractal_noise(shape, rng, size, 0.3) for _ in "xy"]) for _ in range(2)]
    weights = [
        amplitude * make_noise_profile(len(pairs), rng, rng.uniform(4, 25), 0.6) for _ in modes
    ]
    for (frame, truth), first, second in zip(pairs, *weights, strict=True):
        sources = grid + np.clip(first * modes[0] + second * modes[1], -2, 2).astype(np.float32)
        pixels = frame.pixels.astype(np.float32)
        pixels = cv2.remap(pixels, sources, np.empty(0), cv2.INTER_CUBIC, None, cv2.BORDER_REFLECT)
        yield replace(frame, pixels=pixels), truth


def compress_clip(
    clip: Clip, rng: Generator, gain: float, **encoder_options: str
) -> Iterator[LabelledFrame]:
    """Encode and decode as 8-bit H.264, which freezes the noise and renews it at key frames.

    A count becomes `gain` grey levels, or fewer if the first frame would not fit.
    """
    pairs = list(clip)
    low, high = float(pairs[0][0].pixels.min()), float(pairs[0][0].pixels.max())
    gain = min(gain, 235 / (high - low or 1))
    options = {"crf": str(rng.integers(12, 26)), "preset": "veryfast"}
    options |= {"g": str(rng.choice([12, 30, 250]))} | encoder_options
    images = [np.rint((f.pixels - low) * gain + 10).clip(0, 255).astype(np.uint8) for f, _ in pairs]
    for pixels, (frame, truth) in zip(compress_images(images, "h264", options), pairs, strict=True):
        yield replace(frame, pixels=pixels), truth
