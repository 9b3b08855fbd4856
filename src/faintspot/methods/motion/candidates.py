"""The candidates of each frame: the peaks of the multi-frame network, with their features."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import Frame, Mask, ScoreMap
from faintspot.methods.motion.appearance import GEOMETRY, LOCAL_FEATURES
from faintspot.methods.motion.camera_motion import PreparedFrame
from faintspot.methods.motion.confidence import MIN_CLEAR_CONTRAST
from faintspot.methods.motion.frame_window import FrameWindow, Neighbour, Preprocess
from faintspot.methods.motion.network import HeatmapNetwork
from faintspot.methods.motion.peaks import MIN_LOGIT as MIN_LOGIT
from faintspot.methods.motion.peaks import PEAK_FEATURES
from faintspot.methods.motion.regions import CHANGE_RADIUS
from faintspot.methods.motion.search import CandidateSet, RegionSearch
from faintspot.methods.motion.suppression import find_echoes
from faintspot.ops.similarity import IDENTITY, Points, Similarity

CANDIDATE_FEATURES = (*PEAK_FEATURES, "saddle", "stronger_distance", *LOCAL_FEATURES)
GEOMETRY_DTYPE = np.dtype([(name, float) for name in GEOMETRY])
_CONTRAST_COLUMN = CANDIDATE_FEATURES.index("contrast")
_NO_RESIDUAL = np.zeros((0, 0), np.float32)


@dataclass(frozen=True, eq=False)
class FrameLayers:
    """What the masks of a frame's targets are computed from.

    `residual` is 0 outside the searched regions. Without candidates, it is empty and `noise` is 0.
    """

    image: ScoreMap
    residual: ScoreMap
    noise: float
    invalid_mask: Mask | None


@dataclass(frozen=True, eq=False)
class FrameCandidates:
    """The candidates of one frame, one row each."""

    elapsed: float
    """Frame periods since the previous frame."""
    is_repeat: bool = False
    """Whether the frame shows the previous one again, and so has no candidates of its own."""
    camera: Similarity = IDENTITY
    geometry: NDArray[Any] = field(default_factory=lambda: np.zeros(0, GEOMETRY_DTYPE))
    features: NDArray[np.float32] = field(
        default_factory=lambda: np.zeros((0, len(CANDIDATE_FEATURES)), np.float32)
    )
    layers: FrameLayers | None = None
    searched_fraction: float = 1.0
    """The fraction of the frame in which weak candidates were kept."""

    @property
    def positions(self) -> Points:
        return self.geometry["x"] + 1j * self.geometry["y"]


class CandidateStream:
    """Runs the network on each frame of a sequence, once the frames that it needs have arrived."""

    def __init__(
        self,
        network: HeatmapNetwork,
        offsets: Sequence[int],
        preprocess: Preprocess,
        bright_only: bool,
    ) -> None:
        self._network, self._bright_only, self._delay = network, bright_only, max(offsets)
        self._window = FrameWindow(preprocess, offsets)
        self._search: RegionSearch | None = None
        self._pending: deque[tuple[PreparedFrame | bool, float]] = deque()

    def update(self, frame: Frame, elapsed: float) -> list[FrameCandidates]:
        self._pending.append((self._window.append(frame), elapsed))
        return [self._detect(*self._pending.popleft())] if len(self._pending) > self._delay else []

    def flush(self) -> list[FrameCandidates]:
        return [self._detect(*self._pending.popleft()) for _ in range(len(self._pending))]

    def _detect(self, current: PreparedFrame | bool, elapsed: float) -> FrameCandidates:
        if isinstance(current, bool):
            return FrameCandidates(elapsed, is_repeat=current)
        search = self._search = self._search or RegionSearch(self._network, current.image.shape)
        search.selector.advance(current.index, current.camera)
        regions = search.selector.select_still(self._window.get_changes(current, CHANGE_RADIUS))
        neighbours = [] if regions == [] else self._window.get_neighbours(current)
        if regions is None:
            result = search.search_whole_frame(current, neighbours)
        else:
            result = search.search_regions(current, neighbours, regions)
        if result is None:
            layers = FrameLayers(current.image, _NO_RESIDUAL, 0, current.invalid_mask)
            return FrameCandidates(elapsed, False, current.camera, layers=layers)
        is_kept = self._filter(result, current, neighbours)
        table, features = (
            result.geometry[is_kept].view(GEOMETRY_DTYPE)[:, 0],
            result.features[is_kept],
        )
        layers = FrameLayers(current.image, result.residual, current.noise[0], current.invalid_mask)
        whole = search.selector.whole_frame
        fraction = sum(int(r.searched.sum()) for r in regions or [whole]) / whole.searched.size
        candidates = FrameCandidates(
            elapsed, False, current.camera, table, features, layers, fraction
        )
        is_held = result.is_confident[is_kept]
        is_faint = features[is_held, _CONTRAST_COLUMN] < np.arcsinh(MIN_CLEAR_CONTRAST)
        search.selector.hold(candidates.positions[is_held], is_faint)
        return candidates

    def _filter(
        self, result: CandidateSet, current: PreparedFrame, neighbours: Sequence[Neighbour]
    ) -> Mask:
        table = result.geometry.view(GEOMETRY_DTYPE)[:, 0]
        is_kept = ~find_echoes(table, current.detail, neighbours)
        if self._bright_only:
            is_kept &= table["sign"] > 0
        if current.invalid_mask is not None:
            x, y = np.rint(result.geometry[:, :2]).astype(np.intp).T
            is_kept &= ~current.invalid_mask[y, x]
        return is_kept
