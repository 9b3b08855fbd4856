"""A review from the run page, as a dataset to train on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from faintspot.core.errors import FileError
from faintspot.core.frame import Frame
from faintspot.core.truth import Truth
from faintspot.datasets.annotations import AnnotationSet
from faintspot.datasets.dataset import Dataset, Sample
from faintspot.datasets.geometry import Annotation
from faintspot.datasets.review_table import (
    RIGHT,
    UNREVIEWED,
    WRONG,
    AnnotationType,
    ReviewTable,
    read_review_table,
)
from faintspot.io.frames import is_sequence, read_frames_at

CONTEXT_FRAME_COUNT = 30
"""Frames before and after the reviewed ones, from which a tracker builds its background."""


@dataclass
class _SourceLabels:
    """The reviewed frames of one still or sequence."""

    path: Path
    accepted: AnnotationSet
    rejected: AnnotationSet
    is_missed: dict[int, list[bool]] = field(default_factory=lambda: defaultdict(list))
    """By frame index, one flag for each row of `accepted`."""
    is_complete: dict[int, bool] = field(default_factory=dict)
    """By the index of each reviewed frame: whether it holds no target but those accepted."""


@dataclass(frozen=True)
class ReviewDataset(Dataset):
    """The labels of a review: sequences if it has verdicts on tracks, and otherwise stills.

    In each `Truth`, `targets` are the accepted and the missed targets, with `extras["missed"]`,
    and `rejected` the false alarms. Unless `complete`, the rest of the frame is unlabelled.
    """

    labels: dict[str, _SourceLabels] = field(default_factory=dict, repr=False, compare=False)

    def as_stills(self) -> ReviewDataset:
        """Return one sample per source, which yields only the reviewed frames."""
        samples = (
            Sample(source, labels.path, partial(_read_frames, labels, sorted(labels.is_complete)))
            for source, labels in self.labels.items()
        )
        return replace(self, samples=tuple(samples), sequential=False)

    def as_sequences(self) -> ReviewDataset:
        """Return one sample per contiguous frame range around the reviewed frames of a sequence.

        Stills are omitted. A review that has only stills is returned as it is.
        """
        samples = tuple(
            Sample(f"{source}:{indices.start}", labels.path, partial(_read_frames, labels, indices))
            for source, labels in self.labels.items()
            if not labels.path.exists() or is_sequence(labels.path)
            for indices in _find_frame_ranges(sorted(labels.is_complete))
        )
        return replace(self, samples=samples, sequential=True) if samples else self


def open_review(path: Path) -> ReviewDataset:
    """Open the review file at `path`. Raise `FileError` if it holds no verdict."""
    review = read_review_table(path)
    rows = review.rows[review.rows["annotation"] != AnnotationType.PASS]
    if not (labels := _group_labels(review, rows)):
        raise FileError(path, "holds no verdicts")
    class_indices = np.unique(rows["class"][rows["verdict"] == RIGHT]).tolist()
    classes = tuple(review.classes[index] for index in class_indices if index)
    dataset = ReviewDataset(path.stem, (), classes=classes, labels=labels).as_stills()
    return dataset.as_sequences() if (rows["annotation"] == AnnotationType.TRACK).any() else dataset


def _group_labels(review: ReviewTable, rows: NDArray[np.void]) -> dict[str, _SourceLabels]:
    labels_by_source: dict[str, _SourceLabels] = {}
    unreviewed_frames = set()
    names = ("source", "frame", "box", "verdict", "complete", "track", "class", "annotation")
    for row in zip(*(rows[name].tolist() for name in names), strict=True):
        source_index, frame, box, verdict, is_complete, track, class_index, annotation = row
        source, has_box = review.sources[source_index], annotation != AnnotationType.FRAME
        if has_box and verdict == UNREVIEWED:
            unreviewed_frames.add((source, frame))
        if not (verdict != UNREVIEWED if has_box else is_complete):
            continue
        if source not in labels_by_source:
            labels_by_source[source] = _SourceLabels(
                review.resolve_source(source),
                AnnotationSet(review.path),
                AnnotationSet(review.path),
            )
        labels = labels_by_source[source]
        labels.is_complete[frame] = labels.is_complete.get(frame, True) and is_complete
        if has_box and verdict == RIGHT:
            labels.accepted.add(Annotation(tuple(box), review.classes[class_index], track), frame)
            labels.is_missed[frame].append(annotation == AnnotationType.MISSED)
        elif has_box and verdict == WRONG:
            labels.rejected.add(Annotation(tuple(box), track=track), frame)
    for source, frame in unreviewed_frames:
        if source in labels_by_source and frame in labels_by_source[source].is_complete:
            labels_by_source[source].is_complete[frame] = False
    return labels_by_source


def _find_frame_ranges(indices: list[int]) -> Iterator[range]:
    """Yield the union of the intervals within `CONTEXT_FRAME_COUNT` of the sorted `indices`."""
    breaks = np.flatnonzero(np.diff(indices) > 2 * CONTEXT_FRAME_COUNT + 1) + 1
    for group in np.split(indices, breaks):
        yield range(max(group[0] - CONTEXT_FRAME_COUNT, 0), group[-1] + CONTEXT_FRAME_COUNT + 1)


def _read_frames(labels: _SourceLabels, indices: Sequence[int]) -> Iterator[tuple[Frame, Truth]]:
    unread_indices = {index for index in indices if index in labels.is_complete}
    try:
        for frame in read_frames_at(labels.path, indices):
            unread_indices.discard(frame.index)
            yield frame, _build_truth(labels, frame)
    except FileError:
        # The context after the last reviewed frame may extend past the end of the sequence.
        if unread_indices:
            raise


def _build_truth(labels: _SourceLabels, frame: Frame) -> Truth:
    truth = labels.accepted.build_truth(frame)
    extras = {"missed": np.array(labels.is_missed.get(frame.index, ()), int)}
    return replace(
        truth,
        targets=replace(truth.targets, extras=extras),
        complete=labels.is_complete.get(frame.index, False),
        rejected=labels.rejected.build_truth(frame).targets,
    )
