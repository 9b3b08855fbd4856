"""From trained networks to ONNX graphs, and back for fine-tuning."""

import copy
import logging
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import onnx
import torch
from onnxscript import opset18
from torch import Tensor, nn

from faintspot.core.errors import FaintspotError
from faintspot.ops.runtime import Runtime
from faintspot.train.neural.blocks import fold_batch_norms
from faintspot.train.neural.learner import GraphSignature, Learner
from faintspot.train.neural.quantization import quantize_trunk, read_float_weights

_FLOAT_TOLERANCE = 0.01
_QUANTIZATION_TOLERANCE = 0.1
"""The mean change of an output that quantisation may cause, as a fraction of its magnitude."""
_traced_graphs: dict[str, onnx.ModelProto] = {}
"""By the `repr` of the network. Tracing takes seconds, and does not depend on the weights."""


@torch.no_grad()
def export_graphs(learner: Learner, probe: Tensor, samples: Iterable[Tensor]) -> dict[str, bytes]:
    """Return each network as an ONNX graph, checked against the trained one on `probe`.

    `probe` is one network input with its batch axis. `samples` are more, which set the ranges
    of the quantised layers.
    """
    trained = copy.deepcopy(learner).cpu().eval()
    folded = copy.deepcopy(trained)
    fold_batch_norms(folded)
    calibration = [folded.make_graph_inputs(sample.cpu()) for sample in samples]
    graphs = {}
    for name, inputs in trained.make_graph_inputs(probe.cpu()).items():
        signature = learner.signatures[name]
        # Tracing and checking at different sizes shows that no size is fixed in the graph.
        float_graph = export_network(folded.get_submodule(name), signature, calibration[0][name])
        feeds = (_make_feed(signature, sample[name]) for sample in calibration)
        graph = graphs[f"{name}.onnx"] = quantize_trunk(float_graph, feeds)
        expected = [output.numpy() for output in trained.get_submodule(name)(*inputs)]
        arrays = _make_feed(signature, inputs).values()
        exact, quantized = (Runtime().load_graph(data)(*arrays) for data in (float_graph, graph))
        if not all(map(_is_faithful, expected, exact, quantized, strict=True)):
            raise FaintspotError(f"the exported {name} does not match the trained one")
    return graphs


def load_graph_weights(learner: Learner, graphs: Mapping[str, bytes]) -> None:
    """Make the networks equal to exported ones. Their batch norms stay folded, and so frozen."""
    fold_batch_norms(learner)
    for name, network in learner.named_children():
        arrays = read_float_weights(graphs[f"{name}.onnx"])
        network.load_state_dict({key: torch.tensor(arrays[key]) for key in network.state_dict()})


def _is_faithful(expected: np.ndarray, exact: np.ndarray, quantized: np.ndarray) -> bool:
    change = abs(quantized - expected).mean() / (1 + abs(expected).mean())
    is_close = np.allclose(exact, expected, _FLOAT_TOLERANCE, _FLOAT_TOLERANCE)
    return bool(is_close and change < _QUANTIZATION_TOLERANCE)


def _make_feed(signature: GraphSignature, inputs: tuple[Tensor, ...]) -> dict[str, np.ndarray]:
    arrays = (tensor.contiguous().numpy() for tensor in inputs)
    return dict(zip(signature.dynamic_axes, arrays, strict=True))


def export_network(
    network: nn.Module, signature: GraphSignature, inputs: tuple[Tensor, ...]
) -> bytes:
    if (key := repr(network)) not in _traced_graphs:
        _traced_graphs[key] = _trace_network(network, signature, inputs)
    model, weights = copy.deepcopy(_traced_graphs[key]), network.state_dict()
    for initializer in model.graph.initializer:
        if initializer.name in weights:
            array = weights[initializer.name].contiguous().numpy()
            initializer.CopyFrom(onnx.numpy_helper.from_array(array, initializer.name))
    return model.SerializeToString()


def _trace_network(
    network: nn.Module, signature: GraphSignature, inputs: tuple[Tensor, ...]
) -> onnx.ModelProto:
    """Trace a copy with random weights: the exporter merges initializers that are equal."""
    network, generator = copy.deepcopy(network), torch.Generator().manual_seed(0)
    for weights in network.parameters():
        weights.copy_(torch.rand(weights.shape, generator=generator))
    dynamic_shapes = [
        dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in signature.dynamic_axes.values()
    ]
    # It logs each optional package, such as torchvision, that is not installed.
    logging.getLogger("torch.onnx._internal.exporter._registration").setLevel(logging.ERROR)
    program = torch.onnx.export(
        network,
        tuple(tensor.contiguous() for tensor in inputs),
        input_names=list(signature.dynamic_axes),
        output_names=signature.outputs,
        dynamic_shapes=tuple(dynamic_shapes),
        opset_version=opset18.version,
        custom_translation_table={torch.ops.aten.pixel_unshuffle.default: _translate_unshuffle},
        verbose=False,
    )
    assert program is not None
    return _strip_metadata(program.model_proto)


def _translate_unshuffle(image: Any, downscale_factor: int) -> Any:
    """SpaceToDepth is faster than the default translation, and equal to it for one channel."""
    assert image.shape[1] == 1
    return opset18.SpaceToDepth(image, blocksize=downscale_factor)


def _strip_metadata(model: onnx.ModelProto) -> onnx.ModelProto:
    """Drop the stack traces, which hold local paths. A node's name keeps its module's path."""
    graph = model.graph
    for node in graph.node:
        scopes = {entry.key: entry.value for entry in node.metadata_props}
        if "'trunk" in scopes.get("pkg.torch.onnx.name_scopes", ""):
            node.name = f"/trunk/{node.name}"
    del graph.value_info[:]
    for item in (model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del item.metadata_props[:]  # type: ignore[attr-defined]
    return model
