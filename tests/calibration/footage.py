"""Small synthetic footage, and the command line in this process."""

import numpy as np
from click.testing import CliRunner

from faintspot.cli.main import app


def make_noise_frames(seed, frame_count, shape=(24, 24)):
    return np.random.default_rng(seed).normal(100, 1, (frame_count, *shape))


def add_target(pixels, x, y, peak=30):
    rows, columns = np.indices(pixels.shape)
    pixels += peak * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 3)
    return pixels


def run_command(*arguments):
    """Return the result, whose `exception` holds any error of the library."""
    return CliRunner().invoke(app, list(map(str, arguments)))
