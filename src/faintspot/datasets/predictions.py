"""Predictions that were saved by another program, paired with a dataset's frames."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import tee
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import Detections
from faintspot.core.errors import FileError, UsageError
from faintspot.core.frame import Frame
from faintspot.core.truth import Truth
from faintspot.datasets.dataset import Dataset, Sample
from faintspot.datasets.masks import MaskPaths, pair_with_masks, resize_nearest
from faintspot.datasets.prediction_directories import find_prediction_directories
from faintspot.datasets.prediction_files import find_prediction_files
from faintspot.datasets.prediction_values import (
    PredictionEncoding,
    infer_prediction_encoding,
    read_prediction,
)
from faintspot.io.masks import read_mask
from faintspot.io.validation import format_size
from faintspot.io.warnings import warn_once
from faintspot.ops.threshold import MapEvidence


@dataclass(frozen=True)
class SavedPredictions:
    """One method's predictions for one dataset."""

    directory: Path
    files: dict[str, MaskPaths]
    """By sample name."""
    encoding: PredictionEncoding
    threshold: float | None
    """None for masks, which have no scores."""
    sequential: bool

    @classmethod
    def open(
        cls, directory: Path, dataset: Dataset, threshold: float | None = None
    ) -> SavedPredictions:
        """Index one of the directories that `find_prediction_directories` returned."""
        files = find_prediction_files(directory, dataset)
        paths = [path for sample_paths in files.values() for path in sample_paths if path]
        encoding = infer_prediction_encoding(paths, dataset.classes)
        if threshold is not None and encoding.scale in ("mask", "class"):
            raise UsageError(f"{directory} holds masks, to which no threshold applies")
        if threshold is None and encoding.scale == "score":
            raise UsageError(
                f"{directory} holds non-negative scores above 1, which are neither probabilities "
                "nor logits: set the threshold"
            )
        threshold = encoding.default_threshold if threshold is None else threshold
        return cls(directory, files, encoding, threshold, dataset.sequential)

    def read_sample(
        self, sample: Sample
    ) -> Iterator[tuple[Frame, Truth, Detections | MapEvidence]]:
        """Yield each frame with its truth, and its predicted detections or scores."""
        if not any(self.files[sample.name]):
            raise FileError(sample.path, f"has no predicted mask {sample.name} in {self.directory}")
        labelled, copies = tee(sample.frames())
        predictions = self._read_channels(sample, (frame for frame, _ in copies))
        for (path, channels), (frame, truth) in zip(predictions, labelled, strict=True):
            channels = _match_frame_shape(channels, path, frame, sample)
            yield frame, truth, self.encoding.decode(channels, path).with_frame(frame)

    def _read_channels(
        self, sample: Sample, frames: Iterator[Frame]
    ) -> Iterator[tuple[Path, NDArray[Any]]]:
        """The pages of a clip's only file are its frames. Those of any other file are classes."""
        paths = self.files[sample.name]
        if len(paths) == 1 and self.sequential and not (sample.is_still or sample.stills):
            yield from ((p, image.values[None]) for _, p, image in pair_with_masks(frames, paths))
            return
        for frame in frames:
            if frame.index >= len(paths) or not (path := paths[frame.index]):
                cause = f"has no predicted mask for frame {frame.index} in {self.directory}"
                raise FileError(frame.source, cause)
            yield path, read_prediction(path)


def open_predictions(
    path: str | PathLike[str], dataset: Dataset, threshold: float | None = None
) -> SavedPredictions:
    """Open the predictions of the one method that `path` holds for `dataset`."""
    directories = list(find_prediction_directories(Path(path), dataset).values())
    if len(directories) > 1:
        names = ", ".join(map(str, directories))
        raise UsageError(f"{path} holds the predictions of several methods; give one of {names}")
    return SavedPredictions.open(directories[0], dataset, threshold)


def _match_frame_shape(
    channels: NDArray[Any], path: Path, frame: Frame, sample: Sample
) -> NDArray[Any]:
    """Move a trailing channel axis first. Only the resize of the true mask is allowed."""
    if channels.shape[1:] == frame.shape:
        return channels
    if channels.shape[:2] == frame.shape:
        is_grey = (channels == channels[..., :1]).all()
        return np.moveaxis(channels[..., :1] if is_grey else channels, -1, 0)
    shape = channels.shape[1:]
    sizes = f"is {format_size(shape)} pixels and its frame is {format_size(frame.shape)}"
    if sample.mask is None or read_mask(sample.mask).shape != shape:
        raise FileError(path, f"{sizes}: predict at the frame's own size")
    warn_once(f"{path}: {sizes}, so it is scaled like the true mask")
    return np.stack([resize_nearest(channel, frame.shape) for channel in channels])
