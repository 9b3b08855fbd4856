"""Detectors, trackers and saved predictions behind the one interface that scoring uses."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from faintspot.api.loading import is_multi_frame_only, load_frame_detector, load_model
from faintspot.api.tracking import Tracker
from faintspot.core.detections import Detections
from faintspot.core.detector import Evidence
from faintspot.core.errors import UsageError
from faintspot.core.frame import Frame
from faintspot.core.truth import Truth
from faintspot.datasets.dataset import Dataset, Sample
from faintspot.datasets.predictions import SavedPredictions
from faintspot.methods.complexity import Complexity, measure_complexity
from faintspot.methods.detector import FrameDetector
from faintspot.methods.table import find_method
from faintspot.metrics.curves import make_threshold_grid


class AnalysedFrame(NamedTuple):
    frame: Frame
    truth: Truth
    detections: Detections
    """At the working threshold."""
    evidence: Evidence
    seconds: float | None = None
    """The time that the method took, if it ran now and only for the working threshold."""


class ScoredMethod(ABC):
    """One row of a comparison. It can be pickled."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def threshold(self) -> float | None: ...

    def make_grid(self) -> list[float]:
        """Return the thresholds of the curve, which include the working threshold."""
        return [] if self.threshold is None else make_threshold_grid(self.threshold)

    @abstractmethod
    def analyse_sample(self, sample: Sample, grid: Sequence[float] = ()) -> Iterator[AnalysedFrame]:
        """Yield the frames in order, with evidence that is valid at least for `grid`."""

    def measure_complexity(self) -> Complexity:
        """Return the cost of the method's networks, if it has any."""
        return Complexity()

    def list_files(self, sample: Sample) -> list[Path]:
        """Return the files that the method reads for `sample`, besides the dataset's own."""
        return []


@dataclass(frozen=True)
class DetectorMethod(ScoredMethod):
    """A single-frame detector."""

    detector: FrameDetector

    @property
    def name(self) -> str:
        return self.detector.name

    @property
    def threshold(self) -> float:
        return self.detector.threshold

    def analyse_sample(self, sample: Sample, grid: Sequence[float] = ()) -> Iterator[AnalysedFrame]:
        for frame, truth in sample.frames():
            start = perf_counter()
            evidence = self.detector.evidence(frame)
            detections = evidence.above(self.threshold)
            yield AnalysedFrame(frame, truth, detections, evidence, perf_counter() - start)

    def measure_complexity(self) -> Complexity:
        return measure_complexity(self.detector)


@dataclass(frozen=True)
class _TrackedRows:
    """A tracker's rows for one frame, at each threshold that it ran with."""

    tables: Mapping[float, Detections]

    def above(self, threshold: float) -> Detections:
        return self.tables[threshold]


@dataclass(frozen=True)
class TrackerMethod(ScoredMethod):
    """A tracker, which is scored on the rows that it reports."""

    tracker: Tracker

    @property
    def name(self) -> str:
        return self.tracker.name

    @property
    def threshold(self) -> float:
        return self.tracker.threshold

    def make_grid(self) -> list[float]:
        if self.tracker.reads_sequences:
            return make_threshold_grid(self.threshold)
        # Each threshold needs its own linker, and linking noise is slow.
        return make_threshold_grid(self.threshold, down=4, up=12, stride=2)

    def analyse_sample(self, sample: Sample, grid: Sequence[float] = ()) -> Iterator[AnalysedFrame]:
        pending_truths: deque[Truth] = deque()
        read_seconds, read_count = 0.0, 0

        def read_frames() -> Iterator[Frame]:
            nonlocal read_seconds, read_count
            read_start = perf_counter()
            for frame, truth in sample.frames():
                pending_truths.append(truth)
                read_seconds += perf_counter() - read_start
                read_count += 1
                yield frame
                read_start = perf_counter()

        thresholds, start, seconds = grid or [self.threshold], perf_counter(), None
        for frame, tables in self.tracker.sweep(read_frames(), thresholds):
            # A tracker buffers frames, and yields several for the cost of those that it has read.
            if read_count and not grid:
                seconds = (perf_counter() - start - read_seconds) / read_count
            rows = _TrackedRows(dict(zip(thresholds, tables, strict=True)))
            truth = pending_truths.popleft()
            yield AnalysedFrame(frame, truth, rows.above(self.threshold), rows, seconds)
            start, read_seconds, read_count = perf_counter(), 0.0, 0

    def measure_complexity(self) -> Complexity:
        detector: Any = self.tracker.detector
        return Complexity() if self.tracker.reads_sequences else measure_complexity(detector)


@dataclass(frozen=True)
class SavedMethod(ScoredMethod):
    """Predictions that another program saved."""

    predictions: SavedPredictions

    @property
    def name(self) -> str:
        return str(self.predictions.directory)

    @property
    def threshold(self) -> float | None:
        return self.predictions.threshold

    def analyse_sample(self, sample: Sample, grid: Sequence[float] = ()) -> Iterator[AnalysedFrame]:
        threshold = -float("inf") if self.threshold is None else self.threshold
        for frame, truth, evidence in self.predictions.read_sample(sample):
            yield AnalysedFrame(frame, truth, evidence.above(threshold), evidence)

    def list_files(self, sample: Sample) -> list[Path]:
        return list(filter(None, self.predictions.files[sample.name]))


def load_scored_method(
    method: Any, dataset: Dataset, single_frames: bool, /, **options: Any
) -> ScoredMethod:
    """Load `method` as a tracker for sequences, and otherwise as a detector of single frames."""
    options = {name: value for name, value in options.items() if value is not None}
    detector: Any = method.detector if isinstance(method, Tracker) else method
    if dataset.classes and detector is not None:
        model = load_model(detector)
        takes_classes = "classes" in find_method(model.method).get_parameters(model)
        if takes_classes and not model.parameters.get("classes"):
            options = {"classes": dataset.classes} | options
    if single_frames or not dataset.sequential:
        if is_multi_frame_only(detector):
            raise UsageError("a multi-frame method needs sequences, and cannot score single frames")
        return DetectorMethod(load_frame_detector(detector, **options))
    tracker = Tracker(method, **options)
    stills = [sample for sample in dataset.samples if sample.is_still]
    if stills and tracker.reads_sequences:
        raise UsageError(
            f"{tracker.name} needs sequences, but {dataset.name} also holds independent stills, "
            f"such as {stills[0].path}: choose a single-frame method, or score single frames"
        )
    return TrackerMethod(tracker)
