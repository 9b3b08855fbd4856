"""An additive ensemble of decision trees in one flat array, serialised without pickle."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from faintspot.ops.activations import apply_sigmoid
from faintspot.ops.jit import compile_cached

NODE = np.dtype([("feature", "<u4"), ("threshold", "<f4"), ("left", "<u4"), ("value", "<f4")])
"""A row goes to node `left`, or to `left + 1` if its feature is above the threshold.

A leaf points at itself. `value` is the mean output of the training rows that reach the node.
"""
_BLOCK_ROWS = 64
# Read as a node's feature index, this prefix exceeds 10**9, so no bare node array starts with it.
_NAMES_PREFIX = b"FEATURES"


@dataclass(frozen=True, eq=False)
class Trees:
    """Decision trees whose outputs are summed. A NaN feature takes the left branch.

    Parameters
    ----------
    nodes
        All trees' nodes, of dtype `NODE`. Children follow their parent.
    feature_names
        The name of each input column. If empty, columns are identified by position alone.
    """

    nodes: NDArray[Any]
    feature_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # The compiled traversal checks no bounds, so a corrupt file must be rejected here.
        index, left = np.arange(len(self.nodes)), self.nodes["left"].astype(np.int64)
        is_leaf = (left == index) & (self.nodes["threshold"] == np.inf)
        is_split = (left > index) & (left + 1 < len(index))
        if not (len(index) and np.all((is_leaf | is_split) & np.isfinite(self.nodes["value"]))):
            raise ValueError("the decision trees are damaged")
        if self.feature_names and self.feature_count > len(self.feature_names):
            raise ValueError("the decision trees are damaged: a split reads an unnamed feature")

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Parse the output of `to_bytes`. Raises `ValueError` if it is corrupt."""
        names: tuple[str, ...] = ()
        if content.startswith(_NAMES_PREFIX):
            header, _, content = content.partition(b"\0")
            names = tuple(header.decode().split("\n")[1:])
        return cls(np.frombuffer(content, NODE).copy(), names)

    def to_bytes(self) -> bytes:
        """Serialise the node array, after a NUL-terminated list of any feature names."""
        if not self.feature_names:
            return self.nodes.tobytes()
        names = "".join(f"\n{name}" for name in self.feature_names).encode()
        return _NAMES_PREFIX + names + b"\0" + self.nodes.tobytes()

    @classmethod
    def concatenate(cls, ensembles: Sequence[Self]) -> Self:
        """Return the sum of `ensembles`, which must read the same feature columns."""
        names = {ensemble.feature_names for ensemble in ensembles} - {()}
        if len(names) > 1:
            raise ValueError(f"ensembles must have the same feature_names, got {sorted(names)}")
        nodes = np.concatenate([ensemble.nodes for ensemble in ensembles])
        sizes = [len(ensemble.nodes) for ensemble in ensembles]
        nodes["left"] += np.repeat(np.cumsum([0, *sizes[:-1]], dtype=np.uint32), sizes)
        return cls(nodes, next(iter(names), ()))

    def bind_features(self, feature_names: Sequence[str]) -> Self:
        """Return equivalent trees whose input columns are `feature_names`, in that order.

        Trees without stored names keep their column positions. Raises `ValueError` if a split
        reads a feature that is not in `feature_names`.
        """
        names = tuple(feature_names)
        if not self.feature_names:
            if self.feature_count > len(names):
                raise ValueError(
                    f"the trees read {self.feature_count} features, but {len(names)} are computed"
                )
            return type(self)(self.nodes, names)
        nodes = self.nodes.copy()
        is_split = nodes["left"] != np.arange(len(nodes))
        used = np.unique(nodes["feature"][is_split]).tolist()
        if missing := {self.feature_names[index] for index in used} - set(names):
            raise ValueError(f"the trees read unknown features: {', '.join(sorted(missing))}")
        columns = np.zeros(len(self.feature_names), np.uint32)
        columns[used] = [names.index(self.feature_names[index]) for index in used]
        nodes["feature"] = columns[nodes["feature"]] * is_split
        return type(self)(nodes, names)

    @cached_property
    def roots(self) -> NDArray[np.uint32]:
        """The node index of each tree's root."""
        left = self.nodes["left"]
        children = left[left != np.arange(len(left))]
        is_root = np.ones(len(left), bool)
        is_root[children] = is_root[children + 1] = False
        return np.flatnonzero(is_root).astype(np.uint32)

    @cached_property
    def feature_count(self) -> int:
        """The minimum number of input columns."""
        return int(self.nodes["feature"].max()) + 1

    @cached_property
    def bias(self) -> float:
        """The sum of the root values, which is the mean output over the training rows."""
        return float(self.nodes["value"][self.roots].sum(dtype=np.float64))

    def predict(self, features: ArrayLike) -> NDArray[np.float64]:
        """Return the summed leaf values (logits, for LightGBM) of each row of `features`."""
        rows = self._validate_features(features)
        sums = np.zeros(len(rows))
        _sum_leaves(self.nodes, self.roots, rows, np.empty(_BLOCK_ROWS, np.uint32), sums)
        return sums

    def predict_probability(self, features: ArrayLike) -> NDArray[np.float64]:
        """Return the sigmoid of `predict`, for trees that output logits."""
        return apply_sigmoid(np.asarray(self.predict(features), np.float64))

    def compute_contributions(self, features: ArrayLike) -> NDArray[np.float64]:
        """Return each feature's contribution to each row. With `bias` they sum to `predict`.

        Each split on the row's decision path credits its feature with the change in node value.
        """
        rows = self._validate_features(features)
        contributions = np.zeros(rows.shape)
        _sum_contributions(self.nodes, self.roots, rows, contributions)
        return contributions

    def _validate_features(self, features: ArrayLike) -> NDArray[np.float32]:
        rows = np.ascontiguousarray(features, np.float32)
        if rows.ndim != 2 or rows.shape[1] < self.feature_count:
            raise ValueError(
                f"features must have shape (rows, {self.feature_count} or more), got {rows.shape}"
            )
        return rows


@compile_cached()
def _sum_leaves(nodes: Any, roots: Any, rows: Any, node_indices: Any, sums: Any) -> None:
    # A block of rows descends together, without branches, so that their memory reads overlap.
    for start in range(0, len(rows), _BLOCK_ROWS):
        block = rows[start : start + _BLOCK_ROWS]
        for root in roots:
            for k in range(len(block)):
                node_indices[k] = root
            moved = True
            while moved:
                moved = False
                for k in range(len(block)):
                    node = nodes[node_indices[k]]
                    child = np.uint32(node.left + (block[k, node.feature] > node.threshold))
                    moved |= child != node_indices[k]
                    node_indices[k] = child
            for k in range(len(block)):
                sums[start + k] += nodes[node_indices[k]].value


@compile_cached()
def _sum_contributions(nodes: Any, roots: Any, rows: Any, contributions: Any) -> None:
    for k in range(len(rows)):
        for index in roots:
            while nodes[index].left != index:
                node = nodes[index]
                index = np.uint32(node.left + (rows[k, node.feature] > node.threshold))
                contributions[k, node.feature] += np.float64(nodes[index].value) - node.value
