"""Recall against SNR for a moving target, of the multi-frame and single-frame detectors.

python benchmarks/faint_spot.py [IMAGE.png]
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
from video_scenes import render_frames

import faintspot as fs
from faintspot.api.tracking import Tracker, load_tracker
from faintspot.report.curves import Panel, draw_curves
from faintspot.synthesis.clips import render_clip
from faintspot.synthesis.paths import MovingTarget, make_random_path
from faintspot.synthesis.scenes import render_landscape
from faintspot.synthesis.sensor import Camera
from faintspot.synthesis.targets import GaussianTarget

SHAPE, LENGTH, CLIPS = (256, 320), 60, 6
RATIOS = (1.5, 2, 3, 5, 10, 20, 40, 80)
STILL_RATIOS, STILL_SPEEDS = (3, 5, -5), (0, 0.3, 2)
METHODS = ("motion", "cascade", "top-hat")


def make_clip(snr: float, number: int) -> list:
    """Raw frames of a cloudy landscape, panning at 0.5 px a frame. The spot crosses the middle."""
    rng = np.random.default_rng([1000, number])
    background = render_landscape((336, 400), rng, rng.uniform(0.3, 0.8), rng.uniform(0.4, 0.9))
    heading = rng.uniform(0, 2 * np.pi)
    camera = Camera(pan=(0.5 * np.cos(heading), 0.5 * np.sin(heading)), shake=0.2, stuck=5)
    path = make_random_path((0, 0), LENGTH, rng, speed=2, turn=0.01)
    path += np.divide(SHAPE[::-1], 2) - path.mean(axis=0)
    return list(
        render_clip(background, SHAPE, LENGTH, rng, camera, [MovingTarget(path, snr, blur=1.2)])
    )


def make_still_clip(snr: float, speed: float, number: int) -> list:
    """The same at 640 x 512 on a fixed camera's clear sky. The spot appears in frame 20."""
    rng = np.random.default_rng([2000, number])
    start, heading = rng.uniform(150, 350, 2) @ [1, 1j], np.exp(2j * np.pi * rng.random())
    path = start + speed * heading * np.arange(LENGTH)
    targets = [[]] * 20 + [[GaussianTarget(point.real, point.imag, snr)] for point in path]
    sky = np.linspace(0, 20, 512, dtype=np.float32)[:, None].repeat(640, axis=1)
    return list(render_frames([sky] * len(targets), targets, rng))


def print_still_camera_table(tracker: Tracker) -> None:
    print("\n| Fixed camera: peak / noise |", *(f"{speed} px a frame |" for speed in STILL_SPEEDS))
    print("|---" * (1 + len(STILL_SPEEDS)) + "|")
    for snr in STILL_RATIOS:
        held = [
            np.mean([score_tracker(tracker, make_still_clip(snr, speed, k))[1] for k in range(3)])
            for speed in STILL_SPEEDS
        ]
        print(f"| {snr} |", *(f"{fraction:.2f} |" for fraction in held))


def score_tracker(tracker: Tracker, labelled: list) -> tuple[float, float, float]:
    """Return the recall, the recall of the best single track, and the false rows per frame."""
    tracks, hits, rows = Counter[int](), 0, 0
    for detections, (_, truth) in zip(
        fs.track((f for f, _ in labelled), tracker), labelled, strict=True
    ):
        x, y = truth.targets.x[:, None], truth.targets.y[:, None]
        hit_tracks = detections.track[
            (np.hypot(detections.x - x, detections.y - y) < 3).any(axis=0)
        ]
        tracks.update(hit_tracks.tolist())
        hits, rows = hits + bool(len(hit_tracks)), rows + len(detections)
    return hits / LENGTH, max(tracks.values(), default=0) / LENGTH, (rows - hits) / LENGTH


def main() -> None:
    trackers = [load_tracker(method) for method in METHODS]
    print("| Peak / noise |", *(f"{name}: recall, by one track, false |" for name in METHODS))
    print("|---" * (1 + len(METHODS)) + "|")
    recalls = []
    for snr in RATIOS:
        clips = (make_clip(snr, number) for number in range(CLIPS))
        means = np.mean(
            [[score_tracker(tracker, frames) for tracker in trackers] for frames in clips], axis=0
        )
        print(f"| {snr} |", *(", ".join(f"{v:.2f}" for v in row) + " |" for row in means))
        recalls.append(means[:, 0])
    print_still_camera_table(trackers[0])
    if len(sys.argv) > 1:
        lines = {name: (RATIOS, np.array(recalls)[:, k]) for k, name in enumerate(METHODS)}
        panel = Panel("A spot in panning clutter", "peak / noise", "Pd", lines, True, ticks=RATIOS)
        draw_curves(Path(sys.argv[1]), [panel])


if __name__ == "__main__":
    main()
