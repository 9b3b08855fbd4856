"""The frame sizes that the multi-frame detector accepts."""

from faintspot.core.errors import FaintspotError

MIN_FRAME_SIZE = 16
"""Frames with fewer rows or columns give no detections."""
MAX_PIXEL_COUNT = 4096 * 4096
"""The buffered frames take about 200 bytes per pixel."""


def check_frame_size(shape: tuple[int, int]) -> None:
    """Raise `FaintspotError` if `shape` exceeds `MAX_PIXEL_COUNT`."""
    if shape[0] * shape[1] > MAX_PIXEL_COUNT:
        raise FaintspotError(
            f"the frame is {shape[1]} x {shape[0]}, but motion takes at most {MAX_PIXEL_COUNT:,} "
            "pixels (4096 x 4096): crop the frames, or track with a single-frame method"
        )
