"""The parameter count and the FLOPs of a detector's ONNX graphs."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from faintspot.core.onnx_schema import BOOL, INT64, parse_onnx_model
from faintspot.methods.detector import FrameDetector
from faintspot.ops.runtime import Runtime

FRAME_SIZE = 256
"""In pixels. FLOPs are counted on a square frame of this size, as BasicIRSTD counts them."""
_TARGET_SNR = 30
_WEIGHT_INPUT = {"Conv": 1, "ConvInteger": 1, "ConvTranspose": 1, "QLinearConv": 3}
_MATRIX_PRODUCTS = {"Gemm", "MatMul", "MatMulInteger", "QLinearMatMul"}
_LEARNED_INPUTS = {
    "BatchNormalization": (1, 2),
    "QLinearConv": (3, 8),
    "QLinearMatMul": (3,),
    "ConvInteger": (1,),
    "MatMulInteger": (1,),
    "DequantizeLinear": (0,),
    "QuantizeLinear": (0,),
    **dict.fromkeys(["Resize", "Upsample", "Clip", "Pad", "Pow"], ()),
}
"""For operators whose other constant inputs are statistics, quantisation scales or settings."""


class Complexity(NamedTuple):
    parameter_count: int | None = None
    flops: int | None = None
    """Multiply-accumulate operations in convolutions and matrix products."""


@dataclass(frozen=True)
class _RecordingRuntime(Runtime):
    """A runtime that records the graph and the inputs of every inference."""

    calls: list[tuple[bytes, dict[str, Any]]] = field(default_factory=list, compare=False)

    def create_session(self, graph: bytes) -> Any:
        session = super().create_session(graph)
        run = session.run

        def record_and_run(outputs: Any, feed: dict[str, Any]) -> Any:
            self.calls.append((graph, feed))
            return run(outputs, feed)

        session.run = record_and_run
        return session


def measure_complexity(detector: FrameDetector) -> Complexity:
    """Count the detector's weights, and its operations on a frame of noise with one target."""
    graphs = [data for name, data in detector.model.weights.items() if name.endswith(".onnx")]
    if not graphs:
        return Complexity()
    pixels = np.random.default_rng(0).normal(100, 2, (FRAME_SIZE, FRAME_SIZE))
    pixels[FRAME_SIZE // 2 :, FRAME_SIZE // 2 :][:3, :3] += 2 * _TARGET_SNR
    runtime = _RecordingRuntime()
    replace(detector, runtime=runtime, polarity="bright", ignore=None)(pixels.astype(np.uint8))
    return Complexity(
        sum(_count_parameters(parse_onnx_model(data).graph) for data in graphs),
        sum(_count_operations(data, feed) for data, feed in runtime.calls),
    )


def _count_parameters(graph: Any) -> int:
    """Count the elements of the constant tensors, other than scalars and int64 shapes."""
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            tensors[node.output[0]] = node.attribute[0].t
    used = {name for node in graph.node for name in _list_learned_inputs(node)} & tensors.keys()
    learned = (tensors[name] for name in used)
    return sum(prod(t.dims) for t in learned if t.dims and t.data_type not in (INT64, BOOL))


def _list_learned_inputs(node: Any) -> Iterator[str]:
    indices = _LEARNED_INPUTS.get(node.op_type, range(len(node.input)))
    return (name for index, name in enumerate(node.input) if index in indices)


def _count_operations(data: bytes, feed: dict[str, Any]) -> int:
    """Run the graph with its operand shapes as outputs; static shape inference can fail."""
    model = parse_onnx_model(data)
    nodes = [n for n in model.graph.node if n.op_type in {*_WEIGHT_INPUT, *_MATRIX_PRODUCTS}]
    operands = [(n.input[0], n.input[_WEIGHT_INPUT.get(n.op_type, 0)], n.output[0]) for n in nodes]
    outputs = {name: f"faintspot_shape_{name}" for names in operands for name in names}
    if not outputs:
        return 0
    for name, output in outputs.items():
        model.graph.node.add(op_type="Shape", input=[name], output=[output])
        model.graph.output.add(name=output)
    values = Runtime().create_session(model.SerializeToString()).run(list(outputs.values()), feed)
    shapes = {name: value.tolist() for name, value in zip(outputs, values, strict=True)}
    return sum(
        _count_node_operations(node, *(shapes[name] for name in names))
        for node, names in zip(nodes, operands, strict=True)
    )


def _count_node_operations(
    node: Any, input_shape: list[int], weight_shape: list[int], output_shape: list[int]
) -> int:
    if node.op_type == "ConvTranspose":
        return prod(input_shape) * prod(weight_shape[1:])
    if node.op_type in _WEIGHT_INPUT:
        return prod(output_shape) * prod(weight_shape[1:])
    is_transposed = any(option.name == "transA" and option.i for option in node.attribute)
    return prod(output_shape) * input_shape[0 if is_transposed else -1]
