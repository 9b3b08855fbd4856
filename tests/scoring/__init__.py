"""Small labelled datasets and networks for the scoring tests."""

import cv2
import numpy as np

from faintspot.core.detections import Detections
from faintspot.core.frame import Frame
from faintspot.core.truth import Truth
from faintspot.datasets.dataset import Dataset, Sample
from faintspot.ops.components import find_components
from faintspot.ops.threshold import MapEvidence

SHAPE = (40, 60)
STILL_SHAPE = (64, 80)


def make_boxes(*boxes, shape=SHAPE, **columns):
    """Return filled boxes (left, top, width, height), each positioned at its centre."""
    left, top, width, height = np.array(boxes, int).reshape(-1, 4).T
    x, y = left + (width - 1) / 2, top + (height - 1) / 2
    defaults = {"x": x, "y": y, "score": np.ones(len(left))}
    masks = [np.ones((h, w), bool) for w, h in zip(width, height, strict=True)]
    return Detections.of(shape, masks, left=left, top=top, **(defaults | columns))


def make_points(*points, **columns):
    """Return single-pixel detections at the exact positions (x, y)."""
    x, y = np.array(points, float).reshape(-1, 2).T
    return make_boxes(*[(round(a), round(b), 1, 1) for a, b in points], x=x, y=y, **columns)


class IdentityDetector:
    """A user's detector whose score map is the frame itself."""

    name = "identity"

    def __init__(self, threshold):
        self.threshold = threshold

    def evidence(self, frame):
        return MapEvidence.of(frame.pixels.astype(np.float32), "absolute")

    def __call__(self, frame):
        return self.evidence(frame).above(self.threshold)


def make_dataset(*pairs):
    """Return a dataset of stills in memory, from pairs of pixels and a mask or a `Truth`."""

    def make_sample(name, pixels, labels):
        truth = labels if isinstance(labels, Truth) else Truth(find_components(labels))
        return Sample(name, name, lambda: iter([(Frame(pixels, name), truth)]))

    return Dataset("synthetic", tuple(make_sample(str(k), *pair) for k, pair in enumerate(pairs)))


def render_frame(rng, positions, shape=STILL_SHAPE, peak=40):
    """Return noise on an offset, with a Gaussian target of SNR `peak` at each (x, y)."""
    rows, columns = np.indices(shape)
    pixels = rng.normal(100, 1, shape)
    for x, y in positions:
        pixels += peak * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 3)
    return (pixels * 100).astype(np.uint16)


def make_true_mask(index):
    """Return the mask of the frame `index` of `write_dataset`."""
    return make_boxes((9 + 7 * index, 19 + 3 * index, 3, 3), shape=STILL_SHAPE).mask()


def write_array(path, values):
    """Write an image or an .npy file, and its directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, values)
    else:
        assert cv2.imwrite(str(path), values)


def write_dataset(root, names="abcd"):
    """Write stills in the BasicIRSTD layout, with one high-contrast target in each."""
    rng = np.random.default_rng(0)
    for index, name in enumerate(names):
        pixels = render_frame(rng, [(10 + 7 * index, 20 + 3 * index)])
        write_array(root / "images" / f"{name}.png", pixels)
        write_array(root / "masks" / f"{name}.png", make_true_mask(index) * np.uint8(255))
    (root / "img_idx").mkdir()
    (root / "img_idx" / f"test_{root.name}.txt").write_text("\n".join(names))
    return root


def write_predictions(directory, names="abcd", hit_count=4, pattern="{}.png"):
    """Write the true masks of the first `hit_count` frames of `write_dataset`, then empty ones."""
    for index, name in enumerate(names):
        mask = make_true_mask(index) & (index < hit_count)
        write_array(directory / pattern.format(name), mask * np.uint8(255))
    return directory


def write_convolution(path, weights, bias):
    """Write an ONNX network of one zero-padded convolution, with a free input size."""
    import onnx
    from onnx import TensorProto, helper, numpy_helper

    tensors = {"weights": np.float32(weights), "bias": np.float32(bias)}
    output_count, _, size, _ = tensors["weights"].shape
    graph = helper.make_graph(
        [helper.make_node("Conv", ["x", *tensors], ["y"], pads=[size // 2] * 4)],
        "network",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 1, "h", "w"])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, output_count, "h", "w"])],
        [numpy_helper.from_array(values, name) for name, values in tensors.items()],
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path
