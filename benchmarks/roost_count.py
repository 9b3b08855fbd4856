"""Count a synthetic roost whose true counts are known, as one file and as three joined ones.

python benchmarks/roost_count.py [--model MODEL] [--seed N] [--files N...]
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
from timing import run_command

import faintspot as fs
from faintspot.synthesis.clips import FRAME_RATE, render_clip
from faintspot.synthesis.paths import MovingTarget, make_random_path
from faintspot.synthesis.scenes import render_landscape
from faintspot.synthesis.sensor import Camera

HEIGHT, WIDTH = 256, 320
LINE_X = 160
ANIMAL_COUNT = 500
FRAME_COUNT = 640
RETURN_FRACTION = 0.15


def make_animal(rng, first_frame):
    """A flapping target at 5 to 11 pixels a frame that crosses the whole frame."""
    is_returning = rng.random() < RETURN_FRACTION
    speed = rng.uniform(5, 11)
    while True:
        start = WIDTH + 3 if is_returning else -4, rng.uniform(20, HEIGHT - 20)
        heading = np.pi * is_returning + rng.normal(0, 0.2)
        path = make_random_path(start, int(1.15 * WIDTH / speed), rng, speed, 0.02, heading)
        stays_in_view = ((path[:, 1] > 5) & (path[:, 1] < HEIGHT - 5)).all()
        if stays_in_view and abs(path[-1, 0] - start[0]) > WIDTH + 8:
            break
    flapping = 1 + 0.25 * np.sin(2.1 * np.arange(len(path)) + rng.uniform(0, 2 * np.pi))
    snr = rng.uniform(10, 40) * flapping
    return MovingTarget(path, snr, rng.uniform(1, 1.8), first_frame, exposure=0.3)


def write_video(path, frames):
    with av.open(path, "w") as container:
        stream = container.add_stream(
            "ffv1", FRAME_RATE, width=WIDTH, height=HEIGHT, pix_fmt="gray16le"
        )
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "gray16le")))
        container.mux(stream.encode())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", type=Path, help="by default, the shipped motion")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--files", type=int, nargs="+", default=[1, 3], help="files to split into")
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    # The emergence builds up to its peak rate and then declines.
    quantiles = (np.arange(ANIMAL_COUNT) + rng.random(ANIMAL_COUNT)) / ANIMAL_COUNT
    rate = np.sin(np.linspace(0, np.pi, FRAME_COUNT - 80)) ** 0.3
    first_frames = np.searchsorted(rate.cumsum() / rate.sum(), quantiles)
    animals = [make_animal(rng, int(frame)) for frame in first_frames]
    in_count = sum(animal.path[0, 0] < LINE_X for animal in animals)
    net_count = 2 * in_count - ANIMAL_COUNT
    background = render_landscape((HEIGHT, WIDTH), rng)
    clip = list(render_clip(background, (HEIGHT, WIDTH), FRAME_COUNT, rng, Camera(), animals))
    print(f"Up to {max(len(truth.targets) for _, truth in clip)} animals a frame\n")
    print("| Footage | Tracks | In | Out | Net | Error of net |\n|---|--:|--:|--:|--:|--:|")
    print(f"| True | {ANIMAL_COUNT} | {in_count} | {ANIMAL_COUNT - in_count} | {net_count} | |")
    frames = np.array([frame.pixels for frame, _ in clip])
    model = ["--model", options.model] if options.model else []
    for file_count in options.files:
        with TemporaryDirectory() as directory:
            paths = [Path(directory, f"{index}.mkv") for index in range(file_count)]
            for path, part in zip(paths, np.array_split(frames, file_count), strict=True):
                write_video(path, part)
            run = Path(directory, "run")
            run_command("track", *paths, "--join", "--threads", 1, *model, "--out", run)
            track_count = len((run / "tracks.csv").read_text().splitlines()) - 1
            [row] = fs.count(run, (LINE_X, 0, LINE_X, HEIGHT)).rows
        counts = " | ".join(str(row[name]) for name in ("in", "out", "net"))
        name = f"{file_count} file{'s' * (file_count > 1)}"
        print(f"| {name} | {track_count} | {counts} | {row['net'] / net_count - 1:+.1%} |")


if __name__ == "__main__":
    main()
