"""From an image to scored targets: one pass over all of it, and a second over uncertain targets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import Detections
from faintspot.core.frame import Image, Pixels, ScoreMap
from faintspot.core.model import Model
from faintspot.methods.cascade.networks import Networks
from faintspot.methods.cascade.patches import BLOCK, CELL
from faintspot.methods.cascade.softness import measure_softness
from faintspot.ops.activations import apply_sigmoid
from faintspot.ops.centroids import refine_centroids
from faintspot.ops.components import find_components
from faintspot.ops.runtime import Runtime
from faintspot.ops.windows import crop_square

type PixelIndices = tuple[NDArray[np.intp], NDArray[np.intp]]
"""The rows and the columns of a target's pixels."""

_UNCERTAIN_LOGITS = (0.0, 4.5)
_SECOND_PASS_SIZE = 4 * BLOCK
_HOT_PIXEL_LOGIT = -1
_MIN_BLUR_RATIO = 0.15


@dataclass(frozen=True)
class Cascade:
    """Finds every candidate, each with a score from 0 to 1 and a mask that no threshold changes."""

    networks: Networks
    soft_blob_penalty: float = 0
    """Subtracted from the logits of large masks with a soft edge, most of which are clouds."""
    reflects_border: bool = False
    """Whether the second pass mirrors the frame outwards. The networks distrust their border."""

    def __call__(self, image: Image) -> Detections:
        below, right = (-length % BLOCK for length in image.shape)
        padded: Pixels = cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_REFLECT)
        if (output := self.networks.infer(padded, image.shape)) is None:
            return Detections.of(image.shape)
        candidates = find_components(output.mask)
        pixels = _get_pixel_indices(candidates)
        logits = np.array([_pool_logits(output.logits[y // CELL, x // CELL]) for y, x in pixels])
        if output.is_refined:
            self._rescore_uncertain(padded, candidates, pixels, logits)
        if self.soft_blob_penalty:
            logits -= self.soft_blob_penalty * measure_softness(candidates, image)
        is_hot = [len(x) == 1 and _is_unblurred(image, y[0], x[0]) for y, x in pixels]
        logits[is_hot] = logits[is_hot].clip(max=_HOT_PIXEL_LOGIT)
        return refine_centroids(replace(candidates, score=apply_sigmoid(logits)), image)

    def _rescore_uncertain(
        self, image: Image, candidates: Detections, pixels: list[PixelIndices], logits: NDArray
    ) -> None:
        """Average uncertain logits with those of the transposed image, whose errors differ."""
        low, high = _UNCERTAIN_LOGITS
        uncertain = np.flatnonzero((logits > low) & (logits < high)).tolist()
        margin = BLOCK // 2 if self.reflects_border and uncertain else 0
        if margin:
            image = np.pad(image, margin, "symmetric")
        # With many, one pass over the whole frame is cheaper, and that bounds the time.
        is_crowded = len(uncertain) * _SECOND_PASS_SIZE**2 > image.size
        size = max(image.shape) if is_crowded else _SECOND_PASS_SIZE
        for rows in [uncertain] if is_crowded else [[row] for row in uncertain]:
            centre = candidates.x[rows[0]] + margin, candidates.y[rows[0]] + margin
            window, left, top = crop_square(image, *centre, size)
            rescored = self._score_transposed(
                window, left - margin, top - margin, [pixels[row] for row in rows]
            )
            logits[rows] = (logits[rows] + rescored) / 2

    def _score_transposed(
        self, window: Image, left: int, top: int, pixels: Sequence[PixelIndices]
    ) -> list[float]:
        height, width = window.shape
        cells = [
            ((x - left).clip(0, width - 1) // CELL, (y - top).clip(0, height - 1) // CELL)
            for y, x in pixels
        ]
        seeds = np.zeros((width // CELL, height // CELL), np.float32)
        for indices in cells:
            seeds[indices] = 1
        output = self.networks.infer(cv2.transpose(window), (width, height), seeds)
        assert output is not None
        return [_pool_logits(output.logits[indices]) for indices in cells]


def build(model: Model, runtime: Runtime) -> Callable[[Image], Detections]:
    names = ["scout.onnx", "refiner.onnx", *model.weights.keys() & {"decoder.onnx"}]
    networks = Networks(*(runtime.load_graph(model.weights[name]) for name in names))
    return Cascade(networks, **model.parameters)


def _pool_logits(logits: ScoreMap) -> float:
    """Average the mean and the maximum: the mean alone penalises a large target for its edge."""
    return float(logits.sum() / len(logits) + logits.max()) / 2


def _is_unblurred(image: Image, row: int, column: int) -> bool:
    """A lens brightens a point's 4-neighbours more than its diagonal ones. A hot pixel does not."""
    window = cv2.getRectSubPix(image, (3, 3), (float(column), float(row))).ravel()
    adjacent, diagonal = window[1::2].mean(), window[[0, 2, 6, 8]].mean()
    return bool(adjacent - diagonal < _MIN_BLUR_RATIO * (window[4] - adjacent))


def _get_pixel_indices(detections: Detections) -> list[PixelIndices]:
    indices = (mask.nonzero() for mask in detections.masks)
    boxes = zip(indices, detections.top.tolist(), detections.left.tolist(), strict=True)
    return [(rows + top, columns + left) for (rows, columns), top, left in boxes]
