"""Telling large, soft blobs such as clouds from near targets, whose outline is sharp."""

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import Detections
from faintspot.core.frame import Image

_AREA_RANGE = (100, 300)
"""In pixels. Smaller targets are soft too, from the blur of the lens."""
_EDGE_STEP_RANGE = (0.25, 0.45)
"""The change across 3 px of the outline, as a fraction of the range around the mask."""
_MARGIN = 4
_NEIGHBOURHOOD = np.ones((3, 3), np.uint8)


def measure_softness(candidates: Detections, image: Image) -> NDArray[np.float64]:
    """Return 1 for each large mask with a soft edge, falling to 0 for small or sharp ones."""
    softness = np.interp(candidates.area, _AREA_RANGE, (0, 1))
    for index in np.flatnonzero(softness).tolist():
        mask = np.pad(candidates.masks[index], _MARGIN).view(np.uint8)
        rows = np.arange(mask.shape[0]) + candidates.top[index] - _MARGIN
        columns = np.arange(mask.shape[1]) + candidates.left[index] - _MARGIN
        window = image.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
        is_outline = mask > cv2.erode(mask, _NEIGHBOURHOOD)
        step = cv2.morphologyEx(window, cv2.MORPH_GRADIENT, _NEIGHBOURHOOD)[is_outline].mean()
        softness[index] *= np.interp(step / (np.ptp(window) or 1), _EDGE_STEP_RANGE, (1, 0))
    return softness
