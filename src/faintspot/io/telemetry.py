"""Rows of status words that camera cores such as Lepton and Boson attach to 16-bit frames."""

from pathlib import Path

import numpy as np

from faintspot.core.frame import Pixels
from faintspot.io.warnings import get_warning_subject, warn_once

_MAX_ROW_COUNT = 4
_REFERENCE_ROW_COUNT = 8
_MIN_FRAME_SIZE = 24
_MIN_OUTLIER_DISTANCE = 256
"""Counts outside the range of the reference rows."""
_MIN_WORD_STEP = 2048
"""The median difference in counts between adjacent values that no scene has."""


def replace_telemetry_rows(pixels: Pixels, source: str | Path) -> Pixels:
    """Return `pixels` with telemetry at the top or bottom replaced by the nearest image row.

    The shape is kept, so that coordinates and labels refer to the frame as stored.
    """
    if pixels.dtype not in (np.uint16, np.int16) or min(pixels.shape) < _MIN_FRAME_SIZE:
        return pixels
    for step, edge in ((1, "first"), (-1, "last")):
        if row_count := _count_telemetry_rows(pixels[::step]):
            pixels = pixels.copy()
            pixels[::step][:row_count] = pixels[::step][row_count]
            subject = get_warning_subject(source)
            warn_once(f"{subject}: ignoring telemetry in the {edge} {row_count} row(s)")
    return pixels


def _count_telemetry_rows(pixels: Pixels) -> int:
    """Count the first rows whose values are mostly outliers, and are not those of a scene."""
    reference = pixels[_MAX_ROW_COUNT : _MAX_ROW_COUNT + _REFERENCE_ROW_COUNT]
    low, high = int(reference.min()), int(reference.max())
    margin = max(high - low, _MIN_OUTLIER_DISTANCE) // 2
    rows = pixels[:_MAX_ROW_COUNT]
    if max(low - margin, 1) <= int(rows[0].min()) and int(rows[0].max()) <= high + margin:
        return 0
    is_padding = (rows == 0) & (low > 0)
    is_word = ((rows < low - margin) | (rows > high + margin)) & ~is_padding
    is_outlier_row = np.count_nonzero(is_word | is_padding, axis=1) > rows.shape[1] // 2
    row_count = int(np.logical_and.accumulate(is_outlier_row).sum())
    if not is_word[:row_count].any():
        return 0
    if is_padding[:row_count].any():
        return row_count
    steps = np.abs(np.diff(rows[:row_count].astype(np.int32)))
    return row_count if np.median(steps) > _MIN_WORD_STEP else 0
