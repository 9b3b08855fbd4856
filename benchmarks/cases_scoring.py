"""Scoring and calibration."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from timing import Case, run_command

import faintspot as fs
from faintspot.core.truth import Truth
from faintspot.metrics.matching import match
from faintspot.ops.components import find_components
from faintspot.report.tables import format_tables
from faintspot.synthesis.scenes import render_scene

SHAPE = (256, 256)


def cases(scratch: Path, scale: int) -> Iterator[Case]:
    count = 40 * scale
    root = _write_labelled_stills(scratch / "scoring", count)
    dataset, detector = fs.open_dataset(root, "all"), fs.load("top-hat")
    yield Case("fs.evaluate, top-hat", lambda: fs.evaluate(detector, dataset), count)
    yield Case("fs.evaluate, curves", lambda: fs.evaluate(detector, dataset, curves=True), count)
    eval_arguments = "eval", root, "--split", "all"
    yield Case("eval", lambda: run_command(*eval_arguments), count)
    yield Case(
        "eval --predictions",
        lambda: run_command(*eval_arguments, "--predictions", root / "masks"),
        count,
    )
    logits = _write_logits(root, scratch / "scoring-logits")
    yield Case("fs.evaluate, logits", lambda: fs.evaluate(logits, dataset, curves=True), count)
    first, second = (fs.evaluate(method, dataset) for method in (detector, logits))
    yield Case("tables of two methods", lambda: format_tables([first, second]))
    comparison_options = (
        "--method",
        "top-hat,cascade",
        "--out",
        scratch / "comparison",
        "--overwrite",
    )
    yield Case(
        "eval of two methods --out",
        lambda: run_command(*eval_arguments, *comparison_options),
        count,
    )

    target_free = scratch / "scoring-empty"
    yield Case("fs.calibrate, top-hat", lambda: fs.calibrate(target_free, 0.5, detector), count)
    calibration_options = "--false-per-frame", 0.5, "--out", scratch / "calibrated", "--overwrite"
    yield Case(
        "calibrate", lambda: run_command("calibrate", target_free, *calibration_options), count
    )

    target_count = 300 * scale
    target_mask = np.zeros((1024, 1024), bool)
    target_mask.flat[np.random.default_rng(0).choice(target_mask.size, target_count)] = True
    detections, truth = (
        find_components(np.roll(target_mask, 1)),
        Truth(find_components(target_mask)),
    )
    yield Case("match, many targets", lambda: match(detections, truth), target_count)


def _write_labelled_stills(root: Path, count: int) -> Path:
    """Write a dataset with one target per frame, and the same frames without it beside that."""
    rng = np.random.default_rng(0)
    directories = root / "images", root / "masks", root.with_name(f"{root.name}-empty")
    for directory in directories:
        directory.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        background = render_scene(SHAPE, rng)
        mask = cv2.circle(np.zeros(SHAPE, np.uint8), rng.integers(9, 247, 2).tolist(), 2, 255, -1)
        frame = background + cv2.GaussianBlur(mask, (0, 0), 1) * (np.ptp(background) / 500)
        for directory, pixels in zip(directories, (frame, mask, background), strict=True):
            stored = pixels if pixels is mask else pixels.clip(0, 65535).astype(np.uint16)
            cv2.imwrite(str(directory / f"{index}.png"), stored)
    return root


def _write_logits(dataset_root: Path, directory: Path) -> Path:
    """Write noisy logits that are positive on the dataset's targets."""
    rng = np.random.default_rng(0)
    directory.mkdir(exist_ok=True)
    for path in (dataset_root / "masks").iterdir():
        logits = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) / 16 + rng.normal(-8, 1, SHAPE)
        np.save(directory / f"{path.stem}.npy", logits.astype(np.float32))
    return directory
