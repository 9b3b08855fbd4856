"""The multi-frame detector on one sequence: candidates, tracks, scores, masks and classes."""

from collections import deque
from typing import NamedTuple

import numpy as np

from faintspot.core.detections import Detections
from faintspot.core.frame import Frame, Mask
from faintspot.core.sequences import FrameEvidence, LinkLimits
from faintspot.methods.motion.candidates import CandidateStream, FrameCandidates
from faintspot.methods.motion.class_votes import Classifier, ClassVotes
from faintspot.methods.motion.frame_size import check_frame_size
from faintspot.methods.motion.row_masks import compute_candidate_mask
from faintspot.methods.motion.row_selection import NOT_DETECTED, RowSelector, SelectedRow
from faintspot.methods.motion.track_stream import FrameRows, TrackStream
from faintspot.methods.motion.weights import MotionWeights
from faintspot.ops.activations import apply_sigmoid


class _Detection(NamedTuple):
    """A track's row in one frame."""

    position: complex
    left: int
    top: int
    mask: Mask
    size: float
    label: str


class NetworkAnalyser:
    """The `SequenceAnalyser` of a network and its trees."""

    def __init__(
        self,
        weights: MotionWeights,
        classifier: Classifier,
        stream: CandidateStream,
        limits: LinkLimits,
    ) -> None:
        self._weights, self._candidates, self._limits = weights, stream, limits
        self._tracks: TrackStream | None = None
        self._selector = RowSelector()
        self._votes = ClassVotes(classifier)
        self._frames: deque[Frame] = deque()
        self._last_detections: dict[int, _Detection] = {}
        self._table: Detections | None = None

    def update(self, frame: Frame, elapsed: float) -> list[FrameEvidence]:
        check_frame_size(frame.shape)
        self._tracks = self._tracks or TrackStream(frame.shape, self._limits)
        candidates = self._candidates.update(frame, elapsed)
        self._frames.append(frame)
        return [self._report(rows) for item in candidates for rows in self._tracks.update(item)]

    def flush(self) -> list[FrameEvidence]:
        if (tracks := self._tracks) is None:
            return []
        results = [
            self._report(rows) for item in self._candidates.flush() for rows in tracks.update(item)
        ]
        return results + [self._report(rows) for rows in tracks.flush()]

    def _report(self, rows: FrameRows) -> FrameEvidence:
        frame = self._frames.popleft()
        if self._table is None or not rows.candidates.is_repeat:
            selected = self._selector.select(rows, self._weights.row_trees.predict(rows.features))
            self._describe_detections(rows, [r for r in selected if r.candidate != NOT_DETECTED])
            self._table = self._build_table(frame.shape, rows.candidates, selected)
            self._votes.retain(rows.live_tracks)
            for track in self._last_detections.keys() - rows.live_tracks:
                del self._last_detections[track]
        # The next frame may repeat this one's rows.
        return FrameEvidence(frame, self._table, rows.live_tracks.union(self._table.track.tolist()))

    def _describe_detections(self, rows: FrameRows, selected: list[SelectedRow]) -> None:
        for row, label in zip(selected, self._votes.update(rows, selected), strict=True):
            previous = self._last_detections.get(row.track)
            level, size = self._weights.mask_level, previous.size if previous else 0.0
            mask = compute_candidate_mask(rows.candidates, row.candidate, level, size)
            self._last_detections[row.track] = _Detection(row.position, *mask, label)

    def _build_table(
        self, shape: tuple[int, int], candidates: FrameCandidates, selected: list[SelectedRow]
    ) -> Detections:
        """A row that fills a gap has its track's last mask, moved; it is dropped if out of view."""
        rows, sources, corners = [], [], []
        for row in selected:
            source = self._last_detections[row.track]
            shift, (height, width) = row.position - source.position, source.mask.shape
            left, top = source.left + round(shift.real), source.top + round(shift.imag)
            if 0 <= left <= shape[1] - width and 0 <= top <= shape[0] - height:
                rows.append(row)
                sources.append(source)
                corners.append((left, top))
        positions = np.array([row.position for row in rows], complex)
        table = Detections.of(
            shape,
            [source.mask for source in sources],
            {"seen": np.array([row.candidate != NOT_DETECTED for row in rows], np.uint8)},
            x=positions.real,
            y=positions.imag,
            left=[left for left, _ in corners],
            top=[top for _, top in corners],
            score=apply_sigmoid(np.array([row.logit for row in rows])),
            track=[row.track for row in rows],
            label=[source.label for source in sources],
        )
        if candidates.layers is None:  # The frame has no content.
            return table[:0]
        invalid_mask = candidates.layers.invalid_mask
        return table if invalid_mask is None else table.exclude(invalid_mask)
