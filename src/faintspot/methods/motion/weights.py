"""The learned parts of the multi-frame detector, and their layout in a model file."""

from dataclasses import dataclass
from typing import Any, Self

from faintspot.core.model import Model
from faintspot.methods.motion import MOTION
from faintspot.methods.motion.network_inputs import NEIGHBOUR_COUNT
from faintspot.methods.motion.track_stream import ROW_FEATURES
from faintspot.ops.trees import Trees

NETWORK_MEMBER = "network.onnx"
_ROW_TREES_MEMBER = "rows.trees"
_CLASS_NETWORK_MEMBER = "classes.onnx"
_MAX_FRAME_OFFSET = 32


@dataclass(frozen=True, eq=False)
class MotionWeights:
    network: bytes
    frame_offsets: tuple[int, ...]
    """The network's input frames: the current one, six registered, and one that is not."""
    row_trees: Trees
    mask_level: float
    """The fraction of a target's peak contrast that the pixels of its mask reach."""
    class_names: tuple[str, ...] = ()
    class_trees: tuple[Trees, ...] = ()
    """One ensemble for each class, unless there is a `class_network`."""
    class_network: bytes | None = None
    min_class_probability: float = 0.0

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """Raises `KeyError` or `ValueError` if `model` is damaged."""

        def read_trees(member: str) -> Trees:
            return Trees.from_bytes(model.weights[member]).bind_features(ROW_FEATURES)

        level = float(model.parameters["mask_level"])
        if not 0 < level < 1:
            raise ValueError(f"mask_level must be between 0 and 1, got {level}")
        class_network = model.weights.get(_CLASS_NETWORK_MEMBER)
        tree_count = len(model.classes) if class_network is None else 0
        return cls(
            model.weights[NETWORK_MEMBER],
            read_frame_offsets(model),
            read_trees(_ROW_TREES_MEMBER),
            level,
            model.classes,
            tuple(read_trees(f"class-{k + 1}.trees") for k in range(tree_count)),
            class_network,
            float(model.parameters["min_class_probability"]),
        )

    def to_model(self, threshold: float, provenance: dict[str, Any]) -> Model:
        members = {NETWORK_MEMBER: self.network, _ROW_TREES_MEMBER: self.row_trees.to_bytes()}
        for number, trees in enumerate(self.class_trees, 1):
            members[f"class-{number}.trees"] = trees.to_bytes()
        if self.class_network is not None:
            members[_CLASS_NETWORK_MEMBER] = self.class_network
        parameters = {
            "frame_offsets": list(self.frame_offsets),
            "mask_level": self.mask_level,
            "min_class_probability": self.min_class_probability,
        }
        return Model(MOTION, threshold, parameters, self.class_names, provenance, members)


def read_frame_offsets(model: Model) -> tuple[int, ...]:
    offsets = tuple(map(int, model.parameters["frame_offsets"]))
    if (
        len(offsets) != NEIGHBOUR_COUNT + 1
        or offsets[0]
        or max(map(abs, offsets)) > _MAX_FRAME_OFFSET
    ):
        raise ValueError(
            f"frame_offsets must be 0 and {NEIGHBOUR_COUNT} integers of magnitude at most "
            f"{_MAX_FRAME_OFFSET}, got {list(offsets)}"
        )
    return offsets
