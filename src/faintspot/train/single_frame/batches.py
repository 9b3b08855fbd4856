"""Assembling one training batch."""

import math
from functools import partial

import torch

from faintspot.train.neural.centre_index import TILE_SIZE
from faintspot.train.neural.sampling import CropOrigins, sample_bernoulli, sample_log_uniform
from faintspot.train.single_frame import augmentation, pasting
from faintspot.train.single_frame.corpus import FrameCorpus
from faintspot.train.single_frame.crops import Crops, cut_crops, transform_subset
from faintspot.train.single_frame.recipe import AugmentationConfig
from faintspot.train.single_frame.skies import make_quantized_skies, make_smooth_skies

_MIN_PASTED_PEAK = 0.05
_MIN_TARGET_MARGIN = 8
_SKY_PASTING_EMPHASIS = 3
"""Flocks and large targets need a plain background, so synthetic skies get them more often."""


def make_batch(corpus: FrameCorpus, config: AugmentationConfig) -> tuple[Crops, CropOrigins]:
    """Return real crops followed by synthetic skies, augmented, and where the real ones lie."""
    size = config.crop_size
    smooth_count = math.ceil(config.crop_count * config.smooth_skies)
    quantized_count = round(config.crop_count * config.quantized_skies)
    real_count = config.crop_count - smooth_count - quantized_count
    positions, origins = corpus.sampler.sample_positions(real_count, config.on_target)
    margin = torch.where(origins.is_on_target, _MIN_TARGET_MARGIN, TILE_SIZE // 2)
    real = cut_crops(corpus, positions, size // 2 - margin[:, None], size)
    transform_subset(real, partial(augmentation.blend_crops, corpus=corpus), config.blend)
    pasting.paste_targets(real, corpus, config.pasted_targets, _MIN_PASTED_PEAK)
    skies = make_smooth_skies(smooth_count, size, corpus)
    for paste, fraction in (
        (partial(pasting.paste_flocks, corpus=corpus), config.flocks),
        (pasting.paste_large_targets, config.large_targets),
    ):
        transform_subset(real, paste, fraction)
        transform_subset(skies, paste, min(_SKY_PASTING_EMPHASIS * fraction, 1))
    transform_subset(real, augmentation.warp_crops, config.warp)
    transform_subset(real, augmentation.change_tone, config.tone)
    parts = [real, skies]
    if quantized_count:
        parts.append(make_quantized_skies(quantized_count, size, corpus))
    batch = Crops(*map(torch.cat, zip(*parts, strict=True)))
    transform_subset(batch, augmentation.upscale_crops, config.upscale)
    transform_subset(batch, augmentation.compress_crops, config.compression)
    transform_subset(batch, augmentation.reduce_range, config.raw_range)
    image = batch.image
    gain = torch.where(sample_bernoulli(image, 0.5), sample_log_uniform(image, 0.6, 1.3), 1)
    return batch._replace(image=augmentation.scale_intensity(image, gain)), origins
