"""The trees of a format-1 model, and non-maximum suppression of its candidates."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from faintspot.core.model import Model
from faintspot.methods.motion.format1.candidates import BackgroundCandidates
from faintspot.methods.motion.format1.linker import Floats
from faintspot.ops.jit import compile_cached
from faintspot.ops.trees import Trees

_MIN_LOGIT = -4.3
_SINGLE_PIXEL_PENALTY = 3.0


@dataclass(frozen=True, eq=False)
class MotionClassifiers:
    """Boosted trees for candidates, for tracks and for each class."""

    candidates: Trees
    tracks: Trees
    mask_level: float
    """The fraction of a target's peak contrast that the pixels of its mask reach."""
    classes: dict[str, Trees]

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """Raises `KeyError` or `ValueError` if the model is damaged."""
        level = float(model.parameters["mask_level"])
        if not 0 < level < 1:
            raise ValueError(f"mask_level must lie between 0 and 1, not {level}")

        def read(name: str) -> Trees:
            return Trees.from_bytes(model.weights[f"{name}.trees"])

        classes = {name: read(f"class-{k}") for k, name in enumerate(model.classes, 1)}
        return cls(read("candidates"), read("tracks"), level, classes)


def select_candidates(candidates: BackgroundCandidates, logits: Floats) -> NDArray[np.intp]:
    """Return the indices of the candidates that exceed `_MIN_LOGIT` and are local maxima."""
    rows = np.flatnonzero(logits > _MIN_LOGIT)
    # A region of one pixel is usually a target's flank, so it ranks below the whole target.
    is_single_pixel = (candidates.boxes[rows, :2] == candidates.boxes[rows, 2:]).all(axis=1)
    rows = rows[np.argsort(_SINGLE_PIXEL_PENALTY * is_single_pixel - logits[rows], kind="stable")]
    return rows[_suppress_overlaps(candidates.peaks[rows], candidates.boxes[rows])]


@compile_cached()
def _suppress_overlaps(peaks: Any, boxes: Any) -> Any:
    keep = np.ones(len(peaks), np.bool_)
    for k in range(len(peaks)):
        for better in range(k):
            if keep[better] and (
                _is_near_box(peaks[k], boxes[better]) or _is_near_box(peaks[better], boxes[k])
            ):
                keep[k] = False
                break
    return keep


@compile_cached()
def _is_near_box(peak: Any, box: Any) -> bool:
    return box[0] - 1 <= peak[0] <= box[2] + 1 and box[1] - 1 <= peak[1] <= box[3] + 1
