import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import faintspot as fs
from faintspot.core.onnx_schema import MESSAGES
from faintspot.io.model_file import write_model

FRAME = np.eye(32)


def write_network(directory, gain, as_constant=False):
    """Write a network that multiplies by `gain`, which is stored in `weights.data`."""
    directory.mkdir()
    weight = numpy_helper.from_array(np.full(1, gain, np.float32), "gain")
    nodes = [helper.make_node("Constant", [], ["gain"], value=weight)] if as_constant else []
    nodes.append(helper.make_node("Mul", ["x", "gain"], ["y"]))
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, [1, 1, "h", "w"]) for n in "xy")
    graph = helper.make_graph(nodes, "net", [x], [y], [] if as_constant else [weight])
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8),
        directory / "net.onnx",
        save_as_external_data=True,
        location="weights.data",
        size_threshold=0,
        convert_attribute=True,
    )
    return directory / "net.onnx"


@pytest.mark.parametrize("as_constant", [False, True])
def test_weights_come_from_beside_the_file_and_are_embedded(tmp_path, monkeypatch, as_constant):
    path = write_network(tmp_path / "first", 0.25, as_constant)
    monkeypatch.chdir(write_network(tmp_path / "second", 0.75, as_constant).parent)
    write_model(fs.load(path, scaling="unit").model, tmp_path / "model")
    path.with_name("weights.data").unlink()
    assert fs.load(tmp_path / "model").evidence(FRAME).map.max() == 0.25
    with pytest.raises(fs.FileError, match=r"first.net\.onnx.*weights\.data"):
        fs.load(path, scaling="unit")


@pytest.mark.parametrize("as_constant", [False, True])
def test_graph_in_a_model_file_cannot_read_other_files(tmp_path, monkeypatch, as_constant):
    path = write_network(tmp_path / "run", 0.25, as_constant)
    monkeypatch.chdir(path.parent)
    weights = {"network.onnx": path.read_bytes()}
    write_model(fs.Model("onnx:net", 0.5, {"scaling": "unit"}, weights=weights), "model.faintspot")
    with pytest.raises(fs.FileError, match="stored in another file"):
        fs.load("model.faintspot")


def test_external_data_outside_the_directory_is_refused(tmp_path):
    path = write_network(tmp_path / "first", 0.25)
    write_network(tmp_path / "second", 0.75)
    graph = onnx.load(path, load_external_data=False)
    graph.graph.initializer[0].external_data[0].value = "../second/weights.data"
    path.write_bytes(graph.SerializeToString())
    with pytest.raises(fs.FileError, match="external data"):
        fs.load(path, scaling="unit")


def test_schema_agrees_with_the_onnx_package_and_reaches_every_tensor():
    descriptors = onnx.ModelProto.DESCRIPTOR.file.message_types_by_name
    holders = {"TensorProto"}
    for _ in descriptors:
        holders |= {
            name
            for name, message in descriptors.items()
            if any(f.message_type and f.message_type.name in holders for f in message.fields)
        }
    assert holders <= MESSAGES.keys()
    for name, fields in MESSAGES.items():
        for field in descriptors[name].fields:
            if field.name in fields:
                number, declared_type = fields[field.name]
                assert (number, isinstance(declared_type, list)) == (
                    field.number,
                    field.is_repeated,
                )
            else:
                assert not (field.message_type and field.message_type.name in holders), field.name
