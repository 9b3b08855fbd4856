"""The ground truth of one frame."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import Detections


@dataclass(frozen=True, eq=False)
class Truth:
    """The labelled targets of one frame, with their classes and track IDs where known.

    Parameters
    ----------
    targets
        One row per target. The mask of a box is the pixels that it covers, and the mask of a
        point is the nearest pixel.
    kind
        The geometry of the labels: "mask", "box" or "point".
    boxes
        For box labels, the exact left, top, right and bottom edges of each target, in pixels, in
        the coordinates of `targets.x` and `targets.y`.
    complete
        False if only some detections were reviewed, so that the rest of the frame is unlabelled.
    rejected
        Detections that a reviewer marked as false alarms.
    ignored
        Regions that are neither target nor background, one row each: COCO `iscrowd`, Pascal VOC
        `difficult`, void mask pixels, and MOTChallenge rows flagged 0. They are not counted as
        targets, and a detection in one is not a false alarm. None if there are none.
    """

    targets: Detections
    kind: Literal["mask", "box", "point"] = "mask"
    boxes: NDArray[np.float64] | None = None
    complete: bool = True
    rejected: Detections | None = None
    ignored: Detections | None = None
