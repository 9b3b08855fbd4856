"""The signal-to-clutter ratio of targets, in a frame and in a method's score map."""

from dataclasses import dataclass
from math import inf, nan

import numpy as np

from faintspot.core.detections import Detections
from faintspot.core.frame import Pixels

CLUTTER_MARGIN = 20
"""In pixels. A target's clutter is its box grown by this margin, without any true target."""


@dataclass(frozen=True)
class Contrast:
    """A target's absolute mean difference from its clutter, and the clutter's deviation."""

    signal: float
    clutter: float

    @property
    def ratio(self) -> float:
        """The signal-to-clutter ratio."""
        return _compute_ratio(self.signal, self.clutter)


def measure_contrasts(pixels: Pixels, targets: Detections) -> list[Contrast]:
    """Return the contrast of each target, bright or dark. Non-finite pixels are excluded."""
    target_mask = targets.mask()
    contrasts = []
    for left, top, mask in zip(targets.left, targets.top, targets.masks, strict=True):
        bottom, right = top + mask.shape[0], left + mask.shape[1]
        window = np.s_[
            max(top - CLUTTER_MARGIN, 0) : bottom + CLUTTER_MARGIN,
            max(left - CLUTTER_MARGIN, 0) : right + CLUTTER_MARGIN,
        ]
        target = _select_finite(pixels[top:bottom, left:right][mask])
        clutter = _select_finite(pixels[window][~target_mask[window]])
        if len(target) and len(clutter):
            signal = float(abs(target.mean() - clutter.mean()))
            contrasts.append(Contrast(signal, float(clutter.std())))
        else:
            contrasts.append(Contrast(nan, nan))
    return contrasts


def measure_enhancement(
    pixels: Pixels, score_map: Pixels, targets: Detections
) -> list[tuple[float, float]]:
    """Return each target's signal-to-clutter gain (SCRG) and background suppression factor (BSF).

    BSF is computed as if the frame and the map each spanned 0 to 1, so that it does not depend on
    the map's scale.
    """
    frame_range, map_range = _compute_range(pixels), _compute_range(score_map)
    return [
        (
            _compute_ratio(output.ratio, original.ratio),
            _compute_ratio(original.clutter / frame_range, output.clutter / map_range),
        )
        for original, output in zip(
            measure_contrasts(pixels, targets), measure_contrasts(score_map, targets), strict=True
        )
        if original.signal > 0 and original.clutter > 0 and output.clutter >= 0
    ]


def _select_finite(values: Pixels) -> Pixels:
    return values[np.isfinite(values)].astype(np.float64)


def _compute_range(pixels: Pixels) -> float:
    """Return the peak-to-peak range of the finite pixels, or 1 if that is 0."""
    finite = pixels[np.isfinite(pixels)] if pixels.dtype.kind == "f" else pixels
    return (float(finite.max()) - float(finite.min()) if finite.size else 0) or 1


def _compute_ratio(numerator: float, denominator: float) -> float:
    """Divide, with 0 / 0 = 0: a target that the map has erased has a gain of 0."""
    return numerator / denominator if denominator else inf if numerator else 0.0
