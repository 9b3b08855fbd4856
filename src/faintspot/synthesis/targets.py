"""Point targets with a Gaussian point spread function, and their exact labels."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import NO_TRACK, Detections
from faintspot.core.frame import Pixels

MASK_LEVEL = 0.25
"""A target's mask covers the pixels that reach this fraction of its peak."""


@dataclass(frozen=True)
class GaussianTarget:
    """A Gaussian whose peak is `snr` times the noise, and whose sigma is `blur` pixels."""

    x: float
    y: float
    snr: float
    blur: float = 1.2
    smear: tuple[float, float] = (0.0, 0.0)
    """Its displacement during the exposure. The streak's peak is still `snr` times the noise."""
    track: int = NO_TRACK
    label: str = ""

    def is_inside(self, shape: tuple[int, ...]) -> bool:
        return 0 <= self.x <= shape[1] - 1 and 0 <= self.y <= shape[0] - 1

    def get_window(self, shape: tuple[int, ...]) -> tuple[slice, slice]:
        """Return the rows and columns in which its intensity is not negligible."""
        radius = 4 * self.blur + float(np.hypot(*self.smear)) / 2
        rows, columns = (
            slice(max(0, int(centre - radius)), min(size, int(centre + radius) + 2))
            for centre, size in zip((self.y, self.x), shape, strict=True)
        )
        return rows, columns

    def render_intensity(self, shape: tuple[int, ...]) -> NDArray[np.float64]:
        """Return the intensity of each pixel of its window, as a fraction of its peak."""
        rows, columns = self.get_window(shape)
        steps = 1 + int(np.ceil(np.hypot(*self.smear) / self.blur))
        offsets = np.outer(self.smear, (np.arange(steps) + 0.5) / steps - 0.5)
        column_profiles = self._evaluate_gaussian(
            np.arange(columns.start, columns.stop)[:, None] - self.x - offsets[0]
        )
        row_profiles = self._evaluate_gaussian(
            np.arange(rows.start, rows.stop)[:, None] - self.y - offsets[1]
        )
        return row_profiles @ column_profiles.T / self._evaluate_gaussian(np.hypot(*offsets)).sum()

    def _evaluate_gaussian(self, distance: NDArray[Any]) -> NDArray[np.float64]:
        return np.exp(-0.5 * (distance / self.blur) ** 2)


def add_targets(pixels: Pixels, targets: Iterable[GaussianTarget], noise: float) -> Detections:
    """Add the targets whose centres lie in a float frame, in place, and return their labels.

    Negative `noise` makes dark targets. The labels have the exact centres, and the extra columns
    `snr`, `blur` and `peak` (in counts).
    """
    targets = [target for target in targets if target.is_inside(pixels.shape)]
    masks, lefts, tops = [], [], []
    for target in targets:
        rows, columns = target.get_window(pixels.shape)
        intensity = target.render_intensity(pixels.shape)
        pixels[rows, columns] += target.snr * noise * intensity
        mask = intensity >= min(MASK_LEVEL, intensity.max())
        ys, xs = np.nonzero(mask)
        masks.append(mask[ys.min() : ys.max() + 1, xs.min() : xs.max() + 1])
        lefts.append(columns.start + xs.min())
        tops.append(rows.start + ys.min())

    def get_column(name: str) -> NDArray[Any]:
        return np.array([getattr(target, name) for target in targets])

    return Detections.of(
        pixels.shape,
        masks,
        {"snr": get_column("snr"), "blur": get_column("blur"), "peak": noise * get_column("snr")},
        left=lefts,
        top=tops,
        score=np.ones(len(targets)),
        **{name: get_column(name) for name in ("x", "y", "track", "label")},
    )
