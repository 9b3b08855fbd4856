"""One camera frame, and the array types that methods operate on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintspot.core.errors import UsageError

Pixels = NDArray[Any]
"""A 2-D array of any real dtype, as the camera wrote it. NaN means no data."""
Image = NDArray[np.float32]
"""A finite, contiguous 2-D array that spans 0 to 1, in which targets are bright."""
ScoreMap = NDArray[np.float32]
"""One score per pixel, higher where a target is more likely."""
Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Frame:
    """The camera's own counts, with their source and their position in it.

    Parameters
    ----------
    pixels : ndarray
        Rows by columns, of any real dtype. NaN means no data.
    source : str
        The file, directory or redacted stream address.
    index : int
        The frame's number in its source, from 0.
    time : float, optional
        Seconds from the source's first frame, or None if the frames have no timestamps.
    """

    pixels: Pixels
    source: str = ""
    index: int = 0
    time: float | None = None

    def __post_init__(self) -> None:
        if self.pixels.ndim != 2 or self.pixels.dtype.kind not in "buif":
            raise UsageError(
                "pixels must be a 2-D array of real numbers, "
                f"got {self.pixels.dtype} of shape {self.pixels.shape}"
            )

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return self.pixels.shape[0], self.pixels.shape[1]
