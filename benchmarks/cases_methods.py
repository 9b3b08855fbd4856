"""The classical methods and a user's function, on a 256 x 256 frame or ten times its pixels."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from timing import Case, run_command

import faintspot as fs
from faintspot.methods.method_types import MapMethod
from faintspot.methods.table import list_methods


def cases(scratch: Path, scale: int) -> Iterator[Case]:
    size = round(256 * scale**0.5)
    frame = np.pad(fs.sample_frame().pixels, (0, size), "symmetric")[:size, :size]
    for method in list_methods():
        if isinstance(method, MapMethod):
            yield Case(f"{method.name}, one frame", partial(fs.load(method.name), frame))
    yield Case("own function, one frame", partial(fs.load(lambda image: image), frame))
    quiet = np.random.default_rng(0).normal(7000, 8, (100 * scale, 128, 160))
    for name in ("top-hat", None):
        label = f"fs.calibrate, {name or 'cascade and motion'}"
        yield Case(label, partial(fs.calibrate, quiet, 0.05, name), len(quiet))
    yield Case("faintspot methods", partial(run_command, "methods"))
