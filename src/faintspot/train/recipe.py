"""Training settings as data: defaults from TOML files, overridden by the user's recipe."""

import tomllib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError

from faintspot.core.errors import FileError, UsageError

Fraction = Annotated[float, Field(ge=0, le=1)]
_DEFAULTS_DIRECTORY = Path(__file__).with_name("recipes")


class Settings(BaseModel):
    """An immutable, validated table of a recipe. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class SourceSettings(Settings):
    """How one dataset is used."""

    scenery: bool = False
    """If true, its labelled objects are neither targets nor background."""
    max_samples: PositiveInt | None = None
    """Read only this many evenly spaced stills or clips."""
    frames_per_clip: PositiveInt | None = None
    validation_fraction: Fraction | None = None
    target_weight: Fraction | None = None
    """Its fraction of a network's crops on targets. By default it follows the root of its size."""
    background_weight: Fraction | None = None
    """The same for crops on background."""
    has_unlabelled_targets: bool = False
    """If true, a further stage of `cascade` does not search it for false alarms to train on."""


class Recipe(Settings):
    """The settings that every method has. Each trainer's subclass adds its own."""

    validation_fraction: Fraction = 0.1
    hold_out: tuple[str, ...] = ()
    """Glob patterns of `DATASET` or `DATASET/SAMPLE` to validate on, and never train on."""
    sources: dict[str, SourceSettings] = {}
    """By dataset name."""

    def get_source(self, name: str) -> SourceSettings:
        return self.sources.get(name, SourceSettings())


def load_recipe[R: Recipe](
    schema: type[R], name: str, overrides: Mapping[str, Any], *profiles: str
) -> R:
    """Return `recipes/NAME.toml`, overlaid by its `[profiles.*]` tables and then by `overrides`."""
    values = read_recipe_file(_DEFAULTS_DIRECTORY / f"{name}.toml")
    available = values.pop("profiles", {})
    for overlay in (*(available.get(profile, {}) for profile in profiles), overrides):
        values = merge_tables(values, overlay)
    return validate_recipe(schema, values)


def validate_recipe[R: Recipe](schema: type[R], values: Mapping[str, Any]) -> R:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        causes = (f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors())
        raise UsageError(f"invalid recipe: {'; '.join(causes)}") from None


def read_recipe_file(path: str | PathLike[str]) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text("utf-8-sig"))
    except OSError as error:
        raise FileError(path, error.strerror or "cannot be read") from error
    except ValueError as error:
        raise FileError(path, f"is not a UTF-8 TOML recipe: {error}") from error


def merge_tables(base: Mapping[str, Any], overlay: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` with the values of `overlay`, merging nested tables key by key."""
    merged = dict(base)
    for key, value in overlay.items():
        is_nested = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge_tables(merged[key], value) if is_nested else value
    return merged
