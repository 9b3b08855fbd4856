"""Giving the quantised multi-frame graph an 8-bit, channels-last input."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from faintspot.train.motion_network.network import CHANNEL_COUNT

INPUT_NAME = "inputs"
INPUT_SCALE, INPUT_ZERO_POINT = 1 / 127, 128


def make_input_quantized(graph: bytes) -> bytes:
    """Replace the float input and its QuantizeLinear by uint8 of shape (1, rows, columns, 12).

    Inference then writes bytes directly, which saves two passes over the largest tensor.
    """
    model = onnx.load_from_string(graph)
    (quantize,) = (node for node in model.graph.node if INPUT_NAME in node.input)
    initializers = {entry.name: entry for entry in model.graph.initializer}
    _, scale_name, zero_point_name = quantize.input
    ratio = INPUT_SCALE / numpy_helper.to_array(initializers[scale_name])
    values = {scale_name: np.float32(INPUT_SCALE), zero_point_name: np.uint8(INPUT_ZERO_POINT)}
    # The first convolution's bias is stored in units of the input's scale.
    producers = {node.output[0]: node for node in model.graph.node}
    convolution = next(node for node in model.graph.node if node.op_type == "Conv")
    bias_name, bias_scale_name = producers[convolution.input[2]].input[:2]
    bias, bias_scale = (
        numpy_helper.to_array(initializers[n]) for n in (bias_name, bias_scale_name)
    )
    values[bias_name] = np.rint(bias / ratio).astype(np.int32)
    values[bias_scale_name] = (bias_scale * ratio).astype(np.float32)
    for name, value in values.items():
        initializers[name].CopyFrom(numpy_helper.from_array(np.asarray(value), name))
    quantize.CopyFrom(
        helper.make_node("Transpose", [INPUT_NAME], quantize.output, perm=[0, 3, 1, 2])
    )
    shape: list[int | str] = [1, "rows", "columns", CHANNEL_COUNT]
    model.graph.input[0].CopyFrom(
        helper.make_tensor_value_info(INPUT_NAME, TensorProto.UINT8, shape)
    )
    del model.graph.value_info[:]
    return model.SerializeToString()
