"""The white top-hat transform."""

import cv2
import numpy as np

from faintspot.core.frame import Image, ScoreMap
from faintspot.methods.parameters import WindowSize


def compute_top_hat(image: Image, size: WindowSize = 9) -> ScoreMap:
    """Return `image` minus its morphological opening by a disc of diameter `size` pixels."""
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (size, size))
    return np.asarray(cv2.morphologyEx(image, cv2.MORPH_TOPHAT, kernel))
