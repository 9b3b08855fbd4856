"""Cutting crops from the corpus, and applying a transform to a random subset of them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from faintspot.train.neural.sampling import sample_bernoulli
from faintspot.train.single_frame.corpus import FrameCorpus, decode_pixels
from faintspot.train.single_frame.labels import TARGET, UNKNOWN


class Crops(NamedTuple):
    """Three arrays of shape (crop, 1, row, column)."""

    image: Tensor
    target: Tensor
    """The fraction of each pixel that is target."""
    known: Tensor
    """1 where the labels are reliable, and 0 elsewhere."""


def cut_crops(corpus: FrameCorpus, positions: Tensor, max_shift: Tensor, size: int) -> Crops:
    """Return crops in any of the 8 orientations, centred within `max_shift` of `positions`."""
    offset, shape = corpus.frames[positions[:, 0]].split([1, 2], 1)
    shift = torch.rand(shape.shape, device=shape.device)
    corner = positions[:, 1:] - size // 2 + ((2 * shift - 1) * max_shift).long()
    corner = torch.minimum(corner, shape - size).clamp(min=0)
    # Without this, a frame no larger than the crop would always have one alignment to the cells.
    corner += torch.randint_like(corner, -6, 7)
    indices = corner[..., None] + torch.arange(size, device=shape.device)
    # A frame smaller than the crop is reflected, as at inference.
    indices = indices % (2 * shape[..., None])
    indices = torch.minimum(indices, 2 * shape[..., None] - 1 - indices)
    indices = torch.where(shift.uniform_()[..., None] < 0.5, indices, indices.flip(-1))
    rows, columns = indices[:, 0] * shape[:, 1:] + offset, indices[:, 1]
    flat_indices = (rows[:, :, None] + columns[:, None, :]).flatten()
    pixels, labels = (
        array.index_select(0, flat_indices).view(-1, 1, size, size)
        for array in (corpus.pixels, corpus.labels)
    )
    # Transposing after the cut is faster than reading the frames in column order.
    for array in (pixels, labels):
        array[1::2] = array[1::2].mT.clone()
    return Crops(decode_pixels(pixels), (labels == TARGET).float(), (labels != UNKNOWN).float())


def transform_subset(crops: Crops, transform: Callable[[Crops], Crops], fraction: float) -> None:
    """Apply `transform` in place to a random `fraction` of the crops, with fixed shapes."""
    expected_count = len(crops.image) * fraction
    if count := math.ceil(expected_count):
        indices = torch.rand(len(crops.image), device=crops.image.device).topk(count).indices
        transformed = transform(Crops(*(array[indices] for array in crops)))
        is_applied = sample_bernoulli(transformed.image, expected_count / count)
        for array, result in zip(crops, transformed, strict=True):
            array[indices] = torch.where(is_applied, result, array[indices])
