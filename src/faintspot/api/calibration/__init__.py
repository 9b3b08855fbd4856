"""Setting thresholds from a user's own footage."""

from faintspot.api.calibration.calibrator import calibrate
from faintspot.api.calibration.result import Calibration

__all__ = ["Calibration", "calibrate"]
