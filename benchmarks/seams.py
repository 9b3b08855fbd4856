"""Compare the tracks of a run by segments with those of one serial pass.

    python benchmarks/seams.py [--spacing FRAMES] CLIP...
    python benchmarks/seams.py --cores [CLIP...]

The clips are cut far more often than a real recording is, so that short ones give many seams.
`--cores` instead times long clips on one core and on two; by default, four minutes of empty sky.
"""

import argparse
from collections import Counter
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import av
import numpy as np
from timing import measure_seconds, run_command

import faintspot as fs
from faintspot.batch.run import FileRun, RunCallbacks
from faintspot.batch.segments import plan
from faintspot.batch.settings import RunSettings
from faintspot.batch.stages import TrackingStage
from faintspot.io.frames import get_frame_count
from faintspot.io.run_columns import read_detection_columns
from faintspot.ops.assignment import assign_greedily, find_neighbours
from faintspot.synthesis.scenes import render_landscape

MATCH_RADIUS = 2
SKY_SHAPE, SKY_FRAME_COUNT = (512, 640), 6000
COLUMNS = (
    *("seams", "tracks crossing one", "tracks", "tracks by segments", "rows", "rows lost"),
    *("rows added", "rows with another ID", "rows with another class"),
)


def track_clip(tracker, clip, segment_count):
    """Return the columns of detections.csv, and the bounds of the segments."""
    with (
        TemporaryDirectory() as directory,
        patch.object(plan, "MIN_RECORDING_FRAMES", 1),
        patch.object(plan, "_choose_segment_count", lambda *_: segment_count),
    ):
        settings = RunSettings(TrackingStage(tracker), output_directory=Path(directory))
        run = FileRun(settings, [clip], RunCallbacks())
        run.run()
        recording = plan.plan_recording(settings, next(run._list_groups()))
        columns, _, classes = read_detection_columns(Path(directory), ["x", "y", "track", "class"])
    columns["class"] = np.array(classes)[columns["class"]]
    return columns, recording.bounds[1:] if recording else []


def compare_runs(serial, segmented, bounds):
    """Return the values of `COLUMNS`. IDs are paired one to one, by their common rows."""
    # Frames are laid side by side, so that one search matches the rows of all.
    points = [np.column_stack([c["x"], c["y"] + 10_000 * c["frame"]]) for c in (serial, segmented)]
    matches = assign_greedily(*find_neighbours(*points, MATCH_RADIUS))
    first, second = np.array(list(matches.items()), int).reshape(-1, 2).T
    id_pairs = Counter(zip(serial["track"][first], segmented["track"][second], strict=True))
    ranked = np.array([pair for pair, _ in id_pairs.most_common()], int).reshape(-1, 2)
    same_id_count = sum(id_pairs[pair] for pair in assign_greedily(*ranked.T).items())
    frames, tracks = serial["frame"], serial["track"]
    crossing_count = sum(len({*tracks[frames < b]} & {*tracks[frames >= b]}) for b in bounds)
    row_counts = [len(columns["frame"]) - len(matches) for columns in (serial, segmented)]
    return np.array(
        [
            *(len(bounds), crossing_count, len({*tracks}), len({*segmented["track"]})),
            *(len(frames), *row_counts, len(matches) - same_id_count),
            np.count_nonzero(serial["class"][first] != segmented["class"][second]),
        ]
    )


def write_empty_sky(path):
    rng = np.random.default_rng(0)
    sky = 60 + 120 * render_landscape(SKY_SHAPE, rng, horizon=1.2, cover=0.3)
    noise = rng.normal(0, 2, (4 * SKY_SHAPE[0], 2 * SKY_SHAPE[1])).astype(np.float32)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "ultrafast"})
        stream.codec_context.height, stream.codec_context.width = SKY_SHAPE
        for top, left in rng.integers(0, np.subtract(noise.shape, SKY_SHAPE), (SKY_FRAME_COUNT, 2)):
            pixels = sky + noise[top : top + SKY_SHAPE[0], left : left + SKY_SHAPE[1]]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels.astype("u1"), "gray")))
        container.mux(stream.encode())
    return path


def time_cores(clips):
    run_command("track", "--sample")  # Compiles the loops.
    with TemporaryDirectory() as directory:
        for clip in clips or [write_empty_sky(Path(directory, "sky.mp4"))]:
            runs = (partial(run_command, "track", clip, "--threads", count) for count in (1, 2))
            one, two = map(measure_seconds, runs)
            print(f"{clip.name}: one core {one:.1f} s, two {two:.1f} s, ratio {one / two:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clips", nargs="*", type=Path)
    parser.add_argument("--spacing", type=int, default=100, help="frames between seams")
    parser.add_argument("--cores", action="store_true", help="time one core against two")
    options = parser.parse_args()
    if options.cores:
        time_cores(options.clips)
        return
    tracker, totals = fs.Tracker(), 0
    print("| Clip |", " | ".join(COLUMNS), "|\n|---|" + "--:|" * len(COLUMNS))
    for clip in options.clips:
        serial, _ = track_clip(tracker, clip, 1)
        segment_count = round(get_frame_count(clip) / options.spacing)
        values = compare_runs(serial, *track_clip(tracker, clip, segment_count))
        totals += values
        print(f"| {clip.name} |", " | ".join(map(str, values)), "|", flush=True)
    print("| All |", " | ".join(map(str, totals)), "|")


if __name__ == "__main__":
    main()
