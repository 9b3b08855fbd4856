"""The analysis stage of a run, which maps frames to detections: per frame, or with tracking."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from faintspot.batch.pool import map_in_order
from faintspot.core.detections import Detections
from faintspot.core.frame import Frame
from faintspot.io.prefetch import prefetch_items
from faintspot.methods.detector import FrameDetector
from faintspot.ops.tiles import MAX_UNTILED_SIZE

if TYPE_CHECKING:
    from faintspot.api.tracking import Tracker

type SourceType = Literal["still", "sequence", "stream"]
_PENDING_FRAMES_PER_WORKER = 4


class FrameResult(NamedTuple):
    """A frame with its final rows, and the IDs of the tracks that start or end with it."""

    frame: Frame
    detections: Detections
    started: tuple[int, ...] = ()
    ended: tuple[int, ...] = ()

    def offset_track_ids(self, offset: int) -> FrameResult:
        """Return the result with `offset` added to every track ID."""
        if not offset:
            return self
        detections = replace(self.detections, track=self.detections.track + offset)
        started, ended = (tuple(i + offset for i in ids) for ids in (self.started, self.ended))
        return FrameResult(self.frame, detections, started, ended)


@dataclass(frozen=True)
class DetectionStage:
    """Detects targets in each frame independently."""

    method: FrameDetector
    feature_names: tuple[str, ...] = ()
    """The entries of `Detections.extras` that become columns."""
    tracked: ClassVar[bool] = False

    def get_link_limits(self) -> dict[str, Any]:
        return {}

    def process(
        self, frames: Iterable[Frame], source_type: SourceType, core_count: int
    ) -> Generator[FrameResult]:
        if source_type == "sequence":
            yield from self._process_on_workers(frames, core_count)
            return
        threaded = self.method.with_threads(core_count)
        for frame in frames:
            use_threads = source_type == "stream" or max(frame.shape) > MAX_UNTILED_SIZE
            yield FrameResult(frame, (threaded if use_threads else self.method)(frame))

    def _process_on_workers(self, frames: Iterable[Frame], workers: int) -> Iterator[FrameResult]:
        """Decode in this process, and detect in `workers` others."""
        pending: deque[Frame] = deque()

        def submit_frames() -> Iterator[Frame]:
            for frame in frames:
                pending.append(frame)
                yield frame

        ahead = _PENDING_FRAMES_PER_WORKER
        for detections in map_in_order(self.method, submit_frames(), workers, ahead=ahead):
            yield FrameResult(pending.popleft(), detections)


@dataclass(frozen=True)
class TrackingStage:
    """Detects targets and links them into tracks."""

    method: Tracker
    feature_names: ClassVar[tuple[str, ...]] = ()
    tracked: ClassVar[bool] = True

    def get_link_limits(self) -> dict[str, Any]:
        return {"max_speed": self.method.limits.max_speed, "max_gap": self.method.limits.max_gap}

    def process(
        self, frames: Iterable[Frame], source_type: SourceType, core_count: int
    ) -> Generator[FrameResult]:
        prefetch = core_count > 1 and source_type != "stream"
        with closing(prefetch_items(frames)) if prefetch else nullcontext(frames) as source:
            for result in self.method.with_threads(core_count).process(source):
                yield FrameResult(result.frame, result.detections, result.started, result.ended)


type Stage = DetectionStage | TrackingStage
