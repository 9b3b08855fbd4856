"""The class of each track, from the mean class probabilities of its detections."""

from collections.abc import Callable, Sequence, Set
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faintspot.methods.motion.class_inputs import PATCH_SIZE, compute_path_features, crop_patch
from faintspot.methods.motion.row_selection import SelectedRow
from faintspot.methods.motion.track_stream import FrameRows
from faintspot.methods.motion.weights import MotionWeights
from faintspot.ops.activations import apply_sigmoid
from faintspot.ops.runtime import Runtime
from faintspot.ops.trees import Trees

_NETWORK_FRAME_STRIDE = 5


class Classifier(NamedTuple):
    names: tuple[str, ...]
    predict: Callable[[FrameRows, list[int]], NDArray[np.floating]]
    """Returns the class probabilities of the candidates at the given indices."""
    frame_stride: int
    """After its first detection, a track is classified in one of this many frames."""
    min_probability: float


def load_classifier(weights: MotionWeights, runtime: Runtime) -> Classifier:
    """Return the class network of `weights`, or else its class trees."""
    names, min_probability = weights.class_names, weights.min_class_probability
    if weights.class_network is None:

        def run_trees(rows: FrameRows, indices: list[int]) -> NDArray[np.floating]:
            return predict_classes(weights.class_trees, rows.features[indices])

        return Classifier(names, run_trees, 1, min_probability)
    network = runtime.load_graph(weights.class_network)

    def run_network(rows: FrameRows, indices: list[int]) -> NDArray[np.floating]:
        patches = np.array([crop_patch(rows.candidates, index, PATCH_SIZE) for index in indices])
        return network(patches[:, None], compute_path_features(rows.features[indices]))[0]

    return Classifier(names, run_network, _NETWORK_FRAME_STRIDE, min_probability)


def predict_classes(class_trees: Sequence[Trees], features: NDArray) -> NDArray[np.float64]:
    """Return one column of probabilities per class; each row sums to 1."""
    columns = np.column_stack([trees.predict_probability(features) for trees in class_trees])
    return columns / (columns.sum(axis=1, keepdims=True) + 1e-12)


class ClassVotes:
    """Sums the class probabilities of each live track, weighted by the rows' scores."""

    def __init__(self, classifier: Classifier) -> None:
        self._classifier, self._frame_count = classifier, 0
        self._names = np.array([*classifier.names, ""])
        self._sums: dict[int, NDArray[np.float64]] = {}
        self._labels: dict[int, str] = {}

    def update(self, rows: FrameRows, selected: Sequence[SelectedRow]) -> list[str]:
        """Add the next frame's detections, and return their tracks' classes, or "" where unsure."""
        self._frame_count += 1
        is_due = self._frame_count % self._classifier.frame_stride == 0
        due = [row for row in selected if is_due or row.track not in self._sums]
        if due and self._classifier.names:
            self._add_votes(rows, due)
        return [self._labels.get(row.track, "") for row in selected]

    def retain(self, live_tracks: Set[int]) -> None:
        for track in self._sums.keys() - live_tracks:
            del self._sums[track], self._labels[track]

    def _add_votes(self, rows: FrameRows, selected: Sequence[SelectedRow]) -> None:
        tracks, _, logits, indices = zip(*selected, strict=True)
        sums = apply_sigmoid(np.array(logits))[:, None] * self._classifier.predict(
            rows, list(indices)
        )
        for track, row in zip(tracks, sums, strict=True):
            row += self._sums.get(track, 0)
            self._sums[track] = row
        is_sure = sums.max(axis=1) >= self._classifier.min_probability * sums.sum(axis=1)
        labels = self._names[np.where(is_sure, sums.argmax(axis=1), -1)].tolist()
        self._labels.update(zip(tracks, labels, strict=True))
