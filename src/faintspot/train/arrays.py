"""A dataset from frames and labels in memory."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from faintspot.core.detections import Detections
from faintspot.core.errors import UsageError
from faintspot.core.truth import Truth
from faintspot.datasets.dataset import Dataset, Sample
from faintspot.io.frames import read_frame
from faintspot.ops.components import find_components

_NAME = "arrays"


def make_dataset(pairs: Sequence[tuple[Any, Any]], is_sequence: bool) -> Dataset:
    """Return (frame, label) pairs as stills, or as the consecutive frames of one sequence."""
    frames = []
    for index, (source, label) in enumerate(pairs):
        frame = replace(read_frame(source), index=index if is_sequence else 0)
        try:
            frames.append((frame, _convert_to_truth(label, frame.shape)))
        except ValueError as error:
            raise UsageError(f"label {index}: {error}") from error
    groups = [frames] if is_sequence else [[labelled] for labelled in frames]
    samples = (
        Sample(str(i), Path(_NAME, str(i)), group.__iter__) for i, group in enumerate(groups)
    )
    classes = sorted({str(name) for _, truth in frames for name in truth.targets.label} - {""})
    return Dataset(_NAME, tuple(samples), is_sequence, tuple(classes))


def _convert_to_truth(label: Any, shape: tuple[int, int]) -> Truth:
    if isinstance(label, Truth | Detections):
        truth = label if isinstance(label, Truth) else Truth(label)
        if truth.targets.shape != shape:
            raise ValueError(f"it is for shape {truth.targets.shape}, and its frame has {shape}")
        return truth
    array = np.asarray(label, float)
    if not np.isfinite(array).all():
        raise ValueError("it holds NaN or infinity")
    if array.shape == shape or not array.size:
        return Truth(find_components(array > 0) if array.size else Detections.of(shape))
    if array.ndim != 2 or array.shape[1] not in (2, 4):
        raise ValueError(
            f"its shape must be {shape} for a mask, (N, 2) for points or (N, 4) for boxes, "
            f"got {array.shape}"
        )
    is_point = array.shape[1] == 2
    corners, sizes = array[:, :2], np.ones_like(array) if is_point else array[:, 2:]
    centres = corners + (sizes - 1) / 2
    if (sizes <= 0).any() or (centres < -0.5).any() or (centres >= np.add(shape[::-1], -0.5)).any():
        raise ValueError(f"a target is empty, or lies outside the frame of shape {shape}")
    starts = np.rint(corners).astype(int).clip(0, np.subtract(shape[::-1], 1))
    stops = np.rint(corners + sizes).astype(int).clip(starts + 1, shape[::-1])
    masks = [np.ones((height, width), bool) for width, height in stops - starts]
    (x, y), (left, top) = centres.T, starts.T
    targets = Detections.of(shape, masks, x=x, y=y, left=left, top=top, score=np.ones(len(x)))
    if is_point:
        return Truth(targets, "point")
    return Truth(targets, "box", np.hstack([corners, corners + sizes]) - 0.5)
