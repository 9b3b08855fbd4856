"""Which candidates may be hovering targets, and so are searched for again without a change."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import Mask, ScoreMap
from faintspot.methods.motion.appearance import LOCAL_FEATURES

_MIN_CLEAR_LOGIT = -1.0
MIN_CLEAR_CONTRAST = 6.0
"""In units of the noise. Compression artefacts reach high logits, but stay below this."""
_LOGIT_ABOVE_NOISE, _LOGIT_ABOVE_ARTEFACTS = -0.5, 0.5
_MIN_STATIC_CONTRAST = 1.8
"""In units of the clutter. A target at 3 times the noise has 2.7, and noise a deviation of 0.2."""
_MAX_CLUTTER = 1.2
"""In units of the noise, which alone gives 0.8. In more clutter, only the network can judge."""
_MIN_QUANTISED_CONTRAST, _STRONG_QUANTISED_CONTRAST = 4.0, 24.0
"""In units of the quantisation noise bound, which is half a count."""
_STRONG_CHANGE, _MOVING_FRACTION = 4.0, 0.6
"""The residual at the peak, relative to the temporal scale and to the contrast."""
_MIN_ISOLATION = 0.4
_MAX_SHARPNESS = 2.0
"""A bad pixel has 3."""


def find_confident(
    logits: NDArray[Any], features: NDArray[Any], is_gaussian: bool, noise: tuple[float, float]
) -> Mask:
    """Return which candidates qualify, by the network's `logits` and their `LOCAL_FEATURES`."""
    columns = dict(zip(LOCAL_FEATURES, features.T, strict=True))
    is_confident = logits > (_LOGIT_ABOVE_NOISE if is_gaussian else _LOGIT_ABOVE_ARTEFACTS)
    is_confident |= (logits > _MIN_CLEAR_LOGIT) & (columns["contrast"] > MIN_CLEAR_CONTRAST)
    if is_gaussian:
        static_contrast = columns["contrast_to_clutter"] * (1 - columns["change_fraction"])
        is_isolated = columns["isolation_middle"] > _MIN_ISOLATION
        is_isolated &= columns["clutter_to_noise"] < _MAX_CLUTTER
        is_confident |= is_isolated & (static_contrast > _MIN_STATIC_CONTRAST)
    # A strong change is followed without a hold, which would leave a trail of regions.
    is_strong = columns["change"] > _STRONG_CHANGE
    is_strong &= columns["contrast"] * noise[0] > _STRONG_QUANTISED_CONTRAST * noise[1]
    is_confident &= ~(is_strong & (columns["change_fraction"] > _MOVING_FRACTION))
    return np.asarray(is_confident & (columns["sharpness"] < _MAX_SHARPNESS))


def has_static_contrast(
    scene: ScoreMap, clutter: ScoreMap, get_min_noise: Callable[[], float]
) -> bool:
    """Return False if a crop cannot hold a hovering target. `scene` is detail minus residual."""
    contrast = np.abs(cv2.GaussianBlur(scene, (3, 3), 0))
    peaks = contrast[contrast > _MIN_STATIC_CONTRAST * clutter]
    return bool(len(peaks) and peaks.max() > _MIN_QUANTISED_CONTRAST * get_min_noise())
