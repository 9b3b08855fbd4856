"""Calibrating one model: search, screen for targets, search again, and measure the sensitivity."""

import logging
from dataclasses import asdict, replace

from faintspot.api.calibration.counter import FalseAlarmCounter
from faintspot.api.calibration.result import Calibration
from faintspot.api.calibration.screening import (
    LikelyTarget,
    TargetsByFrame,
    TargetsInFootageError,
    find_likely_targets,
)
from faintspot.api.calibration.search import search_threshold
from faintspot.api.calibration.sensitivity import measure_sensitivity

MAX_EXCLUDED_FRACTION = 0.5
MIN_RETAINED_FRACTION = 0.1
"""A threshold that keeps less than this fraction of the injected targets' hits is refused."""
_MIN_PREVIOUS_RECALL = 0.25
"""A threshold that found fewer of them has too little sensitivity to measure such a loss."""
_WARNING_RETAINED_FRACTION = 0.9
_log = logging.getLogger("faintspot")


def calibrate_model(
    counter: FalseAlarmCounter, false_per_frame: float, assume_empty: bool
) -> Calibration:
    """Calibrate the detector of `counter`, and add the frames with targets to its `excluded`."""
    search = search_threshold(counter, false_per_frame)
    targets = {} if assume_empty else find_likely_targets(counter, search)
    if targets.keys() - counter.excluded:
        counter.excluded = {*counter.excluded, *targets}
        _check_target_fraction(counter, targets)
        search = search_threshold(counter, false_per_frame)
    model = counter.detector.model
    result = Calibration(
        replace(model, threshold=search.threshold, companion=None),
        false_per_frame,
        search.rate,
        model.threshold,
        measure_sensitivity(counter, search.threshold),
        _flatten_targets(targets),
        len(counter.excluded),
        tracked=counter.tracker is not None,
    )
    if not assume_empty:
        _check_sensitivity(result)
    for warning in filter(None, [search.warning, *_list_warnings(result)]):
        _log.warning("%s: %s", counter.detector.name, warning)
    return _add_provenance(result)


def _flatten_targets(targets: TargetsByFrame) -> tuple[LikelyTarget, ...]:
    return tuple(target for frame_targets in targets.values() for target in frame_targets)


def _check_target_fraction(counter: FalseAlarmCounter, targets: TargetsByFrame) -> None:
    frame_count = counter.footage.frame_count or 0
    if len(counter.excluded) > MAX_EXCLUDED_FRACTION * frame_count:
        likely_targets = _flatten_targets(targets)
        raise TargetsInFootageError(
            f"{len(counter.excluded)} of {frame_count} frames hold likely targets (the first: "
            f"{likely_targets[0]}), and a threshold above them would miss real "
            "ones. Use footage without targets, hide a fixed object with `ignore`, or set "
            "`assume_empty` if these are false alarms",
            likely_targets,
        )


def _check_sensitivity(result: Calibration) -> None:
    sensitivity = result.sensitivity
    is_measurable = sum(sensitivity.hits_before) >= _MIN_PREVIOUS_RECALL * sum(sensitivity.targets)
    if is_measurable and sensitivity.retained_fraction < MIN_RETAINED_FRACTION:
        raise TargetsInFootageError(
            f"the threshold for this rate, {result.threshold:.6g}, would lose almost all "
            f"sensitivity: {result.model.method} {sensitivity}. Look for a target in the footage, "
            "hide its source with `ignore`, raise `false_per_frame`, or set `assume_empty`",
            result.likely_targets,
        )


def _list_warnings(result: Calibration) -> list[str]:
    warnings, rate = [], result.rate
    if result.likely_targets:
        warnings.append(
            f"{result.excluded_frame_count} frames hold likely targets, and were left out (the "
            f"first: {result.likely_targets[0]}). If these are false alarms, "
            "set `assume_empty`"
        )
    if result.too_short:
        warnings.append(
            f"the footage is too short to determine a rate of {result.false_per_frame:g} a frame "
            f"within a factor of two: its {rate.frames} frames are worth {rate.independent_frames} "
            f"independent ones, and that takes about {result.frames_needed} frames like these"
        )
    if result.sensitivity.retained_fraction < _WARNING_RETAINED_FRACTION:
        warnings.append(f"the new threshold costs sensitivity: it {result.sensitivity}")
    if result.previous_threshold < 1 < result.threshold:
        warnings.append("the threshold exceeds 1, so a method that scores 0 to 1 will find nothing")
    return warnings


def _add_provenance(result: Calibration) -> Calibration:
    record = {
        "false_per_frame": result.false_per_frame,
        "interval": result.rate.interval,
        **vars(result.rate),
        "tracked": result.tracked,
        "previous_threshold": result.previous_threshold,
        "excluded_frames": result.excluded_frame_count,
        "sensitivity": asdict(result.sensitivity),
    }
    provenance = {**result.model.provenance, "calibration": record}
    return replace(result, model=replace(result.model, provenance=provenance))
