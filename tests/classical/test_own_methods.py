"""Parameters, and the methods that users supply: functions, plug-ins and ONNX networks."""

import os
import pickle
import subprocess
import sys
from typing import Annotated

import cv2
import msgspec
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import faintspot as fs
from faintspot.io.model_file import write_model
from faintspot.methods.parameters import WindowSize
from faintspot.methods.table import list_methods
from faintspot.ops.threshold import MapEvidence


@pytest.fixture
def frame():
    frame = np.random.default_rng(0).integers(100, 150, (50, 70)).astype(np.uint16)
    frame[20:22, 40:43] = 300
    return frame


def compute_brightness(image, power=1, label="plain"):
    return image**power


def run_faintspot(*arguments, path=""):
    return subprocess.run(
        [sys.executable, "-m", "faintspot", *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(path), *sys.path])},
    )


def test_sigma_rule_standardizes_the_map_and_absolute_rule_does_not():
    score_map = np.zeros((10, 10), np.float32)
    score_map[2, 3:5] = 4, 8
    peak = (8 - score_map.mean()) / score_map.std()
    sigma, absolute = (MapEvidence.of(score_map, rule) for rule in ("sigma", "absolute"))
    assert sigma.above(5).score == pytest.approx([peak])
    assert (sigma.above(5).area[0], sigma.above(4).area[0]) == (1, 2)
    assert (absolute.above(8).score[0], len(absolute.above(8.0000001))) == (8, 0)
    assert len(MapEvidence.of(np.full((9, 9), 0.1, np.float32), "sigma").above(-5)) == 0


@pytest.mark.parametrize("sizes", ["3,5", " 3, 5", [3, 5], (3.0, 5), np.array([3, 5])], ids=repr)
def test_tuple_parameter_is_accepted_in_any_form(frame, sizes):
    detector = fs.load("lcm", sizes=sizes)
    assert detector.model.parameters == {"sizes": (3, 5)}
    assert not np.array_equal(detector.evidence(frame).map, fs.load("lcm").evidence(frame).map)


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("tophat", {}, "unknown method 'tophat'; the methods are cascade, lci, .*top-hat"),
        ("top-hat", {"radius": 3}, "unknown parameter 'radius' of top-hat; .* size, rule"),
        ("top-hat", {"size": 4}, "size must be an odd number"),
        ("top-hat", {"size": 5.5}, "size must be an odd number"),
        ("top-hat", {"size": "big"}, "got 'big'"),
        ("top-hat", {"rule": "otsu"}, "rule must be 'sigma' or 'absolute'"),
        ("lcm", {"sizes": []}, "one or more values"),
        ("ipi", {"sparsity": float("nan")}, "sparsity must be a number"),
        ("ipi", {"iterations": True}, "iterations must be an integer"),
        ("acm", {}, "no shipped weights.*train --method acm"),
    ],
)
def test_invalid_name_or_value_lists_the_valid_ones(method, settings, message):
    with pytest.raises(fs.UsageError, match=message):
        fs.load(method, **settings)


def compute_power(
    image: UndefinedType,  # noqa: F821
    size: WindowSize = 3,
    gain: float | None = None,
    kernel: UndefinedType = None,  # noqa: F821
    power: Annotated[float, msgspec.Meta(gt=0)] = 1,
):
    return image**power


def test_string_annotations_and_msgspec_constraints_are_enforced():
    detector = fs.load(compute_power, size="5", gain="2", kernel="any")
    assert detector.model.parameters == {"size": 5, "gain": 2.0, "kernel": "any"}
    for name, value in [("size", 4), ("gain", "high"), ("power", 0)]:
        with pytest.raises(fs.UsageError, match=f"^{name} must be"):
            fs.load(compute_power, **{name: value})


def test_function_keywords_are_parameters(frame):
    detector = pickle.loads(pickle.dumps(fs.load(compute_brightness, power=2.5)))
    result = detector(frame)
    assert (result.x[0], result.y[0], len(result)) == (41, 20.5, 1)
    assert detector.evidence(frame).map == pytest.approx(((frame - 100) / 200) ** 2.5)
    assert len(fs.load(lambda image: image > 0.5, rule="absolute", threshold=1)(frame)) == 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda image: image[1:], "frame's shape"),
        (lambda image: None, "real numbers"),
        (lambda image: image * np.nan, "NaN"),
    ],
)
def test_invalid_score_map_is_refused(frame, function, message):
    with pytest.raises(fs.FaintspotError, match=message):
        fs.load(function)(frame)


def test_model_file_stores_parameters_but_no_function(frame, tmp_path):
    write_model(fs.load("lcm", sizes=[3], threshold=7).model, tmp_path / "lcm.faintspot")
    saved = fs.load(tmp_path / "lcm.faintspot")
    assert saved(frame).score == fs.load("lcm", sizes=3, threshold=7)(frame).score
    with pytest.raises(fs.UsageError, match="cannot hold a function"):
        write_model(fs.load(compute_brightness).model, tmp_path / "own.faintspot")
    write_model(fs.Model("function:brightness", 10), tmp_path / "own.faintspot")
    with pytest.raises(fs.UsageError, match="cannot hold a function"):
        fs.load(tmp_path / "own.faintspot")


def test_installed_plug_in_is_listed_and_runs(frame, tmp_path):
    (tmp_path / "glow.py").write_text("def glow(image, power=1.0):\n    return image**power\n")
    (info := tmp_path / "glow-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: glow\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[faintspot.methods]\nglow = glow:glow\nlcm = glow:glow\nbroken = absent:glow\n"
    )
    np.save(tmp_path / "frame.npy", frame)
    listed = [
        line.split()[0] for line in run_faintspot("methods", path=tmp_path).stdout.splitlines()
    ]
    assert listed == [*(method.name for method in list_methods(True)), "broken", "glow"]
    detect = "detect", tmp_path / "frame.npy", "--method"
    assert ",0,41" in run_faintspot(*detect, "glow", "--set", "power=2", path=tmp_path).stdout
    failed = run_faintspot(*detect, "broken", path=tmp_path)
    assert (failed.returncode, len(failed.stderr.splitlines())) == (1, 1)
    assert "No module named 'absent'" in failed.stderr


def test_methods_command_prints_the_defaults():
    lines = [line.split() for line in run_faintspot("methods", "lcm").stdout.splitlines()]
    assert ["--set", "sizes", "3,5,7,9"] in lines


def write_network(path, shape, last="Sigmoid", channel_axis=1):
    """Write a network that averages its channels, then 3 x 3 pixels."""
    order = [0, 1, 2, 3] if channel_axis == 1 else [0, 3, 1, 2]
    nodes = [
        helper.make_node("Transpose", ["x"], ["planes"], perm=order),
        helper.make_node("ReduceMean", ["planes"], ["grey"], axes=[1]),
        helper.make_node("AveragePool", ["grey"], ["blurred"], kernel_shape=[3, 3], pads=[1] * 4),
        helper.make_node(last, ["blurred"], ["y"]),
    ]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    graph, opsets = helper.make_graph(nodes, "net", [x], [y]), [helper.make_opsetid("", 13)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


@pytest.mark.parametrize(
    ("shape", "channel_axis"),
    [
        (["n", 1, "h", "w"], 1),
        ([1, 3, 128, 128], 1),
        ([1, 1, 32, 24], 1),
        ([1, 1, 64, 32], 1),
        ([1, "h", "w", 3], 3),
    ],
    ids=str,
)
def test_network_receives_the_frame_unresized(frame, tmp_path, shape, channel_axis):
    path = write_network(tmp_path / "net.onnx", shape, channel_axis=channel_axis)
    detector = fs.load(path, scaling="unit", mean=0.4, std=0.1)
    expected = 1 / (1 + np.exp(-cv2.blur(((frame - 100) / 200 - 0.4) / 0.1, (3, 3))))
    assert detector.evidence(frame).map[1:-1, 1:-1] == pytest.approx(expected[1:-1, 1:-1], abs=1e-5)
    assert (detector.name, detector(frame).x.tolist()) == ("onnx:net", [41])


def test_each_scaling_and_logits(frame, tmp_path):
    path = write_network(tmp_path / "net.onnx", [1, 3, "h", "w"], last="Identity")
    unit = (frame - 100) / 200
    for settings, network_input in [
        ({"scaling": "byte", "std": 100}, unit * 2.55),
        ({"scaling": "standard"}, (frame - frame.mean()) / frame.std()),
        ({"scaling": "unit", "mean": "0,0,3"}, unit - 1),
    ]:
        result = fs.load(path, output="logit", **settings).evidence(frame).map
        assert result[19, 40] == pytest.approx(
            1 / (1 + np.exp(-network_input[18:21, 39:42].mean())), 1e-5
        )
    with pytest.raises(fs.UsageError, match="set output to logit"):
        fs.load(path, scaling="byte")(frame)
    with pytest.raises(fs.UsageError, match="state the input scaling"):
        fs.load(path)
    with pytest.raises(fs.UsageError, match="one per channel"):
        fs.load(path, scaling="unit", mean=(1, 2))


def test_invalid_network_file_is_refused_by_name(frame, tmp_path):
    (tmp_path / "text.onnx").write_text("not a network")
    for name in "text.onnx", "missing.onnx":
        with pytest.raises(fs.FileError, match=name):
            fs.load(tmp_path / name, scaling="unit")
    classifier = write_network(tmp_path / "net.onnx", [1, 1, "h", "w"], last="GlobalMaxPool")
    with pytest.raises(fs.FaintspotError, match="one value a pixel"):
        fs.load(classifier, scaling="unit")(frame)
