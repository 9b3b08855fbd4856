"""The structure tensor, which distinguishes edges from corners and targets."""

import cv2
import numpy as np

from faintspot.core.frame import Image


def compute_structure_eigenvalues(
    image: Image, image_sigma: float, tensor_sigma: float
) -> tuple[Image, Image]:
    """Return the larger and the smaller eigenvalue. Both sigmas are of 3 x 3 Gaussians."""
    dy, dx = (np.gradient(_smooth_image(image, image_sigma), axis=axis) for axis in (0, 1))
    yy, xy, xx = (_smooth_image(a * b, tensor_sigma) for a, b in ((dy, dy), (dy, dx), (dx, dx)))
    half_trace, half_gap = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    return half_trace + half_gap, np.maximum(half_trace - half_gap, 0)


def _smooth_image(image: Image, sigma: float) -> Image:
    return np.asarray(cv2.GaussianBlur(image, (3, 3), sigma, borderType=cv2.BORDER_REFLECT))
