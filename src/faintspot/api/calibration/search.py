"""The search for the lowest threshold that keeps a rate of false detections."""

from dataclasses import dataclass
from math import ceil, floor

import numpy as np

from faintspot.api.calibration.counter import FalseAlarmCounter
from faintspot.core.errors import FaintspotError
from faintspot.metrics.curves import make_threshold_grid
from faintspot.metrics.false_alarms import Events, FalseAlarms
from faintspot.metrics.rates import MIN_EVENT_COUNT, Rate, estimate_burst_size

_STEPS_DOWN, _STEPS_UP = 16, 20
_LINKED_STEPS_DOWN = 6
"""Linking a single-frame method's rows is slow at thresholds that pass noise."""
_UNBOUNDED_FACTORS = (8, 64, 512)
_MAX_REFINEMENT_COUNT = 3
_REFINEMENT_STEP_COUNT = 16
_COUNT_TOLERANCE = 0.05


class FootageTooShortError(FaintspotError):
    """The footage has too few frames to show the requested rate."""


@dataclass(frozen=True, eq=False)
class SearchResult:
    threshold: float
    rate: Rate
    deciding_events: Events
    """The detections that prevent a lower threshold."""
    coarse_alarms: FalseAlarms
    warning: str | None = None


def search_threshold(counter: FalseAlarmCounter, false_per_frame: float) -> SearchResult:
    """Bracket the threshold in one pass, and narrow the bracket in further passes."""
    coarse = counter.count_rows("counting", _make_coarse_grid(counter), false_per_frame)
    expected_count = _get_expected_count(counter, false_per_frame)
    # A threshold just above the k-th highest score is reached k times in as much new footage, on
    # average, but k - 1 times in this footage.
    max_count = expected_count - 1
    lower, upper = coarse.find_bracket(max_count)
    if counter.tracker is not None and upper is not None:
        # The event at the threshold is a whole track, and not one row.
        burst = _measure_rate(counter, coarse, upper, lower).burst
        max_count = max(expected_count - round(burst), 0)
        if burst > expected_count and upper <= counter.detector.threshold:
            warning = "the footage is too short to justify a lower threshold, so it is unchanged"
            return _make_result(counter, coarse, counter.detector.threshold, lower, coarse, warning)
        lower, upper = coarse.find_bracket(max_count)
    if upper is None:
        raise FaintspotError(f"even a threshold of {lower:g} gives too many detections")
    if lower is None:
        return _select_lowest_threshold(counter, coarse, upper)
    alarms, lower, upper = _refine_bracket(
        counter, coarse, lower, upper, max_count, false_per_frame
    )
    return _make_result(counter, alarms, upper, lower, coarse)


def measure_rate(counter: FalseAlarmCounter) -> Rate:
    """Return the rate of rows at the detector's own threshold."""
    threshold = counter.detector.threshold
    alarms = counter.count_rows("checking", [threshold])
    if not counter.footage.frame_count:
        raise FaintspotError("the footage to check on has no readable frame")
    return _measure_rate(counter, alarms, threshold)


def _make_coarse_grid(counter: FalseAlarmCounter) -> list[float]:
    is_linked = counter.tracker is not None and not counter.tracker.reads_sequences
    steps_down = _LINKED_STEPS_DOWN if is_linked else _STEPS_DOWN
    grid = make_threshold_grid(counter.detector.threshold, steps_down, _STEPS_UP, stride=2)
    return grid + [max(grid[-1], 1) * factor for factor in _UNBOUNDED_FACTORS]


def _get_expected_count(counter: FalseAlarmCounter, false_per_frame: float) -> int:
    """Return the number of false detections that the rate implies for the counted frames."""
    frame_count = counter.footage.frame_count or 0
    if round(false_per_frame * frame_count, 9) < 1:
        raise FootageTooShortError(
            f"the footage is too short: {frame_count} frames cannot show a rate of "
            f"{false_per_frame:g} a frame. That takes at least {ceil(1 / false_per_frame)} frames, "
            f"and {ceil(MIN_EVENT_COUNT / false_per_frame)} independent ones to determine it "
            "within a factor of two"
        )
    return max(floor(round(false_per_frame * (frame_count - len(counter.excluded)), 9)), 1)


def _refine_bracket(
    counter: FalseAlarmCounter,
    alarms: FalseAlarms,
    lower: float,
    upper: float,
    max_count: int,
    max_rate: float,
) -> tuple[FalseAlarms, float, float]:
    # A tracker must analyse every frame again in each pass.
    for index in range(_MAX_REFINEMENT_COUNT if counter.tracker is None else 1):
        indices = None
        if lower in alarms.complete:
            difference = alarms.get_count(lower) - alarms.get_count(upper)
            if index and difference <= max(1, _COUNT_TOLERANCE * max_count):
                break
            indices = set(alarms.get_events(lower)[:, 0].astype(int).tolist())
        grid = np.linspace(lower, upper, _REFINEMENT_STEP_COUNT + 1).tolist()
        alarms = counter.count_rows(f"refining {index + 1}", grid, max_rate, indices)
        match alarms.find_bracket(max_count):
            case (float() as lower, float() as upper):
                continue
            case _:
                raise FaintspotError("the footage or the detector's output changed between passes")
    return alarms, lower, upper


def _select_lowest_threshold(
    counter: FalseAlarmCounter, alarms: FalseAlarms, lowest: float
) -> SearchResult:
    """Return the result for footage that stays under the requested rate at every threshold."""
    if alarms.get_count(lowest):
        warning = "even the lowest threshold tried gives fewer false detections than requested"
        return _make_result(counter, alarms, lowest, None, alarms, warning)
    warning = "the footage has no detections at any threshold, so the threshold is unchanged"
    return _make_result(counter, alarms, counter.detector.threshold, None, alarms, warning)


def _make_result(
    counter: FalseAlarmCounter,
    alarms: FalseAlarms,
    threshold: float,
    lower: float | None,
    coarse: FalseAlarms,
    warning: str | None = None,
) -> SearchResult:
    events = alarms.get_events(threshold if lower is None else lower)
    rate = _measure_rate(counter, alarms, threshold, lower)
    return SearchResult(threshold, rate, events, coarse, warning)


def _measure_rate(
    counter: FalseAlarmCounter, alarms: FalseAlarms, threshold: float, lower: float | None = None
) -> Rate:
    """The burst size is measured at `lower`, which includes the burst that set the threshold."""
    frame_count = counter.footage.frame_count or 0
    burst = estimate_burst_size(
        alarms.get_events(threshold if lower is None else lower), frame_count
    )
    return Rate(alarms.get_count(threshold), frame_count - len(counter.excluded), burst)
