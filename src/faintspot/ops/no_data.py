"""Preprocessing of invalid pixels and outliers, so that they do not affect the valid ones."""

import cv2
import numpy as np

from faintspot.core.frame import Image, Mask, Pixels
from faintspot.ops.scaling import normalize_range

_OUTLIER_FACTOR = 4
"""An outlier lies more than this many times the scene's range outside that range."""
_MAX_TARGET_AREA = 1024
"""In pixels. A larger region of high outliers is a no-data marker, and not a saturated target."""
_SAMPLE_GRID_SIZE = 48
_TAIL_DIVISOR = 50
_MIN_SAMPLE_COUNT, _MIN_SAMPLE_DIVISOR = 16, 20
_MIN_VALID_WEIGHT = 0.25
_SQUARE_KERNEL = np.ones((3, 3), np.uint8)
_RING_KERNEL = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)


def preprocess_pixels(pixels: Pixels, ignore: Mask | None = None) -> tuple[Image, Mask | None]:
    """Return the normalized image, and the mask in which no target is reported, if there is one.

    NaN, infinities, `ignore`, dead pixels and markers such as -9999 are interpolated from their
    surroundings. A hot pixel may be a point target, so it is only clipped.
    """
    invalid_mask = np.zeros(pixels.shape, bool) if ignore is None else ignore
    if pixels.dtype.kind == "f":
        invalid_mask = invalid_mask | ~np.isfinite(pixels)
    if invalid_mask.all():
        return np.zeros(pixels.shape, np.float32), None
    pixels, invalid_mask = _suppress_outliers(_replace_invalid(pixels, invalid_mask), invalid_mask)
    if not invalid_mask.any():
        return normalize_range(pixels), None
    # A dead pixel or column is not excluded, so that a target across it stays one component.
    excluded_mask = cv2.morphologyEx(
        invalid_mask.view(np.uint8), cv2.MORPH_OPEN, _SQUARE_KERNEL
    ).view(bool)
    image = _inpaint(normalize_range(_replace_invalid(pixels, invalid_mask)), invalid_mask)
    return image, excluded_mask if ignore is None else excluded_mask | ignore


def preprocess_raw_pixels(pixels: Pixels, ignore: Mask | None) -> tuple[Image, Mask | None]:
    """Return the unscaled values, with the median for non-finite ones, and the invalid mask."""
    image = pixels.astype(np.float32)
    invalid_mask = ~np.isfinite(image)
    if invalid_mask.any():
        image[invalid_mask] = 0 if invalid_mask.all() else np.median(image[~invalid_mask])
    if ignore is not None:
        invalid_mask |= ignore
    return image, invalid_mask if invalid_mask.any() else None


def add_masked_noise(image: Image, excluded_mask: Mask) -> Image:
    """Add seeded noise at the image's own level to the interior of `excluded_mask`.

    Methods divide contrast by the local variance, which a smooth region would reduce.
    """
    interior = cv2.erode(excluded_mask.view(np.uint8), _SQUARE_KERNEL, iterations=3)
    if not interior.any():
        return image
    detail = cv2.absdiff(image, cv2.blur(image, (15, 15)))
    mean_deviation = cv2.mean(detail, (~excluded_mask).view(np.uint8))[0]
    noise = np.random.default_rng(0).random(image.shape, np.float32) - 0.5
    return (image + noise * interior * np.float32(4 * mean_deviation)).clip(0, 1)


def _replace_invalid(pixels: Pixels, invalid_mask: Mask) -> Pixels:
    """Give invalid pixels the value of a valid one, which leaves the range unchanged."""
    return (
        np.where(invalid_mask, pixels.flat[invalid_mask.argmin()], pixels)
        if invalid_mask.any()
        else pixels
    )


def _suppress_outliers(pixels: Pixels, invalid_mask: Mask) -> tuple[Pixels, Mask]:
    """Mark low outliers and large regions of high ones as invalid, and clip the other high ones."""
    min_value, max_value = pixels.min(), pixels.max()
    step = max(1, int(pixels.size**0.5) // _SAMPLE_GRID_SIZE)
    sample = pixels[::step, ::step]
    sample = sample[(sample != min_value) & (sample != max_value) & ~invalid_mask[::step, ::step]]
    # NumPy has a vector sort for floats on every processor, but none for bytes.
    sample = np.sort(sample.astype(np.result_type(sample, np.float32)))
    if len(sample) < max(_MIN_SAMPLE_COUNT, pixels.size // step**2 // _MIN_SAMPLE_DIVISOR):
        return pixels, invalid_mask
    # The sample's inner quantiles span less than the scene, and rule out outliers in most frames.
    low, high = (
        float(sample[len(sample) // _TAIL_DIVISOR]),
        float(sample[-1 - len(sample) // _TAIL_DIVISOR]),
    )
    if max(low - float(min_value), float(max_value) - high) <= _OUTLIER_FACTOR * (high - low):
        return pixels, invalid_mask
    median = sample[len(sample) // 2]
    low, high = _estimate_scene_range(
        np.where(invalid_mask | (pixels == min_value) | (pixels == max_value), median, pixels)
    )
    span = high - low
    if span == 0 or max(low - float(min_value), float(max_value) - high) <= _OUTLIER_FACTOR * span:
        return pixels, invalid_mask
    values = pixels.astype(np.float64)
    invalid_mask = invalid_mask | (values < low - _OUTLIER_FACTOR * span)
    bright = (values > high + _OUTLIER_FACTOR * span) & ~invalid_mask
    _, regions, sizes, _ = cv2.connectedComponentsWithStats(bright.view(np.uint8))
    values[bright] = high + _OUTLIER_FACTOR * span
    areas = sizes[:, cv2.CC_STAT_AREA][np.asarray(regions, np.int32)]
    return values, invalid_mask | (bright & (areas > _MAX_TARGET_AREA))


def _estimate_scene_range(pixels: Pixels) -> tuple[float, float]:
    """Return the extreme values that two neighbours both reach. Optics blur any real target."""
    values = pixels if pixels.dtype in (np.uint8, np.uint16) else pixels.astype(np.float64)
    low = np.maximum(values, cv2.erode(values, _RING_KERNEL)).min()
    high = np.minimum(values, cv2.dilate(values, _RING_KERNEL)).max()
    return float(low), float(high)


def _inpaint(image: Image, invalid_mask: Mask) -> Image:
    """Interpolate the invalid pixels smoothly, in place."""
    left, top, width, height = cv2.boundingRect(invalid_mask.view(np.uint8))
    window = np.s_[max(top - 8, 0) : top + height + 8, max(left - 8, 0) : left + width + 8]
    part, window_mask = image[window], invalid_mask[window]
    known = (~window_mask).astype(np.float32)
    np.copyto(part, _interpolate_pyramid(part * known, known), where=window_mask)
    # A mean would leave a bright artefact where a small invalid region lies on an edge.
    for _ in range(2):
        np.copyto(part, cv2.medianBlur(part, 3), where=window_mask)
    return image


def _interpolate_pyramid(weighted: Image, weights: Image) -> Image:
    """Return the local mean of the valid pixels, from coarser levels where they are sparse."""
    if max(weights.shape) == 1:
        return np.divide(weighted, np.maximum(weights, 1e-30), dtype=np.float32)
    coarse = _interpolate_pyramid(
        *(np.asarray(cv2.pyrDown(array), np.float32) for array in (weighted, weights))
    )
    upsampled = cv2.resize(coarse, weights.shape[::-1], interpolation=cv2.INTER_LINEAR)
    missing_weight = np.maximum(_MIN_VALID_WEIGHT - weights, 0)
    return ((weighted + missing_weight * upsampled) / (weights + missing_weight)).astype(
        np.float32, copy=False
    )
