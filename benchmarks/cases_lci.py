"""The lci methods: worst-case frames, explanations, filters, training and the paper's tables."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from timing import Case, run_command

import faintspot as fs
from faintspot.methods.lci.convergence import sbf
from faintspot.synthesis.scenes import render_scene


def cases(scratch: Path, scale: int) -> Iterator[Case]:
    rng, shape = np.random.default_rng(0), (512, 640 * scale)
    frames = {"scene": render_scene(shape, rng), "pure noise": rng.normal(size=shape)}
    for method in ("lci", "lci-plus"):
        for name, pixels in frames.items():
            yield Case(f"{method}, {name}", partial(fs.load(method), pixels))
        yield Case(f"{method}, explained", partial(fs.load(method, explain=True), frames["scene"]))
    x, y = rng.uniform(0, 512, (2, 1000 * scale))
    yield Case("sbf, per point", partial(sbf, frames["scene"], x, y), len(x))

    stills, labelled, count = scratch / "lci-stills", scratch / "lci-labelled", 30 * scale
    stills.mkdir(exist_ok=True)
    for index in range(count):
        np.save(stills / f"{index}.npy", render_scene((256, 256), rng))
    fs.inject(stills, labelled, overwrite=True)
    for method in ("lci", "lci-plus"):
        arguments = ("train", labelled, "--method", method, "--out", scratch / "lci.faintspot")
        yield Case(f"train {method}", partial(run_command, *arguments, "--overwrite"), count)
    arguments = ("paper", labelled, "--figure", scratch / "roc.png", "--overwrite")
    yield Case("paper", partial(run_command, *arguments), count)
