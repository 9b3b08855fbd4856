"""Normalization and inversion of a camera's counts."""

import numpy as np

from faintspot.core.errors import UsageError
from faintspot.core.frame import Image, Pixels


def normalize_range(pixels: Pixels) -> Image:
    """Scale finite pixels to span 0 to 1, which removes gain and offset. A flat frame is all 0."""
    # The offset goes before the cast: float32 would round away a faint signal on a high pedestal.
    dtype = np.float32 if pixels.dtype.itemsize <= 2 else np.float64
    image = np.subtract(pixels, pixels.min(), dtype=dtype, order="C")
    image /= image.max() or 1
    return image.astype(np.float32, copy=False)


def is_dark(polarity: str) -> bool:
    """Return whether targets are darker than their background."""
    if polarity not in ("bright", "dark"):
        raise UsageError(f"unknown polarity {polarity!r}; the polarities are bright, dark")
    return polarity == "dark"


def invert_pixels(pixels: Pixels) -> Pixels:
    """Return `pixels` with dark and bright swapped, in the same dtype and with no overflow."""
    return -pixels if pixels.dtype.kind == "f" else ~pixels
