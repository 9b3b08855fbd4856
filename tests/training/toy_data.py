from pathlib import Path

import numpy as np

import faintspot as fs
from faintspot.datasets.dataset import Sample
from faintspot.ops.components import find_components
from faintspot.train.recipe import SourceSettings
from faintspot.train.single_frame.corpus import pack_frames, prepare_frame

SMALL_BATCHES = {"batch": {"crop_count": 6}, "patch_bank_size": 64}
SMALL_CASCADE = SMALL_BATCHES | {
    "architecture": {
        "stem_width": 24,
        "scout_widths": [16, 16, 16, 16],
        "refiner_widths": [16, 16, 16],
    }
}


def make_still(seed, contrast=30):
    """Noise with one 3 x 5 target."""
    rng = np.random.default_rng(seed)
    mask = np.zeros((70, 90), bool)
    top, left = rng.integers(16, 50, 2)
    mask[top : top + 3, left : left + 5] = True
    return fs.Frame(rng.normal(size=mask.shape) + contrast * mask), fs.Truth(find_components(mask))


def make_dataset(frames, name="toy"):
    samples = (Sample(str(i), Path(str(i)), [frame].__iter__) for i, frame in enumerate(frames))
    return fs.Dataset(name, tuple(samples))


def make_corpus(frames):
    return pack_frames(
        [(SourceSettings(), [prepare_frame(*pair) for pair in frames])], 64, 0, "cpu"
    )


TOY = make_dataset(map(make_still, range(10)))
