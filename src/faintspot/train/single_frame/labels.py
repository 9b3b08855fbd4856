"""From any type of label to one plane that says what each pixel is known to be."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import Detections
from faintspot.core.frame import Image, Mask
from faintspot.core.truth import Truth

type Window = tuple[slice, slice]

BACKGROUND, UNKNOWN, TARGET = 0, 1, 2
MAX_BOX_SIZE = 64
"""A larger box, in pixels, is neither target nor background."""
_POINT_RADIUS, _POINT_MARGIN, _BOX_MARGIN, _REVIEWED_MARGIN = 2, 5, 2, 8
_LARGE_BOX_SIZE = 18
_MIN_CONTRAST = 3
"""In standard deviations of the window's border."""
_MIN_PART_ENERGY = 0.1
"""Of a large target: a part, such as an engine, needs this fraction of the main part's energy."""


def make_label_plane(image: Image, truth: Truth) -> NDArray[np.uint8]:
    """Copy masks. In a box or around a point, the bright blob is TARGET and the rest UNKNOWN."""
    plane = np.full(image.shape, BACKGROUND if truth.complete else UNKNOWN, np.uint8)
    if not truth.complete:
        for reviewed in filter(None, (truth.targets, truth.rejected)):
            for window in get_windows(reviewed, _REVIEWED_MARGIN):
                plane[window] = BACKGROUND
    for window in get_windows(truth.ignored, _BOX_MARGIN) if truth.ignored else ():
        plane[window] = UNKNOWN
    if truth.kind == "mask":
        plane[truth.targets.mask()] = TARGET
        return plane
    for window, mask in segment_targets(image, truth):
        plane[window] = np.maximum(plane[window], np.where(mask, TARGET, UNKNOWN))
    return plane


def segment_targets(image: Image, truth: Truth) -> Iterator[tuple[Window, Mask]]:
    """Yield a window around each box or point, with its target's mask: empty if not visible."""
    is_point = truth.kind == "point"
    windows = get_windows(truth.targets, _POINT_MARGIN if is_point else _BOX_MARGIN)
    cores = get_windows(truth.targets, _POINT_RADIUS if is_point else 0)
    for window, core in zip(windows, cores, strict=True):
        is_core = np.zeros(image[window].shape, bool)
        top, left = (inner.start - outer.start for inner, outer in zip(core, window, strict=True))
        is_core[top : top + image[core].shape[0], left : left + image[core].shape[1]] = True
        yield window, _segment_bright_target(image[window], is_core, max(image[core].shape))


def get_windows(targets: Detections, margin: int) -> list[Window]:
    boxes = zip(targets.top, targets.left, targets.height, targets.width, strict=True)
    return [
        (
            slice(max(top - margin, 0), top + height + margin),
            slice(max(left - margin, 0), left + width + margin),
        )
        for top, left, height, width in boxes
    ]


def _segment_bright_target(patch: Image, is_core: Mask, size: int) -> Mask:
    """Return the pixels connected to the core's peak that reach a fraction of its contrast."""
    border = np.concatenate([patch[0], patch[-1], patch[:, 0], patch[:, -1]])
    contrast = patch - np.median(border)
    peak = np.unravel_index(np.where(is_core, contrast, -np.inf).argmax(), patch.shape)
    if size > MAX_BOX_SIZE or contrast[peak] <= max(_MIN_CONTRAST * border.std(), -contrast.min()):
        return np.zeros_like(is_core)
    is_large = size > _LARGE_BOX_SIZE
    level = max((0.22 if is_large else 0.35) * contrast[peak], 2.5 * border.std())
    is_bright = (contrast >= level).view(np.uint8)
    _, components, _, centroids = cv2.connectedComponentsWithStats(is_bright)
    mask = (components == components[peak]).view(np.uint8)
    if is_large:  # A dim fuselage must join the engines, so that the target is one detection.
        energy = np.bincount(components.ravel(), (contrast * is_bright).ravel())
        for part in np.flatnonzero(energy > _MIN_PART_ENERGY * energy.max()):
            mask[components == part] = 1
            if part != components[peak]:
                ends = centroids[[part, components[peak]]].round().astype(int).tolist()
                cv2.line(mask, *ends, (1,), 2)  # type: ignore[call-overload]
    return mask.view(bool)
