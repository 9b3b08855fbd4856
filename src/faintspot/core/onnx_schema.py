"""The fields of the ONNX format that faintspot inspects, without the 25 MB `onnx` package.

Protobuf keeps every other field as it is, so a parsed model can be serialized again.
"""

from functools import cache
from typing import Any

EXTERNAL_LOCATION = 1
"""The `data_location` of a tensor that is stored in another file."""
INT64, BOOL = 7, 9
"""Values of a tensor's `data_type`."""

# Each field has its number, and its type, which is in a list if the field is repeated. Every
# message that can hold a tensor is here.
MESSAGES: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "ModelProto": {
        "graph": (7, "GraphProto"),
        "training_info": (20, ["TrainingInfoProto"]),
        "functions": (25, ["FunctionProto"]),
    },
    "TrainingInfoProto": {"initialization": (1, "GraphProto"), "algorithm": (2, "GraphProto")},
    "FunctionProto": {"node": (7, ["NodeProto"]), "attribute_proto": (11, ["AttributeProto"])},
    "GraphProto": {
        "node": (1, ["NodeProto"]),
        "initializer": (5, ["TensorProto"]),
        "output": (12, ["ValueInfoProto"]),
        "sparse_initializer": (15, ["SparseTensorProto"]),
    },
    "ValueInfoProto": {"name": (1, "string")},
    "NodeProto": {
        "input": (1, ["string"]),
        "output": (2, ["string"]),
        "op_type": (4, "string"),
        "attribute": (5, ["AttributeProto"]),
    },
    "AttributeProto": {
        "name": (1, "string"),
        "i": (3, "int64"),
        "t": (5, "TensorProto"),
        "g": (6, "GraphProto"),
        "tensors": (10, ["TensorProto"]),
        "graphs": (11, ["GraphProto"]),
        "sparse_tensor": (22, "SparseTensorProto"),
        "sparse_tensors": (23, ["SparseTensorProto"]),
    },
    "SparseTensorProto": {"values": (1, "TensorProto"), "indices": (2, "TensorProto")},
    "TensorProto": {
        "dims": (1, ["int64"]),
        "data_type": (2, "int32"),
        "name": (8, "string"),
        "raw_data": (9, "bytes"),
        "external_data": (13, ["StringStringEntryProto"]),
        "data_location": (14, "int32"),
    },
    "StringStringEntryProto": {"key": (1, "string"), "value": (2, "string")},
}


def parse_onnx_model(content: bytes) -> Any:
    """Return the `ModelProto` in `content`, or raise `ValueError`."""
    from google.protobuf.message import DecodeError

    try:
        return _build_model_class().FromString(content)
    except DecodeError as error:
        raise ValueError(f"not a usable ONNX graph: {error}") from error


@cache
def _build_model_class() -> Any:
    from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
    from google.protobuf.message_factory import GetMessages

    schema = FileDescriptorProto(name="faintspot_onnx.proto")
    for message_name, fields in MESSAGES.items():
        message = schema.message_type.add(name=message_name)
        for name, (number, declared_type) in fields.items():
            field = message.field.add(name=name, number=number, label="LABEL_OPTIONAL")
            if isinstance(declared_type, list):
                field.label, declared_type = FieldDescriptorProto.LABEL_REPEATED, declared_type[0]
            if declared_type in MESSAGES:
                field.type, field.type_name = FieldDescriptorProto.TYPE_MESSAGE, declared_type
            else:
                field.type = FieldDescriptorProto.Type.Value(f"TYPE_{declared_type.upper()}")
    return GetMessages([schema])["ModelProto"]
