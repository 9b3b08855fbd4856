"""Measure the shipped models on the test splits, and write the figures into the docs.

    python benchmarks/measure_models.py data [METHOD...]

The figures go to docs/figures.json. A doc quotes them as numbers followed by a comment that names
them, such as `76.1 / 95.0<!-- cascade NUAA-SIRST iou pd -->`, and those numbers are rewritten.
"""

import argparse
import hashlib
import json
import math
import re
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

import faintspot as fs
from faintspot.io.model_file import SHIPPED
from faintspot.methods.enlargement import rescale_detections
from faintspot.metrics.counts import Counts
from faintspot.metrics.matching import match
from faintspot.train.compression import compress_images

ROOT = Path(__file__).parents[1]
FIGURES = ROOT / "docs/figures.json"
QUOTATION = re.compile(r"([\d.]+(?: / [\d.]+)*)<!-- (\S+) (\S+) ([\w ]+) -->")
UNSHIPPED = {"cascade-candidate": ROOT / "recipes/states/cascade-candidate.faintspot"}
STILL_SETS = ("NUAA-SIRST", "NUDT-SIRST", "IRSTD-1K", "empty-scenes")
CLIP_SETS = ("ground-clutter", "pan-tilt", "halmstad")
FRAME_STEP = 10
LARGE_TARGET_SIZE = 15
FLOCK_FRAME = 225
ENLARGEMENTS = (("enlarged", 1), ("enlarged", 2), ("enlarged", 4), ("encoded", 2), ("encoded", 4))
SCALES = {
    "iou": 100,
    "pd": 100,
    "fa": 1e6,
    "recall": 1,
    "precision": 1,
    "f1": 1,
    "false_per_frame": 1,
}


def summarise(counts):
    values = {name: getattr(counts, name) * scale for name, scale in SCALES.items()}
    return {name: round(value, 4) for name, value in values.items() if not math.isnan(value)}


def count_matches(pairs):
    return sum((match(detections, truth).counts for detections, truth in pairs), Counts())


def sample_frames(dataset):
    return [pair for clip in dataset.samples for pair in islice(clip.frames(), 0, None, FRAME_STEP)]


def detect_enlarged(detector, frame, factor, is_encoded):
    """Detect in a frame enlarged by cubic interpolation, and map the rows back."""
    pixels = cv2.resize(frame.pixels, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)
    if is_encoded:
        (pixels,) = compress_images([pixels], "h264", {"crf": "23", "preset": "veryfast"})
    return rescale_detections(detector(pixels), frame.shape)


def has_large_targets_only(truth):
    sizes = np.maximum(truth.targets.width, truth.targets.height)
    return len(sizes) and sizes.min() >= LARGE_TARGET_SIZE


def measure_single_frames(method, data):
    detector, figures, clip_frames = fs.load(UNSHIPPED.get(method, method)), {}, []
    for name in (*STILL_SETS, *CLIP_SETS):
        dataset = fs.open_dataset(data / name, "test")
        frames = sample_frames(dataset) if name in CLIP_SETS else dataset
        figures[name] = summarise(count_matches((detector(f), truth) for f, truth in frames))
        if name in CLIP_SETS:
            clip_frames += frames
    if not method.startswith("cascade"):
        return figures
    large = ((detector(f), truth) for f, truth in clip_frames if has_large_targets_only(truth))
    figures["large-targets"] = summarise(count_matches(large))
    for name, factor in ENLARGEMENTS:
        pairs = (
            (detect_enlarged(detector, f, factor, name == "encoded"), truth)
            for f, truth in clip_frames[::4]
        )
        figures[f"{name}-{factor}"] = summarise(count_matches(pairs))
    flock = next(islice(fs.read_frames(data / "flock/birds.avi"), FLOCK_FRAME, None))
    return figures | {"flock": {"rows": len(detector(flock))}}


def measure_tracking(method, data):
    results = {
        name: fs.evaluate(method, fs.open_dataset(data / name, "test")) for name in CLIP_SETS
    }
    flock = next(islice(fs.track(data / "flock/birds.avi", method), FLOCK_FRAME, None))
    return {name: summarise(result) for name, result in results.items()} | {
        "flock": {"rows": len(flock)}
    }


def rewrite_quotations(page, figures):
    """Keep the number of decimals that each quoted number has."""

    def rewrite(quotation):
        numbers, method, source, metrics = quotation.groups()
        if method not in figures:
            return quotation[0]
        pairs = zip(numbers.split(" / "), metrics.split(), strict=True)
        values = (f"{figures[method][source][m]:.{len(n.partition('.')[2])}f}" for n, m in pairs)
        return " / ".join(values) + quotation[0].removeprefix(numbers)

    page.write_text(QUOTATION.sub(rewrite, page.read_text()))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the directory of the public datasets")
    parser.add_argument("methods", nargs="*", default=["cascade", "lci", "lci-plus", "motion"])
    options = parser.parse_args()
    figures = json.loads(FIGURES.read_text()) if FIGURES.exists() else {}
    for method in options.methods:
        measure = measure_tracking if method == "motion" else measure_single_frames
        path = UNSHIPPED.get(method, SHIPPED / f"{method}.faintspot")
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        figures[method] = {"sha256": digest} | measure(method, options.data)
    FIGURES.write_text(json.dumps(figures, indent=1) + "\n")
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        rewrite_quotations(page, figures)


if __name__ == "__main__":
    main()
