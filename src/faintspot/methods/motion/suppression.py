"""The removal of candidates that are duplicates or echoes of others."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import ScoreMap
from faintspot.methods.motion.appearance import sample_smoothed
from faintspot.methods.motion.frame_window import Neighbour
from faintspot.ops.jit import compile_cached

NEIGHBOUR_RADIUS = 30.0
_MIN_ECHO_RATIO = 6.0
_MIN_SEPARATION = 2.0
_MAX_SADDLE = 0.85
"""Two peaks of one region are one target if the image between them stays above this fraction."""


def find_echoes(
    geometry: NDArray[Any], detail: ScoreMap, neighbours: Sequence[Neighbour]
) -> NDArray[np.bool_]:
    """Return which candidates lie where another frame has a far stronger target of opposite sign.

    Temporal differencing and inter-frame compression both leave such echoes.
    """
    peaks, signs = geometry["peak_x"] + 1j * geometry["peak_y"], geometry["sign"]

    scales, shifts = np.array([n.transform for n in neighbours[:-1]], complex).T[..., None]
    points = np.rint(np.vstack([peaks, scales * peaks + shifts]))
    rows = points.imag.astype(np.intp).clip(0, detail.shape[0] - 1)
    columns = points.real.astype(np.intp).clip(0, detail.shape[1] - 1)
    own = signs * detail[rows[0], columns[0]]
    others = signs * np.array(
        [n.detail[rows[k], columns[k]] / n.gain for k, n in enumerate(neighbours[:-1], 1)]
    )
    background = np.sort(others, axis=0)[len(others) // 2]
    # A stationary target equals its background, so its own detail bounds its contrast.
    contrast = np.maximum(np.abs(own - background), own)
    return np.minimum(background, 0) - np.min(others, axis=0) > _MIN_ECHO_RATIO * contrast


@compile_cached(error_model="numpy")
def suppress_non_maxima(
    image: Any, geometry: Any, contrasts: Any, weaker: Any, stronger: Any
) -> Any:
    """Return which candidates remain, and each one's saddle and distance to stronger ones.

    Candidates are in descending order of logit, and the pairs are sorted by `weaker`.
    """
    is_kept, context = np.ones(len(geometry), np.bool_), np.zeros((len(geometry), 2))
    context[:, 1] = NEIGHBOUR_RADIUS
    for pair in range(len(weaker)):
        index, other = weaker[pair], stronger[pair]
        if other >= index or not is_kept[other]:
            continue
        own, rival = geometry[index], geometry[other]
        distance = np.hypot(own[0] - rival[0], own[1] - rival[1])
        dx, dy, sign = rival[2] - own[2], rival[3] - own[3], own[8]
        peak = lowest = sign * sample_smoothed(image, int(own[2]), int(own[3]))
        step_count = int(max(abs(dx), abs(dy)))
        for step in range(1, step_count + 1):
            x, y = own[2] + dx * step / step_count, own[3] + dy * step / step_count
            lowest = min(lowest, sign * sample_smoothed(image, round(x), round(y)))
        saddle = 1 - (peak - lowest) / max(contrasts[index], 1e-6)
        is_inside = rival[4] <= own[2] <= rival[6] and rival[5] <= own[3] <= rival[7]
        if distance < _MIN_SEPARATION or (is_inside and saddle > _MAX_SADDLE):
            is_kept[index] = False
        context[index, 0] = max(context[index, 0], saddle)
        context[index, 1] = min(context[index, 1], distance)
    return is_kept, context
