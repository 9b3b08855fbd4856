"""Masks whose area follows the score, as those of a thresholded probability map do."""

from dataclasses import replace

import cv2
import numpy as np

from faintspot.core.detections import Detections
from faintspot.core.frame import Mask

SCORE_RANGE = 0.25
"""A mask's area falls linearly to `MIN_AREA` over this range below `full_mask_score`."""
MIN_AREA = 2


def shrink_masks(detections: Detections, full_mask_score: float) -> Detections:
    """Keep only the central pixels of each row that scores less than `full_mask_score`."""
    fractions = 1 - (full_mask_score - detections.score) / SCORE_RANGE
    indices = np.flatnonzero(fractions < 1).tolist()
    if not indices:
        return detections
    masks, left, top = list(detections.masks), detections.left.copy(), detections.top.copy()
    for index in indices:
        central = _select_central_pixels(masks[index], fractions[index])
        x, y, width, height = cv2.boundingRect(central.view(np.uint8))
        masks[index] = central[y : y + height, x : x + width]
        left[index] += x
        top[index] += y
    return replace(detections, masks=tuple(masks), left=left, top=top)


def _select_central_pixels(mask: Mask, fraction: float) -> Mask:
    """Return the `fraction` of `mask` nearest its centroid, as one connected component."""
    rows, columns = mask.nonzero()
    distances = np.hypot(rows - rows.mean(), columns - columns.mean())
    nearest = distances.argsort(kind="stable")[: max(round(fraction * len(rows)), MIN_AREA)]
    central = np.zeros(mask.shape, np.uint8)
    central[rows[nearest], columns[nearest]] = 1
    labels = cv2.connectedComponents(central)[1]
    return labels == labels[rows[nearest[0]], columns[nearest[0]]]
