"""The camera's motion at each frame. Registration is skipped while nothing suggests any."""

from dataclasses import dataclass
from functools import cached_property

from faintspot.core.frame import Image, Mask, ScoreMap
from faintspot.methods.motion.change_monitor import Change, ChangeMonitor
from faintspot.methods.motion.noise import estimate_noise
from faintspot.methods.motion.registration import (
    RegistrationImage,
    estimate_camera_motion,
    follow_camera_motion,
    improves_alignment,
    measure_distance,
)
from faintspot.ops.similarity import IDENTITY, Similarity

MAX_CHECK_PERIOD = 8
"""A still camera is registered once in this many frames."""
_MAX_BUSY_FRAMES, _RESTART_PERIOD = 6, 32
"""A monitor that keeps finding widespread change is stopped until a multiple of the period."""
_MAX_MONITORED_SPEED = 0.25
"""In pixels a frame. Under faster motion the whole frame counts as changed."""


@dataclass(eq=False)
class PreparedFrame:
    """A distinct frame. `image` spans 0 to 1, and `detail` is `image` minus its box mean."""

    number: int
    """Its index among the distinct frames."""
    index: int
    """Its index in the input."""
    image: Image
    detail: ScoreMap
    invalid_mask: Mask | None
    gain: float = 1.0
    """The contrast of the scene in `image`, relative to that in the previous distinct frame."""
    camera: Similarity = IDENTITY
    """The map from the coordinates of the previous distinct frame to its own."""
    changed_cells: Mask | None = None
    """See `Change.cells`."""

    @cached_property
    def noise(self) -> tuple[float, float]:
        """See `estimate_noise`."""
        return estimate_noise(self.image)


class CameraTracker:
    """Sets `camera` and `changed_cells` of each frame, and corrects its `gain`.

    The values are final once `check_period` more frames have been added: when a check finds
    motion, the frames that were skipped since the last one are registered after all.
    """

    def __init__(self, check_period: int) -> None:
        self._check_period = check_period
        self._period, self._camera = -1, IDENTITY
        self._previous: RegistrationImage | None = None
        """The last frame that was registered."""
        self._keyframe: RegistrationImage | None = None
        """The frame of the last check, unless the monitor has been stopped since."""
        self._skipped: list[PreparedFrame] = []
        self._monitor: ChangeMonitor | None = None
        self._is_still = self._is_drifting = self._is_moving = False
        self._busy_count = self._restart_index = 0
        self._noise, self._keyframe_gain = (0.0, 0.0), 1.0

    def update(self, frame: PreparedFrame) -> None:
        period = frame.index // self._check_period
        is_due, self._period = period != self._period, period
        self._keyframe_gain *= frame.gain
        frame.changed_cells, is_noisier = self._detect_change(frame, is_due)
        self._skipped.append(frame)
        self._is_still &= frame.changed_cells is not None
        if self._is_still and not (is_due or is_noisier):
            return
        was_still, current = self._is_still, RegistrationImage.from_image(frame.image)
        if self._keyframe is not None and (is_due or was_still):
            self._is_still = self._matches_keyframe(self._keyframe, current)
            self._is_drifting, self._keyframe = not self._is_still, None
        if was_still and self._is_still:
            self._is_moving = False
        else:
            for skipped in self._skipped[:-1]:
                self._register(skipped, RegistrationImage.from_image(skipped.image))
            self._register(frame, current)
        self._previous, self._skipped = current, []
        if self._keyframe is None:
            self._keyframe, self._keyframe_gain = current, 1.0

    def _detect_change(self, frame: PreparedFrame, is_due: bool) -> Change:
        if self._busy_count > _MAX_BUSY_FRAMES:
            self._monitor, self._busy_count = None, 0
            self._restart_index = frame.index + -frame.index % _RESTART_PERIOD
        if self._monitor is None:
            return Change(None)
        noise, min_noise = self._noise
        is_estimated = is_due or not noise
        self._noise = frame.noise if is_estimated else (frame.gain * noise, frame.gain * min_noise)
        change = self._monitor.update(frame.detail, frame.gain, self._noise, self._is_drifting)
        self._busy_count = self._busy_count + 1 if change.cells is None else 0
        return change

    def _matches_keyframe(self, keyframe: RegistrationImage, current: RegistrationImage) -> bool:
        camera, gain = estimate_camera_motion(keyframe, current)
        return not (
            gain.differs_from(self._keyframe_gain) or improves_alignment(keyframe, current, camera)
        )

    def _register(self, frame: PreparedFrame, current: RegistrationImage) -> None:
        """Register `frame` to the one before it, and stop or start the monitor."""
        previous, self._previous = self._previous, current
        was_moving, self._is_moving, has_gain_step = self._is_moving, False, False
        if previous is not None:
            # The coarse search runs at each check, so that an error cannot persist.
            can_follow = was_moving and frame.index % self._check_period
            motion = follow_camera_motion(previous, current, self._camera) if can_follow else None
            frame.camera, gain = motion or estimate_camera_motion(previous, current)
            if has_gain_step := gain.differs_from(frame.gain):
                frame.gain = gain.ratio
            if measure_distance(frame.camera, frame.image) > _MAX_MONITORED_SPEED:
                self._is_moving = bool(motion) or improves_alignment(
                    previous, current, frame.camera
                )
        self._camera = frame.camera
        # A keyframe of a compressed video can look like a single step of the camera.
        if has_gain_step or (self._is_moving and (was_moving or frame.changed_cells is None)):
            frame.changed_cells = self._monitor = self._keyframe = None
            self._is_still = False
        elif self._monitor is None and frame.index >= self._restart_index:
            self._monitor, self._noise = ChangeMonitor(frame.detail), (0.0, 0.0)
            self._busy_count = 0
            frame.changed_cells = None
