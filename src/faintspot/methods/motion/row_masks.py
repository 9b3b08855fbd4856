"""The mask of a candidate of the multi-frame network."""

from typing import Any

from faintspot.core.frame import Mask
from faintspot.methods.motion.appearance import crop_signed
from faintspot.methods.motion.candidates import FrameCandidates
from faintspot.methods.motion.masks import compute_mask
from faintspot.methods.motion.region_growing import MAX_RADIUS
from faintspot.ops.jit import compile_cached


def compute_candidate_mask(
    candidates: FrameCandidates, index: int, level: float, track_size: float = 0.0
) -> tuple[int, int, Mask, float]:
    """Return the results of `compute_mask` for candidate `index`, in the frame's coordinates."""
    layers, geometry = candidates.layers, candidates.geometry[index].item()
    assert layers is not None
    _, _, x, y, *_, sign, is_moving = geometry
    peak = int(x), int(y), sign / layers.noise, bool(is_moving)
    result: tuple[int, int, Mask, float] = _compute_signed_mask(
        layers.image, layers.residual, *peak, level, float(track_size)
    )
    return result


@compile_cached()
def _compute_signed_mask(
    image: Any,
    residual: Any,
    x: int,
    y: int,
    factor: float,
    is_moving: bool,
    level: float,
    size: float,
) -> Any:
    patches = crop_signed(image, x, y, factor), crop_signed(residual, x, y, factor)
    u, v = min(x, MAX_RADIUS + 1), min(y, MAX_RADIUS + 1)
    left, top, mask, size = compute_mask(patches[0], patches[1], is_moving, u, v, level, size)
    return left + x - u, top + y - v, mask, size
