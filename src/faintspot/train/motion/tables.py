"""The training rows of a clip: its candidates, linked as in inference, with their labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import Detections
from faintspot.core.sequences import LinkLimits
from faintspot.methods.motion.row_selection import RowSelector
from faintspot.methods.motion.track_stream import ROW_FEATURES, FrameRows, TrackStream
from faintspot.ops.activations import apply_sigmoid
from faintspot.ops.assignment import assign_greedily
from faintspot.train.motion.corpus import ClipPlan
from faintspot.train.motion.records import ROLES, ClipRecord, find_contained, make_points
from faintspot.train.validation import Curve, sweep_thresholds

BACKGROUND, UNLABELLED = -1, -2
"""Values of `ClipTable.assignments` other than a label's index."""
_BOX_MARGIN = 2.0
_POINT_MARGIN = 3.0
_STRENGTH_COLUMN = ROW_FEATURES.index("logit_sum")


@dataclass(frozen=True, eq=False)
class ClipTable:
    plan: ClipPlan
    record: ClipRecord
    frames: list[FrameRows]
    features: NDArray[np.float32]
    tracks: NDArray[np.int64]
    assignments: NDArray[np.intp]
    """For each row, the index of its target in `record.labels`, `BACKGROUND` or `UNLABELLED`."""

    def get_column(self, name: str) -> NDArray[np.float32]:
        return self.features[:, ROW_FEATURES.index(name)]

    def report_rows(self, logits: NDArray[np.float64]) -> Iterator[Detections]:
        """Yield each frame's rows as the detector reports them, without masks or classes."""
        selector, stop = RowSelector(), 0
        for frame in self.frames:
            rows = selector.select(frame, logits[stop : (stop := stop + len(frame.tracks))])
            positions = np.array([row.position for row in rows], complex)
            scores = apply_sigmoid(np.array([row.logit for row in rows]))
            tracks = [row.track for row in rows]
            yield make_points(self.record.frame_shape, positions, score=scores, track=tracks)

    def sweep(self, logits: NDArray[np.float64], thresholds: Sequence[float]) -> Curve:
        frames = zip(self.report_rows(logits), self.record.truths, strict=True)
        return sweep_thresholds(frames, thresholds)


def build_table(plan: ClipPlan, record: ClipRecord) -> ClipTable:
    stream = TrackStream(record.frame_shape, LinkLimits())
    frames = [rows for item in record.iterate_candidates() for rows in stream.update(item)]
    frames += stream.flush()
    assignments, first_label = [], 0
    for rows, labels, frame in zip(frames, record.frame_labels, record.frames, strict=True):
        assignment = _assign_labels(rows, labels, frame)
        assignments.append(assignment + first_label * (assignment >= 0))
        first_label += len(labels)
    features = np.concatenate([rows.features for rows in frames])
    tracks = np.concatenate([rows.tracks for rows in frames])
    frames = [replace(rows, features=features[:0].copy()) for rows in frames]
    return ClipTable(plan, record, frames, features, tracks, np.concatenate(assignments))


def _assign_labels(rows: FrameRows, labels: NDArray[Any], frame: Any) -> NDArray[np.intp]:
    """The strongest track in a target's box is the target; any other there is a duplicate."""
    assignment = np.full(len(rows.tracks), BACKGROUND if frame["is_complete"] else UNLABELLED)
    if not (len(labels) and len(assignment)):
        return assignment
    margin = _POINT_MARGIN if frame["has_points"] else _BOX_MARGIN
    positions, boxes = rows.candidates.positions, labels["box"]
    row, label = find_contained(positions, boxes + margin * np.array([-1, -1, 1, 1]))
    role = labels["role"][label]
    assignment[row[role == ROLES.index("rejected")]] = BACKGROUND
    assignment[row[role == ROLES.index("ignored")]] = UNLABELLED
    row, label = row[role == ROLES.index("targets")], label[role == ROLES.index("targets")]
    corners = boxes[label, ::2] + 1j * boxes[label, 1::2]
    offsets = np.abs(positions[row] - corners.mean(axis=1)) / (np.abs(np.diff(corners)[:, 0]) + 4)
    order = np.argsort(4 * offsets - np.log1p(rows.features[row, _STRENGTH_COLUMN]), kind="stable")
    pairs = assign_greedily(row[order], label[order])
    assignment[list(pairs)] = list(pairs.values())
    return assignment
