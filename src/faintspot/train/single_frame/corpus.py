"""All the training frames, packed so that crops can be cut on a GPU as well as on a CPU."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from faintspot.core.errors import FaintspotError
from faintspot.core.frame import Frame, Image
from faintspot.core.truth import Truth
from faintspot.ops.components import find_components
from faintspot.ops.no_data import preprocess_pixels
from faintspot.train.neural.centre_index import SourceCentres, balance_sources, build_sampler
from faintspot.train.neural.overlays import render_overlay
from faintspot.train.neural.sampling import HardExampleSampler
from faintspot.train.recipe import SourceSettings
from faintspot.train.single_frame.labels import TARGET, make_label_plane
from faintspot.train.target_patches import TargetPatch, cut_target_patches, generate_patch_bank

MAX_PIXELS = 2**31
MAX_LEVEL = 2**15 - 1
"""Pixels are held as int16, from `-MAX_LEVEL` to `MAX_LEVEL`."""
_VERY_LARGE_AREA = 400


class CorpusFrame(NamedTuple):
    pixels: NDArray[np.int16]
    labels: NDArray[np.uint8]
    truth: Truth
    patches: list[TargetPatch]


@dataclass(frozen=True)
class FrameCorpus:
    """Frames concatenated in flat arrays, with the tables that index them."""

    pixels: Tensor
    labels: Tensor
    frames: Tensor
    """For each frame: its offset in the flat arrays, its height and its width."""
    sampler: HardExampleSampler
    """Its targets include the detections that a reviewer rejected."""
    patch_intensities: Tensor
    patch_masks: Tensor
    mined_frames: list[int]
    """The indices of the frames whose detections on background are reliably false."""
    complete: bool
    """False if some frames are only partly labelled."""


def prepare_frame(frame: Frame, truth: Truth, overlay_probability: float = 0) -> CorpusFrame:
    """Preprocess a frame as inference does. A target-free one may get burnt-in text."""
    image = preprocess_pixels(frame.pixels)[0]
    labels = make_label_plane(image, truth)
    rng = np.random.default_rng(int(image.sum()))
    if truth.complete and not len(truth.targets) and rng.random() < overlay_probability:
        image = _add_overlay(image, rng)
    patches = list(cut_target_patches(image, find_components(labels == TARGET)))
    return CorpusFrame(encode_pixels(image), labels, truth, patches)


def encode_pixels(image: Image) -> NDArray[np.int16]:
    return np.rint((image * 2 - 1) * MAX_LEVEL).astype(np.int16)


def decode_pixels(pixels: Tensor) -> Tensor:
    return pixels * (0.5 / MAX_LEVEL) + 0.5


def pack_frames(
    sources: Sequence[tuple[SourceSettings, Iterable[CorpusFrame]]],
    patch_count: int,
    seed: int,
    device: str,
) -> FrameCorpus:
    frames: list[CorpusFrame] = []
    mined_frames: list[int] = []
    table, centres, patch_counts, offset = [], [], [], 0
    for settings, source_frames in sources:
        source, first = SourceCentres(settings), len(frames)
        for frame in source_frames:
            _add_centres(source, len(frames), frame.truth)
            table.append((offset, *frame.pixels.shape))
            frames.append(frame)
            if (offset := offset + frame.pixels.size) > MAX_PIXELS:
                raise FaintspotError(f"the training frames exceed the limit of {MAX_PIXELS} pixels")
        centres.append(source)
        if not settings.has_unlabelled_targets:
            mined_frames += range(first, len(frames))
        patch_counts.append(sum(len(frame.patches) for frame in frames[first:]))
    patch_weights = balance_sources(
        [[1] * count for count in patch_counts], [settings.target_weight for settings, _ in sources]
    )
    patches = [patch for frame in frames for patch in frame.patches]
    bank = generate_patch_bank(patches, patch_weights, patch_count, np.random.default_rng(seed))
    arrays = (
        np.concatenate([frame.pixels.ravel() for frame in frames]),
        np.concatenate([frame.labels.ravel() for frame in frames]),
        np.array(table),
        *map(np.stack, zip(*bank, strict=True)),
    )
    pixels, labels, index, intensities, masks = (torch.from_numpy(a).to(device) for a in arrays)
    complete = all(frame.truth.complete for frame in frames)
    sampler = build_sampler(centres, device)
    return FrameCorpus(pixels, labels, index, sampler, intensities, masks, mined_frames, complete)


def _add_centres(source: SourceCentres, frame_index: int, truth: Truth) -> None:
    for annotated in filter(None, (truth.targets, truth.rejected)):
        # Large targets are rare, so they have more weight; huge ones would teach that any blob is.
        area = annotated.area * (0.4 if truth.kind == "box" else 1)
        weights = np.where(area > _VERY_LARGE_AREA, 0.8, (area / 50).clip(1, 2.5))
        for y, x, weight in zip(annotated.y, annotated.x, weights, strict=True):
            source.add_target(frame_index, y, x, weight)
    source.add_tiles(frame_index, truth.targets.shape, 1 if truth.complete else 1e-6)


def _add_overlay(image: Image, rng: np.random.Generator) -> Image:
    opacity = render_overlay(image.shape, rng)
    outline = cv2.dilate(opacity, np.ones((3, 3), np.uint8)) * rng.integers(2)
    blended = image * (1 - outline) * (1 - opacity) + rng.uniform(0.85, 1) * opacity
    return np.asarray(blended, np.float32)
