"""Users' ONNX networks: their exact input, their classes, their settings and their cost."""

import numpy as np
import pytest
from scipy.signal import correlate2d

import faintspot as fs
from faintspot.io.model_file import write_model
from faintspot.methods.complexity import measure_complexity
from scoring import make_boxes, make_dataset, write_array, write_convolution

RAW_LOGITS = {"scaling": "raw", "output": "logit"}
# With these, the logit is positive on the 3 x 3 pixels of a target of `write_dataset`.
THRESHOLDING = {"weights": [[[[1]]]], "bias": [-11_500]}


def test_raw_scaling_gives_exactly_the_normalised_zero_padded_input(tmp_path):
    rng = np.random.default_rng(0)
    kernel, pixels = rng.normal(0, 0.2, (5, 5)), rng.integers(90, 120, (37, 45), np.uint8)
    pixels[20, 20] = 255
    path = write_convolution(tmp_path / "net.onnx", [[kernel]], [0.1])
    detector = fs.load(path, mean=101.0, std=34.6, **RAW_LOGITS)
    logits = correlate2d((pixels - 101.0) / 34.6, kernel, "same") + 0.1
    np.testing.assert_allclose(detector.evidence(pixels).map, 1 / (1 + np.exp(-logits)), atol=1e-6)
    np.testing.assert_array_equal(detector(pixels).mask(), logits > 0)
    assert (fs.load(detector, padding="edge")(pixels).mask() != (logits > 0)).any()


def test_logit_of_zero_is_background(tmp_path):
    detector = fs.load(write_convolution(tmp_path / "net.onnx", [[[[1]]]], [0]), **RAW_LOGITS)
    assert detector(make_boxes((5, 5, 2, 2)).mask() * np.uint8(9)).area.tolist() == [4]


@pytest.fixture
def class_dataset(tmp_path):
    """A bright rocket and dark debris on a background of 100."""
    targets = make_boxes((10, 10, 4, 4), (30, 30, 2, 2))
    for name in "ab":
        image = (100 + targets.paint(np.array([50, -50]))).astype(np.uint8)
        write_array(tmp_path / "set" / "images" / f"{name}.png", image)
        write_array(tmp_path / "set" / "masks" / f"{name}.png", targets.paint(np.uint8([1, 2])))
    return fs.open_dataset(tmp_path / "set", "all", "rocket,debris")


@pytest.mark.parametrize("first_channel", [0, 1], ids=["with background", "without background"])
def test_network_with_one_channel_per_class_is_scored_by_class(
    class_dataset, tmp_path, first_channel
):
    weights, bias = np.reshape([0, 1, -1], (3, 1, 1, 1)), [0, -120, 80]
    path = write_convolution(tmp_path / "n.onnx", weights[first_channel:], bias[first_channel:])
    result = fs.evaluate(fs.load(path, **RAW_LOGITS), class_dataset, "mwirstd", curves=True)
    scores = {name: counts.mwirstd for name, counts in result.classes.items()}
    assert scores == {"debris": 1, "rocket": 1}
    swapped = fs.load(path, classes="debris,rocket", **RAW_LOGITS)
    result = fs.evaluate(swapped, class_dataset, "mwirstd")
    assert (result.mwirstd, result.classes["rocket"].mwirstd) == (1, 0)


def test_single_channel_network_gets_no_class_score(class_dataset, tmp_path):
    path = write_convolution(tmp_path / "net.onnx", [[[[1]]]], [-120])
    result = fs.evaluate(fs.load(path, **RAW_LOGITS), class_dataset, "mwirstd")
    assert (result.recall, result.classes) == (0.5, {})


@pytest.mark.parametrize(("classes", "message"), [("a", "3 channels"), ("a,b,c", "background")])
def test_channels_that_do_not_fit_the_classes_raise_usage_error(tmp_path, classes, message):
    path = write_convolution(tmp_path / "net.onnx", np.zeros((3, 1, 1, 1)), [5, -5, -5])
    with pytest.raises(fs.UsageError, match=message):
        fs.load(path, classes=classes, **RAW_LOGITS)(np.eye(16))


def test_parameters_and_flops_of_a_convolution(tmp_path):
    path = write_convolution(tmp_path / "net.onnx", np.ones((2, 1, 3, 3)), [0, 0])
    dataset = make_dataset((np.eye(16), np.eye(16, dtype=bool)))
    result = fs.evaluate(fs.load(path, **RAW_LOGITS), dataset, curves=True)
    assert (result.parameter_count, result.flops) == (2 * 9 + 2, 256 * 256 * 2 * 9)
    assert measure_complexity(fs.load("top-hat")) == (None, None)


def test_scoped_settings_apply_only_to_the_named_network(dataset_path, run_eval, evaluate_json):
    write_convolution("first.onnx", **THRESHOLDING)
    write_convolution("second.onnx", [[[[1]]]], [0])
    models = dataset_path, "--model", "first.onnx", "--model", "second.onnx"
    refused = run_eval(*models, "--set", "scaling=unit")
    assert (refused.status, refused.stdout) == (2, "")
    assert "--set first.onnx:scaling=VALUE" in refused.stderr
    settings = "first:scaling=raw", "first.onnx:output=logit", "second:scaling=unit", "*:multiple=8"
    first, second = evaluate_json(*models, *(f"--set={text}" for text in settings))["results"]
    assert first["iou"] == 1
    alone = evaluate_json(dataset_path, "--model", "second.onnx", "--set", "scaling=unit")
    assert second["iou"] == alone["iou"]


def test_unscoped_setting_leaves_a_trained_model_file_unchanged(dataset_path, evaluate_json):
    path = write_convolution("net.onnx", **THRESHOLDING)
    write_model(fs.load(path, **RAW_LOGITS).model, "trained.faintspot")
    models = "--model", "trained.faintspot", "--model", write_convolution("b.onnx", [[[[1]]]], [0])
    trained, _ = evaluate_json(dataset_path, *models, "--set", "scaling=unit")["results"]
    assert trained["iou"] == 1
