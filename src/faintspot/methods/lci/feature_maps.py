"""The filtered images from which candidates and features are computed."""

from dataclasses import dataclass
from functools import cache, cached_property, reduce
from operator import iadd
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import Image

FloatMap = NDArray[Any]
"""One float32 for each pixel. OpenCV's type hints do not say which dtype they return."""
SIGMAS = (1, 2, 3)
_TOP_HAT_KERNEL = np.ones((13, 13), np.uint8)
_SECOND_DIFFERENCE = np.array([-0.25, 0.5, -0.25])
_DIAGONAL = np.eye(7, dtype=np.uint8)
_LINE_KERNELS = (
    np.ones((1, 7), np.uint8),
    np.ones((7, 1), np.uint8),
    _DIAGONAL,
    _DIAGONAL[::-1].copy(),
)
_MIN_NOISE = np.float32(1e-5)
"""Well above float32 rounding error, and below one count of a 16-bit camera."""
LOCAL_WINDOW = 31


def compute_sobel(image: Image) -> tuple[FloatMap, FloatMap]:
    """Return the gradients along x and y, in intensity per pixel."""
    gradient_x = cv2.Sobel(image, cv2.CV_32F, 1, 0, scale=1 / 8)
    return gradient_x, cv2.Sobel(image, cv2.CV_32F, 0, 1, scale=1 / 8)


def compute_gradient_weight(image: Image) -> FloatMap:
    """Return the multi-scale gradient weight of Eqs. 1 to 4: 0 if smooth, towards 1 on edges.

    A Gaussian derivative is steerable, so Eq. 2 is the same at every angle and the paper's 24
    convolutions are 6 separable ones. The result is 1 - I_WOS / 12.
    """
    squares = [_compute_squared_gradient(image, sigma) for sigma in SIGMAS]
    max_square = max(*(square.max() for square in squares), _MIN_NOISE**2)
    for square in squares:
        square /= square + max_square
    weight = reduce(iadd, squares)
    weight *= 2 / len(SIGMAS)
    return weight


@cache
def _get_kernels(sigma: int) -> tuple[NDArray[np.float32], ...]:
    """Return a Gaussian that sums to 1, and its derivative with unit response to a ramp."""
    offsets = np.arange(-3 * sigma, 3 * sigma + 1)
    gaussian = np.exp(-(offsets**2) / (2 * sigma**2))
    return tuple(
        np.array(
            [gaussian / gaussian.sum(), offsets * gaussian / (offsets**2 * gaussian).sum()], "f4"
        )
    )


def _compute_squared_gradient(image: Image, sigma: int) -> FloatMap:
    smoothed, derivative = _get_kernels(sigma)
    gradient_x: FloatMap = cv2.sepFilter2D(image, cv2.CV_32F, derivative, smoothed)
    gradient_y = cv2.sepFilter2D(image, cv2.CV_32F, smoothed, derivative)
    gradient_x *= gradient_x
    return cv2.accumulateSquare(gradient_y, gradient_x)


def compute_local_mean(values: FloatMap, size: int) -> FloatMap:
    return cv2.blur(values, (size, size))


@dataclass(frozen=True, eq=False)
class FeatureMaps:
    """A frame and its lazily computed feature maps. Local means are over `LOCAL_WINDOW` pixels."""

    image: Image

    @cached_property
    def gradients(self) -> tuple[FloatMap, FloatMap]:
        return compute_sobel(self.image)

    @cached_property
    def gradient_magnitude(self) -> FloatMap:
        return cv2.magnitude(self.gradients[0], self.gradients[1])

    @cached_property
    def smoothed(self) -> FloatMap:
        return cv2.GaussianBlur(self.image, (7, 7), 1)

    @cached_property
    def high_pass(self) -> FloatMap:
        """The image minus its Gaussian blur of sigma 1."""
        return self.image - self.smoothed

    @cached_property
    def high_pass_magnitude(self) -> FloatMap:
        return np.abs(self.high_pass)

    @cached_property
    def band_pass(self) -> FloatMap:
        """The difference between blurs of sigma 1 and about 2.5."""
        return self.smoothed - compute_local_mean(compute_local_mean(self.smoothed, 5), 7)

    @cached_property
    def clutter(self) -> FloatMap:
        """The local mean of `high_pass_magnitude`."""
        return compute_local_mean(self.high_pass_magnitude, LOCAL_WINDOW) + self.noise_sigma / 4

    @cached_property
    def noise_sigma(self) -> np.float32:
        """A robust mean of `high_pass_magnitude`: the unit of intensity at any bit depth."""
        # A mean of square roots resists outliers and, unlike a median, is continuous.
        return np.float32(np.sqrt(self.high_pass_magnitude + _MIN_NOISE).mean() ** 2)

    @cached_property
    def top_hat(self) -> FloatMap:
        """The intensity above the local background."""
        return cv2.morphologyEx(self.image, cv2.MORPH_TOPHAT, _TOP_HAT_KERNEL)

    @cached_property
    def top_hat_local_mean(self) -> FloatMap:
        return compute_local_mean(self.top_hat, LOCAL_WINDOW)

    @cached_property
    def fourth_difference(self) -> FloatMap:
        """The magnitude of the mixed fourth difference: high on pixel-sharp corners and points."""
        return np.abs(
            cv2.sepFilter2D(self.image, cv2.CV_32F, _SECOND_DIFFERENCE, _SECOND_DIFFERENCE)
        )

    @cached_property
    def line_top_hat(self) -> FloatMap:
        """The image minus its highest opening by a 7 px line: about 0 on edges and ridges."""
        openings = (cv2.morphologyEx(self.image, cv2.MORPH_OPEN, line) for line in _LINE_KERNELS)
        return self.image - reduce(np.maximum, openings)

    @cached_property
    def laplacian(self) -> FloatMap:
        """The intensity above the mean of the four neighbours."""
        return cv2.Laplacian(self.image, cv2.CV_32F, scale=-0.25)

    @cached_property
    def band_pass_local_mean(self) -> FloatMap:
        return compute_local_mean(np.abs(self.band_pass), LOCAL_WINDOW)

    @cached_property
    def line_top_hat_local_mean(self) -> FloatMap:
        return compute_local_mean(self.line_top_hat, LOCAL_WINDOW)

    @cached_property
    def fourth_difference_smoothed(self) -> FloatMap:
        return compute_local_mean(self.fourth_difference, 5)

    def extract_patches(self, offsets: NDArray[np.integer], radius: int) -> NDArray[np.float32]:
        """Return square patches centred on flat `offsets`, indexed by row, column and offset."""
        rows, columns = self.image.shape
        y, x = np.divmod(offsets, columns)
        steps = np.arange(-radius, radius + 1)[:, None]
        starts = (y + steps).clip(0, rows - 1) * columns
        return self.image.take(starts[:, None] + (x + steps).clip(0, columns - 1))
