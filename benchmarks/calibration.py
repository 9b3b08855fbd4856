"""Whether a calibrated threshold keeps its rate on footage that it has not seen.

    python benchmarks/calibration.py METHOD RATE SCENES

Each synthetic scene is rendered once. The first third of the clip calibrates, and the rest checks.
"""

import logging
import sys

import numpy as np

import faintspot as fs
from faintspot.synthesis.clips import render_clip
from faintspot.synthesis.scenes import render_landscape
from faintspot.synthesis.sensor import Camera

FRAME_COUNT = 600


def run_trial(method: str, requested_rate: float, seed: int) -> tuple[float, bool]:
    """Return the rate on the rest of the clip, and whether the stated interval covers it."""
    rng = np.random.default_rng(seed)
    clip = render_clip(
        render_landscape((200, 240), rng), (96, 128), 3 * FRAME_COUNT, rng, Camera(shake=0.3)
    )
    frames = [frame.pixels for frame, _ in clip]
    result = fs.calibrate(frames[:FRAME_COUNT], requested_rate, method)
    test_frames = frames[FRAME_COUNT:]
    tables = (
        fs.track(test_frames, result.model)
        if method == "motion"
        else map(fs.load(result.model), test_frames)
    )
    rate = sum(map(len, tables)) / len(test_frames)
    low, high = result.rate.interval
    return rate, low <= rate <= high


def main(method: str, requested_rate: str, scenes: str) -> None:
    logging.disable()
    trials = [run_trial(method, float(requested_rate), seed) for seed in range(int(scenes))]
    rates, is_covered = np.array(trials).T
    print(
        f"{method} at {requested_rate}: {rates.mean():.3f} on average ({rates.min():.3f} to "
        f"{rates.max():.3f}); {is_covered.sum():.0f} of {scenes} within the interval"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
