"""The naming conventions for image directories, label files and splits."""

import re

from faintspot.datasets.items import DatasetItem
from faintspot.io.directories import normalize_name

_LABEL_WORDS = "masks?|labels?|annotations?|gts?|ground[_ -]?truths?|truths?|boxes"
IMAGE_DIRECTORY = re.compile(
    r"(?i)(?:(.*)[_ -])?(?:jpeg|png)?(?:images?|imgs?)|img1|frames|videos|clips"
)
LABEL_DIRECTORY = re.compile(rf"(?i)(?:(.*)[_ -])?(?:{_LABEL_WORDS}|segmentation(?:class|s)?)")
"""Group 1 of both directory patterns is the qualifier, such as `point` in `point_masks`."""
LABEL_WORD = re.compile(rf"(?i)(?<![a-z])(?:{_LABEL_WORDS})(?![a-z])")
LABEL_ENDING = re.compile(rf"(?i)[_.-](?:pixels0|{_LABEL_WORDS})$")
_FRAME_EXTENSION = re.compile(r"(?i)\.(?:png|jpe?g|bmp|tiff?|mp4|avi|mkv|mov)$")
_SPLIT = re.compile(r"(?i)(train|test|val)(?:val|ing|id|idation)?(?:20\d\d)?")


def parse_split_name(name: str) -> str:
    """Return the split that the whole of `name` denotes, or an empty string."""
    match = _SPLIT.fullmatch(name)
    return match[1].lower() if match else ""


def find_split_word(stem: str) -> str:
    """Return the split that one word of `stem` denotes, as in instances_val2017."""
    return next(filter(None, map(parse_split_name, re.split(r"[_. -]", stem))), "")


def get_frame_key(label_file: DatasetItem) -> str:
    """Return the key of the frames that `label_file` is named after: `a` for `a.png_mask`."""
    return normalize_name(_FRAME_EXTENSION.sub("", LABEL_ENDING.sub("", label_file.key)))
