"""Rewrites of the quantised multi-frame graph for inference. A whole frame's logits stay equal."""

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from faintspot.methods.motion.network import CROP_SIDES_INPUT

_MIN_PADDED_STRIDE = 8
"""The padding of finer layers reaches no further than a crop's margin."""


def rewrite_for_inference(graph: bytes) -> bytes:
    """Return `graph` with faster upsampling, and with the optional input `crop_sides`.

    That input is 1 for each side (top, left, bottom, right) at which a crop was cut from a larger
    frame. The coarse layers replicate their features there: zeros would shift all of a small
    crop's logits by up to 1.3.
    """
    model = onnx.load_from_string(graph)
    if any(entry.name == CROP_SIDES_INPUT for entry in model.graph.input):
        return graph
    producers = {node.output[0]: node for node in model.graph.node}
    nodes, strides = _add_crop_input(model.graph), dict[str, int]()
    for node in model.graph.node:
        stride = max(strides.get(name, 1) for name in node.input)
        attributes = {entry.name: entry for entry in node.attribute}
        if node.op_type == "Resize":
            stride //= 2
            nodes += _replace_resize(node, producers[node.input[0]])
        elif node.op_type == "Conv":
            if stride >= _MIN_PADDED_STRIDE and list(attributes["pads"].ints) == [1] * 4:
                attributes["pads"].ints[:] = [0] * 4
                nodes += _pad_input(node, producers[node.input[0]])
            stride *= attributes["strides"].ints[0]
        nodes += [node] * (node.op_type != "Resize")
        strides[node.output[0]] = stride
    _replace_nodes(model.graph, nodes)
    return model.SerializeToString()


def _add_crop_input(graph: GraphProto) -> list[NodeProto]:
    constants = {
        CROP_SIDES_INPUT: [0, 0, 0, 0],
        "side_indices": [0, 0, 1, 0, 0, 2, 3, 0],
        "spatial_mask": [0, 1, 1, 0, 0, 1, 1, 0],
        "upsampling_factors": [1, 2, 2, 1],
    }
    for name, values in constants.items():
        graph.initializer.append(numpy_helper.from_array(np.array(values, np.int64), name))
    graph.input.append(helper.make_tensor_value_info(CROP_SIDES_INPUT, TensorProto.INT64, [4]))
    return [
        helper.make_node("Gather", [CROP_SIDES_INPUT, "side_indices"], ["side_flags"]),
        helper.make_node("Mul", ["side_flags", "spatial_mask"], ["edge_pads"]),
        helper.make_node("Sub", ["spatial_mask", "edge_pads"], ["zero_pads"]),
    ]


def _pad_input(convolution: NodeProto, dequantize: NodeProto) -> list[NodeProto]:
    name, zero_point = convolution.output[0], dequantize.input[2]
    convolution.input[0] = f"{name}/input"
    steps = [
        helper.make_node("Pad", [f"{name}/0", "edge_pads"], [f"{name}/1"], mode="edge"),
        helper.make_node("Pad", [f"{name}/1", "zero_pads", zero_point], [f"{name}/2"]),
    ]
    return _wrap_channels_last(dequantize, steps, convolution.input[0])


def _replace_resize(resize: NodeProto, dequantize: NodeProto) -> list[NodeProto]:
    """Double both axes by block copies, which ONNX Runtime's nearest `Resize` does by element."""
    name = resize.output[0]
    steps = [
        helper.make_node("Concat", [f"{name}/0"] * 2, [f"{name}/1"], axis=3),
        helper.make_node("Concat", [f"{name}/1"] * 2, [f"{name}/2"], axis=2),
        helper.make_node("Shape", [f"{name}/0"], [f"{name}/shape"]),
        helper.make_node("Mul", [f"{name}/shape", "upsampling_factors"], [f"{name}/new_shape"]),
        helper.make_node("Reshape", [f"{name}/2", f"{name}/new_shape"], [f"{name}/3"]),
    ]
    return _wrap_channels_last(dequantize, steps, name)


def _wrap_channels_last(
    dequantize: NodeProto, steps: list[NodeProto], output: str
) -> list[NodeProto]:
    """Apply `steps` to the bytes that `dequantize` reads, in the layout that the runtime keeps."""
    source, *quantization = dequantize.input
    return [
        helper.make_node("Transpose", [source], steps[0].input[:1], perm=[0, 2, 3, 1]),
        *steps,
        helper.make_node("Transpose", steps[-1].output, [f"{output}/bytes"], perm=[0, 3, 1, 2]),
        helper.make_node("DequantizeLinear", [f"{output}/bytes", *quantization], [output]),
    ]


def _replace_nodes(graph: GraphProto, nodes: list[NodeProto]) -> None:
    used = {name for node in nodes for name in node.input} | {entry.name for entry in graph.output}
    kept = [NodeProto.FromString(n.SerializeToString()) for n in nodes if n.output[0] in used]
    del graph.node[:]
    graph.node.extend(kept)
