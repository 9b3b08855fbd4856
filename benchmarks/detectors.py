"""Time per frame, from array to `Detections` on one thread, beside a peer in the same run.

python benchmarks/detectors.py --peer LW_IRST.onnx --frames data/NUDT-SIRST data/IRSTD-1K
"""

import argparse
import itertools
from functools import partial
from pathlib import Path

import numpy as np
from timing import measure_seconds

import faintspot as fs
from faintspot.ops.runtime import Runtime
from faintspot.ops.threads import limit_threads
from faintspot.synthesis.scenes import render_scene
from faintspot.synthesis.targets import GaussianTarget, add_targets

SHAPES = ((256, 256), (512, 640))


def render_frames(target_count, shape, count):
    """16-bit scenes with `target_count` targets each."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        pixels = render_scene(shape, rng)
        add_targets(
            pixels,
            [GaussianTarget(*rng.random(2) * shape[::-1], snr=20) for _ in range(target_count)],
            4,
        )
        yield pixels.astype(np.uint16)


def read_test_frames(dataset, shape, count):
    """A dataset's test frames, cut or mirrored to the shape."""
    for frame, _ in itertools.islice(fs.open_dataset(dataset, "test"), count):
        pixels = frame.pixels[: shape[0], : shape[1]]
        yield np.pad(pixels, [(0, n) for n in np.subtract(shape, pixels.shape)], "reflect")


def load_peer(path):
    """The peer's network alone, at its own input size, without its own pre- or post-processing."""
    session = Runtime().create_session(path.read_bytes())
    (declared,) = session.get_inputs()
    default_shape = (1, 1, *SHAPES[0])
    shape = [
        n if isinstance(n, int) else u for n, u in zip(declared.shape, default_shape, strict=True)
    ]
    feed = {declared.name: np.random.default_rng(0).random(shape, np.float32)}
    return lambda _frame: session.run(None, feed)


def measure_milliseconds(runners, frames):
    """Each runner's time on each frame. They take turns, so that all run under the same load."""
    times = {name: [] for name in runners}
    for start in range(0, len(frames), 20):
        for name, run in runners.items():
            run(frames[start - 1])
            times[name] += [
                1e3 * measure_seconds(partial(run, f)) for f in frames[start : start + 20]
            ]
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer", type=Path, help="another detector's ONNX file")
    parser.add_argument("--methods", nargs="+", default=["cascade", "lci", "lci-plus"])
    parser.add_argument("--frames", nargs=2, type=Path, help="a dataset for each frame size")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--targets", type=int, default=2, help="in each synthetic frame")
    options = parser.parse_args()
    print("| Frame | Method | Mean ms | Median | 99th percentile | Frames/s | Against the peer |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for shape, dataset in zip(SHAPES, options.frames or (None, None), strict=True):
        source = (
            partial(read_test_frames, dataset)
            if dataset
            else partial(render_frames, options.targets)
        )
        runners = {name: fs.load(name, threads=1) for name in options.methods}
        if options.peer and shape == SHAPES[0]:
            runners["peer"] = load_peer(options.peer)
        with limit_threads(1):
            times = measure_milliseconds(runners, list(source(shape, options.count)))
        for name, durations in times.items():
            mean, (median, worst) = np.mean(durations), np.percentile(durations, [50, 99])
            ratio = f"{np.mean(times['peer']) / mean:.1f} x" if "peer" in times else ""
            print(
                f"| {shape[1]} x {shape[0]} | {name} | {mean:.1f} | {median:.1f} | {worst:.1f} "
                f"| {1e3 / mean:.0f} | {ratio} |"
            )


if __name__ == "__main__":
    main()
