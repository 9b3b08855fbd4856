import lightgbm
import numpy as np
import pytest
from imblearn.ensemble import RUSBoostClassifier

from faintspot.ops.trees import NODE, Trees
from faintspot.train.boosting import fit_lightgbm, fit_rusboost

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(700, 5)).astype(np.float32)
LABELS = ROWS[:, 0] * ROWS[:, 1] + RNG.normal(0, 0.3, 700) > 0.6
# if feature 1 > 0.5: 3, else: 1 if feature 0 <= 2, else -4
SMALL = [(1, 0.5, 1, 0.25), (0, 2, 3, -1), (0, np.inf, 2, 3), (0, np.inf, 3, 1), (0, np.inf, 4, -4)]


def record_results(monkeypatch, target, name):
    results, original = [], getattr(target, name)
    monkeypatch.setattr(
        target, name, lambda *a, **k: results.append(original(*a, **k)) or results[-1]
    )
    return results


def test_predictions_and_contributions_of_a_small_tree():
    trees = Trees.concatenate([Trees(np.array(SMALL, NODE))] * 2)
    rows = [[9, 1], [2, 0.5], [3, 0], [np.nan, np.nan]]
    assert trees.predict(rows).tolist() == [6, 2, -8, 2]
    assert trees.bias == 0.5
    assert trees.compute_contributions(rows)[:3].tolist() == [[0, 5.5], [4, -2.5], [-6, -2.5]]
    with pytest.raises(ValueError, match="2 or more"):
        trees.predict([[1]])


def test_exported_trees_predict_as_lightgbm_does(monkeypatch):
    boosters = record_results(monkeypatch, lightgbm, "train")
    trees = Trees.from_bytes(fit_lightgbm(ROWS, LABELS, tree_count=30).to_bytes())
    np.testing.assert_allclose(
        trees.predict_probability(ROWS), boosters[0].predict(ROWS), atol=1e-6
    )
    fractions = trees.compute_contributions(ROWS)
    np.testing.assert_allclose(trees.bias + fractions.sum(axis=1), trees.predict(ROWS), atol=1e-9)
    assert set(np.argsort(np.abs(fractions).mean(axis=0))[-2:]) == {0, 1}


def test_exported_trees_predict_as_rusboost_does(monkeypatch):
    fitted = record_results(monkeypatch, RUSBoostClassifier, "fit")
    trees = fit_rusboost(ROWS, LABELS, tree_count=12)
    fractions = [tree.predict_proba(ROWS)[:, 1] for tree in fitted[0].estimators_]
    expected = np.average(fractions, axis=0, weights=fitted[0].estimator_weights_)
    np.testing.assert_allclose(trees.predict(ROWS), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("row", "field", "value"),
    [
        (0, "left", 4),
        (1, "left", 0),
        (0, "left", 2**32 - 1),
        (4, "threshold", 0),
        (2, "value", np.nan),
    ],
)
def test_trees_that_would_loop_or_read_out_of_bounds_are_rejected(row, field, value):
    nodes = np.array(SMALL, NODE)
    nodes[field][row] = value
    with pytest.raises(ValueError, match="damaged"):
        Trees.from_bytes(nodes.tobytes())


def test_feature_names_are_serialised_and_select_columns():
    names = [f"größe_{index}" for index in range(ROWS.shape[1])]
    trees = Trees.from_bytes(
        fit_lightgbm(ROWS, LABELS, feature_names=names, tree_count=5).to_bytes()
    )
    assert trees.feature_names == tuple(names)
    reordered = trees.bind_features(["unused", *reversed(names)])
    rows = np.column_stack([np.zeros(len(ROWS)), ROWS[:, ::-1]])
    assert reordered.predict(rows).tolist() == trees.predict(ROWS).tolist()
    with pytest.raises(ValueError, match="unknown features: größe_0"):
        trees.bind_features(names[1:])


def test_bare_node_array_loads_and_binds_by_position():
    trees = Trees.from_bytes(np.array(SMALL, NODE).tobytes())
    assert trees.feature_names == ()
    assert trees.bind_features(["a", "b"]).nodes.tobytes() == trees.to_bytes()
    with pytest.raises(ValueError, match="read 2 features, but 1"):
        trees.bind_features(["a"])
