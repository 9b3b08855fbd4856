"""Warnings about inputs, without repetition."""

import logging
from functools import lru_cache
from pathlib import Path


@lru_cache(maxsize=1024)
def warn_once(message: str) -> None:
    """Log `message` as a warning, unless this process has logged it already."""
    logging.getLogger("faintspot").warning("%s", message)


def get_warning_subject(source: str | Path) -> str:
    """Return one name for a directory's files with one suffix, so that they share a warning."""
    return str(source.with_name(f"*{source.suffix}")) if isinstance(source, Path) else source
