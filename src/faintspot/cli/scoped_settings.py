"""Deciding which rows of a comparison each `--set [NAME:]KEY=VALUE` applies to."""

from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from functools import cache
from math import isfinite
from pathlib import Path
from typing import Any

from faintspot.api.loading import load_model
from faintspot.core.errors import UsageError
from faintspot.methods.table import find_method
from faintspot.metrics.seeds import strip_seed


def distribute_settings(
    settings: Mapping[str, Any],
    specs: Mapping[str, str | Path | None],
    saved_names: Collection[str],
) -> dict[str, dict[str, Any]]:
    """Return the settings of each row: the methods `specs` and the predictions `saved_names`."""

    @cache
    def list_parameters(name: str) -> set[str]:
        if name not in specs:
            return {"threshold"}
        model = load_model(specs[name])
        return {"threshold", "polarity", *find_method(model.method).get_parameters(model)}

    by_row: dict[str, dict[str, Any]] = {name: {} for name in [*specs, *saved_names]}
    # A setting with a scope comes later, and so overrides one without.
    for text, value in sorted(settings.items(), key=lambda item: ":" in item[0]):
        scope, _, key = text.rpartition(":")
        names = [name for name in by_row if not scope or _matches_scope(name, scope)]
        if not names:
            raise UsageError(f"--set {text} names none of the rows: {', '.join(by_row)}")
        # A single method receives any key, so that its own error lists its parameters.
        if scope or len(names) > 1 or names[0] not in specs:
            names = [name for name in names if key in list_parameters(name)]
        if not names:
            raise UsageError(
                f"none of these methods has the parameter {key!r}; "
                "`faintspot methods` lists the parameters"
            )
        if key == "threshold" and not (isinstance(value, int | float) and isfinite(value)):
            raise UsageError(f"--set {text} must be a finite number, got {value!r}")
        for name in names if scope else _restrict_to_one_network(key, names, specs):
            by_row[name][key] = value
    return by_row


def _matches_scope(name: str, scope: str) -> bool:
    paths = Path(name), Path(strip_seed(name))
    aliases = {alias for path in paths for alias in (str(path), path.name, path.stem)}
    return str(Path(scope)) in aliases or any(fnmatchcase(alias, scope) for alias in aliases)


def _restrict_to_one_network(
    key: str, names: list[str], specs: Mapping[str, str | Path | None]
) -> list[str]:
    """Each network has its own input and output conventions, so a setting is for one of them.

    An ONNX file takes priority over a model file, which stores its own settings.
    """
    networks = [name for name in names if "network.onnx" in load_model(specs[name]).weights]
    onnx_files = [name for name in networks if str(specs[name]).lower().endswith(".onnx")]
    recipients = onnx_files or networks
    if len({strip_seed(name) for name in recipients}) > 1:
        raise UsageError(
            f"--set {key} could be for {' or '.join(recipients)}: name the model, as in "
            f"--set {recipients[0]}:{key}=VALUE, or write --set '*:{key}=VALUE' for all of them"
        )
    return [name for name in names if name not in networks or name in recipients]
