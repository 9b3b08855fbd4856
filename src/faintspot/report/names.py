"""Users' names of methods and datasets: short labels, and escaping for Markdown and LaTeX."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePath

from faintspot.datasets.prediction_files import get_directory_role

_MODEL_SUFFIX = re.compile(r"(?i)\.(?:onnx|faintspot)$")
# An underscore between two alphanumeric characters starts no emphasis.
_MARKDOWN_SYNTAX = re.compile(r"[\\|<\[*`~$&]|(?<![^\W_])_|_(?![^\W_])")
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def shorten_names(names: Iterable[str]) -> dict[str, str]:
    """Return a unique label for each name: the last components of a path, with no model suffix."""
    parts = {name: PurePath(_MODEL_SUFFIX.sub("", name)).parts or (name,) for name in names}
    # A directory such as `masks` or `seed0` does not identify a method.
    depths = {name: 1 + _is_generic(parts[name][-1]) for name in parts}
    while True:
        labels = {name: str(PurePath(*parts[name][-depths[name] :])) for name in parts}
        uses = Counter(labels.values())
        clashing = [name for name, label in labels.items() if uses[label] > 1]
        extensible = [name for name in clashing if depths[name] < len(parts[name])]
        if not extensible:
            return labels | {name: name for name in clashing}
        for name in extensible:
            depths[name] += 1


def _is_generic(part: str) -> bool:
    return get_directory_role(part) is not None or bool(re.fullmatch(r"(?i)seed[-_=]?\d+", part))


def make_printable(text: str) -> str:
    """Replace control characters and undecodable bytes by their escape sequences."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def escape_markdown(text: str) -> str:
    """Return Markdown that renders as `text` in a table cell."""
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", make_printable(text))


def escape_latex(text: str) -> str:
    """Return LaTeX that typesets as `text` in a table cell."""
    return re.sub("-(?=-)", "-{}", make_printable(text).translate(_LATEX_ESCAPES))
