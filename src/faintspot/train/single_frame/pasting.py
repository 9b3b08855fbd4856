"""Copy-paste augmentation, so that a network meets every type of target on every background."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from faintspot.methods.cascade.patches import CELL
from faintspot.train.cascade.scout import compute_detail
from faintspot.train.neural.image_ops import apply_box_filter
from faintspot.train.neural.sampling import sample_bernoulli, sample_log_uniform, sample_uniform
from faintspot.train.single_frame.corpus import FrameCorpus
from faintspot.train.single_frame.crops import Crops
from faintspot.train.target_patches import PATCH_SIZE, PLAIN_PATCH_COUNT

_FLOCK_GRID_SIZE = 14
_FLOCK_PATCH_SIZE = 20
_MIN_FLOCK_CONTRAST = 6
_MAX_SPECK_AREA = 3


def paste_targets(
    crops: Crops, corpus: FrameCorpus, probability: float, min_peak: Tensor | float
) -> Crops:
    """Paste up to two targets into each crop, in place, each with `probability`.

    Most go where the clutter is low, as real ones are. `min_peak` may differ by crop.
    """
    clutter = _measure_clutter(crops.image)
    count, size, device = len(clutter), crops.image.shape[-1], clutter.device
    crop_index = torch.arange(2 * count, device=device) // 2
    trials = torch.randint(size, (2, 2 * count, 3), device=device)
    best = clutter[crop_index[:, None], trials[0] // CELL, trials[1] // CELL].argmin(
        1, keepdim=True
    )
    rows, columns = (axis.gather(1, best * sample_bernoulli(best, 0.8))[:, 0] for axis in trials)
    patch_index = torch.randint_like(crop_index, len(corpus.patch_masks))
    # A large target is recognised by its shape, so it may be fainter than a point.
    area, cell = (
        corpus.patch_masks[patch_index].sum((1, 2)),
        (crop_index, rows // CELL, columns // CELL),
    )
    required = (6 - area.clamp(20, 60).sub(20) / 16) * clutter[cell]
    # A speck is recognised by its sharpness, so it may be fainter too if the clutter is smooth.
    speck_peak = torch.maximum(3.5 * clutter[cell], 7 * _measure_sharpness(crops.image)[cell])
    required = torch.where(area <= _MAX_SPECK_AREA, speck_peak, required)
    required = required.clamp(
        min=min_peak[crop_index] if isinstance(min_peak, Tensor) else min_peak
    )
    peak = (required * (1 / required).clamp(min=2) ** sample_uniform(crop_index)).clamp(max=0.9)
    peak = peak * (required < 0.7) * sample_bernoulli(crop_index, probability)
    return _add_patches(crops, corpus, (crop_index, rows, columns), patch_index, peak, PATCH_SIZE)


def paste_flocks(crops: Crops, corpus: FrameCorpus) -> Crops:
    """Paste up to 196 small targets, 6 to 36 px apart, in an ellipse where the clutter is low."""
    clutter = _measure_clutter(crops.image)
    count, size, device = len(clutter), crops.image.shape[-1], clutter.device
    line = torch.arange(_FLOCK_GRID_SIZE, device=device) - _FLOCK_GRID_SIZE // 2
    jitter = 0.7 * torch.rand(count, _FLOCK_GRID_SIZE**2, 2, device=device)
    grid = torch.cartesian_prod(line, line) + jitter * sample_bernoulli(jitter, 0.85)
    radii = 1.5 + 7 * torch.rand(count, 1, 2, device=device)
    centre = size * (0.2 + 0.6 * torch.rand(count, 1, 2, device=device))
    positions = (grid * sample_log_uniform(grid, 6, 36) + centre).long()
    is_present = ((grid / radii).norm(dim=2) < 1) & ((positions >= 0) & (positions < size)).all(2)
    rows, columns = positions.clamp(0, size - 1).unbind(2)
    crop_index = torch.arange(count, device=device)[:, None].expand_as(rows)
    local = clutter[crop_index, rows // CELL, columns // CELL]
    typical = local.sort(1).values[:, local.shape[1] // 2, None]
    peak = (typical * sample_log_uniform(rows, 8, 80)).clamp(0.04, 0.8)
    peak = peak * (1 - torch.rand_like(local) * sample_uniform(rows, 0, 0.65))
    is_present &= (peak > _MIN_FLOCK_CONTRAST * local) & (local < (1.5 * typical).clamp(0.01, 0.03))
    is_present &= torch.rand_like(peak) < sample_uniform(rows, 0.35, 1.2)
    # Half of the flocks are of plain targets, and the others of any small ones.
    patch_index = torch.randint(len(corpus.patch_masks), rows.shape, device=device)
    is_small = corpus.patch_masks[patch_index.flatten()].sum((1, 2)).view_as(rows) < 30
    is_varied = is_small & sample_bernoulli(rows, 0.5)
    patch_index = torch.where(is_varied, patch_index, patch_index % PLAIN_PATCH_COUNT)
    patch_index = torch.where(sample_bernoulli(rows, 0.4), patch_index[:, :1], patch_index)
    centres = crop_index.flatten(), rows.flatten(), columns.flatten()
    peak = (peak * is_present).flatten()
    return _add_patches(crops, corpus, centres, patch_index.flatten(), peak, _FLOCK_PATCH_SIZE)


def paste_large_targets(crops: Crops) -> Crops:
    """Add one target of 10 to 36 px where the clutter is low: a disc, or a winged body."""
    image, size = crops.image, crops.image.shape[-1]
    line = torch.arange(size, device=image.device)
    y = line.view(1, 1, -1, 1) - sample_uniform(image, 10, size - 10)
    x = line.view(1, 1, 1, -1) - sample_uniform(image, 10, size - 10)
    angle, radius = sample_uniform(image, 0, math.pi), sample_log_uniform(image, 5, 18)
    u, v = (
        (x * angle.cos() + y * angle.sin()) / radius,
        (y * angle.cos() - x * angle.sin()) / radius,
    )
    is_disc = sample_bernoulli(image, 0.35)
    aspect = torch.where(is_disc, sample_uniform(image, 0.7, 1), sample_uniform(image, 0.2, 0.45))
    sweep, span = sample_uniform(image, -0.6, 0.6), sample_uniform(image, 0.2, 1)
    body, wings = torch.hypot(u, v / aspect), torch.hypot((u + sweep * v) / 0.22, v / span)
    shape = (torch.minimum(body, wings) < 1).float()
    intensity = shape * torch.where(is_disc, 1, sample_log_uniform(image, 0.12, 1))
    texture = apply_box_filter(torch.randn_like(image), 3) * sample_uniform(image, 0, 0.6)
    intensity = intensity * (1 + texture * sample_bernoulli(image, 0.7))
    for _ in range(2):  # Engines.
        offsets = u - sample_uniform(image, -0.7, 0.7), v - sample_uniform(image, -0.4, 0.4)
        distance = torch.hypot(*offsets) / sample_uniform(image, 0.12, 0.3)
        intensity = torch.maximum(intensity, shape * torch.exp(-distance.square().clamp(max=30)))
    blurred = apply_box_filter(apply_box_filter(intensity, 3), 3)
    intensity = torch.lerp(intensity, blurred, sample_uniform(image))
    halo = sample_uniform(image, 0, 0.5) * sample_bernoulli(image, 0.4)
    intensity = intensity - apply_box_filter(intensity, 7) * halo
    is_near = (torch.hypot(x, y) < radius + 16)[:, 0, ::CELL, ::CELL]
    clutter = (_measure_clutter(image) * is_near).amax((1, 2)).view(-1, 1, 1, 1)
    is_present = clutter < 0.025
    peak = (30 * clutter).clamp(0.12, 1) ** sample_uniform(image) * is_present
    target = torch.maximum(crops.target, apply_box_filter(shape, 3) * is_present)
    return Crops((image + intensity * peak).clamp(max=1), target, crops.known)


def _measure_clutter(image: Tensor) -> Tensor:
    """Return the standard deviation of the detail within about 10 px of each cell."""
    variance = compute_detail(image)[0].square().mean(1, keepdim=True)
    return apply_box_filter(variance, 5).sqrt()[:, 0]


def _measure_sharpness(image: Tensor) -> Tensor:
    """As `_measure_clutter`, for the detail that a 3 x 3 mean removes."""
    variance = functional.avg_pool2d((image - apply_box_filter(image, 3)).square(), CELL)
    return apply_box_filter(variance, 5).sqrt()[:, 0]


def _add_patches(
    crops: Crops,
    corpus: FrameCorpus,
    centres: tuple[Tensor, Tensor, Tensor],
    patch_index: Tensor,
    peak: Tensor,
    patch_size: int,
) -> Crops:
    """Add the central `patch_size` pixels of patches at (crop, row, column), in place."""
    size = crops.image.shape[-1]
    # On a nearly saturated background, clipping would leave a label with no visible target.
    peak = peak * (1 - crops.image[:, 0][centres] >= peak.clamp(max=0.25))
    crop_index, rows, columns = (axis[:, None, None] for axis in centres)
    offsets = torch.arange(patch_size, device=peak.device) - patch_size // 2
    dy, dx, is_transposed = offsets[:, None], offsets[None, :], sample_bernoulli(rows, 0.5)
    rows = rows + torch.where(is_transposed, dx, dy) * (1 - 2 * sample_bernoulli(rows, 0.5))
    columns = columns + torch.where(is_transposed, dy, dx) * (1 - 2 * sample_bernoulli(rows, 0.5))
    is_inside = (rows >= 0) & (rows < size) & (columns >= 0) & (columns < size)
    indices = ((crop_index * size + rows % size) * size + columns % size).flatten()
    gain = peak[:, None, None] * is_inside
    inner = slice((PATCH_SIZE - patch_size) // 2, (PATCH_SIZE + patch_size) // 2)
    intensity = corpus.patch_intensities[patch_index, inner, inner] * gain
    masks = corpus.patch_masks[patch_index, inner, inner] & (gain > 0)
    crops.image.view(-1).index_add_(0, indices, intensity.flatten()).clamp_(max=1)
    crops.target.view(-1).index_add_(0, indices, masks.float().flatten()).clamp_(max=1)
    return crops
