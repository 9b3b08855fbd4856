"""Frames in which no pixel holds data."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from os import PathLike

import numpy as np

from faintspot.core.frame import Frame, Pixels
from faintspot.io.errors import Damage, DamagedFramesError


def has_data(pixels: Pixels) -> bool:
    """Return False for a frame whose pixels are all NaN or infinite."""
    if pixels.dtype.kind != "f" or not pixels.size:
        return True
    return bool(np.isfinite(pixels.flat[pixels.size // 2]) or np.isfinite(pixels).any())


def skip_frames_without_data(frames: Iterable[Frame], path: str | PathLike[str]) -> Iterator[Frame]:
    """Yield the frames that hold data, then raise `DamagedFramesError` if any did not."""
    damage, empty_indices = Damage(), []
    try:
        for frame in frames:
            if has_data(frame.pixels):
                yield frame
            else:
                empty_indices.append(frame.index)
    except DamagedFramesError as error:
        if not empty_indices:
            raise
        damage = error.damage
    replace(damage, empty_indices=empty_indices).check(path)
