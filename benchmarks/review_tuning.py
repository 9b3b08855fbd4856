"""Fine-tune the tracker on a review of 20 tracks, and compare it with its start on other clips.

    python benchmarks/review_tuning.py [--seed N]

The site is synthetic: bats fly past, and insects near the lens, which the user does not want,
flutter about. The true paths stand in for the user.
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from timing import run_command

import faintspot as fs
from faintspot.metrics.matching import MISSED, match
from faintspot.synthesis.clips import render_clip
from faintspot.synthesis.paths import MovingTarget, make_random_path
from faintspot.synthesis.scenes import render_landscape
from faintspot.synthesis.sensor import Camera

SHAPE = (160, 224)
FRAME_COUNT = 160
TARGETS_PER_CLASS = 12
REVIEWED_TRACK_COUNT = 20
HELD_OUT_CLIP_COUNT = 3
MATCH_RADIUS = 4
REVIEW_COLUMNS = ("source", "frame", "x", "y", "left", "top", "width", "height", "track")


def make_target(rng, label):
    length, start = int(rng.integers(20, 40)), rng.uniform(0.2, 0.8, 2) * SHAPE[::-1]
    speed, turn, blur = {"bat": ((3, 6), 0.03, (1, 1.6)), "insect": ((1, 4), 0.3, (1.8, 3))}[label]
    path = make_random_path(start, length, rng, rng.uniform(*speed), turn)
    first_frame = int(rng.integers(FRAME_COUNT - length))
    return MovingTarget(path, rng.uniform(8, 30), rng.uniform(*blur), first_frame, label)


def render_site(background, rng):
    """Return the frames, each with the truth of its bats."""
    targets = [make_target(rng, label) for label in ("bat", "insect") * TARGETS_PER_CLASS]
    clip = render_clip(background, SHAPE, FRAME_COUNT, rng, Camera(), targets)
    return [(frame, fs.Truth(t.targets[t.targets.label == "bat"])) for frame, t in clip]


def write_review(run, clip, path):
    """Judge the first tracks as the page would: accept those that follow a bat."""
    tracks = defaultdict(list)
    with (run / "detections.csv").open() as file:
        for row in csv.DictReader(file):
            tracks[row["track"]].append(row)

    def is_on_bat(row):
        bats = clip[int(row["frame"])][1].targets
        return (np.hypot(bats.x - float(row["x"]), bats.y - float(row["y"])) < MATCH_RADIUS).any()

    verdicts = []
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*REVIEW_COLUMNS, "verdict", "complete"])
        for rows in list(tracks.values())[:REVIEWED_TRACK_COUNT]:
            verdicts.append("right" if np.mean([is_on_bat(row) for row in rows]) > 0.5 else "wrong")
            writer.writerows([*map(row.get, REVIEW_COLUMNS), verdicts[-1], 0] for row in rows)
    return verdicts


def score_model(model, clips):
    """Return the number of false tracks, and the fraction of the bats' positions that are found."""
    tracker, is_hit, rows_by_track = fs.load(model), [], defaultdict(list)
    for clip_index, clip in enumerate(clips):
        tables = fs.track((frame for frame, _ in clip), tracker)
        for detections, (_, truth) in zip(tables, clip, strict=True):
            hit_by = match(detections, truth).hit_by
            is_hit += list(hit_by != MISSED)
            for row, track in enumerate(detections.track):
                rows_by_track[clip_index, track].append(row in hit_by)
    return sum(np.mean(hits) <= 0.5 for hits in rows_by_track.values()), np.mean(is_hit)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    rng = np.random.default_rng(parser.parse_args().seed)
    background = render_landscape(SHAPE, rng)
    reviewed, *held_out = (render_site(background, rng) for _ in range(1 + HELD_OUT_CLIP_COUNT))
    with TemporaryDirectory() as directory:
        clip, run, review, tuned = (
            Path(directory, name) for name in ("clip.npy", "run", "review.csv", "tuned.faintspot")
        )
        np.save(clip, [frame.pixels for frame, _ in reviewed])
        run_command("track", clip, "--out", run)
        verdicts = write_review(run, reviewed, review)
        print(f"{verdicts.count('right')} tracks accepted, {verdicts.count('wrong')} rejected\n")
        run_command("train", review, "--from", "motion", "--out", tuned)
        print("| Model | False tracks | Recall |\n|---|--:|--:|")
        for name, model in {"Shipped": "motion", "Tuned": tuned}.items():
            false_track_count, recall = score_model(model, held_out)
            print(f"| {name} | {false_track_count} | {recall:.3f} |")


if __name__ == "__main__":
    main()
