"""Reading an `.onnx` file, whose tensors may be stored in other files ("external data")."""

from os import PathLike
from pathlib import Path
from typing import Any

from faintspot.core.errors import FileError
from faintspot.core.external_data import EXTERNAL_DATA_KEY, find_external_tensors
from faintspot.core.onnx_schema import parse_onnx_model
from faintspot.io.model_file import MAX_BYTES


def read_onnx_graph(path: str | PathLike[str]) -> bytes:
    """Return the graph in `path`, with the external data from the file's directory embedded."""
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise FileError(path, error.strerror or "cannot be read") from error
    if EXTERNAL_DATA_KEY not in content:
        return content
    try:
        model, total_size = parse_onnx_model(content), 0
        for tensor in list(find_external_tensors(model)):
            total_size += _embed_data(tensor, Path(path).absolute().parent, MAX_BYTES - total_size)
    except (OSError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise FileError(path, f"cannot be read with its external data: {cause}") from error
    return model.SerializeToString()


def _embed_data(tensor: Any, directory: Path, max_size: int) -> int:
    """Move the data of `tensor` from its file, which must be in `directory`. Return its size."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    path = (directory / location).resolve()
    if not (path.is_relative_to(directory.resolve()) and path.is_file()):
        raise ValueError(f"{location!r} is not a file in the same directory or below it")
    offset, file_size = int(entries.get("offset", 0)), path.stat().st_size
    size = int(entries.get("length", file_size - offset))
    if size > max_size:
        raise ValueError(f"it exceeds the limit of {MAX_BYTES >> 20} MiB")
    if min(offset, size) < 0 or offset + size > file_size:
        raise ValueError(f"{location!r} is truncated")
    with path.open("rb") as file:
        file.seek(offset)
        tensor.raw_data = file.read(size)
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")
    return size
