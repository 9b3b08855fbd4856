"""The single-frame pipeline: split into tiles, preprocess, analyse, and apply the threshold."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from faintspot.core.detections import Detections
from faintspot.core.detector import Analyse, MethodEvidence
from faintspot.core.errors import NoDataError
from faintspot.core.frame import Frame, Image, Mask, Pixels
from faintspot.io.no_data import has_data
from faintspot.methods.base import DEFAULT_WARM_UP_SHAPE, LoadedDetector, Source
from faintspot.methods.enlargement import (
    ENLARGEMENT_GRAPH,
    estimate_enlargement,
    reduce_pixels,
    rescale_detections,
)
from faintspot.methods.table import find_method
from faintspot.ops.no_data import add_masked_noise, preprocess_pixels, preprocess_raw_pixels
from faintspot.ops.runtime import Graph
from faintspot.ops.threshold import MapEvidence
from faintspot.ops.tiles import (
    MAX_UNTILED_SIZE,
    Tile,
    merge_tile_detections,
    split_into_tiles,
    stitch_tile_maps,
)

MIN_FRAME_SIZE = 8
"""In pixels. A narrower frame has no background to measure a target's contrast against."""
MAX_UNTILED_RAW_SIZE = 2048
"""In pixels. A network that takes raw pixels gets larger frames whole, as it did in training."""
_WARM_UP_TARGET_SPACING = 64
_WARM_UP_TARGET_SNR = 30


@dataclass(frozen=True, eq=False)
class FrameDetector(LoadedDetector):
    """A single-frame model, loaded. It keeps no state between frames, and can be pickled."""

    @cached_property
    def analyse(self) -> Analyse:
        """The method alone, as a function of the preprocessed image."""
        return find_method(self.name).build(self.model, self.runtime)

    def validate(self) -> None:
        _ = self.analyse, self._enlargement_network

    def warm_up(self, shape: tuple[int, int] | None = None) -> Self:
        """Compile and allocate now, so that the first frame is as fast as the rest.

        Parameters
        ----------
        shape : (int, int), optional
            The rows and columns of the frames to come. The default is the shape of the ignore
            mask, or (512, 640).

        Returns
        -------
        FrameDetector
            This detector.
        """
        shape = shape or (DEFAULT_WARM_UP_SHAPE if self.ignore is None else self.ignore.shape)
        pixels = np.random.default_rng(0).standard_normal(shape, np.float32)
        rows, columns = (np.arange(size) % _WARM_UP_TARGET_SPACING // 3 == 4 for size in shape)
        sign = -1 if self.polarity == "dark" else 1
        self(pixels + sign * _WARM_UP_TARGET_SNR * np.outer(rows, columns))
        return self

    def evidence(self, source: Source) -> MethodEvidence:
        """Analyse a frame once, for any number of thresholds.

        Parameters
        ----------
        source : Frame, array, path, bytes or binary file
            One frame.

        Returns
        -------
        Evidence
            `above(threshold)` gives the `Detections`, and `map` the score of each pixel.
        """
        frame = self._read_valid_frame(source)
        return self._analyse_frame(frame).with_frame(frame)

    def __call__(self, source: Source) -> Detections:
        """Return the detections in a `Frame`, an array, a path or a file in memory."""
        frame = self._read_valid_frame(source)
        return self._detect_in_frame(frame).with_frame(frame)

    def _read_valid_frame(self, source: Source) -> Frame:
        frame = self._read_frame(source)
        if not has_data(frame.pixels):
            raise NoDataError("the frame has no data: every pixel is NaN, infinite or masked")
        return frame

    def _analyse_frame(self, frame: Frame) -> MethodEvidence:
        return self._analyse_pixels(frame.pixels, threshold=None)

    def _detect_in_frame(self, frame: Frame) -> Detections:
        return self._analyse_pixels(frame.pixels, self.threshold)

    def _analyse_pixels(self, pixels: Pixels, threshold: float | None) -> Any:
        """Return the evidence for a frame, or its detections if there is a `threshold`."""
        network = self._enlargement_network
        factor = 1 if network is None else estimate_enlargement(network, pixels)
        if factor == 1:
            return self._analyse_tiles(self._orient_pixels(pixels), self.ignore, threshold)
        ignore = None if self.ignore is None else reduce_pixels(self.ignore, factor) > 0
        reduced = self._orient_pixels(reduce_pixels(pixels, factor))
        return rescale_detections(self._analyse_tiles(reduced, ignore, threshold), pixels.shape)

    def _analyse_tiles(self, pixels: Pixels, ignore: Mask | None, threshold: float | None) -> Any:
        shape = pixels.shape[0], pixels.shape[1]
        max_size = MAX_UNTILED_RAW_SIZE if self._takes_raw_pixels else MAX_UNTILED_SIZE
        tiles = split_into_tiles(shape, max_size)
        is_parallel = len(tiles) > 1 and self.runtime.threads > 1
        worker = self._single_threaded if is_parallel else self

        def analyse_tile(tile: Tile) -> Any:
            tile_ignore = None if ignore is None else ignore[tile.window]
            evidence = worker._analyse_tile(pixels[tile.window], tile_ignore)
            # Thresholding each tile avoids holding a score map of the whole frame.
            return evidence if threshold is None else evidence.above(threshold)

        if is_parallel:
            with ThreadPoolExecutor(self.runtime.threads) as pool:
                parts = list(pool.map(analyse_tile, tiles))
        else:
            parts = list(map(analyse_tile, tiles))
        if len(tiles) == 1:
            return parts[0]
        if threshold is None and find_method(self.name).gives_map:
            return stitch_tile_maps(parts, tiles, shape)
        return merge_tile_detections(parts, tiles, shape)

    def _analyse_tile(self, pixels: Pixels, ignore: Mask | None) -> MethodEvidence:
        if self._takes_raw_pixels and pixels.size:
            image, invalid_mask = preprocess_raw_pixels(pixels, ignore)
        else:
            image, invalid_mask = preprocess_pixels(pixels, ignore)
            if min(image.shape) < MIN_FRAME_SIZE or image.max() == 0:
                return self._make_empty_evidence(image)
            if invalid_mask is not None:
                image = add_masked_noise(image, invalid_mask)
        evidence = self.analyse(image)
        return evidence if invalid_mask is None else evidence.exclude(invalid_mask)

    def _make_empty_evidence(self, image: Image) -> MethodEvidence:
        if find_method(self.name).gives_map:
            return MapEvidence(np.zeros_like(image), np.full_like(image, -np.inf))
        return Detections.of(image.shape)

    @cached_property
    def _enlargement_network(self) -> Graph | None:
        graph = self.model.weights.get(ENLARGEMENT_GRAPH)
        return None if graph is None else self.runtime.load_graph(graph)

    @cached_property
    def _takes_raw_pixels(self) -> bool:
        return find_method(self.name).takes_raw_pixels(self.model)

    @cached_property
    def _single_threaded(self) -> Self:
        return self.with_threads(1)
