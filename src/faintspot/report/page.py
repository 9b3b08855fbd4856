"""Rendering one HTML file that embeds its own data, style sheet and scripts."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from faintspot.core.version import __version__
from faintspot.io.atomic import check_inputs_preserved, write_atomically

_ASSET_DIRECTORY = Path(__file__).parent / "web"
_MAX_LISTED_ERRORS = 20


def write_page(
    template: str,
    path: Path,
    data: dict[str, Any],
    input_paths: Iterable[Path] = (),
    **context: Any,
) -> None:
    """Render `template` to `path`, which must not be one of `input_paths`.

    `data` reaches the scripts as JSON. All other text is HTML-escaped.
    """
    check_inputs_preserved([path], input_paths)
    environment = Environment(
        loader=FileSystemLoader(_ASSET_DIRECTORY),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    html = environment.get_template(template).render(
        data=data, version=__version__, asset=_read_asset, **context
    )
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8", errors="replace")


def truncate_errors(errors: list[str]) -> list[str]:
    """Return the first `_MAX_LISTED_ERRORS` of `errors`, and the number of the others."""
    omitted_count = len(errors) - _MAX_LISTED_ERRORS
    summary = [f"... and {omitted_count:,} more failures."] if omitted_count > 0 else []
    return errors[:_MAX_LISTED_ERRORS] + summary


def _read_asset(name: str) -> Markup:
    return Markup((_ASSET_DIRECTORY / name).read_text(encoding="utf-8"))
