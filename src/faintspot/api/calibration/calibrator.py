"""Choosing the models to calibrate, so that one model file serves `detect` and `track`."""

import logging
from dataclasses import dataclass, replace
from math import inf
from typing import Any

from faintspot.api.calibration.counter import FalseAlarmCounter, Mapper
from faintspot.api.calibration.footage import ErrorHandler, Footage, FootageCatalog, FootageReader
from faintspot.api.calibration.result import Calibration
from faintspot.api.calibration.screening import TargetsInFootageError
from faintspot.api.calibration.search import FootageTooShortError, measure_rate
from faintspot.api.calibration.single_model import calibrate_model
from faintspot.api.loading import is_multi_frame_only, load_frame_detector, load_tracking_detector
from faintspot.api.tracking import Tracker
from faintspot.core.errors import FaintspotError, FileError, UsageError
from faintspot.core.model import Model
from faintspot.core.progress import Progress, no_progress
from faintspot.io.errors import DamagedFramesError
from faintspot.io.raw import RawLayout
from faintspot.io.warnings import warn_once
from faintspot.methods.resolution import load_model
from faintspot.metrics.rates import Rate

_log = logging.getLogger("faintspot")


def calibrate(
    footage: Footage,
    false_per_frame: float = 0.01,
    method: Any = None,
    *,
    track: bool = False,
    assume_empty: bool = False,
    raw: RawLayout | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> Calibration:
    """Find the lowest threshold at which similar footage gives a rate of false detections.

    Parameters
    ----------
    footage : path, iterable of paths, or iterable of frames
        Stills, videos, directories, or the arrays of one sequence. Frames that hold likely
        targets, and frames with no data, are not counted.
    false_per_frame : float, default 0.01
        The requested mean number of false detections in a frame.
    method : optional
        Anything that `load` takes, or a `Tracker`. By default "cascade" is calibrated for
        `detect` and, if the footage holds sequences, "motion" for `track`, in one model.
    track : bool
        Count the rows of `track`. A multi-frame method implies it.
    assume_empty : bool
        Count every detection as false, and accept any loss of sensitivity.
    raw : RawLayout, optional
        The layout of headerless files.
    progress : callable, optional
        Called with the stage's name, the frames done and their total.
    **options
        The options of `load`. The model stores `polarity` and `ignore`.

    Returns
    -------
    Calibration
        The `model` and its `threshold`, the measured `rate`, the cost in `sensitivity`, and the
        `likely_targets`.

    Raises
    ------
    FaintspotError
        If the footage has fewer than 1 / `false_per_frame` frames, if most frames hold likely
        targets, or if the new threshold would lose almost all sensitivity.
    """
    calibrator = Calibrator(false_per_frame, assume_empty, raw, progress)
    return calibrator.calibrate(footage, method, track, **options)


def _raise_unless_partial(error: FileError) -> None:
    """Only warn of damaged frames, because the input's other frames have been read."""
    if not isinstance(error, DamagedFramesError):
        raise error
    warn_once(str(error))


@dataclass
class Calibrator:
    """The settings of a calibration."""

    false_per_frame: float
    assume_empty: bool = False
    raw: RawLayout | None = None
    progress: Progress = no_progress
    mapper: Mapper | None = None
    """Runs a single-frame detector on many frames in parallel, on one thread each."""
    on_error: ErrorHandler = _raise_unless_partial
    """Called in each pass for each input that cannot be read completely."""

    def __post_init__(self) -> None:
        if not 0 < self.false_per_frame < inf:
            raise UsageError(f"`false_per_frame` must be positive, got {self.false_per_frame}")

    def calibrate(self, footage: Footage, method: Any, track: bool, **options: Any) -> Calibration:
        """Calibrate `method`, and the model for the other command if there is to be one."""
        catalog = FootageCatalog(footage, self.raw, self.on_error)
        if track or isinstance(method, Tracker) or is_multi_frame_only(method):
            return self._calibrate_for_tracking(catalog, Tracker(method, **options))
        detector = load_frame_detector(method, **options)
        if method is not None and load_model(method).companion is None:
            return self._calibrate(detector, None, catalog.open_for_detection())
        companion = load_tracking_detector(method, **_get_shared_options(detector))
        sequences, is_complete = catalog.find_sequences()
        if sequences is None:
            result = self._calibrate(detector, None, catalog.open_for_detection())
            return result if method is None else _attach_companion(result, companion.model)
        tracking_counter = self._make_counter(companion, Tracker(companion), sequences)
        try:
            tracking = calibrate_model(tracking_counter, self.false_per_frame, self.assume_empty)
        except FootageTooShortError as error:
            result = self._calibrate(detector, None, catalog.open_for_detection())
            return _attach_companion(result, companion.model, error)
        reader = sequences if is_complete else catalog.open_for_detection()
        counter = self._make_counter(detector, None, reader)
        counter.excluded = tracking_counter.excluded if is_complete else frozenset()
        result = calibrate_model(counter, self.false_per_frame, self.assume_empty)
        return _attach_companion(result, tracking)

    def measure_rate(self, footage: Footage, result: Calibration, **options: Any) -> Rate | None:
        """Return the rate that `result` gives on other footage; None if that cannot be tracked."""
        catalog = FootageCatalog(footage, self.raw, self.on_error)
        model = replace(result.model, companion=None)
        if not result.tracked:
            detector = load_frame_detector(model, **options)
            return measure_rate(self._make_counter(detector, None, catalog.open_for_detection()))
        if (sequences := catalog.find_sequences()[0]) is None:
            return None
        tracker = Tracker(model, **options)
        return measure_rate(self._make_counter(tracker.detector, tracker, sequences))

    def _calibrate_for_tracking(self, catalog: FootageCatalog, tracker: Tracker) -> Calibration:
        detector: Any = tracker.detector
        counter = self._make_counter(detector, tracker, catalog.open_for_tracking())
        result = calibrate_model(counter, self.false_per_frame, self.assume_empty)
        if not (detector.multi_frame and detector.model.storable):
            return result
        companion = load_frame_detector(
            detector.frame_detector.model, **_get_shared_options(detector)
        )
        companion_counter = self._make_counter(companion, None, counter.footage)
        companion_counter.excluded = counter.excluded
        try:
            detection = calibrate_model(companion_counter, self.false_per_frame, self.assume_empty)
        except TargetsInFootageError as error:
            return _attach_companion(result, companion.model, error)
        return _attach_companion(result, detection)

    def _calibrate(
        self, detector: Any, tracker: Tracker | None, reader: FootageReader
    ) -> Calibration:
        counter = self._make_counter(detector, tracker, reader)
        return calibrate_model(counter, self.false_per_frame, self.assume_empty)

    def _make_counter(
        self, detector: Any, tracker: Tracker | None, reader: FootageReader
    ) -> FalseAlarmCounter:
        if self.mapper is not None and tracker is None:
            detector = detector.with_threads(1)
        return FalseAlarmCounter(detector, tracker, reader, self.mapper or map, self.progress)


def _get_shared_options(detector: Any) -> dict[str, Any]:
    """Return the options of `load` that a companion shares with `detector`."""
    polarity = detector.model.polarity
    return {
        "threads": detector.runtime.threads,
        "device": detector.runtime.device,
        "polarity": None if polarity == "both" else polarity,
        "ignore": detector.ignore,
    }


def _attach_companion(
    result: Calibration, companion: Calibration | Model, error: FaintspotError | None = None
) -> Calibration:
    """`companion` is a bare `Model` if it was not calibrated, and `error` then gives the cause."""
    if isinstance(companion, Calibration):
        model = replace(result.model, companion=companion.model)
        return replace(result, model=model, companion=companion)
    cause = error or "the footage holds no sequence"
    _log.warning("%s keeps its threshold of %g: %s", companion.method, companion.threshold, cause)
    return replace(
        result, model=replace(result.model, companion=replace(companion, companion=None))
    )
