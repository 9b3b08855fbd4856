"""The result of a calibration."""

from dataclasses import dataclass
from math import ceil
from os import PathLike

from faintspot.api.calibration.screening import LikelyTarget
from faintspot.api.calibration.sensitivity import Sensitivity
from faintspot.core.model import Model
from faintspot.io.model_file import write_model
from faintspot.metrics.rates import MIN_EVENT_COUNT, Rate


@dataclass(frozen=True)
class Calibration:
    """A model with its new threshold, and how well the footage supports that threshold.

    Attributes
    ----------
    model : Model
        The calibrated model. It holds the polarity, the ignore mask and any companion.
    false_per_frame : float
        The requested rate of false detections.
    rate : Rate
        The rate at the new threshold in the counted frames, with its 95% `interval`.
    previous_threshold : float
        The threshold before calibration.
    sensitivity : Sensitivity
        The injected targets that the previous and the new threshold find.
    likely_targets : tuple of LikelyTarget
        The probable real targets in the footage.
    excluded_frame_count : int
        The number of frames that were not counted because of them.
    tracked : bool
        Whether the rows of `track` were counted.
    companion : Calibration or None
        The calibration of the model for the other command.
    """

    model: Model
    false_per_frame: float
    rate: Rate
    previous_threshold: float
    sensitivity: Sensitivity
    likely_targets: tuple[LikelyTarget, ...] = ()
    excluded_frame_count: int = 0
    tracked: bool = False
    companion: Calibration | None = None

    @property
    def threshold(self) -> float:
        return self.model.threshold

    @property
    def frames_needed(self) -> int:
        """The number of similar frames that determine the rate within a factor of two."""
        return ceil(MIN_EVENT_COUNT * self.rate.burst / self.false_per_frame)

    @property
    def too_short(self) -> bool:
        return self.rate.frames < self.frames_needed

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to the file `path`."""
        write_model(self.model, path)
