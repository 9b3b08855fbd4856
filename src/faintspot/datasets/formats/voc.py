"""Pascal VOC XML."""

from pathlib import Path
from xml.etree import ElementTree

from faintspot.core.errors import FileError
from faintspot.datasets.annotations import AnnotationSet
from faintspot.datasets.formats.fields import MAX_IMAGE_LABEL_BYTES, parse_image_shape, quote_value
from faintspot.datasets.geometry import Annotation
from faintspot.io.delimited import check_file_size, is_number, parse_number

_EDGES = ("xmin", "ymin", "xmax", "ymax")


def read_voc(path: Path) -> AnnotationSet:
    """Read one image's boxes. VOC counts pixels from 1, and a box includes its last pixel."""
    check_file_size(path, MAX_IMAGE_LABEL_BYTES)
    root = ElementTree.parse(path).getroot()
    objects = root.findall(".//object")
    if root.tag != "annotation" or (not objects and root.find(".//xmin") is not None):
        raise FileError(path, "is not Pascal VOC XML: expected <annotation> with <object> elements")
    shape = parse_image_shape(root.findtext("size/height"), root.findtext("size/width"))
    annotations = AnnotationSet(path, shape=shape, is_displayed=True)
    for number, element in enumerate(objects, 1):
        edges = [element.findtext(f"bndbox/{edge}", "").strip() for edge in _EDGES]
        values = ", ".join(f"{n}={quote_value(v)}" for n, v in zip(_EDGES, edges, strict=True))
        origin = f"object {number} ({values})"
        if not all(map(is_number, edges)) or not any(map(parse_number, edges)):
            raise FileError(path, f"{origin} has no valid bndbox")
        left, top, right, bottom = map(parse_number, edges)
        name = element.findtext("name", "").strip()
        is_difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
        box = left - 1, top - 1, right, bottom
        annotations.add(Annotation(box, name, is_ignored=is_difficult, origin=origin))
    return annotations
