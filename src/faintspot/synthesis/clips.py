"""Synthetic video with exact labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from faintspot.core.frame import Frame
from faintspot.core.truth import Truth
from faintspot.synthesis.paths import MovingTarget
from faintspot.synthesis.sensor import Camera, Sensor
from faintspot.synthesis.targets import add_targets
from faintspot.synthesis.textures import Texture

FRAME_RATE = 25


def render_clip(
    background: Texture,
    shape: tuple[int, int],
    length: int,
    rng: np.random.Generator,
    camera: Camera,
    targets: Sequence[MovingTarget] = (),
) -> Iterator[tuple[Frame, Truth]]:
    """Render targets in front of a noise-free `background` (0 to 1), as raw 16-bit frames.

    The view starts in the middle of the background, which is mirrored where the pan leaves it.
    A target's track ID is its position in `targets`, from 1. A frozen frame repeats the last one's
    pixels and labels.
    """
    sensor = Sensor(camera, shape, rng)
    corner = np.subtract(background.shape, shape)[::-1] / 2
    for index, offset in enumerate(camera.sample_offsets(length, rng)):
        if index == 0 or not camera.is_frozen(index):
            counts = sensor.expose(_crop_view(background, shape, *(corner + offset)), index)
            frame_targets = (
                target.get_frame_target(index, track, offset)
                for track, target in enumerate(targets, 1)
            )
            labels = add_targets(
                counts, filter(None, frame_targets), camera.noise * camera.get_gain(index)
            )
            pixels = np.rint(counts).clip(0, 65535).astype(np.uint16)
        frame = Frame(pixels, "synthetic", index, index / FRAME_RATE)
        yield frame, Truth(replace(labels, frame=index))


def _crop_view(background: Texture, shape: tuple[int, int], left: float, top: float) -> Texture:
    # Linear interpolation would blur more at half-pixel shifts, so that edges flicker.
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    shift = np.array([[1, 0, left], [0, 1, top]])
    view = cv2.warpAffine(background, shift, shape[::-1], None, flags, cv2.BORDER_REFLECT)
    return np.asarray(view, np.float32)
