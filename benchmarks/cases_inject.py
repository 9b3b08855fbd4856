"""Synthesis, and adding targets to footage."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from timing import Case, run_command

import faintspot as fs
from faintspot.synthesis import standin
from faintspot.synthesis.scenes import render_scene

SHAPE = (512, 640)


def cases(scratch: Path, scale: int) -> Iterator[Case]:
    rng, frames = np.random.default_rng(0), 50 * scale
    yield Case("fs.sample_frame", fs.sample_frame)
    yield Case("stand-in frames", lambda: deque(standin.render_sequence(frames, rng), 0), frames)

    clip, out = scratch / "inject.npy", scratch / "injected"
    np.save(clip, np.broadcast_to(render_scene(SHAPE, rng).astype(np.uint16), (frames, *SHAPE)))
    yield Case("fs.inject, 640 x 512", lambda: fs.inject(clip, out, overwrite=True), frames)
    target_count = 100 * scale
    still = scratch / "inject-still.npy"
    np.save(still, render_scene(SHAPE, rng).astype(np.uint16))
    yield Case(
        "fs.inject, crowded still",
        lambda: fs.inject(still, out, targets=target_count, overwrite=True),
    )
    yield Case("inject", lambda: run_command("inject", clip, "--out", out, "--overwrite"), frames)
