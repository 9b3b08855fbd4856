"""The images of a run's page, from one pass over its footage."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import Frame, Pixels
from faintspot.counting.run_table import Indices, RunTable
from faintspot.ops.drawing import scale_full_range
from faintspot.report.images import (
    encode_frame,
    encode_jpeg,
    encode_target_crop,
    format_data_url,
    reread_frames,
)
from faintspot.report.run_selection import PageSelection
from faintspot.report.run_summary import sample_evenly

_TILE_SIZE = 32
_SPRITE_BUDGET_BYTES = 8_000_000
_TILE_SIZE_PER_TARGET_SIZE = 2.5


@dataclass
class RunImages:
    frames: list[dict[str, Any]] = field(default_factory=list)
    crops: dict[int, dict[str, Any]] = field(default_factory=dict)
    """By row of the run."""
    sprites: dict[int, str] = field(default_factory=dict)
    """By track index: a column of square tiles, each centred on one sampled row."""
    errors: list[str] = field(default_factory=list)


def collect_images(run: RunTable, selection: PageSelection) -> RunImages:
    images = RunImages()
    sprites = _SpriteBuilder(run, selection.tiles_per_track, images.sprites)
    crop_rows, tile_rows = (
        _group_by_frame(run, rows) for rows in (selection.crop_rows, sprites.list_rows())
    )
    embedded = set(selection.run_frames.tolist())
    x, y, width, height = (run.columns[name] for name in ("x", "y", "width", "height"))
    for input_index, frame in _read_frames(run, sorted(embedded | set(tile_rows)), images.errors):
        run_frame, row = int(run.input_starts[input_index]) + frame.index, run.inputs[input_index]
        if run_frame in embedded:
            location = {"source": row.source, "index": frame.index, "still": row.frames == 1}
            image = encode_frame(frame.pixels, len(embedded))
            images.frames.append(image | location | {"runFrame": run_frame})
        for k in crop_rows.get(run_frame, ()):
            images.crops[k] = encode_target_crop(frame.pixels, x[k], y[k], max(width[k], height[k]))
        for k in tile_rows.get(run_frame, ()):
            sprites.add_tile(k, frame.pixels)
    sprites.flush()
    return images


def _group_by_frame(run: RunTable, rows: Indices) -> dict[int, list[int]]:
    groups = defaultdict(list)
    for row, run_frame in zip(rows.tolist(), run.run_frame[rows].tolist(), strict=True):
        groups[run_frame].append(row)
    return groups


def _read_frames(
    run: RunTable, run_frames: list[int], errors: list[str]
) -> Iterator[tuple[int, Frame]]:
    bounds = np.searchsorted(run_frames, run.input_starts).tolist()
    for index in run.list_readable_inputs():
        start = int(run.input_starts[index])
        if indices := [frame - start for frame in run_frames[bounds[index] : bounds[index + 1]]]:
            path, row = run.get_input_path(index), run.inputs[index]
            intact_count = 0 if row.error else row.frames
            frames = reread_frames(path, indices, run.raw_layout, errors, intact_count)
            yield from ((index, frame) for frame in frames)


class _SpriteBuilder:
    """Collects the tiles of each track, and encodes them as soon as the track ends."""

    def __init__(self, run: RunTable, tiles_per_track: int, sprites: dict[int, str]) -> None:
        self._run, self._sprites = run, sprites
        self._tiles: dict[int, NDArray[np.float64]] = {}
        self._samples = [
            sample_evenly(run.get_track_rows(track), tiles_per_track).tolist()
            for track in range(run.track_count)
        ]
        self._crop_sizes = [self._compute_crop_size(rows) for rows in self._samples]

    def list_rows(self) -> Indices:
        return np.array([row for rows in self._samples for row in rows], np.intp)

    def add_tile(self, row: int, pixels: Pixels) -> None:
        track = int(self._run.track_index[row])
        samples, size = self._samples[track], self._crop_sizes[track]
        offsets = np.arange(size) - size // 2
        rows, columns = (offsets + round(self._run.columns[name][row]) for name in "yx")
        crop = pixels.take(rows, 0, mode="clip").take(columns, 1, mode="clip").astype(float)
        if track not in self._tiles:
            self._tiles[track] = np.full((len(samples), _TILE_SIZE, _TILE_SIZE), np.nan)
        tile = cv2.resize(crop, (_TILE_SIZE, _TILE_SIZE), interpolation=cv2.INTER_AREA)
        self._tiles[track][samples.index(row)] = tile
        if row == samples[-1]:
            self._encode_sprite(track)

    def flush(self) -> None:
        """Encode the tracks whose last frames could not be read."""
        for track in list(self._tiles):
            self._encode_sprite(track)

    def _compute_crop_size(self, rows: list[int]) -> int:
        target_size = max(self._run.columns[name][rows].mean() for name in ("width", "height"))
        return max(_TILE_SIZE, round(_TILE_SIZE_PER_TARGET_SIZE * target_size))

    def _encode_sprite(self, track: int) -> None:
        """All tiles share one gain, so that the target's brightness can be compared over time."""
        tiles = self._tiles.pop(track)
        is_finite = np.isfinite(tiles)
        counts = np.maximum(is_finite.sum(axis=(1, 2), keepdims=True), 1)
        means = tiles.sum(axis=(1, 2), keepdims=True, where=is_finite) / counts
        grey = scale_full_range(np.where(is_finite, tiles - means, 0).reshape(-1, _TILE_SIZE))
        jpeg = encode_jpeg(grey, _SPRITE_BUDGET_BYTES / self._run.track_count)
        self._sprites[track] = format_data_url("jpeg", jpeg)
