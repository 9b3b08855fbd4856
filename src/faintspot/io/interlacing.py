"""Deinterlacing: the two fields of a frame show a moving target at two positions."""

from pathlib import Path

import cv2
import numpy as np

from faintspot.core.frame import Pixels
from faintspot.io.warnings import warn_once

_MIN_ROW_COUNT = 8
_MIN_COMB_CONTRAST = 12
"""The minimum 8-bit difference between adjacent rows of a comb."""
_MIN_COMB_SNR = 6
"""The same minimum, as a multiple of the frame's mean difference between adjacent rows."""
_COMB_HEIGHT = 5
_COMB_KERNEL = np.ones((1, 3), np.uint8)
_COMB_EVIDENCE, _LATCH_EVIDENCE = 4, 10
"""Each combed frame adds the first number and each other frame subtracts 1, until the second."""


class Deinterlacer:
    """Keeps the first field of each interlaced frame of one video.

    Frame grabbers often store interlaced frames without the flag. Those are recognised by the
    comb pattern of a moving object, and from then on every frame is deinterlaced.
    """

    def __init__(self, source: str | Path) -> None:
        self._source = source
        self._previous: Pixels | None = None
        self._evidence = 0

    def apply(self, pixels: Pixels, is_flagged: bool, first_row: int) -> Pixels:
        if len(pixels) < _MIN_ROW_COUNT:
            return pixels
        if is_flagged or self._evidence >= _LATCH_EVIDENCE:
            warn_once(f"{self._source}: is interlaced; the first field of each frame is read")
        elif pixels.dtype != np.uint8 or not self._detect_combing(pixels):
            return pixels
        return interpolate_field(pixels, first_row)

    def _detect_combing(self, pixels: Pixels) -> bool:
        previous, self._previous = self._previous, pixels.copy()
        if previous is None or previous.shape != pixels.shape:
            return False
        is_combed = _has_moving_comb(pixels, previous)
        self._evidence = max(self._evidence + (_COMB_EVIDENCE if is_combed else -1), 0)
        return is_combed


def _has_moving_comb(pixels: Pixels, previous: Pixels) -> bool:
    """Return whether 5 rows alternate somewhere, with one field changed and the other not."""
    change = cv2.absdiff(pixels, previous)
    field_change = cv2.min(change[1:-3], change[3:-1])
    cv2.subtract(field_change, change[2:-2], field_change)
    row_maxima = field_change.max(axis=1)
    if row_maxima.max() < _MIN_COMB_CONTRAST:
        return False
    mean_step = cv2.norm(pixels[:-1], pixels[1:], cv2.NORM_L1) / pixels.size
    threshold = max(_MIN_COMB_CONTRAST, _MIN_COMB_SNR * mean_step)
    rows = np.flatnonzero(row_maxima >= threshold)
    if not len(rows):
        return False
    window = [pixels[rows + offset].astype(np.int16) for offset in range(_COMB_HEIGHT)]
    deltas = np.array([window[row] - window[row + step] for row in (1, 3) for step in (-1, 1)])
    contrast = cv2.erode(np.maximum(deltas.min(axis=0), -deltas.max(axis=0)), _COMB_KERNEL)
    return bool(np.minimum(contrast, field_change[rows]).max() >= threshold)


def interpolate_field(pixels: Pixels, first_row: int) -> Pixels:
    """Replace, in place, the rows of one field by the mean of the adjacent rows of the other."""
    field = pixels[first_row::2]
    pixels[first_row + 1 : -1 : 2] = cv2.addWeighted(field[:-1], 0.5, field[1:], 0.5, 0)
    if first_row:
        pixels[0] = field[0]
    if (len(pixels) - first_row) % 2 == 0:
        pixels[-1] = field[-1]
    return pixels
