"""The search of each frame's regions: network inputs, logits, peaks and their features."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import Mask, ScoreMap
from faintspot.methods.motion.appearance import GEOMETRY, describe_peaks
from faintspot.methods.motion.camera_motion import PreparedFrame
from faintspot.methods.motion.change_detection import compute_change_snr, has_gaussian_noise
from faintspot.methods.motion.confidence import find_confident, has_static_contrast
from faintspot.methods.motion.crops import Region
from faintspot.methods.motion.frame_window import Neighbour
from faintspot.methods.motion.local_mean import CELL_SIZE, SIZE_MULTIPLE
from faintspot.methods.motion.network import HEATMAP_STRIDE, HeatmapNetwork
from faintspot.methods.motion.network_inputs import NetworkInputs, Workspace, compute_inputs
from faintspot.methods.motion.peaks import collect_peaks
from faintspot.methods.motion.regions import RegionSelector, get_cell_indices
from faintspot.methods.motion.significance import SignificanceTest
from faintspot.methods.motion.suppression import NEIGHBOUR_RADIUS, suppress_non_maxima
from faintspot.ops.assignment import find_neighbours
from faintspot.ops.similarity import Similarity

_POSITION_COLUMNS = GEOMETRY.index("bottom") + 1
"""The first columns of `GEOMETRY` are pairs of x and y."""
_UNSEARCHED_LOGIT = -4.5
"""What the network typically gives a peak of the noise."""


class CandidateSet(NamedTuple):
    """Candidates in descending order of logit."""

    geometry: NDArray[np.float64]
    features: NDArray[np.float32]
    is_confident: Mask
    residual: ScoreMap


class RegionSearch:
    """Searches the distinct frames of one sequence, in order."""

    def __init__(self, network: HeatmapNetwork, shape: tuple[int, ...]) -> None:
        self.selector = RegionSelector(shape)
        self._network, self._shape = network, shape
        self._workspace, self._test = Workspace(), SignificanceTest(shape)

    def search_whole_frame(
        self, frame: PreparedFrame, neighbours: Sequence[Neighbour]
    ) -> CandidateSet | None:
        """Compare every pixel with its neighbours, and run the network where they differ."""
        inputs = compute_inputs(frame.image, frame.detail, neighbours, self._workspace)
        scratch = self._workspace.get_planes(self._shape)[-1]
        snr = self._test.get_next_map()
        compute_change_snr(frame.detail, inputs.residual, frame.noise[1], snr, scratch)
        changed = self._test.mark_cells(not has_gaussian_noise(snr))
        logits = self._compute_sparse_logits(inputs.channels, self.selector.select_moving(changed))
        layers = frame.image, frame.detail, neighbours[-1].detail
        return _describe(self.selector.whole_frame, layers, inputs, logits, snr, frame.noise)

    def search_regions(
        self, frame: PreparedFrame, neighbours: Sequence[Neighbour], regions: Sequence[Region]
    ) -> CandidateSet | None:
        """Touch no pixel outside `regions`."""
        results = [(r, found) for r in regions if (found := self._search(frame, neighbours, r))]
        return _merge_regions(results, self._shape) if results else None

    def _search(
        self, frame: PreparedFrame, neighbours: Sequence[Neighbour], region: Region
    ) -> CandidateSet | None:
        layers = image, detail, _ = [
            np.ascontiguousarray(layer[region.window])
            for layer in (frame.image, frame.detail, neighbours[-1].detail)
        ]
        to_frame = Similarity(1, region.origin)
        neighbours = [n._replace(transform=n.transform.compose(to_frame)) for n in neighbours]
        inputs = compute_inputs(image, detail, neighbours, self._workspace)
        if not region.searched.any():
            scene, clutter = detail - inputs.residual, inputs.spatial_scale
            if not has_static_contrast(scene, clutter, lambda: frame.noise[1]):
                return None
        logits = self._network.compute_logits(inputs.channels, region.window, self._shape)
        snr, scratch = self._workspace.get_planes(image.shape)[-2:]
        compute_change_snr(detail, inputs.residual, frame.noise[1], snr, scratch)
        return _describe(region, layers, inputs, logits, snr, frame.noise)

    def _compute_sparse_logits(
        self, channels: NDArray[np.uint8], regions: Sequence[Region]
    ) -> ScoreMap:
        if len(regions) == 1 and regions[0] is self.selector.whole_frame:
            return self._network.compute_logits(channels, regions[0].window, self._shape)
        shape = [length // HEATMAP_STRIDE for length in self._shape]
        logits = np.full(shape, _UNSEARCHED_LOGIT, np.float32)
        for region in regions:
            rows, columns = region.window
            # At the frame's end, the crop includes the padding.
            height, width = (
                n + -n % SIZE_MULTIPLE for n in (s.stop - s.start for s in region.window)
            )
            crop = channels[:, rows.start :, columns.start :][:, :height, :width]
            part = self._network.compute_logits(crop, region.window, self._shape)
            corner = logits[rows.start // HEATMAP_STRIDE :, columns.start // HEATMAP_STRIDE :]
            _paste_cells(corner, part, region.searched, CELL_SIZE // HEATMAP_STRIDE)
        return logits


def _describe(
    region: Region,
    layers: Sequence[ScoreMap],
    inputs: NetworkInputs,
    logits: ScoreMap,
    snr: ScoreMap,
    noise: tuple[float, float],
) -> CandidateSet | None:
    """Return the candidates of `region` in its own coordinates, if it has any.

    `layers` are its image, its detail, and the detail of the unregistered neighbour.
    """
    is_gaussian = has_gaussian_noise(snr)
    peaks = collect_peaks(logits, snr, is_gaussian)
    cells = get_cell_indices(peaks[:, 0] + 1j * peaks[:, 1])
    is_searched = region.searched[cells]
    is_included = is_searched | region.scanned[cells]
    peaks, is_searched = peaks[is_included], is_searched[is_included]
    if not len(peaks):
        return None
    (image, detail, unregistered), (_, residual, *scales) = layers, inputs
    maps = image, detail, residual, unregistered, *scales, snr
    is_faint = (peaks[:, 2] > peaks[:, 3]) & is_gaussian
    geometry, local = describe_peaks(maps, np.ascontiguousarray(peaks[:, :2]), is_faint, noise[0])
    pairs = find_neighbours(geometry[:, :2], geometry[:, :2], NEIGHBOUR_RADIUS)
    is_kept, context = suppress_non_maxima(image, geometry, local[:, 1] / 30, *pairs)
    # The logarithm keeps one bright frame from dominating a mean along the track.
    features = np.column_stack([peaks[:, 2:], context, np.arcsinh(local)]).astype(np.float32)
    is_confident = find_confident(peaks[:, 3], local, is_gaussian, noise)
    is_kept &= is_searched | is_confident
    return CandidateSet(geometry[is_kept], features[is_kept], is_confident[is_kept], residual)


def _merge_regions(
    results: Sequence[tuple[Region, CandidateSet]], shape: tuple[int, ...]
) -> CandidateSet:
    """Return the candidates in the frame's coordinates."""
    residual = np.zeros(shape, np.float32)
    for region, result in results:
        result.geometry[:, :_POSITION_COLUMNS].view(complex)[:] += region.origin
        _paste_cells(residual[region.window], result.residual, region.owned, CELL_SIZE)
    geometry = np.concatenate([result.geometry for _, result in results])
    features = np.concatenate([result.features for _, result in results])
    is_confident = np.concatenate([result.is_confident for _, result in results])
    order = np.argsort(-features[:, 0].astype(float), kind="stable")
    return CandidateSet(geometry[order], features[order], is_confident[order], residual)


def _paste_cells(output: NDArray[Any], values: NDArray[Any], cells: Mask, size: int) -> None:
    """Copy the marked `cells` of `values`, each `size` elements wide, to the corner of `output`."""
    window = np.s_[: values.shape[0], : values.shape[1]]
    np.copyto(output[window], values, where=cells.repeat(size, 0).repeat(size, 1)[window])
