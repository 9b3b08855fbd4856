"""Registered clips and stills with their heat maps, packed for cutting stacks on any device."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from faintspot.core.errors import FaintspotError
from faintspot.core.frame import Image
from faintspot.core.truth import Truth
from faintspot.methods.motion.registration import estimate_poses
from faintspot.ops.no_data import preprocess_pixels
from faintspot.train.motion_network.recipe import HEATMAP_MIN_SIGMA
from faintspot.train.neural.centre_index import SourceCentres, build_sampler
from faintspot.train.neural.overlays import render_overlay
from faintspot.train.neural.sampling import HardExampleSampler
from faintspot.train.recipe import SourceSettings
from faintspot.train.single_frame.corpus import encode_pixels
from faintspot.train.single_frame.labels import MAX_BOX_SIZE, get_windows, segment_targets
from faintspot.train.splitting import LabelledFrame

MAX_PIXELS = 2**33
IGNORED, HEATMAP_PEAK = 255, 254
OVERLAY_SIZE = 256
TILE_FRAME_INTERVAL = 25
_OVERLAY_COUNT = 64
_MAX_HEATMAP_SIGMA = 4.5


class RegisteredClip(NamedTuple):
    """A clip, or a still as a clip of one frame."""

    pixels: NDArray[np.int16]
    heatmaps: NDArray[np.uint8]
    centres: list[list[tuple[float, float]]]
    """The y and x of each frame's targets."""
    poses: NDArray[np.float64]
    """For each frame, the 3 x 3 matrix from the first frame's coordinates to its own."""


@dataclass(frozen=True)
class ClipCorpus:
    pixels: Tensor
    heatmaps: Tensor
    frames: Tensor
    """For each frame: its offset, height and width, and its clip's first and last frame index."""
    poses: Tensor
    inverse_poses: Tensor
    frame_offsets: Tensor
    overlays: Tensor
    """Opacity maps of burnt-in text."""
    sampler: HardExampleSampler


def prepare_clip(frames: Iterable[LabelledFrame]) -> RegisteredClip:
    """Preprocess and register frames as inference does. Repeated frames are dropped."""
    images: list[Image] = []
    truths = []
    for frame, truth in frames:
        image = preprocess_pixels(frame.pixels)[0]
        if not images or not np.array_equal(image, images[-1]):
            images.append(image)
            truths.append(truth)
    heatmaps, centres = zip(*map(_draw_heatmap, images, truths, strict=True), strict=True)
    poses = estimate_poses(images) if len(images) > 1 else np.eye(3)[None]
    pixels = np.stack([encode_pixels(image) for image in images])
    return RegisteredClip(pixels, np.stack(heatmaps), list(centres), poses)


def pack_clips(
    sources: Sequence[tuple[SourceSettings, Iterable[RegisteredClip]]],
    frame_offsets: Sequence[int],
    seed: int,
    device: str,
) -> ClipCorpus:
    table: list[tuple[int, ...]] = []
    pixels, heatmaps, poses, centres, offset = [], [], [], [], 0
    for settings, clips in sources:
        centres.append(source := SourceCentres(settings))
        for clip in clips:
            first, (length, height, width) = len(table), clip.pixels.shape
            for index, targets in enumerate(clip.centres):
                for y, x in targets:
                    source.add_target(len(table), y, x)
                if index % TILE_FRAME_INTERVAL == min(TILE_FRAME_INTERVAL // 2, length - 1):
                    source.add_tiles(len(table), (height, width))
                table.append((offset, height, width, first, first + length - 1))
                offset += height * width
            if offset > MAX_PIXELS:
                raise FaintspotError(f"the training frames exceed the limit of {MAX_PIXELS} pixels")
            pixels.append(torch.from_numpy(clip.pixels).to(device).flatten())
            heatmaps.append(torch.from_numpy(clip.heatmaps).to(device).flatten())
            poses.append(clip.poses)
    rng = np.random.default_rng(seed)
    overlays = np.stack([render_overlay((OVERLAY_SIZE,) * 2, rng) for _ in range(_OVERLAY_COUNT)])
    matrices = np.concatenate(poses)
    arrays = np.array(table), matrices, np.linalg.inv(matrices), np.array(frame_offsets), overlays
    frames, forward, inverse, offsets, opacity = (torch.from_numpy(a).to(device) for a in arrays)
    sampler = build_sampler(centres, device)
    flat = torch.cat(pixels), torch.cat(heatmaps)
    return ClipCorpus(*flat, frames, forward, inverse, offsets, opacity, sampler)


def _draw_heatmap(
    image: Image, truth: Truth
) -> tuple[NDArray[np.uint8], list[tuple[float, float]]]:
    """Return a Gaussian for each target, with IGNORED where the labels say nothing; and centres."""
    heatmap = np.full(image.shape, 0 if truth.complete else IGNORED, np.uint8)
    for reviewed in () if truth.complete else filter(None, (truth.targets, truth.rejected)):
        for window in get_windows(reviewed, 8):
            heatmap[window] = 0
    targets = truth.targets
    sizes = np.maximum(targets.width, targets.height)
    for ignored in filter(None, (truth.ignored, targets[sizes > MAX_BOX_SIZE])):
        for window in get_windows(ignored, 4):
            heatmap[window] = IGNORED
    located = list(zip(targets.y.tolist(), targets.x.tolist(), sizes.tolist(), strict=True))
    for index, (window, mask) in enumerate(
        segment_targets(image, truth) if truth.kind == "box" else ()
    ):
        if mask.any():  # Boxes are loose, so the bright blob gives a better centre and size.
            rows, columns = mask.nonzero()
            size = max(cv2.boundingRect(mask.view(np.uint8))[2:])
            located[index] = window[0].start + rows.mean(), window[1].start + columns.mean(), size
    located = [target for target, size in zip(located, sizes, strict=True) if size <= MAX_BOX_SIZE]
    for y, x, size in located:
        sigma = min(max(size / 5, HEATMAP_MIN_SIGMA), _MAX_HEATMAP_SIGMA)
        radius = round(3 * sigma)
        top, left = max(round(y) - radius, 0), max(round(x) - radius, 0)
        part = heatmap[top : round(y) + radius + 1, left : round(x) + radius + 1]
        row_grid, column_grid = np.indices(part.shape)
        squared_distance = (row_grid + top - y) ** 2 + (column_grid + left - x) ** 2
        gaussian = HEATMAP_PEAK * np.exp(-squared_distance / (2 * sigma**2))
        np.maximum(part, gaussian.astype(np.uint8), out=part)
    return heatmap, [(y, x) for y, x, _ in located]
