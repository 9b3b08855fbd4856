"""The recipe of the multi-frame network."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt

from faintspot.train.neural.step import NetworkRecipe
from faintspot.train.recipe import Fraction, Settings

CROP_SIZE = 128
FRAME_COUNT = 8
HEATMAP_MIN_SIGMA = 1.5


class MotionArchitecture(Settings):
    stem_width: PositiveInt
    widths: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]
    head_width: PositiveInt
    frame_offsets: Annotated[tuple[int, ...], Field(min_length=FRAME_COUNT, max_length=FRAME_COUNT)]
    """All are registered to the first, which is 0, except the last, which is left unwarped."""


class StackAugmentationConfig(Settings):
    """The size of a batch, and the fraction of its crops that gets each augmentation."""

    crop_count: Annotated[int, Field(ge=8)]
    on_target: Fraction
    plain_skies: Fraction
    """Of the background crops."""
    overlays: Fraction
    inverted: Fraction
    dark_movers: Fraction
    """Of the injected targets."""
    max_speed: float
    """Of the injected targets, in pixels per frame."""


class MotionNetworkRecipe(NetworkRecipe):
    architecture: MotionArchitecture
    batch: StackAugmentationConfig
    frames_per_clip: PositiveInt
    """Consecutive frames, from the start."""
    synthetic_scenes: NonNegativeInt
    """The maximum number of empty synthetic landscapes, which stand for raw 16-bit footage."""
