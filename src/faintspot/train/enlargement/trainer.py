"""The enlargement estimator, trained on frames that are enlarged and compressed here."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from faintspot.core.model import Model
from faintspot.methods.enlargement import FACTORS, PATCH_SIZE
from faintspot.train.enlargement.recordings import make_recording
from faintspot.train.job import Job
from faintspot.train.neural.blocks import make_conv_relu
from faintspot.train.neural.centre_index import SourceCentres, build_sampler
from faintspot.train.neural.export import export_graphs
from faintspot.train.neural.fitting import load_network_recipe, optimise_network, prepare_run
from faintspot.train.neural.image_ops import apply_box_filter
from faintspot.train.neural.learner import CropErrors, GraphSignature, Learner
from faintspot.train.neural.loop import configure_torch
from faintspot.train.neural.sampling import (
    CropOrigins,
    HardExampleSampler,
    sample_bernoulli,
)
from faintspot.train.recipe import Settings, SourceSettings
from faintspot.train.single_frame.corpus import FrameCorpus, decode_pixels
from faintspot.train.single_frame.reading import build_corpus
from faintspot.train.single_frame.recipe import CorpusRecipe

_PATCHES_PER_RECORDING = 7
_CENTRE = slice(PATCH_SIZE // 4, PATCH_SIZE * 3 // 4)


class EnlargementArchitecture(Settings):
    widths: tuple[PositiveInt, PositiveInt, PositiveInt]


class EnlargementRecipe(CorpusRecipe):
    architecture: EnlargementArchitecture
    recording_count: PositiveInt
    batch_size: PositiveInt
    """In recordings."""


class _Recordings(NamedTuple):
    patches: Tensor
    """Of shape (recording, patch, row, column)."""
    classes: Tensor


class _EnlargementNetwork(nn.Module):
    """From patches to one logit for each of `FACTORS`."""

    def __init__(self, widths: tuple[int, int, int]) -> None:
        super().__init__()
        first, second, third = widths
        self.features = nn.Sequential(
            make_conv_relu(4, first, 5, stride=2),
            make_conv_relu(first, second, stride=2),
            make_conv_relu(second, third, stride=2),
        )
        self.head = nn.Sequential(
            nn.Linear(third, third), nn.ReLU(), nn.Linear(third, len(FACTORS))
        )

    def forward(self, patches: Tensor) -> tuple[Tensor]:
        with torch.autocast(patches.device.type, enabled=False):
            # The centre shows the finest structure. The reduced whole shows what survives a codec.
            patches = torch.cat(
                [patches[..., _CENTRE, _CENTRE], functional.avg_pool2d(patches, 2)], 1
            )
            detail = patches - apply_box_filter(patches, 3)
            scale = detail.abs().mean((1, 2, 3), keepdim=True) + 1e-6
            level = patches - patches.mean((2, 3), keepdim=True)
            inputs = torch.cat(
                [
                    functional.softsign(detail / (3 * scale)),
                    level / (level.abs().mean((2, 3), keepdim=True) + scale),
                ],
                1,
            )
        return (self.head(self.features(inputs).mean((2, 3))),)


class _EnlargementLearner(Learner):
    def __init__(self, architecture: EnlargementArchitecture) -> None:
        super().__init__()
        self.enlargement = _EnlargementNetwork(architecture.widths)
        self.signatures = {"enlargement": GraphSignature({"patches": (0,)}, ("logits",))}

    def compute_loss(self, batch: _Recordings) -> tuple[Tensor, CropErrors]:
        """As at inference, a recording's logits are the mean of its patches'."""
        (logits,) = self.enlargement(batch.patches.flatten(0, 1)[:, None])
        logits = logits.float().unflatten(0, batch.patches.shape[:2]).mean(1)
        # Many recordings are ambiguous, so errors are not mined.
        errors = torch.full_like(logits[:, 0], 0.5)
        return functional.cross_entropy(logits, batch.classes), CropErrors(errors, errors)


def train_enlargement(job: Job) -> Model:
    """Train the estimator that a `cascade` model embeds. The labels are not used."""
    configure_torch(job)
    recipe = load_network_recipe(EnlargementRecipe, "enlargement", job)
    learner = _EnlargementLearner(recipe.architecture)
    splits = prepare_run(learner, recipe, job)
    corpus = build_corpus([split.training for split in splits], recipe, job)
    recordings = _make_recordings(corpus, min(recipe.recording_count, 2 * recipe.steps + 8), job)
    centres = SourceCentres(SourceSettings())
    for index in range(len(recordings.classes)):
        centres.add_tiles(index, (1, 1))
    sampler = build_sampler([centres], job.device)
    make_batch = partial(_make_batch, recordings, sampler, recipe.batch_size)
    provenance = optimise_network(learner, sampler, make_batch, recipe, job)
    patches = make_batch()[0].patches[0, :, None]
    weights = export_graphs(learner, patches[:5], [patches[:3]])
    return Model(job.method, 0.5, provenance=provenance, weights=weights)


def _make_recordings(corpus: FrameCorpus, count: int, job: Job) -> _Recordings:
    """Record frames of the corpus, drawn by their sources' background weights."""
    rng, tiles, recordings = np.random.default_rng(job.seed), corpus.sampler.tiles, []
    frames = corpus.frames[tiles.positions[tiles.sample_indices(count, min_error=1), 0]]
    for offset, height, width in frames.tolist():
        pixels = corpus.pixels[offset : offset + height * width].view(height, width)
        recordings.append(make_recording(decode_pixels(pixels).cpu().numpy(), rng))
        job.progress("recording", len(recordings), count)
    arrays = (np.array(column) for column in zip(*recordings, strict=True))
    return _Recordings(*(torch.from_numpy(array).to(job.device) for array in arrays))


def _make_batch(
    recordings: _Recordings, sampler: HardExampleSampler, count: int
) -> tuple[_Recordings, CropOrigins]:
    """Return some patches of each of `count` recordings, in any of the 8 orientations."""
    positions, origins = sampler.sample_positions(count, target_fraction=0)
    keys = torch.rand(count, recordings.patches.shape[1], device=positions.device)
    selected = keys.topk(_PATCHES_PER_RECORDING).indices
    patches = recordings.patches[positions[:, :1], selected]
    for reorient in (partial(torch.flip, dims=[2]), partial(torch.flip, dims=[3]), torch.adjoint):
        patches = torch.where(sample_bernoulli(patches, 0.5), reorient(patches), patches)
    return _Recordings(decode_pixels(patches), recordings.classes[positions[:, 0]]), origins
