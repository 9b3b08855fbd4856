"""Labelled clips, reduced to the arrays that training needs: candidates and label boxes."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import Detections
from faintspot.core.sequences import DEFAULT_MAX_GAP
from faintspot.core.truth import Truth
from faintspot.methods.motion.candidates import CandidateStream, FrameCandidates
from faintspot.methods.motion.class_inputs import crop_patch
from faintspot.methods.motion.row_masks import compute_candidate_mask
from faintspot.metrics.counts import Counts
from faintspot.metrics.matching import MISSED, Matcher
from faintspot.ops.similarity import Points, Similarity
from faintspot.tracking.clock import SequenceClock
from faintspot.train.motion.augmentation import Clip

MASK_LEVELS = (0.1, 0.15, 0.2, 0.24, 0.28, 0.33, 0.4, 0.5, 0.6)
ROLES = ("targets", "rejected", "ignored")
_MASK_FIT_STRIDE = 5
_POINT_MASK = np.ones((1, 1), bool)
_FRAME_DTYPE = np.dtype(
    [
        *(("elapsed", float), ("is_repeat", bool), ("scale", complex), ("shift", complex)),
        *(("searched_fraction", float), ("candidate_count", int)),
        *(("is_complete", bool), ("has_points", bool)),
    ]
)
_LABEL_DTYPE = np.dtype(
    [("frame", int), ("role", int), ("box", float, 4), ("track", int), ("class_index", int)]
)
_STORED_PATCH_SIZE = 41
"""Larger than the class network's input, so that training can reduce and shift a patch."""
_PATCH_DTYPE = np.dtype([("row", int), ("pixels", np.float16, (_STORED_PATCH_SIZE,) * 2)])
_PATCH_MARGIN = 3.0


@dataclass(frozen=True, eq=False)
class ClipRecord:
    """One clip, as arrays only, so that a checkpoint can hold it."""

    shape: NDArray[np.int64]
    frames: NDArray[Any]
    geometry: NDArray[Any]
    features: NDArray[np.float32]
    labels: NDArray[Any]
    """Boxes as left, top, right and bottom edges; `role` indexes `ROLES`."""
    class_names: NDArray[np.str_]
    mask_counts: NDArray[np.float64]
    """For each of `MASK_LEVELS`, the `Counts` of the candidates' masks against labelled masks."""
    patches: NDArray[Any]
    """The pixels around the candidates on labelled targets; `row` indexes `geometry`."""

    @property
    def frame_shape(self) -> tuple[int, int]:
        return int(self.shape[0]), int(self.shape[1])

    def iterate_candidates(self) -> Iterator[FrameCandidates]:
        stop = 0
        for elapsed, is_repeat, scale, shift, fraction, count, *_ in self.frames.tolist():
            rows = slice(stop, stop := stop + count)
            camera = Similarity(scale, shift)
            yield FrameCandidates(
                elapsed, is_repeat, camera, self.geometry[rows], self.features[rows], None, fraction
            )

    def split(self) -> tuple[ClipRecord, ClipRecord]:
        """Return the first and the second half of the frames."""
        middle = len(self.frames) // 2
        columns = {"frames": np.split(self.frames, [middle])}
        for name in ("geometry", "features"):
            count = self.frames["candidate_count"][:middle].sum()
            columns[name] = np.split(getattr(self, name), [count])
        columns["labels"] = np.split(self.labels.copy(), [np.sum(self.labels["frame"] < middle)])
        columns["labels"][1]["frame"] -= middle
        columns["patches"] = np.split(self.patches.copy(), [np.sum(self.patches["row"] < count)])
        columns["patches"][1]["row"] -= count
        first, second = ({name: parts[k] for name, parts in columns.items()} for k in range(2))
        return replace(self, **first), replace(self, **second)

    @cached_property
    def frame_labels(self) -> list[NDArray[Any]]:
        bounds = self.labels["frame"].searchsorted(np.arange(1, len(self.frames)))
        return np.split(self.labels, bounds)

    @cached_property
    def truths(self) -> list[Truth]:
        """Each frame's labels as boxes or points."""
        truths = []
        for frame, labels in zip(self.frames, self.frame_labels, strict=True):
            parts = [labels[labels["role"] == role] for role in range(len(ROLES))]
            targets, rejected, ignored = (
                self._make_boxes(part) if len(part) or not role else None
                for role, part in enumerate(parts)
            )
            assert targets is not None
            boxes = None if frame["has_points"] else parts[0]["box"]
            is_complete = bool(frame["is_complete"])
            kind: Any = "point" if frame["has_points"] else "box"
            truths.append(Truth(targets, kind, boxes, is_complete, rejected, ignored))
        return truths

    def _make_boxes(self, labels: NDArray[Any]) -> Detections:
        boxes = labels["box"]
        x, y = (boxes[:, :2] + boxes[:, 2:]).T / 2
        edges = (
            np.rint(boxes + 0.5).astype(int).clip(0, np.tile(self.shape[::-1], 2) - [1, 1, 0, 0])
        )
        sizes = (edges[:, 2:] - edges[:, :2]).clip(1)
        masks = [np.broadcast_to(True, (height, width)) for width, height in sizes.tolist()]
        columns = {"left": edges[:, 0], "top": edges[:, 1], "track": labels["track"]}
        names = self.class_names[labels["class_index"]]
        return Detections.of(self.frame_shape, masks, x=x, y=y, score=x * 0, label=names, **columns)


def make_points(shape: tuple[int, int], positions: Points, **columns: Any) -> Detections:
    """Return one-pixel detections at `positions`."""
    x, y = positions.real.clip(0, shape[1] - 1), positions.imag.clip(0, shape[0] - 1)
    masks = [_POINT_MASK] * len(x)
    return Detections.of(shape, masks, x=x, y=y, left=np.rint(x), top=np.rint(y), **columns)


def record_clip(
    clip: Clip, stream: CandidateStream, fit_masks: bool, keep_patches: bool
) -> ClipRecord:
    """Run `stream` on `clip`, up to its end or its first interruption."""
    truths: list[Truth] = []
    frames, geometry, features, patches, row_count = [], [], [], [], 0
    mask_counts = [Counts()] * len(MASK_LEVELS)
    for index, candidates in enumerate(_detect_candidates(clip, stream, truths)):
        truth, count = truths[index], len(candidates.geometry)
        state = candidates.elapsed, candidates.is_repeat, *candidates.camera
        label_state = truth.complete, truth.kind == "point"
        frames.append((*state, candidates.searched_fraction, count, *label_state))
        geometry.append(candidates.geometry)
        features.append(candidates.features)
        for row in _find_labelled_rows(candidates, truth.targets) if keep_patches else ():
            patch = crop_patch(candidates, row, _STORED_PATCH_SIZE)
            patches.append((row_count + row, (patch - np.median(patch)).astype(np.float16)))
        row_count += count
        if fit_masks and truth.kind == "mask" and count and index % _MASK_FIT_STRIDE == 0:
            pairs = zip(mask_counts, _score_mask_levels(candidates, truth), strict=True)
            mask_counts = [total + counts for total, counts in pairs]
    return ClipRecord(
        np.array(truths[0].targets.shape),
        np.array(frames, _FRAME_DTYPE),
        np.concatenate(geometry),
        np.concatenate(features),
        *_tabulate_labels(truths),
        np.array([astuple(counts) for counts in mask_counts], float),
        np.array(patches, _PATCH_DTYPE),
    )


def find_contained(points: Points, boxes: NDArray[np.float64]) -> tuple[NDArray[np.intp], ...]:
    """Return the index pairs of `points` inside `boxes` (left, top, right, bottom)."""
    x, y, (left, top, right, bottom) = points.real[:, None], points.imag[:, None], boxes.T
    return np.nonzero((left <= x) & (x <= right) & (top <= y) & (y <= bottom))


def _find_labelled_rows(candidates: FrameCandidates, targets: Detections) -> list[int]:
    boxes = targets.xyxy + _PATCH_MARGIN * np.array([-1, -1, 1, 1])
    return np.unique(find_contained(candidates.positions, boxes)[0]).tolist()


def _detect_candidates(
    clip: Clip, stream: CandidateStream, truths: list[Truth]
) -> Iterator[FrameCandidates]:
    clock = SequenceClock(DEFAULT_MAX_GAP)
    for frame, truth in clip:
        elapsed = clock.advance(frame)
        if elapsed is None and truths:
            break
        truths.append(truth)
        yield from stream.update(frame, elapsed or 1.0)
    yield from stream.flush()


def _tabulate_labels(truths: list[Truth]) -> tuple[NDArray[Any], NDArray[np.str_]]:
    rows, class_indices = [], {"": 0}
    for index, truth in enumerate(truths):
        for role, name in enumerate(ROLES):
            if not (part := getattr(truth, name)):
                continue
            corners = np.column_stack([part.left, part.top]) - 0.5
            boxes = np.hstack([corners, corners + np.column_stack([part.width, part.height])])
            if name == "targets" and truth.boxes is not None:
                boxes = truth.boxes.reshape(-1, 4)
            for box, track, label in zip(boxes, part.track, part.label.tolist(), strict=True):
                rows.append(
                    (index, role, box, track, class_indices.setdefault(label, len(class_indices)))
                )
    return np.array(rows, _LABEL_DTYPE), np.array(list(class_indices))


def _score_mask_levels(candidates: FrameCandidates, truth: Truth) -> Iterator[Counts]:
    shape, positions = truth.targets.shape, candidates.positions
    hits = Matcher(truth, "box")(
        make_points(shape, positions, score=candidates.features[:, 0])
    ).hit_by
    hits, matcher = hits[hits != MISSED], Matcher(truth, "mwirstd")
    for level in MASK_LEVELS:
        results = [compute_candidate_mask(candidates, index, level) for index in hits]
        lefts, tops, masks = (
            [r[0] for r in results],
            [r[1] for r in results],
            [r[2] for r in results],
        )
        columns = {"x": positions[hits].real, "y": positions[hits].imag, "left": lefts, "top": tops}
        yield matcher(Detections.of(shape, masks, score=np.ones(len(hits)), **columns)).counts
