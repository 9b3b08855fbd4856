from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import faintspot as fs
from faintspot.io.model_file import read_model, read_shipped_model
from faintspot.ops.scaling import normalize_range
from faintspot.synthesis.scenes import render_scene
from faintspot.train.job import Job
from faintspot.train.neural import export
from faintspot.train.neural.quantization import read_float_weights
from faintspot.train.single_frame.trainer import create_learner, select_recipe

FRAME = fs.sample_frame()
IMAGE = normalize_range(FRAME.pixels)
SCENES = [normalize_range(render_scene((256, 256), np.random.default_rng(s))) for s in range(3)]
PROBE = torch.tensor(IMAGE)[None, None]
SAMPLES = torch.tensor(np.array([IMAGE[:256, :256], IMAGE[-256:, -256:], *SCENES]))[:, None, None]
SHIPPED = read_shipped_model("cascade")
FORMAT_1 = read_model(Path(__file__).parent / "format1/cascade.faintspot")


def load_learner(model):
    job = Job((), "cascade", model)
    return create_learner(job, select_recipe(job))


@pytest.mark.parametrize("model", [SHIPPED, FORMAT_1], ids=["shipped", "format 1"])
def test_fine_tuning_starts_from_the_stored_weights(model):
    learner = load_learner(model)
    exported = replace(model, weights=export.export_graphs(learner, PROBE, SAMPLES))
    for name, network in learner.named_children():
        stored = read_float_weights(exported.weights[f"{name}.onnx"])
        for key, weights in network.state_dict().items():
            assert np.allclose(stored[key], weights, atol=1e-3)
        assert b".py" not in exported.weights[f"{name}.onnx"][:20_000]
    assert np.allclose(fs.detect(FRAME, exported).score, fs.detect(FRAME, model).score, atol=0.02)


def test_quantized_graphs_find_what_float_graphs_find(monkeypatch):
    monkeypatch.setattr(export, "quantize_trunk", lambda graph, _feeds: graph)
    weights = export.export_graphs(load_learner(SHIPPED), PROBE, SAMPLES)
    exact, quantized = fs.detect(FRAME, replace(SHIPPED, weights=weights)), fs.detect(FRAME)
    assert np.allclose(exact.score, quantized.score, atol=0.02)
    assert np.hypot(exact.x - quantized.x, exact.y - quantized.y).max() < 0.1


@pytest.mark.parametrize("name", ["scout.onnx", "refiner.onnx"])
def test_shipped_weights_cannot_overflow_without_vnni(name):
    initializers = onnx.load_from_string(SHIPPED.weights[name]).graph.initializer
    arrays = map(onnx.numpy_helper.to_array, initializers)
    largest = max(abs(array.astype(int)).max() for array in arrays if array.dtype == np.int8)
    assert 0 < 2 * 255 * largest < 2**15  # AVX2 adds two products in 16 bits.


def test_wrong_export_is_detected(monkeypatch):
    learner = load_learner(SHIPPED)
    monkeypatch.setattr(export, "fold_batch_norms", lambda net: net.scout.head.bias.add_(1))
    with pytest.raises(fs.FaintspotError, match="exported scout does not match"):
        export.export_graphs(learner, PROBE, SAMPLES)


def test_wrong_quantization_range_is_detected():
    with pytest.raises(fs.FaintspotError, match="does not match"):
        export.export_graphs(load_learner(SHIPPED), PROBE, torch.zeros(1, 1, 1, 128, 128))
