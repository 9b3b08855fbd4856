"""Synthetic on-screen displays: the text and reticles that recorders burn into frames."""

import cv2
import numpy as np
from numpy.random import Generator

from faintspot.core.frame import Image

_CHARACTERS = list("0123456789" * 3 + "ABCDEFHLMNRSTUVXZacemsti" + "..::--  +/")


def render_overlay(shape: tuple[int, ...], rng: Generator) -> Image:
    """Return the opacity, from 0 to 1, of some lines of text and a reticle."""
    overlay = np.zeros(shape, np.uint8)
    for _ in range(rng.integers(2, 7)):
        text = "".join(rng.choice(_CHARACTERS, rng.integers(5, 20)))
        origin = [int(rng.integers(length)) for length in shape[::-1]]
        font, scale, thickness = int(rng.integers(4)), rng.uniform(0.35, 0.9), rng.integers(1, 3)
        cv2.putText(overlay, text, origin, font, scale, 255, int(thickness), cv2.LINE_AA)
    centre = [int(length * rng.uniform(0.3, 0.7)) for length in shape[::-1]]
    cv2.drawMarker(overlay, centre, 255, cv2.MARKER_CROSS, int(rng.integers(40, 90)))
    blurred = cv2.GaussianBlur(overlay / np.float32(255), (0, 0), rng.uniform(0.3, 0.8))
    return np.asarray(blurred, np.float32)
