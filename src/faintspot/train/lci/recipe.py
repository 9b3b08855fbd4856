"""The schema of the lci recipes. The defaults are in recipes/lci.toml."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from faintspot.core.errors import UsageError
from faintspot.train.job import Job
from faintspot.train.recipe import Fraction, Recipe, Settings, load_recipe
from faintspot.train.validation import Criterion

_NETWORK_SOURCE_KEYS = {"validation_fraction", "target_weight", "background_weight"}


class EnsembleSettings(Settings):
    """One boosted tree ensemble."""

    tree_count: PositiveInt
    learning_rate: PositiveFloat
    parameters: dict[str, bool | int | float] = Field(default_factory=dict)
    """Further arguments of `fit_rusboost` (lci) or `fit_lightgbm` (lci-plus)."""


class ViewSettings(Settings):
    """Augmented views. Each `Fraction` but `min_contrast` is a probability."""

    high_bit_depth: Fraction
    """Of a view with added noise and no quantisation to 8 bits."""
    hot_object: Fraction
    """Of a large object that dominates the range of such a view."""
    flock: Fraction
    """Of many synthetic targets in place of a few real ones."""
    max_flock_size: PositiveInt
    dense_flock: Fraction
    """Of up to 90 small targets a few pixels apart, in place of scattered ones."""
    flat_sky: Fraction
    """Of a synthetic flat sky with compression artefacts, in place of the frame."""
    overlay: Fraction
    """Of burnt-in text and a reticle in an 8-bit view."""
    adjacent_target: Fraction
    """Of pasting a target close to another."""
    min_snr: PositiveFloat
    max_snr: PositiveFloat
    """The range of a pasted target's peak, over the local standard deviation."""
    min_contrast: Fraction
    """The minimum peak in an 8-bit view. The public datasets leave fainter points unlabelled."""


class ExampleSettings(Settings):
    """The classifier's training rows."""

    view_count: NonNegativeInt
    """Augmented views for each frame that has complete masks."""
    view_weight: Fraction
    min_quality: Fraction
    """A positive's minimum IoU, as a fraction of the best IoU among its target's candidates."""
    max_positives: PositiveInt | None = None
    max_negatives: PositiveInt | None = None
    """The expected row counts after importance sampling, which bounds the fitting time."""


class LciRecipe(Recipe):
    fold_count: Annotated[int, Field(ge=2, le=20)]
    frames_per_clip: PositiveInt
    source_weights: dict[str, PositiveFloat] = Field(default_factory=dict)
    """By dataset name: a factor on its weight, which otherwise follows the root of its size."""
    threshold_sources: tuple[str, ...] = ()
    """The datasets whose validation counts choose the threshold; by default all."""
    full_mask_score: Fraction = 0
    """The model's parameter: a row that scores less keeps only the centre of its mask."""
    criterion: Criterion
    augmentation: ViewSettings
    examples: ExampleSettings
    classifier: EnsembleSettings
    screen: EnsembleSettings | None = None
    mask: EnsembleSettings | None = None


def load_lci_recipe(job: Job) -> LciRecipe:
    """Return the recipe of `job`. Raises `UsageError` for a setting that cannot apply."""
    recipe = load_recipe(LciRecipe, "lci", job.recipe, job.method)
    unsupported = {key for source in recipe.sources.values() for key in source.model_fields_set}
    unsupported &= _NETWORK_SOURCE_KEYS
    unsupported |= job.recipe.keys() & {"validation_fraction"}
    unsupported |= job.recipe.keys() & {"screen", "mask"} if job.method == "lci" else set()
    unsupported |= {f"device {job.device!r}"} if job.device != "cpu" else set()
    unsupported |= {"continue_from"} if job.state else set()
    if unsupported:
        raise UsageError(f"{job.method} does not support {', '.join(sorted(unsupported))}")
    names = {dataset.name for dataset in job.datasets}
    if unknown := {*recipe.source_weights, *recipe.threshold_sources} - names:
        raise UsageError(f"the recipe names {', '.join(sorted(unknown))}, which is not a dataset")
    if job.steps:
        classifier = recipe.classifier.model_copy(update={"tree_count": job.steps})
        recipe = recipe.model_copy(update={"classifier": classifier})
    return recipe
