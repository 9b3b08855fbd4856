"""Finding a trained scout's false alarms in the whole corpus, before a further stage begins.

A run on a CPU draws most background tiles less than once, so it would seldom meet them otherwise.
"""

import torch
from torch import Tensor
from torch.nn import functional

from faintspot.core.progress import Progress
from faintspot.methods.cascade.patches import BLOCK, CELL
from faintspot.train.cascade.scout import Scout
from faintspot.train.neural.centre_index import TILE_SIZE
from faintspot.train.single_frame.corpus import FrameCorpus, decode_pixels
from faintspot.train.single_frame.labels import BACKGROUND


@torch.no_grad()
def mine_false_alarms(scout: Scout, corpus: FrameCorpus, progress: Progress) -> None:
    """Set each tile's error to the highest score on its background, or 0 if it is not mined."""
    tiles, radius = corpus.sampler.tiles, TILE_SIZE // CELL // 2
    scout.to(corpus.pixels.device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    tiles.errors.zero_()
    for done, frame_index in enumerate(corpus.mined_frames, 1):
        scores = _score_background(scout, corpus, frame_index)
        (indices,) = (tiles.positions[:, 0] == frame_index).nonzero(as_tuple=True)
        for index, (y, x) in zip(
            indices, (tiles.positions[indices, 1:] // CELL).tolist(), strict=True
        ):
            window = scores[max(y - radius, 0) : y + radius, max(x - radius, 0) : x + radius]
            tiles.errors[index] = window.max()
        progress("finding false alarms", done, len(corpus.mined_frames))


def _score_background(scout: Scout, corpus: FrameCorpus, frame_index: int) -> Tensor:
    """Return the scout's probability for each cell, with 0 near targets and unknown pixels."""
    offset, height, width = corpus.frames[frame_index].tolist()
    pixels, labels = (
        array[offset : offset + height * width].view(1, 1, height, width)
        for array in (corpus.pixels, corpus.labels)
    )
    padding = 0, -width % BLOCK, 0, -height % BLOCK
    scores = scout(functional.pad(decode_pixels(pixels), padding, "replicate"))[0].sigmoid()
    is_labelled = functional.pad((labels != BACKGROUND).float(), padding, value=1)
    is_near = functional.max_pool2d(functional.avg_pool2d(is_labelled, CELL).ceil(), 3, 1, 1)
    return (scores * (1 - is_near))[0, 0]
