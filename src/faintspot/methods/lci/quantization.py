"""Rejecting rounding steps and compression blocks in a frame whose noise a codec has removed.

Every feature is invariant to gain, so one block of a few grey levels on an otherwise constant sky
looks like a target of very high SNR.
"""

import numpy as np

from faintspot.core.detections import Detections
from faintspot.core.frame import Image
from faintspot.methods.lci.feature_maps import FeatureMaps

MIN_HEIGHT_STEPS = 8.5
"""In such a frame, a target's top-hat must exceed this many quantisation steps."""
_MIN_FLAT_FRACTION = 0.7
"""Of pixels that equal their neighbour. Rounded noise of 0.3 steps gives about this."""
_MIN_LEVEL_GAPS = 3
_MIN_STEP_EDGES = 200
"""With fewer one-step gaps between levels or pixels, a frame may be a noise-free drawing."""
_STEP_TOLERANCE = 1.05
_ROW_STRIDE = 4


def drop_quantization_artefacts(detections: Detections, maps: FeatureMaps) -> Detections:
    if not (step := estimate_quantization_step(maps.image)):
        return detections
    heights = [
        maps.top_hat[top : top + mask.shape[0], left : left + mask.shape[1]][mask].max()
        for left, top, mask in zip(detections.left, detections.top, detections.masks, strict=True)
    ]
    return detections[np.greater(heights, MIN_HEIGHT_STEPS * step)]


def estimate_quantization_step(image: Image) -> float:
    """Return the gap between the grey levels of a mostly flat `image`, or 0 for any other."""
    rows = image[::_ROW_STRIDE]
    if np.count_nonzero(rows[:, 1:] == rows[:, :-1]) < _MIN_FLAT_FRACTION * rows.size:
        return 0
    gaps = np.diff(np.unique(image))
    step = float(gaps.min(initial=1))
    max_gap = _STEP_TOLERANCE * step
    if np.count_nonzero(gaps < max_gap) < _MIN_LEVEL_GAPS:
        return 0
    differences = (np.abs(np.diff(image, axis=axis)) for axis in (0, 1))
    edge_count = sum(np.count_nonzero((d > 0) & (d < max_gap)) for d in differences)
    return step if edge_count >= _MIN_STEP_EDGES else 0
