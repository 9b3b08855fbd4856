"""The parts of a frame on which the network runs.

These are the surroundings of changes and of confident candidates, and one part of a rolling scan,
which finds targets that do not move. Schedules depend on the frame's index alone.
"""

from collections.abc import Sequence

import numpy as np

from faintspot.core.frame import Mask
from faintspot.methods.motion.crops import (
    CROP_OVERHEAD,
    Region,
    cover_cells,
    dilate_cells,
    get_cost,
    partition_cells,
)
from faintspot.methods.motion.local_mean import CELL_SIZE
from faintspot.ops.assignment import Indices
from faintspot.ops.similarity import Points, Similarity

CHANGE_RADIUS = 5
"""On a still camera, a change is followed for this many distinct frames before and after it."""
STILL_SCAN_PERIOD, MOVING_SCAN_PERIOD = 32, 8
"""The scan covers every pixel once in this many frames."""
HOLD_LENGTH = 16
"""Distinct frames for which the surroundings of a confident candidate are searched."""
_CHANGE_HOLD_LENGTH = 2
_HELD_MARGIN = 3
"""In cells. A faint, hovering target needs this much context for the logits of a whole frame."""
_SCAN_CELLS = 8
_STILL_OVERHEAD = 12_000
"""The fixed cost of a region with inputs and peaks of its own, in pixels."""
_MAX_COST_FRACTION = 0.9
_HOLD_DTYPE = np.dtype(
    [("position", complex), ("remaining", int), ("is_change", bool), ("is_faint", bool)]
)


class RegionSelector:
    """Selects the regions of each distinct frame. Call `advance` first, in the frames' order."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        cells = np.ones([-(-length // CELL_SIZE) for length in shape], bool)
        self.whole_frame = Region(np.s_[0 : shape[0], 0 : shape[1]], cells, cells, cells)
        self._max_cost = _MAX_COST_FRACTION * shape[0] * shape[1]
        rows, columns = map(_get_scan_tiles, cells.shape)
        tiles = rows[:, None] * (columns[-1] + 1) + columns
        self._still_phases = tiles * STILL_SCAN_PERIOD // (tiles.max() + 1)
        bands = _get_scan_tiles(len(cells), _SCAN_CELLS // 2)[:, None] * cells
        self._moving_phases = bands * MOVING_SCAN_PERIOD // (bands.max() + 1)
        self._holds = np.zeros(0, _HOLD_DTYPE)
        self._index, self._elapsed = -STILL_SCAN_PERIOD, 0

    def advance(self, index: int, camera: Similarity) -> None:
        self._elapsed, self._index = index - self._index, index
        if len(self._holds):
            self._holds = self._holds[self._holds["remaining"] > 0]
            self._holds["remaining"] -= 1
            self._holds["position"] = camera.apply(self._holds["position"])

    def select_still(self, changes: Sequence[Mask | None]) -> list[Region] | None:
        """Return the regions from the changed cells of the frames within `CHANGE_RADIUS`.

        The result is None if the whole frame must be registered and compared.
        """
        searched, context = self._get_held_cells(~self._holds["is_change"])
        for cells in changes:
            if cells is None:
                return None
            searched |= cells
        scanned = (self._index - self._still_phases) % STILL_SCAN_PERIOD < self._elapsed
        regions = partition_cells(dilate_cells(searched), scanned, context)
        return regions if get_cost(regions, _STILL_OVERHEAD) < self._max_cost else None

    def select_moving(self, changed: Mask) -> list[Region]:
        """Return the regions from the cells that differ from the frame's registered neighbours."""
        rows, columns = np.nonzero(changed)
        self.hold(CELL_SIZE * (columns + 0.5 + 1j * (rows + 0.5)), False, is_change=True)
        searched, context = self._get_held_cells(np.ones(len(self._holds), bool))
        scanned = (self._index - self._moving_phases) % MOVING_SCAN_PERIOD < self._elapsed
        searched = dilate_cells(searched & dilate_cells(~scanned))
        if np.count_nonzero(searched | scanned) * CELL_SIZE**2 > self._max_cost / 2:
            return [self.whole_frame]
        regions = cover_cells(scanned, np.zeros_like(scanned)) + cover_cells(searched, context)
        is_cheaper = get_cost(regions, CROP_OVERHEAD) < self._max_cost
        return regions if is_cheaper else [self.whole_frame]

    def hold(self, positions: Points, is_faint: Mask | bool, is_change: bool = False) -> None:
        """Keep searching around `positions`, which move with the scene."""
        holds = np.zeros(len(positions), _HOLD_DTYPE)
        holds["position"], holds["is_faint"], holds["is_change"] = positions, is_faint, is_change
        holds["remaining"] = _CHANGE_HOLD_LENGTH if is_change else HOLD_LENGTH
        self._holds = np.concatenate([self._holds, holds], dtype=_HOLD_DTYPE)

    def _get_held_cells(self, is_selected: Mask) -> tuple[Mask, Mask]:
        """Return the cells of the selected holds, and the context that faint ones need."""
        cells, faint = np.zeros((2, *self._still_phases.shape), bool)
        if not len(self._holds):
            return cells, faint
        rows, columns = get_cell_indices(self._holds["position"])
        is_selected = is_selected & (rows >= 0) & (rows < cells.shape[0])
        is_selected &= (columns >= 0) & (columns < cells.shape[1])
        cells[rows[is_selected], columns[is_selected]] = True
        is_selected &= self._holds["is_faint"]
        faint[rows[is_selected], columns[is_selected]] = True
        return cells, dilate_cells(faint, _HELD_MARGIN)


def get_cell_indices(positions: Points) -> tuple[Indices, Indices]:
    """Return the row and column of the cell of each position."""
    return positions.imag.astype(np.intp) // CELL_SIZE, positions.real.astype(np.intp) // CELL_SIZE


def _get_scan_tiles(cell_count: int, tile_size: int = _SCAN_CELLS) -> Indices:
    """Return each cell's tile along one axis. With its margin, a tile is aligned to the grid."""
    return np.minimum(np.arange(1, cell_count + 1), cell_count - 1) // tile_size
