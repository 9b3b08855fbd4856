import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from faintspot.methods.table import list_methods
from scoring import make_boxes, write_array, write_dataset, write_predictions

TOP_HAT = "--method", "top-hat", "--threshold", 10


def test_metrics_are_independent_of_the_thread_count(dataset_path, evaluate_json):
    one, two = (evaluate_json(dataset_path, *TOP_HAT, "--curves", "--threads", n) for n in (1, 2))
    assert one == two
    assert (one["pd"], one["fa"], one["frames"]) == (1, 0, 4)
    assert len(one["curve"]) > 20


def test_saved_masks_score_the_same_as_their_method(dataset_path, run_command, evaluate_json):
    method = "--method", "top-hat", "--threshold", 1.5
    run_command("detect", dataset_path / "images", *method, "--out=run", "--masks", "--threads=1")
    direct = evaluate_json(dataset_path, *method)
    assert direct["fa"] > 0
    for directory in ("run", "run/masks"):
        saved = evaluate_json(dataset_path, "--predictions", directory)
        for name in ("iou", "niou", "hiou", "pd", "fa", "f1"):
            assert saved[name] == direct[name]


def test_several_datasets_are_listed_and_pooled(dataset_path, tmp_path, evaluate_json):
    result = evaluate_json(dataset_path, write_dataset(tmp_path / "SET-2", "ef"), *TOP_HAT)
    assert [(r["dataset"], r["frames"]) for r in result["results"]] == [("SET-1", 4), ("SET-2", 2)]
    assert (result["frames"], result["pd"]) == (6, 1)


def test_method_all_writes_a_comparison(tmp_path, run_eval, monkeypatch):
    rows = [row for row in list_methods() if row.name in ("top-hat", "mpcm", "acm")]
    monkeypatch.setattr("faintspot.cli.method_selection.list_methods", lambda **_: rows)
    result = run_eval(write_dataset(tmp_path / "set", "a"), "--method", "all")
    assert result.status == 0, result.stderr
    table = list(csv.DictReader(Path("comparison/comparison.csv").read_text().splitlines()))
    assert [row["method"] for row in table] == ["top-hat", "mpcm"]
    assert all(float(row["ms_per_frame"]) > 0 for row in table)
    assert Path("comparison/comparison.md").read_text() == result.stdout


def test_several_predictions_are_scored_beside_a_method(dataset_path, tmp_path, evaluate_json):
    write_predictions(tmp_path / "half", hit_count=2)
    write_predictions(tmp_path / "full")
    rows = "--predictions", "half", "--method", "top-hat", "--predictions", "Ours=full"
    summary = evaluate_json(dataset_path, *rows, "--set", "top-hat:threshold=1000")
    pd = {result["method"]: result["pd"] for result in summary["results"]}
    assert pd == {"top-hat": 0, "half": 0.5, "Ours": 1}
    differences = {
        (row["method"], row["baseline"]): row["difference"]
        for row in summary["differences"]
        if row["metric"] == "pd"
    }
    assert differences == {("half", "top-hat"): 0.5, ("Ours", "top-hat"): 1, ("Ours", "half"): 0.5}


@pytest.mark.parametrize(
    ("layout", "arguments"),
    [
        ("results/{dataset}/{method}", ["results"]),
        ("results/{dataset}/{method}", ["results/ACM", "results/UNet"]),
        ("results/{dataset}/{method}", ["results/SET-1"]),
        (
            "results/{dataset}/{method}",
            [f"results/SET-{n}/{m}" for m in ("ACM", "UNet") for n in "12"],
        ),
        ("results/{method}/{dataset}", ["results"]),
        ("results/{method}/{dataset}", ["results/ACM", "results/UNet"]),
    ],
)
def test_each_dataset_gets_its_own_predictions(tmp_path, evaluate_json, layout, arguments):
    hit_counts = {("SET-1", "ACM"): 1, ("SET-1", "UNet"): 2, ("SET-2", "ACM"): 3}
    hit_counts["SET-2", "UNet"] = 4
    for (dataset, method), count in hit_counts.items():
        write_predictions(tmp_path / layout.format(dataset=dataset, method=method), hit_count=count)
    datasets = [write_dataset(tmp_path / name) for name in ("SET-1", "SET-2")]
    results = evaluate_json(*datasets, *(f"--predictions={path}" for path in arguments))["results"]
    actual = {(r["dataset"], r["method"].removeprefix("results/")): r["hits"] for r in results}
    assert actual == hit_counts


def test_one_file_is_never_the_prediction_for_two_datasets(dataset_path, tmp_path, run_eval):
    predictions = "--predictions", write_predictions(tmp_path / "flat")
    result = run_eval(dataset_path, write_dataset(tmp_path / "SET-2"), *predictions)
    assert (result.status, result.stdout) == (1, "")
    assert "named after the dataset" in result.stderr
    write_predictions(tmp_path / "flat", "efgh")
    assert run_eval(dataset_path, write_dataset(tmp_path / "SET-3", "ef"), *predictions).status == 0


def test_mwirstd_scores_class_maps_by_class_and_binary_masks_overall(
    tmp_path, run_eval, evaluate_json
):
    true = make_boxes((10, 10, 4, 4), (30, 30, 2, 2)).paint(np.uint8([1, 2]))
    files = {"set/images": true, "set/masks": true, "classes": true.clip(0, 1)}
    for directory, mask in (files | {"binary": true.clip(0, 1)}).items():
        for index in range(2):
            write_array(tmp_path / directory / "a" / f"{index}.png", mask)
    write_array(tmp_path / "classes/a/1.png", true)
    arguments = "set", "--rule", "mwirstd", "--classes", "rocket,debris", "--split", "all"
    result = evaluate_json(*arguments, "--predictions", "classes")
    assert (result["mwirstd"], result["recall"]) == (1, 1)
    rocket, debris = result["classes"]["rocket"], result["classes"]["debris"]
    assert rocket["mwirstd"] == pytest.approx(0.4 * 2 / 3 + 0.6 * 32 / 36)
    assert (debris["mwirstd"], debris["recall"], debris["found"]) == (pytest.approx(0.8), 0.5, 1)
    assert run_eval(*arguments, "--predictions", "classes").stdout.count("target recall %") == 2
    binary = evaluate_json(*arguments, "--predictions", "binary")
    assert (binary["mwirstd"], binary["classes"]["rocket"]) == (1, {"targets": 2, "found": 1})


@pytest.mark.parametrize("missing", ["SET-1/masks/c.png", "predicted/c.png"])
def test_missing_mask_is_named_and_fails_the_command(dataset_path, tmp_path, run_eval, missing):
    shutil.copytree(dataset_path / "masks", tmp_path / "predicted")
    (tmp_path / missing).unlink()
    result = run_eval(dataset_path, "--predictions", "predicted", "--json")
    assert result.status == 1
    assert "c.png" in result.stderr
    summary = json.loads(result.stdout)
    assert (summary["frames"], len(summary["failed"])) == (3, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--predictions SET-1/masks --threshold 3", "no threshold applies"),
        ("--predictions SET-1/masks --ignore mask.png", "--ignore"),
        ("--predictions SET-1/masks --set size=3", "'size'"),
        ("--method top-hat,mpcm --threshold 3", "one method"),
        ("--method top-hat,mpcm --set colour=3", "'colour'"),
        ("--method top-hat,mpcm --set lcm:size=3", "none of the rows"),
        ("--method top-hat,mpcm --set mpcm:threshold=high", "finite number"),
        ("--method top-hat --rule best", "centroid, box, point, mwirstd"),
        ("--method top-hat --frames z --out comparison", "'z'"),
    ],
)
def test_invalid_options_exit_with_status_2(dataset_path, run_eval, arguments, message):
    result = run_eval(dataset_path, *arguments.split())
    assert (result.status, result.stdout) == (2, "")
    assert message in result.stderr


def test_cluster_gives_the_same_metrics(dataset_path, evaluate_json):
    from distributed import LocalCluster

    loopback = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    loopback |= {
        "host": "127.0.0.1",
        "protocol": "tcp://",
        "scheduler_kwargs": {"dashboard": False},
    }
    arguments = dataset_path, *TOP_HAT, "--curves"
    with LocalCluster(n_workers=2, processes=False, **loopback) as cluster:
        remote = evaluate_json(*arguments, "--scheduler", cluster.scheduler_address)
    assert remote == evaluate_json(*arguments)
