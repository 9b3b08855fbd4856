"""A network's float state, from which a later stage goes on at the full learning rate.

It is stored as a model file whose only member holds the unfolded weights and batch norms.
"""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from faintspot.core.errors import UsageError
from faintspot.core.model import Model
from faintspot.io.model_file import write_model
from faintspot.train.job import Job
from faintspot.train.run import build_provenance

STATE_MEMBER = "state.npz"


def write_state(network: nn.Module, job: Job, provenance: Mapping[str, Any]) -> None:
    """Write `job.state_output`, if there is one. Filters are rounded to float16, to halve it."""
    if job.state_output is None or job.start:
        return
    arrays: dict[str, Any] = {
        name: (tensor.half() if tensor.ndim == 4 else tensor).cpu().contiguous().numpy()
        for name, tensor in network.state_dict().items()
    }
    np.savez(buffer := io.BytesIO(), **arrays)
    stages = build_provenance(job, Model(job.method, 0.5, provenance=provenance))
    weights = {STATE_MEMBER: buffer.getvalue()}
    state = Model(job.method, 0.5, provenance=stages, weights=weights, polarity=job.polarity)
    write_model(state, job.state_output)


def load_state(network: nn.Module, state: Model) -> None:
    """Copy the stored weights. Where a layer's width differs, its leading channels are copied."""
    tensors = network.state_dict()
    try:
        for name, array in np.load(io.BytesIO(state.weights[STATE_MEMBER])).items():
            overlap = tuple(map(slice, np.minimum(array.shape, tensors[name].shape)))
            tensors[name][overlap] = torch.from_numpy(array)[overlap]
    except (KeyError, RuntimeError, ValueError) as error:
        raise UsageError(
            f"the state to continue from holds no float state of this {state.method} network; "
            "it must be the .state file of an earlier run"
        ) from error


def get_stored_architecture(model: Model | None) -> dict[str, Any]:
    """Return, as recipe overrides, the layer widths that a model or a state was trained with."""
    recipe = model.provenance.get("recipe", {}) if model else {}
    return {"architecture": recipe["architecture"]} if "architecture" in recipe else {}
