"""Sub-pixel positions."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import Detections
from faintspot.core.frame import Image

_NEIGHBOURHOOD = np.ones((3, 3), np.uint8)
_MIN_WINDOW_EXPONENT = 4


def refine_centroids(detections: Detections, image: Image) -> Detections:
    """Move each position to the intensity centroid above the mean level around its mask.

    Subtracting that level makes the weights approach zero at the mask's edge, so the position
    hardly depends on which edge pixels the mask includes.
    """
    if not len(detections):
        return detections
    x, y = detections.x.copy(), detections.y.copy()
    # Masks of similar size are processed together, in windows with a margin of at least 1 pixel.
    sizes = np.maximum(detections.width, detections.height) + 2
    exponents = np.maximum(np.ceil(np.log2(sizes)), _MIN_WINDOW_EXPONENT)
    for exponent in set(exponents.tolist()):
        indices = np.flatnonzero(exponents == exponent)
        weights, rows, columns = _compute_weights(detections, indices, image)
        row_sums, column_sums = weights.sum(axis=2, dtype=float), weights.sum(axis=1, dtype=float)
        totals = row_sums.sum(axis=1)
        valid = totals > 0
        x[indices[valid]] = np.vecdot(column_sums, columns)[valid] / totals[valid]
        y[indices[valid]] = np.vecdot(row_sums, rows)[valid] / totals[valid]
    return replace(detections, x=x, y=y)


def _compute_weights(
    detections: Detections, indices: NDArray[np.intp], image: Image
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return a window of weights for each of `indices`, with the windows' rows and columns."""
    masks = [detections.masks[index] for index in indices.tolist()]
    height, width = (max(sizes) + 2 for sizes in zip(*(mask.shape for mask in masks), strict=True))
    inside = np.zeros((len(masks), height, width), bool)
    for window, mask in zip(inside, masks, strict=True):
        window[1 : 1 + mask.shape[0], 1 : 1 + mask.shape[1]] = mask
    rows = detections.top[indices, None] + np.arange(-1, height - 1)
    columns = detections.left[indices, None] + np.arange(-1, width - 1)
    image_rows, image_columns = (
        rows.clip(0, image.shape[0] - 1),
        columns.clip(0, image.shape[1] - 1),
    )
    windows = image.take(image_rows[:, :, None] * image.shape[1] + image_columns[:, None, :])
    # The margins keep the windows apart, so one call dilates the whole stack.
    dilated = cv2.dilate(inside.view(np.uint8).reshape(-1, width), _NEIGHBOURHOOD)
    support = dilated.view(bool).reshape(inside.shape)
    support &= (rows == image_rows)[:, :, None] & (columns == image_columns)[:, None, :]
    border = support & ~inside
    levels = (windows * border).sum(axis=(1, 2), dtype=float) / border.sum(axis=(1, 2)).clip(1)
    return (
        np.maximum(windows - levels.astype(np.float32)[:, None, None], 0) * support,
        rows,
        columns,
    )
