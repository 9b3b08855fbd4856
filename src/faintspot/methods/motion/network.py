"""The multi-frame network's ONNX session, on a whole frame or a crop."""

import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import ScoreMap
from faintspot.ops.runtime import Runtime

CROP_SIDES_INPUT = "crop_sides"
HEATMAP_STRIDE = 2


class HeatmapNetwork:
    def __init__(self, graph: bytes, runtime: Runtime) -> None:
        self._session = runtime.create_session(graph)
        self._input_name = self._session.get_inputs()[0].name
        optional_inputs = self._session.get_overridable_initializers()
        self._has_crop_input = any(node.name == CROP_SIDES_INPUT for node in optional_inputs)

    def compute_logits(
        self, channels: NDArray[np.uint8], window: tuple[slice, slice], shape: tuple[int, ...]
    ) -> ScoreMap:
        """Return the logits of `window` in a frame of `shape`. `channels` is its padded input."""
        rows, columns = window
        feed = {self._input_name: np.ascontiguousarray(channels)}
        if self._has_crop_input:
            sides = rows.start > 0, columns.start > 0, rows.stop < shape[0], columns.stop < shape[1]
            feed[CROP_SIDES_INPUT] = np.array(sides, np.int64)
        height = (min(rows.stop, shape[0]) - rows.start) // HEATMAP_STRIDE
        width = (min(columns.stop, shape[1]) - columns.start) // HEATMAP_STRIDE
        return np.ascontiguousarray(self._session.run(None, feed)[0][0, 0, :height, :width])
