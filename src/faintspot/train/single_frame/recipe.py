"""The recipe of a single-frame network."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt

from faintspot.train.neural.step import NetworkRecipe
from faintspot.train.recipe import Fraction, Settings
from faintspot.train.validation import Criterion


class AugmentationConfig(Settings):
    """The size of a batch, and the fraction of its crops that gets each augmentation."""

    crop_count: Annotated[int, Field(ge=4)]
    crop_size: Annotated[int, Field(ge=128, multiple_of=128)]
    on_target: Fraction
    """Of the real crops: those cut around a labelled target, and not around a background tile."""
    smooth_skies: Annotated[float, Field(gt=0, le=0.25)]
    quantized_skies: Annotated[float, Field(ge=0, le=0.25)]
    pasted_targets: Fraction
    flocks: Fraction
    large_targets: Fraction
    warp: Fraction
    blend: Fraction
    tone: Fraction
    upscale: Fraction
    compression: Fraction
    raw_range: Fraction


class CorpusRecipe(NetworkRecipe):
    frames_per_clip: PositiveInt
    """Evenly spaced frames are taken from a clip, since neighbours are nearly equal."""
    synthetic_scenes: NonNegativeInt
    """The maximum number of empty synthetic landscapes in raw counts, which public sets lack."""
    patch_bank_size: PositiveInt
    """The maximum number of targets that are prepared for pasting."""
    text_overlays: Fraction
    """Of the target-free frames: those that get synthetic burnt-in text."""


class SingleFrameRecipe(CorpusRecipe):
    batch: AugmentationConfig
    criterion: Criterion
    start_retention: Fraction = 0
    """After fine-tuning on 100 frames or fewer, the weights go this far back to the start."""
