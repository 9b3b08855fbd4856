"""Simulated recordings: a part of a frame, enlarged by a known factor and then compressed."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from faintspot.core.frame import Image, Pixels
from faintspot.methods.enlargement import FACTORS, PATCH_SIZE, select_patches
from faintspot.train.compression import compress_images
from faintspot.train.single_frame.corpus import encode_pixels

_CLASS_PROBABILITIES = (0.42, 0.06, 0.24, 0.05, 0.07, 0.12, 0.04)
_INTERPOLATIONS = (cv2.INTER_CUBIC, cv2.INTER_LINEAR, cv2.INTER_LANCZOS4, cv2.INTER_NEAREST)
_INTERPOLATION_PROBABILITIES = (0.45, 0.35, 0.1, 0.1)
_RECORDED_SIZE = 384


def make_recording(image: Image, rng: Generator) -> tuple[NDArray[np.int16], int]:
    """Return the patches that inference would read, and the factor's index in `FACTORS`."""
    class_index = int(rng.choice(len(FACTORS), p=_CLASS_PROBABILITIES))
    # A recorder's factor may differ between the axes, and from the nearest class.
    log_std = 0.06 if class_index and rng.random() < 0.3 else 0
    x_factor, y_factor = FACTORS[class_index] * rng.lognormal(0, log_std, 2)
    size = int(_RECORDED_SIZE / FACTORS[class_index])
    top, left = (rng.integers(max(length - size, 0) + 1) for length in image.shape)
    part = _vary_camera(image[top : top + size, left : left + size], rng)
    interpolation = int(rng.choice(_INTERPOLATIONS, p=_INTERPOLATION_PROBABILITIES))
    enlarged = cv2.resize(part, None, None, x_factor, y_factor, interpolation)
    padding = [(0, max(2 * PATCH_SIZE - length, 0)) for length in enlarged.shape]
    recorded = _compress_image(np.pad(enlarged, padding, "symmetric"), rng)
    return encode_pixels(select_patches(recorded)), class_index


def _vary_camera(image: Image, rng: Generator) -> Image:
    if rng.random() < 0.15:
        sigma = np.exp(rng.uniform(np.log(0.001), np.log(0.02)))
        image = image + np.float32(sigma) * rng.standard_normal(image.shape, np.float32)
    return 1 - image if rng.random() < 0.3 else image


def _compress_image(image: Pixels, rng: Generator) -> Pixels:
    """Keep the floats, or round to 8 bits and perhaps encode as JPEG, MPEG-4 or H.264."""
    choice = rng.random()
    if choice < 0.1:
        return image
    levels = np.rint(image * rng.uniform(130, 255)).clip(0, 255).astype(np.uint8)
    if choice < 0.3:
        return levels
    if choice < 0.55:
        settings = cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 98))
        return np.asarray(cv2.imdecode(cv2.imencode(".jpg", levels, settings)[1], 0))
    if choice < 0.65:
        quantizer = str(rng.integers(2, 7))
        return next(compress_images([levels], "mpeg4", {"qmin": quantizer, "qmax": quantizer}))
    options = {"crf": str(rng.integers(8, 28)), "preset": "veryfast"}
    return next(compress_images([levels], "h264", options))
