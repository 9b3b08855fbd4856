"""Static 8-bit quantisation of a graph's trunk, which about doubles its speed, and its inverse.

The input normalisation and the heads need float precision, and keep it.
"""

import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from onnxruntime.quantization.quant_utils import add_pre_process_metadata

type Feed = Mapping[str, np.ndarray]
_TRUNK_PREFIX = "/trunk/"


class _FeedReader(CalibrationDataReader):
    def __init__(self, feeds: Iterable[Feed]) -> None:
        self.feeds = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def quantize_trunk(graph: bytes, feeds: Iterable[Feed]) -> bytes:
    """Quantise the module named `trunk`, if there is one. `feeds` set each layer's range."""
    model = onnx.load_from_string(graph)
    trunk = [node.name for node in model.graph.node if node.name.startswith(_TRUNK_PREFIX)]
    if not trunk:
        return graph
    add_pre_process_metadata(model)  # Its batch norms are folded already.
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "graph.onnx")
        quantize_static(
            model,
            path,
            _FeedReader(feeds),
            nodes_to_quantize=trunk,
            activation_type=QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,  # With 8-bit weights, sums overflow on CPUs that lack VNNI.
        )
        return path.read_bytes()


def read_float_weights(graph: bytes) -> dict[str, np.ndarray]:
    """Return a graph's arrays, dequantised, by the names of the torch parameters."""
    stored = onnx.load_from_string(graph).graph
    arrays = {entry.name: onnx.numpy_helper.to_array(entry) for entry in stored.initializer}
    for node in stored.node:
        if not node.input or (source := arrays.get(node.input[0])) is None:
            continue
        if node.op_type == "Identity":  # Format 1 graphs store equal arrays once.
            arrays[node.output[0]] = source
        elif node.op_type == "DequantizeLinear":
            scaled = (source.T * arrays[node.input[1]]).T
            arrays[node.input[0].removesuffix("_quantized")] = scaled.astype(np.float32)
    return arrays
