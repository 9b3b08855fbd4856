"""Synthetic backgrounds with no clutter."""

import torch
from torch import Tensor

from faintspot.train.neural.image_ops import (
    apply_box_filter,
    simulate_compression,
    upsample_bilinear,
)
from faintspot.train.neural.sampling import sample_bernoulli, sample_log_uniform, sample_uniform
from faintspot.train.single_frame.corpus import FrameCorpus
from faintspot.train.single_frame.crops import Crops
from faintspot.train.single_frame.pasting import paste_targets


def make_smooth_skies(count: int, size: int, corpus: FrameCorpus) -> Crops:
    """Noise, from none to much, over smooth variations at three scales; with pasted targets."""
    noise = _sample_noise(count, size, corpus)
    image = 0.3 + noise * sample_log_uniform(noise, 0.001, 0.1) * sample_bernoulli(noise, 0.85)
    for scale in (8, 32, 128):
        field = torch.randn(count, 1, size // scale, size // scale, device=noise.device)
        field = upsample_bilinear(apply_box_filter(upsample_bilinear(field, scale // 4), 3), 4)
        amplitude = sample_log_uniform(noise, 1e-4, 3e-3) * scale * sample_bernoulli(noise, 0.5)
        image = image + field * amplitude
    return paste_targets(_label_as_background(image), corpus, 0.55, min_peak=0.02)


def make_quantized_skies(count: int, size: int, corpus: FrameCorpus) -> Crops:
    """Flat skies whose noise survives only as sparse rounding steps and compression artefacts."""
    noise = _sample_noise(count, size, corpus)
    level_step = sample_log_uniform(noise, 0.003, 0.12)
    ramp = torch.linspace(-1, 1, size, device=noise.device) * sample_log_uniform(noise, 0.05, 6)
    ramp = torch.where(sample_bernoulli(noise, 0.5), ramp, ramp.mT)
    levels = noise * sample_log_uniform(noise, 0.15, 4) + ramp
    skies = _label_as_background(sample_uniform(noise, 0.02, 0.6) + level_step * levels)
    min_peak = (9 * level_step).flatten().clamp(min=0.06)
    skies = paste_targets(skies, corpus, 0.4, min_peak)
    return skies._replace(image=simulate_compression(skies.image, level_step))


def _sample_noise(count: int, size: int, corpus: FrameCorpus) -> Tensor:
    """White noise, spatially correlated in some crops."""
    noise = torch.randn(count, 1, size, size, device=corpus.pixels.device)
    correlation = sample_uniform(noise) * sample_bernoulli(noise, 0.35)
    return torch.lerp(noise, 2.5 * apply_box_filter(noise, 3), correlation)


def _label_as_background(image: Tensor) -> Crops:
    return Crops(image, torch.zeros_like(image), torch.ones_like(image))
