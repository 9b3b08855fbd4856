"""Tracking, and training on sequences."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from timing import Case, run_command
from video_speed import render_quiet_sky, write_video

import faintspot as fs
from faintspot.core.sequences import LinkLimits
from faintspot.synthesis import standin
from faintspot.tracking.association import Measurements
from faintspot.tracking.linker import Linker


def write_clip(path: Path, frames: int) -> None:
    """A stand-in sequence as H.264, played forwards and backwards until it is long enough."""
    images = [
        pixels[:508, :654] for pixels, _ in standin.render_sequence(100, np.random.default_rng(0))
    ]
    images += images[-2:0:-1]
    write_video(path, islice(cycle(images), frames), 18)


def track_clip(clip: Path, method: str) -> None:
    deque(fs.track(clip, method, threads=2), 0)


def link_flock(targets: int, frames: int) -> None:
    rng, size = np.random.default_rng(0), round(30 * targets**0.5)
    linker, ones = Linker((size, size), LinkLimits()), np.ones(targets)
    start, velocity = (
        rng.uniform(0, size, (targets, 2)) @ [1, 1j],
        rng.normal(size=(targets, 2)) @ [1, 1j],
    )
    for index in range(frames):
        linker.link(Measurements(start + index * velocity, 3 * ones, ones, np.zeros((targets, 0))))


def cases(scratch: Path, scale: int) -> Iterator[Case]:
    clip, frames = scratch / "stand-in.mp4", 150 * scale
    write_clip(clip, frames)
    for method in ("motion", "top-hat"):
        yield Case(
            f"fs.track, {method}, 654 x 508 H.264", partial(track_clip, clip, method), frames
        )
    yield Case("track, 654 x 508 H.264", partial(run_command, "track", clip), frames)
    quiet = scratch / "quiet.mp4"
    write_video(quiet, (np.uint8(60.5 + 2 * image) for image in render_quiet_sky(frames)), 18)
    yield Case("fs.track, empty sky, 640 x 512 H.264", partial(track_clip, quiet, "motion"), frames)
    yield Case(f"link {300 * scale} targets", partial(link_flock, 300 * scale, 50), 50)
