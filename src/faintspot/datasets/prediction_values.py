"""Interpreting the values of saved predictions as masks, probabilities or logits."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import Detections
from faintspot.core.errors import FaintspotError, FileError
from faintspot.datasets.mask_values import BINARY_THRESHOLD, find_class_targets, interleave
from faintspot.io.errors import wrap_read_errors
from faintspot.io.masks import read_masks
from faintspot.io.warnings import warn_once
from faintspot.ops.activations import apply_sigmoid
from faintspot.ops.class_scores import (
    LOGIT_THRESHOLD,
    PROBABILITY_THRESHOLD,
    exclude_ties,
    reduce_channels,
)
from faintspot.ops.components import find_components
from faintspot.ops.threshold import MapEvidence

type Scale = Literal["mask", "class", "probability", "logit", "score"]

_PROBE_COUNT = 50
_MAX_PROBED_PAGES = 200
_MAX_OVERSHOOT = 0.25
"""Bicubic resizing leaves probabilities up to this far outside 0 to 1."""
_MIN_GRADED_FRACTION = 0.2
"""In a label map, fewer pairs of adjacent non-zero pixels than this have different values."""
_MAX_BYTE, _MAX_WORD = 255, 65535
_MIN_PROBABILITY = 1e-7


@dataclass(frozen=True)
class PredictionEncoding:
    """The meaning of the values in one directory. "score" is a scale with no known threshold."""

    scale: Scale
    classes: tuple[str, ...] = ()
    full_scale: float | None = None
    """The stored value of probability 1, in the files whose dtype is of `scaled_dtype_codes`."""
    scaled_dtype_codes: str = "iu"

    @property
    def default_threshold(self) -> float | None:
        return {"probability": PROBABILITY_THRESHOLD, "logit": LOGIT_THRESHOLD}.get(self.scale)

    def decode(self, channels: NDArray[Any], path: Path) -> Detections | MapEvidence:
        """Return the detections of a mask, or else the scores. `channels` has three dimensions."""
        if np.isnan(channels.min()):
            raise FileError(path, "holds NaN, which is not a prediction")
        if self.scale == "class" and len(channels) == 1:
            return find_class_targets(channels[0], self.classes, path)
        values, is_logit = self._convert_values(channels, path), self.scale == "logit"
        try:
            scores, class_map = reduce_channels(values, len(self.classes), is_logit)
        except FaintspotError as error:
            raise FileError(path, str(error)) from None
        if self.scale != "score":
            scores = exclude_ties(scores, LOGIT_THRESHOLD if is_logit else PROBABILITY_THRESHOLD)
        classes = () if class_map is None else self.classes
        response = apply_sigmoid(scores) if is_logit else scores
        evidence = MapEvidence(response, scores, class_map=class_map, classes=classes)
        if self.scale not in ("mask", "class"):
            return evidence
        if class_map is None:
            return find_components(scores > PROBABILITY_THRESHOLD)
        return evidence.above(PROBABILITY_THRESHOLD)

    def _convert_values(self, channels: NDArray[Any], path: Path) -> NDArray[np.float32]:
        """Convert one file to the directory's scale, since files may differ in type and range."""
        values, low, peak = channels.astype(np.float32), channels.min(), channels.max()
        is_float = channels.dtype.kind == "f"
        is_unit = low >= -_MAX_OVERSHOOT and peak <= 1 + _MAX_OVERSHOOT
        if self.scale == "score":
            return values
        if low < -_MAX_OVERSHOOT or (self.scale == "logit" and is_float and not is_unit):
            return values if self.scale == "logit" else apply_sigmoid(values)
        if _is_jpeg(path):
            values /= _MAX_BYTE
        elif self.full_scale and channels.dtype.kind in self.scaled_dtype_codes:
            values /= _MAX_BYTE if channels.dtype == np.uint8 else self.full_scale
        elif not is_unit:
            is_graded = peak > BINARY_THRESHOLD and _is_graded(channels)
            values /= _get_full_scale(peak) if is_graded else values.clip(1, None)
        if self.scale != "logit":
            return values
        values = values.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
        return np.log(values / (1 - values))


class _Probe(NamedTuple):
    values: NDArray[Any]
    """The unique non-zero values of one file, in ascending order."""
    is_graded: bool
    is_jpeg: bool


def read_prediction(path: Path, max_pages: int | None = None) -> NDArray[Any]:
    """Return a file's values in three dimensions. An array's axes of length 1 are dropped."""
    if path.suffix.lower() != ".npy":
        return np.stack(list(islice(read_masks(path), max_pages)))
    with wrap_read_errors(path):
        values = np.load(path, mmap_mode="r").squeeze()
    if values.ndim not in (2, 3) or values.dtype.kind not in "buif" or not values.size:
        raise FileError(
            path, f"must hold a 2-D or 3-D real array, got {values.dtype} {values.shape}"
        )
    return np.asarray(values.reshape(-1, *values.shape[-2:])[:max_pages])


def infer_prediction_encoding(
    paths: Sequence[Path], classes: tuple[str, ...]
) -> PredictionEncoding:
    """Infer the encoding from a sample of the files. `classes` are the dataset's class names."""
    remaining = _iterate_probes(paths)
    probes = list(islice(remaining, _PROBE_COUNT))
    if len(classes) > 1 and all(probe.values.tolist() == [1] for probe in probes):
        # Only a higher class index tells a class map from a binary mask, and it may be rare.
        probes += islice((probe for probe in remaining if probe.values[-1] > 1), 1)
    if any(probe.values[0] < -_MAX_OVERSHOOT for probe in probes):
        return PredictionEncoding("logit", classes)
    if peaks := [probe.values[-1] for probe in probes if _has_fractions(probe.values)]:
        if max(peaks) <= 1 + _MAX_OVERSHOOT:
            is_mixed = any(probe.is_graded and probe.values[-1] > 2 for probe in probes)
            return PredictionEncoding("probability", classes, _MAX_BYTE if is_mixed else None)
        if np.median(peaks) > BINARY_THRESHOLD and max(peaks) <= _MAX_BYTE:
            return PredictionEncoding("probability", classes, _MAX_BYTE, "iuf")
        return PredictionEncoding("score", classes)
    lossless = [probe for probe in probes if not probe.is_jpeg]
    return _infer_integer_encoding(lossless or probes, classes, paths[0].parent)


def _infer_integer_encoding(
    probes: list[_Probe], classes: tuple[str, ...], directory: Path
) -> PredictionEncoding:
    values = {int(value) for probe in probes for value in probe.values.tolist()}
    binary_count = sum(probe.values.tolist() == [1] for probe in probes)
    saturated_count = sum(probe.values.tolist() == [_MAX_BYTE] for probe in probes)
    # A few anti-aliased masks do not turn a mixture of 0/1 and 0/255 into probabilities.
    is_mixture = binary_count and 2 * saturated_count >= len(probes) - binary_count > 0
    if values <= {1, _MAX_BYTE, _MAX_WORD} or is_mixture:
        return PredictionEncoding("mask", classes)
    if max(values - {_MAX_BYTE}) <= len(classes):
        return PredictionEncoding("class", classes)
    peak, is_graded = max(values), any(probe.is_graded for probe in probes)
    is_label_map = not is_graded and (peak <= BINARY_THRESHOLD or len(values) in (1, peak))
    if is_label_map:
        return PredictionEncoding("class" if classes and len(values) > 1 else "mask", classes)
    full_scale = _get_full_scale(peak)
    if 2 * peak < full_scale:
        warn_once(
            f"{directory}: the values are read as probabilities times {full_scale}, but the "
            f"highest is {peak}; set the threshold if they have another scale"
        )
    has_floats = any(probe.values.dtype.kind == "f" and probe.values[-1] > 1 for probe in probes)
    return PredictionEncoding("probability", classes, full_scale, "iuf" if has_floats else "iu")


def _iterate_probes(paths: Sequence[Path]) -> Iterator[_Probe]:
    for path in interleave(paths, _PROBE_COUNT):
        with suppress(FileError):  # The error is raised again when the frame is scored.
            pages = read_prediction(path, _MAX_PROBED_PAGES)
            if len(values := np.unique(pages[(pages != 0) & np.isfinite(pages)])):
                yield _Probe(values, len(values) > 1 and _is_graded(pages), _is_jpeg(path))


def _is_graded(values: NDArray[Any]) -> bool:
    """Return whether the non-zero regions vary from pixel to pixel, unlike those of a label map."""
    left, right = values[..., :-1], values[..., 1:]
    is_inside = (left != 0) & (right != 0)
    return bool((left != right)[is_inside].sum() > _MIN_GRADED_FRACTION * is_inside.sum())


def _has_fractions(values: NDArray[Any]) -> bool:
    return values.dtype.kind == "f" and bool((values != np.rint(values)).any())


def _get_full_scale(peak: float) -> int:
    return _MAX_BYTE if peak <= _MAX_BYTE else _MAX_WORD


def _is_jpeg(path: Path) -> bool:
    return path.suffix.lower() in (".jpg", ".jpeg")
