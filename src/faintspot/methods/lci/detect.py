"""Building a pipeline from a model file, and the names of the features that its trees read."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from faintspot.core.detector import Analyse
from faintspot.core.model import Model
from faintspot.methods.lci.candidates import extract_regions
from faintspot.methods.lci.feature_maps import FeatureMaps
from faintspot.methods.lci.mask_features import compute_pixel_features
from faintspot.methods.lci.paper_stages import PaperStages, PaperStagesV1
from faintspot.methods.lci.pipeline import LciPipeline
from faintspot.methods.lci.roi_mosaic import RoiMosaic
from faintspot.methods.lci.screening import compute_screening_features
from faintspot.methods.lci.stages import PlusStages, Stages
from faintspot.ops.runtime import Runtime
from faintspot.ops.trees import NODE, Trees

REVISION = 2
"""The `revision` parameter of new models. A model without one has revision 1."""
_PAPER_STAGES = {1: PaperStagesV1, REVISION: PaperStages}
CONSTANT_TREES = Trees(np.array([(0, np.inf, 0, 0)], NODE))
"""A placeholder for a stage that is not fitted yet."""


def build(model: Model, runtime: Runtime) -> Analyse:
    """Raises `ValueError` if the model's trees are missing, corrupt or for other features."""
    return build_pipeline(model)


def build_pipeline(model: Model) -> LciPipeline:
    names = get_feature_names(model.method)
    revision = model.parameters.get("revision", 1)
    if revision not in range(1, REVISION + 1):
        raise ValueError(f"it has {model.method} revision {revision}: upgrade faintspot")
    full_mask_score = model.parameters.get("full_mask_score", 0)
    if not 0 <= full_mask_score <= 1:
        raise ValueError(f"full_mask_score must be between 0 and 1, got {full_mask_score}")
    stages: Stages
    if model.method == "lci":
        stages = _PAPER_STAGES[revision]()
    else:
        stages = PlusStages(*(read_trees(model, n, names[n]) for n in ("screen", "mask")))
    classifier = read_trees(model, "classifier", names["classifier"])
    # Running every stage once moves compilation from the first frame to load time.
    maps, mosaic = _create_probe()
    stages.find_candidates(maps)
    stages.segment_candidates(maps, mosaic)
    explain = bool(model.parameters.get("explain"))
    return LciPipeline(stages, classifier, explain, full_mask_score, drops_artefacts=revision > 1)


def read_trees(model: Model, member: str, feature_names: Sequence[str]) -> Trees:
    return Trees.from_bytes(model.weights.get(f"{member}.trees", b"")).bind_features(feature_names)


@cache
def get_feature_names(method: str) -> dict[str, tuple[str, ...]]:
    """Return the input columns of each tree ensemble of `method`, by its member name."""
    maps, mosaic = _create_probe()
    if method == "lci":
        return {"classifier": tuple(PaperStages().compute_features(maps, mosaic))}
    stages = PlusStages(CONSTANT_TREES, CONSTANT_TREES)
    return {
        "screen": tuple(compute_screening_features(maps, mosaic.regions)),
        "mask": tuple(compute_pixel_features(maps, mosaic)[1]),
        "classifier": tuple(stages.compute_features(maps, mosaic)),
    }


def _create_probe() -> tuple[FeatureMaps, RoiMosaic]:
    """Return a small frame with one 2 x 2 candidate."""
    maps = FeatureMaps(np.pad(np.ones((2, 2), np.float32), 7))
    regions = extract_regions(maps, maps.image, 0.1, np.zeros_like(maps.image), range(4, 5))
    return maps, RoiMosaic(regions, maps.image.shape)
