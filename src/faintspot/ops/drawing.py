"""Rendering frames as 8-bit images, and drawing on them. Colour images are BGR, as in OpenCV."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from faintspot.core.frame import Pixels
from faintspot.ops.no_data import preprocess_pixels

ColourImage = NDArray[Any]
type Colour = tuple[int, int, int]

MAX_CANVAS_SIZE = 4096
"""A frame with a longer side is subsampled by an integer factor."""
BLACK, WHITE = (0, 0, 0), (255, 255, 255)
_FONT, _FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.38
_TEXT_HEIGHT = 10
_SAMPLES_PER_AXIS = 48
_CLIPPED_FRACTION = 0.005
_BLACK_LEVEL, _LEVEL_RANGE = 15, 200
_RING_RADIUS_PER_SIZE, _RING_CLEARANCE = 0.75, 7


def stretch_contrast(pixels: Pixels) -> ColourImage:
    """Return 8-bit grey levels that span the background, with headroom for brighter targets."""
    image, invalid_mask = preprocess_pixels(pixels)
    step = max(1, int(image.size**0.5) // _SAMPLES_PER_AXIS)
    sample = np.sort(image[::step, ::step], axis=None)
    clipped_count = int(len(sample) * _CLIPPED_FRACTION)
    low, high = float(sample[clipped_count]), float(sample[-1 - clipped_count])
    gain = _LEVEL_RANGE / (high - low or 1)
    grey = cv2.addWeighted(image, gain, image, 0, _BLACK_LEVEL - gain * low, dtype=cv2.CV_8U)
    if invalid_mask is not None:
        grey[invalid_mask] = 0
    return grey


def scale_full_range(pixels: Pixels) -> ColourImage:
    """Return 8-bit grey levels from the minimum of `pixels` to its maximum."""
    return cv2.convertScaleAbs(preprocess_pixels(pixels)[0], alpha=255)


def measure_text_width(text: str) -> int:
    """Return the width of `text` in pixels, as `draw_text` draws it."""
    return cv2.getTextSize(text, _FONT, _FONT_SCALE, 1)[0][0]


def draw_text(image: ColourImage, text: str, left: int, baseline: int, colour: Colour) -> None:
    cv2.putText(image, text, (left, baseline), _FONT, _FONT_SCALE, colour)


class Canvas:
    """A rendered frame to draw on in the frame's coordinates, above a footer of `footer_height`.

    With a `footer_height`, even 0, `image` is padded to an even size as video requires.
    """

    def __init__(
        self, pixels: Pixels, footer_height: int | None = None, min_width: int = 0
    ) -> None:
        self._step = -(-max(pixels.shape) // MAX_CANVAS_SIZE)
        grey = stretch_contrast(pixels[:: self._step, :: self._step])
        rows, columns = grey.shape
        if footer_height is not None:
            right, bottom = max(columns % 2, min_width - columns), footer_height + rows % 2
            grey = cv2.copyMakeBorder(grey, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=0)
        self.image: ColourImage = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
        self.scene, self.footer = self.image[:rows], self.image[rows:]

    def draw_ring(self, x: float, y: float, size: int, colour: Colour, label: str) -> None:
        """Draw a labelled ring that does not cover a target of `size` pixels."""
        column, row = round(x / self._step), round(y / self._step)
        radius = int(size * _RING_RADIUS_PER_SIZE / self._step) + _RING_CLEARANCE
        cv2.circle(self.scene, (column, row), radius + 1, BLACK, 1)
        cv2.circle(self.scene, (column, row), radius, colour, 1, cv2.LINE_AA)
        left, width = column + radius + 2, measure_text_width(label)
        if left + width > self.scene.shape[1]:
            left = column - radius - 2 - width
        baseline = max(row - radius + _TEXT_HEIGHT // 2, _TEXT_HEIGHT)
        draw_text(self.scene, label, left, baseline, colour)

    def draw_polyline(self, points: ArrayLike, colour: Colour) -> None:
        vertices = np.rint(np.array(points) / self._step).astype(np.int32)
        cv2.polylines(self.scene, [vertices], False, colour, 1, cv2.LINE_AA)
