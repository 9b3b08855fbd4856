"""The accuracy and the speed of `track`: every figure of docs/video.md but the faint spot.

python benchmarks/video.py DATA [--model FILE] [--peer LW_IRST.onnx] [--only NAME...]

DATA holds halmstad, ground-clutter, pan-tilt, empty-scenes, flock and broken-tracks.
"""

import argparse
from collections import Counter, defaultdict
from itertools import islice, tee
from pathlib import Path

import numpy as np
from video_scenes import make_fast_clip, make_moving_camera_clip, make_roost_clip, render_frames
from video_speed import measure_latency, measure_speed

import faintspot as fs
from faintspot.api.tracking import Tracker
from faintspot.metrics.counts import Counts
from faintspot.metrics.matching import MISSED, match
from faintspot.ops.threads import limit_threads

SHIPPED_CLASSES = {"airplane": "aircraft", "helicopter": "aircraft"}
FLOCK_FRAME = 225


def score_clip(tracker, labelled):
    """Return the counts, each true track's hits by track ID, and each track's class votes."""
    for_frames, for_truths = tee(labelled)
    counts, hits, votes = Counts(), defaultdict(Counter), defaultdict(Counter)
    tables = fs.track((frame for frame, _ in for_frames), tracker)
    for rows, (_, truth) in zip(tables, for_truths, strict=True):
        result = match(rows, truth, "point" if truth.kind == "point" else "box")
        counts += result.counts
        for target, row in enumerate(result.hit_by):
            if row != MISSED:
                name, track = str(truth.targets.label[target]), rows.track[row]
                hits[truth.targets.track[target]][track] += 1
                votes[track][SHIPPED_CLASSES.get(name, name), str(rows.label[row])] += 1
    return counts, hits, votes


def format_counts(counts):
    return f"F1 {counts.f1:.3f}, recall {counts.recall:.3f}, precision {counts.precision:.3f}"


def measure_test_splits(tracker, options):
    classes = Counter()
    for name in ("ground-clutter", "pan-tilt", "halmstad"):
        samples = fs.open_dataset(options.data / name, "test").samples
        results = [score_clip(tracker, sample.frames()) for sample in samples]
        yield f"{name}, test", format_counts(sum((r[0] for r in results), Counts()))
        if name == "pan-tilt":
            yield (
                "IDs for each pan-tilt drone",
                [len(ids) for r in results for ids in r[1].values()],
            )
        classes.update(votes.most_common(1)[0][0] for r in results for votes in r[2].values())
    named = Counter({pair: count for pair, count in classes.items() if pair[1]})
    correct = sum(count for (expected, given), count in named.items() if expected == given)
    yield "Tracks with a class", f"{named.total()} of {classes.total()}, {correct} of them right"


def measure_flock(tracker, options):
    tables = fs.track(options.data / "flock/birds.avi", tracker)
    yield f"Rows in frame {FLOCK_FRAME} of the flock", len(next(islice(tables, FLOCK_FRAME, None)))


def measure_broken_tracks(tracker, options):
    for path in sorted(options.data.glob("broken-tracks/*.mp4")):
        lengths = Counter(track for rows in fs.track(path, tracker) for track in rows.track)
        yield f"Rows of each track in {path.name}", list(lengths.values())


def measure_camera_motion(tracker, options):
    stills = [frame.pixels for frame, _ in fs.open_dataset(options.data / "empty-scenes", "test")]
    for name, roll, zoom in (("No motion", 0, 0), ("Roll", 0.3, 0), ("Zoom", 0, 0.005)):
        rng = np.random.default_rng(0)
        clips = (make_moving_camera_clip(still, roll, zoom, rng) for still in stills[::5])
        yield name, format_counts(sum((score_clip(tracker, c)[0] for c in clips), Counts()))
    rng = np.random.default_rng(0)
    scenes = (still[:256, :320] * np.float32(200 / np.ptp(still)) for still in stills[::2])
    clips = (render_frames([scene] * 30, [[]] * 30, rng) for scene in scenes)
    counts = sum((score_clip(tracker, clip)[0] for clip in clips), Counts())
    yield "Rows on empty scenes", f"{counts.false_targets} in {counts.frames} frames"


def measure_fast_targets(tracker, options):
    for speed in (30, 50, 75, 99):
        counts, hits, _ = score_clip(tracker, make_fast_clip(speed, np.random.default_rng(0)))
        yield f"Hits by ID at {speed} px a frame", f"{list(hits[1].values())} of {counts.targets}"


def measure_roosts(tracker, options):
    for per_frame, speed in ((60, 8), (60, 30), (20, 60)):
        clip = make_roost_clip(per_frame, speed, np.random.default_rng(0))
        counts, hits, _ = score_clip(tracker, clip)
        held = sum(max(ids.values()) for ids in hits.values()) / counts.targets
        yield (
            f"Roost of {per_frame} at {speed} px a frame",
            f"{format_counts(counts)}, held {held:.3f}",
        )


MEASUREMENTS = {
    function.__name__.removeprefix("measure_"): function
    for function in (
        *(measure_test_splits, measure_flock, measure_broken_tracks, measure_camera_motion),
        *(measure_fast_targets, measure_roosts, measure_speed, measure_latency),
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", help="a model file or a method; by default the shipped motion")
    parser.add_argument("--peer", type=Path, help="another detector's ONNX file")
    parser.add_argument("--only", nargs="+", choices=MEASUREMENTS, default=list(MEASUREMENTS))
    options = parser.parse_args()
    tracker = Tracker(options.model)
    print("| Measurement | Result |\n|---|---|")
    with limit_threads(1):
        for name in options.only:
            for label, result in MEASUREMENTS[name](tracker, options):
                print(f"| {label} | {result} |", flush=True)


if __name__ == "__main__":
    main()
