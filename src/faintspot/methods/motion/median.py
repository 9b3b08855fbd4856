"""The median of a small array, at a fraction of the overhead of `np.median`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def get_median(values: NDArray[np.floating[Any]]) -> float:
    """Return `np.median(values)` for finite `values` that are not empty."""
    ordered = np.sort(values, axis=None)
    return float((ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2)
