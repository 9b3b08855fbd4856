"""Writing images and masks."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from faintspot.core.detections import Detections
from faintspot.core.frame import Pixels
from faintspot.io.atomic import write_atomically

_ENCODER_PARAMETERS = {
    ".png": [cv2.IMWRITE_PNG_STRATEGY, cv2.IMWRITE_PNG_STRATEGY_RLE],
    ".jpg": [
        *(cv2.IMWRITE_JPEG_QUALITY, 90),
        *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
    ],
}
_UNCLASSIFIED_VALUE = 255


def write_image(path: Path, image: Pixels) -> None:
    """Write `image` as PNG or JPEG, according to the suffix of `path`."""
    _, content = cv2.imencode(path.suffix, image, _ENCODER_PARAMETERS[path.suffix])
    with write_atomically(path) as temporary:
        temporary.write_bytes(content.data)


def write_mask(path: Path, detections: Detections, classes: Sequence[str] = ()) -> None:
    """Write a mask in which a target has its class number from 1, or 255 if it has no class."""
    numbers = {name: number for number, name in enumerate(classes, 1)}
    values = [numbers.get(label, _UNCLASSIFIED_VALUE) for label in detections.label.tolist()]
    write_image(path, detections.paint(np.array(values, np.uint8)))
