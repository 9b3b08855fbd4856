"""Finding the tensors of an ONNX graph that refer to other files."""

from collections.abc import Iterator
from typing import Any

from faintspot.core.onnx_schema import EXTERNAL_LOCATION, parse_onnx_model

EXTERNAL_DATA_KEY = b"location"
"""Every such tensor holds this key, so a graph without it need not be parsed."""


def find_external_tensors(message: Any) -> Iterator[Any]:
    """Yield every external `TensorProto` in a protobuf `message`, at any depth."""
    if message.DESCRIPTOR.name == "TensorProto":
        if message.data_location == EXTERNAL_LOCATION:
            yield message
        return
    for descriptor, value in message.ListFields():
        if descriptor.message_type is not None:
            for child in value if descriptor.is_repeated else [value]:
                yield from find_external_tensors(child)


def check_self_contained(graph: bytes) -> None:
    """Raise `ValueError` if loading the serialized `graph` would read another file."""
    if EXTERNAL_DATA_KEY not in graph:
        return
    tensor = next(find_external_tensors(parse_onnx_model(graph)), None)
    if tensor is not None:
        raise ValueError(f"its tensor {tensor.name!r} is stored in another file")
