"""Finding the COCO annotations of a run's images, whose IDs its results must use to be scored."""

import json
import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple

DESCRIPTION = "faintspot detections"
"""The `info.description` of faintspot's own COCO files."""
_SEARCH_DEPTH = 3
"""The layout `images/val/a.png` has its annotations beside `images`."""
_MAX_CANDIDATES_PER_DIRECTORY = 8


class CocoIds(NamedTuple):
    images: dict[Path, Any]
    """The ID of each image file that the annotations list."""
    categories: dict[str, Any]
    """The ID of each category by name."""
    next_image_id: int
    """The first integer after the IDs of all annotated images."""


def find_coco_ids(image_files: Collection[Path]) -> CocoIds:
    """Return the IDs in the nearby annotation file that lists the most of `image_files`."""
    best = CocoIds({}, {}, 1)
    for path in _list_candidates({file.parent for file in image_files}):
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
            document = json.loads(path.read_bytes())
            if (document.get("info") or {}).get("description") != DESCRIPTION:
                best = max(best, _match_ids(document, image_files), key=lambda ids: len(ids.images))
    return best


def _list_candidates(directories: set[Path]) -> Iterator[Path]:
    """Yield the largest JSON files in and above `directories`, the nearest first."""
    chains = [(directory, *directory.parents) for directory in sorted(directories)]
    ancestors = (c[depth] for depth in range(_SEARCH_DEPTH) for c in chains if depth < len(c))
    for ancestor in dict.fromkeys(ancestors):
        for directory in (ancestor, ancestor / "annotations"):
            with suppress(OSError), os.scandir(directory) as entries:
                files = [e for e in entries if e.name.lower().endswith(".json") and e.is_file()]
                files.sort(key=lambda entry: (-entry.stat().st_size, entry.name))
                yield from map(Path, files[:_MAX_CANDIDATES_PER_DIRECTORY])


def _match_ids(document: dict[str, Any], image_files: Collection[Path]) -> CocoIds:
    """An entry belongs to the one file that shares the most trailing path components with it."""
    entries = defaultdict(list)
    for image in document["images"]:
        parts = PurePosixPath(PureWindowsPath(image["file_name"]).as_posix()).parts
        for length in range(1, len(parts) + 1):
            entries[parts[-length:]].append(image["id"])
    claims = defaultdict(list)
    for file in image_files:
        lengths = [n for n in range(1, len(file.parts) + 1) if file.parts[-n:] in entries]
        if lengths and len(ids := entries[file.parts[-lengths[-1] :]]) == 1:
            claims[ids[0]].append((lengths[-1], file))
    images = {}
    for image_id, files in claims.items():
        *others, (length, file) = sorted(files)
        if not others or others[-1][0] < length:
            images[file] = image_id
    categories = {str(category["name"]): category["id"] for category in document["categories"]}
    integer_ids = (image["id"] for image in document["images"] if isinstance(image["id"], int))
    return CocoIds(images, categories, max(integer_ids, default=0) + 1)
