"""A file of frames with its label source: the element from which samples are assembled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

from faintspot.core.detections import Detections
from faintspot.core.errors import FileError
from faintspot.core.frame import Frame
from faintspot.core.truth import Truth
from faintspot.datasets.dataset import Sample
from faintspot.io.frames import read_frame, read_frames
from faintspot.io.numbering import number_frames
from faintspot.io.validation import format_size

type LabelledFrames = Iterator[tuple[Frame, Truth]]

_ASPECT_RATIO_TOLERANCE = 0.01


class LabelSource(Protocol):
    def label_frames(self, frames: Iterator[Frame]) -> LabelledFrames:
        """Yield each frame of one file with its truth."""
        ...


class TargetFreeLabels:
    """The label source of footage that holds no targets."""

    def label_frames(self, frames: Iterator[Frame]) -> LabelledFrames:
        return ((frame, Truth(Detections.of(frame.shape))) for frame in frames)


@dataclass(frozen=True)
class InvalidLabels:
    """Missing or unreadable labels. The error is deferred, so that it fails one sample only."""

    error: FileError

    def label_frames(self, frames: Iterator[Frame]) -> LabelledFrames:
        raise FileError(self.error.path, self.error.cause)


class DatasetItem(NamedTuple):
    """A file in a dataset."""

    path: Path
    key: str
    """Its relative path, without the suffix or the directories that name its split or role."""
    split: str = ""
    is_clip: bool = False
    labels: LabelSource = TargetFreeLabels()
    is_numbered: bool = False
    """Whether the labels refer to this still by its frame index in its directory."""
    mask: Path | None = None
    label_directory: Path | None = None
    """For a label file, the ancestor directory that is named for labels."""

    @property
    def parent_key(self) -> str:
        return self.key.rpartition("/")[0]

    def read_frames(self) -> LabelledFrames:
        frames = read_frames(self.path) if self.is_clip else map(read_frame, [self.path])
        return self.labels.label_frames(frames)

    def read_still(self) -> tuple[Frame, Truth]:
        (pair,) = self.read_frames()
        return pair

    def with_error(self, cause: str, path: Path | None = None) -> DatasetItem:
        """Return a copy that raises `FileError` for `path` (by default its own) when read."""
        return self._replace(labels=InvalidLabels(FileError(path or self.path, cause)))

    def to_sample(self) -> Sample:
        is_still = not self.is_clip
        return Sample(self.key, self.path, self.read_frames, mask=self.mask, is_still=is_still)


def create_missing_item(list_path: Path, name: str, split: str = "") -> DatasetItem:
    """Return a failing item for a file `name` that `list_path` refers to and does not exist."""
    item = DatasetItem(list_path.parent / name, name, split)
    return item.with_error(f"names {name}, and there is no such image or clip", list_path)


def create_sequence_sample(name: str, stills: Sequence[DatasetItem]) -> Sample:
    directory = stills[0].path.parent
    paths = tuple(still.path for still in stills)
    return Sample(name, directory, partial(_read_sequence, directory, tuple(stills)), paths)


def has_same_aspect_ratio(shape: tuple[int, ...], other: tuple[int, ...]) -> bool:
    return abs(shape[0] * other[1] / (shape[1] * other[0]) - 1) <= _ASPECT_RATIO_TOLERANCE


def check_aspect_ratio(label_path: Path, label_shape: tuple[int, ...], frame: Frame) -> None:
    """Raise `FileError` unless labels for `label_shape` can be scaled uniformly to `frame`."""
    if not has_same_aspect_ratio(label_shape, frame.shape):
        raise FileError(
            label_path,
            f"is for {format_size(label_shape)} pixels, "
            f"and {frame.source} has {format_size(frame.shape)}",
        )


def _read_sequence(directory: Path, stills: tuple[DatasetItem, ...]) -> LabelledFrames:
    labels = stills[0].labels
    if isinstance(labels, InvalidLabels) and all(still.labels == labels for still in stills):
        return labels.label_frames(iter(()))
    return number_frames(directory, ((still.path, still.read_still) for still in stills))
