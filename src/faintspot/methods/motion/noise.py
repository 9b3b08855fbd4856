"""The pixel noise of one frame, including its fixed pattern."""

import numpy as np

from faintspot.core.frame import Image
from faintspot.methods.motion.median import get_median

_MIN_STEP = 2e-5
_NOISELESS_SIGMA = 2e-3
_SAMPLE_COUNT = 12_000
_FILTER_GAIN = 6 * 0.78
"""The clipped mean absolute response of a second difference on both axes to unit noise."""


def estimate_noise(image: Image) -> tuple[float, float]:
    """Return the standard deviation of the noise, and its lower bound from quantisation."""
    stride = max(1, image.size // _SAMPLE_COUNT)
    curvature = image[:-2:stride] - 2 * image[1:-1:stride] + image[2::stride]
    responses = np.abs(np.diff(curvature, 2)).ravel()
    steps = np.abs(np.diff(image[::stride]))
    # Saturated and blanked areas carry no information about the noise.
    responses, steps = responses[responses > _MIN_STEP], steps[steps > _MIN_STEP]
    # An image that is flat almost everywhere is synthetic, and its steps are its targets.
    if len(responses) <= 0.1 * curvature.size or not len(steps):
        return _NOISELESS_SIGMA, _NOISELESS_SIGMA
    min_sigma = 0.5 * float(steps.min())
    # A median alone would be quantised to whole counts.
    mean_response = float(np.minimum(responses, 3 * np.float32(get_median(responses))).mean())
    return max(mean_response / _FILTER_GAIN, min_sigma), min_sigma
