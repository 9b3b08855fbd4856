"""The single-frame model that a format-1 `motion` model runs on every fourth frame."""

from faintspot.core.model import Model
from faintspot.methods.table import DEFAULT_METHOD, find_method

_MEMBER_PREFIX = "still/"


def get_frame_model(model: Model) -> Model:
    """Return the model that `model` embeds, or the default one if it embeds none."""
    if "still" not in model.parameters:
        return find_method(DEFAULT_METHOD).get_default_model()
    weights = {
        name.removeprefix(_MEMBER_PREFIX): data
        for name, data in model.weights.items()
        if name.startswith(_MEMBER_PREFIX)
    }
    return Model(**model.parameters["still"], weights=weights)
