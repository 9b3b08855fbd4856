"""Activation functions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def apply_sigmoid(logits: NDArray[Any]) -> NDArray[Any]:
    """Return probabilities in the dtype of `logits`. The tanh form cannot overflow."""
    return 0.5 + 0.5 * np.tanh(logits / 2)
