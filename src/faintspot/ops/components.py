"""Connected-component labelling of a mask."""

import cv2
import numpy as np

from faintspot.core.detections import Detections
from faintspot.core.frame import Mask, ScoreMap


def find_components(mask: Mask, scores: ScoreMap | None = None) -> Detections:
    """Return one row for each 8-connected component, in the raster order of their first pixels.

    The position is the component's centroid. The score is the maximum of `scores` on it, or 1.
    """
    mask_bytes = np.ascontiguousarray(mask).view(np.uint8)
    x, y, width, height = cv2.boundingRect(mask_bytes)
    if not width:
        return Detections.of(mask.shape)
    crop = mask_bytes[y : y + height, x : x + width]
    label_count, labels = cv2.connectedComponents(crop)
    # Targets are sparse, so reducing over their pixels is much faster than OpenCV's statistics.
    indices = np.flatnonzero(crop.view(bool))
    indices = indices[labels.take(indices).argsort(kind="stable")]
    bounds = labels.take(indices).searchsorted(np.arange(1, label_count + 1))
    starts, area = bounds[:-1], bounds[1:] - bounds[:-1]
    rows, columns = np.divmod(indices, width)
    top, left = rows[starts], np.minimum.reduceat(columns, starts)
    bottom, right = np.maximum.reduceat(rows, starts), np.maximum.reduceat(columns, starts)
    rows, columns = rows + y, columns + x
    peaks = np.ones(label_count - 1)
    if scores is not None:
        peaks = np.maximum.reduceat(scores[rows, columns], starts)
    order = indices[starts].argsort()
    boxes = np.array([top, bottom + 1, left, right + 1, np.arange(1, label_count)]).T[order]
    return Detections.of(
        mask.shape,
        [labels[y0:y1, x0:x1] == label for y0, y1, x0, x1, label in boxes.tolist()],
        x=(np.add.reduceat(columns, starts) / area)[order],
        y=(np.add.reduceat(rows, starts) / area)[order],
        left=left[order] + x,
        top=top[order] + y,
        score=peaks[order],
    )
