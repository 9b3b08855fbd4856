"""The model file: a zip of `model.json` and the weights. No member is ever executed.

Format 2 adds the header keys `polarity`, `ignore` and `companion` to format 1.
"""

import json
import math
import zipfile
import zlib
from os import PathLike
from pathlib import Path
from typing import Any

from faintspot.core.errors import FileError, UsageError
from faintspot.core.model import Model, PackedMask
from faintspot.core.version import __version__
from faintspot.io.atomic import write_atomically

FORMAT_VERSION = 2
MAX_BYTES = 2**30
SHIPPED = Path(__file__).parents[1] / "models"
_HEADER_MEMBER = "model.json"
_IGNORE_MEMBER = "ignore.bits"
_COMPANION_PREFIX = "companion/"
_FORMAT_1_DEFAULTS = {"polarity": None, "ignore": None, "companion": None}
_FORMAT_1_PARAMETERS = {"nipps": {"ratio": 0.005, "pedestal": 0.0}}
"""The defaults that format 1 implies, where a method's defaults have changed since."""
_DAMAGE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    OverflowError,
    RuntimeError,
    TypeError,
    ValueError,
)


def read_shipped_model(name: str) -> Model:
    """Read one of the models that are installed with the package."""
    return read_model(SHIPPED / f"{name}.faintspot")


def write_model(model: Model, path: str | PathLike[str]) -> None:
    """Write `model` to `path` atomically. Equal models give identical bytes."""
    description, members = _serialize_model(model)
    header = {"format": FORMAT_VERSION, "faintspot": __version__, **description}
    members = {_HEADER_MEMBER: json.dumps(header, indent=1).encode(), **members}
    with write_atomically(Path(path)) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def read_model(path: str | PathLike[str]) -> Model:
    """Read a model file, checking its format version and every member's checksum."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise FileError(path, f"unpacks to more than the limit of {MAX_BYTES >> 20} MiB")
            header = json.loads(archive.read(_HEADER_MEMBER))
            if header["format"] > FORMAT_VERSION:
                raise FileError(
                    path,
                    f"has model format {header['format']}, and faintspot {__version__} reads "
                    f"formats up to {FORMAT_VERSION}: upgrade faintspot",
                )
            if header["format"] == 1:
                header |= _FORMAT_1_DEFAULTS
                defaults = _FORMAT_1_PARAMETERS.get(header["method"], {})
                header["parameters"] = defaults | header["parameters"]
            return _deserialize_model(header, archive)
    except OSError as error:
        raise FileError(path, error.strerror or "is damaged") from error
    except _DAMAGE_ERRORS as error:
        raise FileError(path, f"is damaged, or is not a faintspot model ({error})") from error


def check_model_values(model: Model) -> None:
    """Raise `UsageError` for a threshold or a polarity with which no detector can work."""
    if not math.isfinite(model.threshold):
        value = "NaN" if math.isnan(model.threshold) else model.threshold
        raise UsageError(f"threshold must be a finite number, got {value}")
    if model.polarity not in (None, "bright", "dark", "both"):
        raise UsageError(f"unknown polarity {model.polarity!r}; the polarities are bright, dark")


def _serialize_model(model: Model) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Return the header keys and the archive members of `model`."""
    if not model.storable:
        raise UsageError(
            "a model file cannot hold a function or a detector object: pass `threshold` to `load`"
        )
    check_model_values(model)
    description: dict[str, Any] = {
        "method": model.method,
        "threshold": model.threshold,
        "parameters": dict(model.parameters),
        "classes": model.classes,
        "provenance": dict(model.provenance),
        # A zip's central directory has no checksum, so damage there could hide a member.
        "weights": list(model.weights),
        "polarity": model.polarity,
        "ignore": None,
        "companion": None,
    }
    members = dict(model.weights)
    if model.ignore is not None:
        description["ignore"] = {"shape": model.ignore.shape}
        members[_IGNORE_MEMBER] = model.ignore.bits
    if model.companion is not None:
        description["companion"], nested_members = _serialize_model(model.companion)
        members |= {_COMPANION_PREFIX + name: content for name, content in nested_members.items()}
    return description, members


def _deserialize_model(header: dict[str, Any], archive: zipfile.ZipFile, prefix: str = "") -> Model:
    ignore, companion = header["ignore"], header["companion"]
    if ignore is not None:
        rows, columns = map(int, ignore["shape"])
        ignore = PackedMask((rows, columns), archive.read(prefix + _IGNORE_MEMBER))
    if companion is not None:
        companion = _deserialize_model(companion, archive, prefix + _COMPANION_PREFIX)
    model = Model(
        method=str(header["method"]),
        threshold=float(header["threshold"]),
        parameters=dict(header["parameters"]),
        classes=tuple(header["classes"]),
        provenance=dict(header["provenance"]),
        weights={name: archive.read(prefix + name) for name in header["weights"]},
        polarity=header["polarity"],
        ignore=ignore,
        companion=companion,
    )
    check_model_values(model)
    return model
