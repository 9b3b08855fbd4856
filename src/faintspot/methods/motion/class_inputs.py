"""The inputs of the class network: an image patch, and features of the track's path."""

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.methods.motion.candidates import FrameCandidates
from faintspot.methods.motion.track_stream import ROW_FEATURES

PATCH_SIZE = 25
_LOG_OFFSETS = {
    "speed": 0.04,
    "acceleration": 0.004,
    "vertical_speed": 0.04,
    "flicker_contrast": 0.01,
    "flicker_drop_near": 0.01,
}
"""The features that enter as the logarithm of their magnitude, and the noise level of each."""
PATH_FEATURES = (*_LOG_OFFSETS, "mean_contrast_to_range", "mean_area", "mean_aspect")
_PATH_COLUMNS = [ROW_FEATURES.index(name) for name in PATH_FEATURES]


def crop_patch(candidates: FrameCandidates, index: int, size: int) -> NDArray[np.float32]:
    """Return `size` x `size` pixels around candidate `index`, negated if it is dark."""
    layers, geometry = candidates.layers, candidates.geometry[index]
    assert layers is not None
    centre = round(geometry["x"]), round(geometry["y"])
    patch = np.asarray(cv2.getRectSubPix(layers.image, (size, size), centre), np.float32)
    return patch * np.float32(geometry["sign"])


def compute_path_features(features: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the `PATH_FEATURES` of rows of `ROW_FEATURES`."""
    columns, count = np.ascontiguousarray(features[:, _PATH_COLUMNS]), len(_LOG_OFFSETS)
    columns[:, :count] = np.log(np.abs(columns[:, :count]) + list(_LOG_OFFSETS.values()))
    return columns
