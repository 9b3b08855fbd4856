"""All measurements of one method on one dataset."""

from array import array
from collections import Counter
from dataclasses import dataclass, field, replace
from math import nan
from statistics import median
from typing import Any

from faintspot.core.errors import FileError
from faintspot.metrics.bootstrap import Estimate, estimate_differences, estimate_intervals
from faintspot.metrics.breakdown import CONTRAST_EDGES, SIZE_EDGES, Bin, HitHistogram
from faintspot.metrics.counts import Counts
from faintspot.metrics.curves import Curve
from faintspot.metrics.examples import ErrorExample, select_most_severe
from faintspot.metrics.frame_counts import FrameCounts
from faintspot.metrics.pixel_roc import PixelRoc, compute_pixel_roc
from faintspot.metrics.step_function import StepFunction
from faintspot.metrics.target_roc import TargetRoc, compute_target_roc
from faintspot.metrics.tracks import TrackCounts


@dataclass(repr=False, eq=False)
class Evaluation:
    """The metrics of `Counts`, such as `.iou`, `.pd` and `.fa`, with curves and breakdowns.

    A metric that is undefined on the data is NaN.
    """

    method: str
    dataset: str
    threshold: float | None = None
    rule: str = ""
    label_type: str = ""
    """"mask", "box" or "point". Several types, like several rules, are joined by "+"."""
    counts: Counts = field(default_factory=Counts)
    per_frame: FrameCounts = field(default_factory=FrameCounts)
    tracks: TrackCounts = field(default_factory=TrackCounts)
    misses: tuple[ErrorExample, ...] = ()
    """The missed targets of highest contrast."""
    false_alarms: tuple[ErrorExample, ...] = ()
    """The false detections of highest score."""
    failed: list[FileError] = field(default_factory=list)
    """The files that could not be scored. They enter no metric."""
    parameter_count: int | None = None
    flops: int | None = None
    """A network's multiply-accumulate operations on one frame of 256 x 256 pixels."""
    by_threshold: dict[float, Counts] = field(default_factory=dict)
    target_steps: StepFunction = field(default_factory=StepFunction)
    pixel_steps: StepFunction = field(default_factory=StepFunction)
    by_class: dict[str, Counts] = field(default_factory=dict)
    """The true targets of each class, matched to the detections of that class only."""
    class_hits: Counter[str] = field(default_factory=Counter)
    """Hits by true class, regardless of the predicted class."""
    sizes: HitHistogram = field(default_factory=HitHistogram)
    contrasts: HitHistogram = field(default_factory=HitHistogram)
    snrs: HitHistogram = field(default_factory=HitHistogram)
    gains: array[float] = field(default_factory=lambda: array("f"))
    suppressions: array[float] = field(default_factory=lambda: array("f"))
    seconds: array[float] = field(default_factory=lambda: array("f"))

    def __getattr__(self, name: str) -> Any:
        if isinstance(getattr(Counts, name, None), property):
            return getattr(self.counts, name)
        raise AttributeError(f"'Evaluation' object has no attribute {name!r}")

    def __repr__(self) -> str:
        return (
            f"Evaluation({self.method} on {self.dataset}: iou={self.iou:.4f} pd={self.pd:.4f} "
            f"fa={self.fa:.3g} precision={self.precision:.4f} f1={self.f1:.4f} "
            f"false_per_frame={self.false_per_frame:.3g})"
        )

    def add(self, other: Evaluation) -> None:
        """Accumulate the measurements of further frames."""
        self.rule = join_names(self.rule, other.rule)
        self.label_type = join_names(self.label_type, other.label_type)
        self.counts += other.counts
        self.tracks += other.tracks
        if other.misses:
            self.misses = select_most_severe(self.misses + other.misses)
        if other.false_alarms:
            self.false_alarms = select_most_severe(self.false_alarms + other.false_alarms)
        self.failed += other.failed
        add_counts(self.by_threshold, other.by_threshold)
        add_counts(self.by_class, other.by_class)
        self.class_hits.update(other.class_hits)
        for name in ("per_frame", "target_steps", "pixel_steps", "sizes", "contrasts", "snrs"):
            getattr(self, name).add(getattr(other, name))
        self.gains += other.gains
        self.suppressions += other.suppressions
        self.seconds += other.seconds

    @property
    def curve(self) -> Curve:
        """All counts at each threshold of a grid around the working threshold."""
        points = self.by_threshold.items()
        return tuple(sorted(point for point in points if point[1].frames == self.counts.frames))

    @property
    def roc(self) -> TargetRoc:
        """Pd and false alarms at every threshold. For a tracker, at those of `curve` only."""
        grid = self.curve or ((nan if self.threshold is None else self.threshold, self.counts),)
        return compute_target_roc(self.target_steps, grid, self.counts)

    @property
    def pixel_roc(self) -> PixelRoc:
        """The ROC curve of pixels. It is empty without curves, scores or mask labels."""
        is_complete = self.pixel_steps.frames == self.counts.complete_frames
        return compute_pixel_roc(self.pixel_steps if is_complete else StepFunction())

    @property
    def pixel_auc(self) -> float:
        """The area under `pixel_roc`."""
        return self.pixel_roc.auc

    @property
    def intervals(self) -> dict[str, Estimate]:
        """Each metric's `value`, with the `low` and `high` of its 95% bootstrap interval."""
        return estimate_intervals(self.per_frame)

    def compare(self, other: Evaluation) -> dict[str, Estimate]:
        """Estimate the difference from another method, by a paired bootstrap over images.

        Parameters
        ----------
        other : Evaluation
            Another method's result on the same dataset.

        Returns
        -------
        dict
            By metric name, this method's value minus the other's as `value`, with the `low` and
            `high` of its 95% interval. Empty if they have fewer than two samples in common.
        """
        return estimate_differences(self.per_frame, other.per_frame)

    @property
    def classes(self) -> dict[str, Counts]:
        """The counts of each class. Empty if the method predicts no classes."""
        if not any(c.hits + c.false_targets + c.rejected for c in self.by_class.values()):
            return {}
        # A class is counted only in the frames in which it occurs.
        totals = {n: getattr(self.counts, n) for n in ("frames", "complete_frames", "pixels")}
        return {name: replace(counts, **totals) for name, counts in sorted(self.by_class.items())}

    @property
    def by_size(self) -> list[Bin]:
        """Pd by area in pixels."""
        return self.sizes.bin_by_edges(SIZE_EDGES)

    @property
    def by_contrast(self) -> list[Bin]:
        """Pd by signal-to-clutter ratio."""
        return self.contrasts.bin_by_edges(CONTRAST_EDGES)

    @property
    def by_snr(self) -> list[Bin]:
        """Pd by the signal-to-noise ratio at which targets were injected."""
        return self.snrs.bin_by_value()

    @property
    def scr_gain(self) -> float:
        """A score map's signal-to-clutter gain: the median over the targets."""
        return median(self.gains) if self.gains else nan

    @property
    def bsf(self) -> float:
        """A score map's background suppression factor: the median over the targets."""
        return median(self.suppressions) if self.suppressions else nan

    @property
    def ms_per_frame(self) -> float:
        """The median time from array to detections, in milliseconds."""
        return 1000 * median(self.seconds) if self.seconds else nan


def add_counts[Key](totals: dict[Key, Counts], parts: dict[Key, Counts]) -> None:
    """Add each entry of `parts` to the entry of `totals` with the same key."""
    for key, counts in parts.items():
        totals[key] = totals[key] + counts if key in totals else counts


def join_names(first: str, second: str) -> str:
    """Return the sorted union of two lists of names that are joined by "+"."""
    return "+".join(sorted({*first.split("+"), *second.split("+")} - {""}))
