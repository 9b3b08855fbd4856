"""Training the networks for a fixed number of steps, on more and more frames."""

from functools import partial

import numpy as np
from timing import Case, run_command

import faintspot as fs
from faintspot.synthesis.scenes import render_scene


def cases(scratch, scale):
    rng, count = np.random.default_rng(0), 20 * scale
    (scratch / "scenes").mkdir()
    for number in range(count):
        np.save(scratch / f"scenes/{number}.npy", render_scene((256, 256), rng))
    fs.inject(scratch / "scenes", scratch / "spots", snr=30, targets=2)
    train = partial(
        run_command, "train", scratch / "spots", "--out", scratch / "model", "--overwrite"
    )
    yield Case(
        "train --from cascade, 20 steps", partial(train, "--from", "cascade", "--steps", 20), count
    )
