"""Fitting boosted trees with LightGBM or RUSBoost, and exporting them as `Trees`."""

from collections.abc import Callable, Sequence
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import ArrayLike, NDArray

from faintspot.ops.trees import NODE, Trees

type _Split = tuple[int, float, Any, Any]
"""A feature index, its threshold, and the left and right children."""

_LIGHTGBM_DEFAULTS = {
    "objective": "cross_entropy",
    "max_depth": 10,
    "max_bin": 63,
    "feature_fraction": 0.5,
    "lambda_l2": 5,
    "use_missing": False,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}
_NAN_REPLACEMENT = -1e30
"""`Trees` sends NaN to the left branch, as it does the lowest values."""


def fit_lightgbm(
    features: ArrayLike,
    labels: ArrayLike,
    weights: NDArray[Any] | None = None,
    *,
    feature_names: Sequence[str] = (),
    offsets: NDArray[Any] | None = None,
    tree_count: int = 200,
    learning_rate: float = 0.08,
    leaf_count: int = 31,
    seed: int = 0,
    threads: int = 1,
    **parameters: Any,
) -> Trees:
    """Fit gradient-boosted trees that output the logit of a label between 0 and 1.

    Parameters
    ----------
    features, labels, weights
        One row, label and optional sample weight per example.
    feature_names
        The name of each column of `features`, stored with the trees.
    offsets
        Logits from an earlier model. The trees then fit the residual to add to them.
    tree_count, learning_rate, leaf_count
        Boosting rounds, shrinkage, and the maximum number of leaves per tree.
    seed, threads
        The random seed and the number of training threads.
    **parameters
        Further LightGBM parameters.
    """
    parameters |= {"learning_rate": learning_rate, "num_leaves": leaf_count}
    parameters |= {"seed": seed, "num_threads": threads}
    rows = np.nan_to_num(np.asarray(features, np.float32), nan=_NAN_REPLACEMENT)
    dataset = lightgbm.Dataset(
        rows, np.asarray(labels, np.float32), weight=weights, init_score=offsets
    )
    dump = lightgbm.train(_LIGHTGBM_DEFAULTS | parameters, dataset, tree_count).dump_model()
    trees = [_convert_lightgbm_tree(tree["tree_structure"]) for tree in dump["tree_info"]]
    return Trees(Trees.concatenate(trees).nodes, tuple(feature_names))


def fit_rusboost(
    features: ArrayLike,
    labels: NDArray[np.bool_],
    weights: NDArray[Any] | None = None,
    *,
    feature_names: Sequence[str] = (),
    tree_count: int = 90,
    learning_rate: float = 0.03,
    max_depth: int = 10,
    features_per_split: int = 4,
    min_leaf_rows: int = 2,
    positive_ratio: float = 1.0,
    seed: int = 0,
) -> Trees:
    """Fit AdaBoost with random undersampling of the majority class for each tree.

    The trees sum to a score between 0 and 1: the mean of their leaves' positive fractions,
    weighted by the AdaBoost estimator weights. With a small `max_depth` the weighted error soon
    exceeds 0.5, and boosting stops before `tree_count`. `positive_ratio` is the ratio of minority
    to majority rows after undersampling. Other parameters are as in `fit_lightgbm`.
    """
    from imblearn.ensemble import RUSBoostClassifier
    from sklearn.tree import DecisionTreeClassifier

    estimator = DecisionTreeClassifier(
        max_depth=max_depth, max_features=features_per_split, min_samples_leaf=min_leaf_rows
    )
    minority_count, majority_count = sorted(np.bincount(np.asarray(labels, int), minlength=2))
    ensemble = RUSBoostClassifier(
        estimator,
        n_estimators=tree_count,
        learning_rate=learning_rate,
        sampling_strategy=min(
            max(float(positive_ratio), (minority_count + 1) / majority_count), 1.0
        ),
        random_state=seed,
    )
    ensemble.fit(np.asarray(features, np.float32), labels, sample_weight=weights)
    votes = ensemble.estimator_weights_[: len(ensemble.estimators_)]
    pairs = zip(ensemble.estimators_, votes / votes.sum(), strict=True)
    trees = [_convert_sklearn_tree(fitted.tree_, vote) for fitted, vote in pairs]
    return Trees(Trees.concatenate(trees).nodes, tuple(feature_names))


def _convert_sklearn_tree(tree: Any, weight: float) -> Trees:
    values = weight * tree.value[:, 0, -1]
    splits = list(
        zip(tree.feature, tree.threshold, tree.children_left, tree.children_right, strict=True)
    )
    return _flatten_tree(
        0, lambda node: (values[node], splits[node] if splits[node][2] > 0 else None)
    )


def _convert_lightgbm_tree(root: dict[str, Any]) -> Trees:
    def read_node(node: dict[str, Any]) -> tuple[float, _Split | None]:
        if "leaf_value" in node:
            return node["leaf_value"], None
        split = node["split_feature"], node["threshold"], node["left_child"], node["right_child"]
        return node["internal_value"], split

    return _flatten_tree(root, read_node)


def _flatten_tree(root: Any, read_node: Callable[[Any], tuple[float, _Split | None]]) -> Trees:
    """Store one tree in breadth-first order, which makes sibling nodes adjacent."""
    queue = [root]
    rows: list[tuple[Any, ...]] = []
    for index, node in enumerate(queue):
        value, split = read_node(node)
        if split is None:
            rows.append((0, np.inf, index, value))
        else:
            feature, threshold, *children = split
            rows.append((feature, _floor_to_float32(threshold), len(queue), value))
            queue += children
    return Trees(np.array(rows, NODE))


def _floor_to_float32(threshold: float) -> np.float32:
    """Return the float32 that splits float32 features exactly as `threshold` does."""
    nearest = np.float32(threshold)
    return nearest if float(nearest) <= threshold else np.nextafter(nearest, np.float32(-np.inf))
