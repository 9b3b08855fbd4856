"""Estimating by how much a recorder has enlarged a frame, and undoing that.

Enlargement turns sensor noise into blobs of a target's size. A small network classifies the
enlargement factor from the fine structure of a few patches.
"""

from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import Detections
from faintspot.core.frame import Image, Pixels
from faintspot.ops.runtime import Graph
from faintspot.ops.scaling import normalize_range

ENLARGEMENT_GRAPH = "enlargement.onnx"
"""The member of a model that holds the network."""
FACTORS = (1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 6.0)
"""The classes of the network."""
PATCH_SIZE = 64
MIN_ENLARGED_PIXELS = 320 * 240
"""The smallest common sensor, 160 x 120, enlarged twice."""
_MIN_REDUCED_FACTOR = 2
"""The detector is trained to tolerate less."""
_MIN_CONFIDENCE, _MIN_SMALL_FRAME_CONFIDENCE = 0.7, 0.9
_SMALL_FRAME_PIXELS = 480 * 360
"""Recorders seldom write smaller frames, while soft native stills of that size are common."""
_MIN_NATIVE_SIZE = 48
_GRID_SIZE = 6
_CODEC_BLOCK_SIZE = 8
_PATCH_COUNT = 12


def estimate_enlargement(network: Graph, image: Pixels) -> float:
    """Return the factor to reduce `image` by: 1 unless it is confidently 2 or more."""
    if (
        image.size < MIN_ENLARGED_PIXELS
        or min(image.shape) < _MIN_REDUCED_FACTOR * _MIN_NATIVE_SIZE
    ):
        return 1
    logits = network(select_patches(image)[:, None])[0].mean(0)
    probability = np.exp(logits - logits.max())
    at_least = probability[::-1].cumsum()[::-1] / probability.sum()
    required = _MIN_SMALL_FRAME_CONFIDENCE if image.size < _SMALL_FRAME_PIXELS else _MIN_CONFIDENCE
    if at_least[FACTORS.index(_MIN_REDUCED_FACTOR)] < required:
        return 1
    median = FACTORS[np.count_nonzero(at_least >= 0.5) - 1]
    return max(f for f in FACTORS if f <= min(median, min(image.shape) / _MIN_NATIVE_SIZE))


def select_patches(image: Pixels) -> Image:
    """Return the patches of a regular grid that vary most: flat ones show only rounding."""
    tops, lefts = map(_get_patch_origins, image.shape)
    windows = np.lib.stride_tricks.sliding_window_view(image, (PATCH_SIZE, PATCH_SIZE))
    with np.errstate(invalid="ignore"):
        samples = windows[tops[:, None], lefts, ::4, ::4].astype(np.float64)
        activity = np.nan_to_num(np.abs(np.diff(samples, 2)).sum((2, 3)), posinf=0)
    rows, columns = np.divmod((-activity).argsort(None, "stable")[:_PATCH_COUNT], _GRID_SIZE)
    patches = windows[tops[rows], lefts[columns]]
    patches[~np.isfinite(patches).all((1, 2))] = 0
    return normalize_range(patches)


def _get_patch_origins(length: int) -> NDArray[np.int64]:
    """Evenly spaced, with the same offsets from a codec's blocks at every frame size."""
    origins = np.linspace(0, length - PATCH_SIZE, _GRID_SIZE + 2)[1:-1].astype(int)
    return origins - origins % _CODEC_BLOCK_SIZE + np.arange(1, _GRID_SIZE + 1)


def reduce_pixels(pixels: Pixels, factor: float) -> Pixels:
    """Return the mean of each `factor` x `factor` block. A block with NaN in it is NaN."""
    size = [round(length / factor) for length in pixels.shape[::-1]]
    values: Pixels = pixels.astype(np.float32 if pixels.dtype.itemsize <= 2 else np.float64)
    return cv2.resize(values, size, interpolation=cv2.INTER_AREA)


def rescale_detections(detections: Detections, shape: tuple[int, ...]) -> Detections:
    """Return the same targets in a frame of `shape` that shows the same view."""
    y_scale, x_scale = np.divide(shape, detections.shape)
    left, right = (
        np.rint(x * x_scale).astype(int)
        for x in (detections.left, detections.left + detections.width)
    )
    top, bottom = (
        np.rint(y * y_scale).astype(int)
        for y in (detections.top, detections.top + detections.height)
    )
    left, top = left.clip(max=shape[1] - 1), top.clip(max=shape[0] - 1)
    sizes = np.column_stack([right - left, bottom - top]).clip(min=1).tolist()
    masks = (
        cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA)
        for mask, size in zip(detections.masks, sizes, strict=True)
    )
    return replace(
        detections,
        shape=(shape[0], shape[1]),
        x=(detections.x + 0.5) * x_scale - 0.5,
        y=(detections.y + 0.5) * y_scale - 0.5,
        left=left,
        top=top,
        masks=tuple(coverage >= min(0.5, coverage.max()) for coverage in masks),
    )
