import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import ExifTags, Image, ImageOps

from faintspot import FileError, open_dataset
from faintspot.datasets.geometry import RunLengthMask
from reading.scenes import make_scene, make_square_mask, save_file, save_video
from reading.test_labels import OBJECT, VOC, YOLO, format_coco, read_truths

POLYGON = [29, 19, 32, 19, 32, 22, 29, 22]
VOC_PALETTE = [0, 0, 0, 128, 0, 0, 0, 128, 0] + [0, 0, 128] * 252 + [224, 224, 192]


def get_positions(dataset):
    return [list(zip(t.targets.x, t.targets.y, strict=True)) for _, t in dataset]


def add_coco_annotation(text, **annotation):
    document = json.loads(text)
    document["annotations"].append({"image_id": "a", "category_id": 7, **annotation})
    return json.dumps(document)


def encode_runs(mask):
    boundaries = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False))
    return np.diff([0, *boundaries, mask.size])


CROWD = make_square_mask((5, 5)) > 0
CROWD_RLE = {"size": [48, 64], "counts": encode_runs(CROWD).tolist()}
DIFFICULT = """<object><name>bat</name><difficult>1</difficult>
<bndbox><xmin>5</xmin><ymin>5</ymin><xmax>7</xmax><ymax>7</ymax></bndbox></object>"""


@pytest.mark.parametrize(
    "files",
    [
        {"c.json": add_coco_annotation(format_coco(), bbox=[4, 4, 3, 3], iscrowd=1)},
        {"c.json": add_coco_annotation(format_coco(), bbox=[4, 4, 3, 3], ignore=True)},
        {"c.json": add_coco_annotation(format_coco(), segmentation=CROWD_RLE, iscrowd=1)},
        {"labels/a.xml": VOC.format(DIFFICULT + OBJECT), "labels/b.xml": VOC.format("")},
        {"x.csv": "file,x,y,w,h,difficult\na.png,4,4,3,3,1\na.png,29,19,3,3,0"},
    ],
)
def test_crowd_and_difficult_annotations_are_ignored_regions(files, tmp_path):
    truth, empty = read_truths(tmp_path, files)
    np.testing.assert_array_equal(truth.targets.mask(), make_square_mask() > 0)
    np.testing.assert_array_equal(truth.ignored.mask(), CROWD)
    assert (truth.boxes.shape, empty.ignored) == ((1, 4), None)


@pytest.mark.parametrize("mode", ["P", "RGB", "L"])
@pytest.mark.parametrize("classes", [None, ["bat", "bird"]])
def test_void_pixels_are_ignored_regions(mode, classes, tmp_path):
    void = np.zeros((48, 64), bool)
    void[18:23, 28:33] = True
    void &= make_square_mask() == 0
    for name, indices in {"a": make_square_mask(value=1), "b": make_square_mask(value=0)}.items():
        image = Image.fromarray(indices + np.uint8(255) * void)
        if mode != "L":
            image.putpalette(VOC_PALETTE)
        save_file(tmp_path / "JPEGImages" / f"{name}.png")
        image.convert(mode).save(save_file(tmp_path / "SegmentationClass" / f"{name}.png"))
    truth, empty = (truth for _, truth in open_dataset(tmp_path, classes=classes))
    np.testing.assert_array_equal(truth.targets.mask(), make_square_mask() > 0)
    np.testing.assert_array_equal([truth.ignored.mask(), empty.ignored.mask()], [void, void])
    assert len(empty.targets) == 0


def test_masks_that_are_all_void_are_rejected(tmp_path):
    image = Image.fromarray(make_square_mask())
    image.putpalette(VOC_PALETTE)
    image.save(save_file(tmp_path / "masks" / "a.png"))
    with pytest.raises(FileError, match="only void"):
        read_truths(tmp_path, {})


@given(arrays(bool, st.tuples(st.integers(1, 6), st.integers(1, 6))).filter(np.any))
def test_run_length_mask_decodes_to_its_bounding_box(mask):
    encoded = RunLengthMask(mask.shape, encode_runs(mask))
    rows, columns = np.nonzero(mask)
    left, top, right, bottom = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    assert encoded.compute_box() == (left, top, right, bottom)
    np.testing.assert_array_equal(encoded.decode_box(), mask[top:bottom, left:right])


def test_zero_bbox_falls_back_to_the_polygon(tmp_path):
    text = add_coco_annotation(format_coco(), image_id="b", bbox=[0] * 4, segmentation=[POLYGON])
    first, second = read_truths(tmp_path, {"c.json": text})
    np.testing.assert_array_equal(first.boxes, second.boxes)


@pytest.mark.parametrize("code", range(1, 9))
@pytest.mark.parametrize("label_format", ["yolo", "voc", "polygon", "rle"])
def test_labels_of_the_displayed_image_map_to_stored_pixels(code, label_format, tmp_path):
    expected = np.zeros((48, 64), bool)
    expected[10:12, 20:25] = True
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = code
    save_file(tmp_path / "images" / "a.jpg", exif=exif)
    stored = Image.fromarray(expected)
    stored.info["exif"] = exif.tobytes()
    displayed = ImageOps.exif_transpose(stored)
    (width, height), (left, top, right, bottom) = displayed.size, displayed.getbbox()
    if label_format == "yolo":
        values = np.array([(left + right) / 2, (top + bottom) / 2, right - left, bottom - top])
        save_file(tmp_path / "labels/a.txt", "0 {} {} {} {}".format(*values / (displayed.size * 2)))
    elif label_format == "voc":
        box = f"<xmin>{left + 1}</xmin><ymin>{top + 1}</ymin><xmax>{right}</xmax><ymax>{bottom}"
        text = f"<annotation><object><bndbox>{box}</ymax></bndbox></object></annotation>"
        save_file(tmp_path / "labels/a.xml", text)
    else:
        segmentation = [[left, top, right, top, right, bottom, left, bottom]]
        if label_format == "rle":
            runs = encode_runs(np.array(displayed)).tolist()
            segmentation = {"size": [height, width], "counts": runs}
        images = [{"id": 0, "file_name": "a.jpg", "width": width, "height": height}]
        annotations = [{"image_id": 0, "segmentation": segmentation}]
        save_file(tmp_path / "c.json", json.dumps({"images": images, "annotations": annotations}))
    ((_, truth),) = open_dataset(tmp_path)
    np.testing.assert_array_equal(truth.targets.mask(), expected)
    np.testing.assert_allclose([truth.targets.x, truth.targets.y], [[22], [10.5]])


def test_mask_of_a_rotated_jpeg_is_aligned_by_shape_or_rejected(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    save_file(tmp_path / "images" / "a.jpg", exif=exif)
    for mask in make_square_mask(), np.rot90(make_square_mask(), -1):
        save_file(tmp_path / "masks" / "a.png", mask)
        assert get_positions(open_dataset(tmp_path)) == [[(30, 20)]]
    exif[ExifTags.Base.Orientation] = 3
    save_file(tmp_path / "images" / "a.jpg", exif=exif)
    save_file(tmp_path / "masks" / "a.png", make_square_mask())
    with pytest.raises(FileError, match="EXIF orientation"):
        list(open_dataset(tmp_path))


@pytest.mark.parametrize(
    "files",
    [
        {
            "labels/a.txt": YOLO.strip() + " .2 .4 .9 .9",
            "d.yaml": "nc: 2\nval: images\nkpt_shape: [2, 2]",
        },
        {"labels/a.txt": YOLO.strip() + " .2 .4 2 0 0 0"},
        {"labels/a.png.txt": YOLO.strip() + " 0.9"},
        {"list.txt": "images/a.png 29,19,32,22,0\nimages/b.png\n"},
        {"x.csv": "file,x,y,w,h\na.png,29,19,3,3\nb.png,0,0,0,0"},
        {"x.csv": "file,width,height,xmin,ymin,xmax,ymax\na.png,128,96,58,38,64,44"},
        {
            "images/a.json": '{"shapes": [{"shape_type":"rectangle","points":[[32,22],[29,19]]}]}',
            "images/b.json": '{"shapes": []}',
        },
    ],
)
def test_format_variants_give_the_same_box(files, tmp_path):
    truth, empty = read_truths(tmp_path, files)
    np.testing.assert_allclose(truth.boxes, [[28.5, 18.5, 31.5, 21.5]])
    assert len(empty.targets) == 0


@pytest.mark.parametrize(
    ("text", "label_type", "position"),
    [
        ("filename,width,height,x,y\na.png,64,48,30,20", "point", (30, 20)),
        ("filename,x,y,width,height\na.png,30,20,64,48", "point", (30, 20)),
        ("filename,cx,cy,width,height\na.png,30,20,64,48", "point", (30, 20)),
        ("filename,x,y,width,height\na.png,30,20,64,48\nb.png,,,64,48", "point", (30, 20)),
        ("filename,x,y,width,height\na.png,2,3,11,9", "box", (7, 7)),
    ],
)
def test_image_size_columns_are_not_a_box_size(text, label_type, position, tmp_path):
    truth, _ = read_truths(tmp_path, {"labels.csv": text})
    assert (truth.kind, (*truth.targets.x, *truth.targets.y)) == (label_type, position)


@pytest.mark.parametrize(
    "splits",
    [
        "train: images/one\nval: images/two\ntest:",
        "path: ../datasets/x\ntrain: [images/one/]\nval: [./images/two]\ntest: ../test/images",
        "train: one.txt\nval: two.txt",
        "train: /home/user/set/images/one\nval: 'C:\\set\\images\\two'",
    ],
)
def test_yolo_config_defines_the_splits(splits, tmp_path):
    for directory, name in ("one", "a"), ("two", "b"):
        save_file(tmp_path / "images" / directory / f"{name}.png")
        save_file(tmp_path / "labels" / directory / f"{name}.txt", YOLO)
        if ".txt" in splits:
            save_file(tmp_path / f"{directory}.txt", f"./images/{directory}/{name}.png\n")
    config = save_file(tmp_path / "data.yaml", f"{splits}\nnames: [bird, bat]")
    for path in tmp_path, config:
        names = [[s.name for s in open_dataset(path, x).samples] for x in ("train", "val", "test")]
        assert names == [["one/a"], ["two/b"], ["two/b"]]


@pytest.mark.parametrize(
    ("frames", "labels"),
    [("s1/", "s1/IR_label.json"), ("s1/IR.mkv", "s1/IR_label.json"), ("s1/ir.mkv", "s1/ir.json")],
)
def test_anti_uav_gives_one_track(frames, labels, tmp_path):
    if frames.endswith("/"):
        for number in 1, 2, 3:
            save_file(tmp_path / frames / f"{number:06}.jpg")
    else:
        save_video(tmp_path / frames, [make_scene()] * 3)
        save_video(tmp_path / "s1" / "visible.mkv", [make_scene()] * 3)
        save_file(tmp_path / "s1" / "visible.json", '{"gt_rect": [[1, 1, 3, 3], [], []]}')
    document = {"exist": [1, 0, 1], "gt_rect": [[29, 19, 3, 3], [], [30, 19, 3, 3]]}
    save_file(tmp_path / labels, json.dumps(document))
    for path in tmp_path, tmp_path / frames, tmp_path / labels:
        dataset = open_dataset(path)
        assert (dataset.sequential, get_positions(dataset)) == (True, [[(30, 20)], [], [(31, 20)]])
    save_file(tmp_path / labels, json.dumps({key: value[:2] for key, value in document.items()}))
    with pytest.raises(FileError, match="entries for 2 frames, and the sequence has 3"):
        list(open_dataset(tmp_path))


HUGE_RLE = {"size": [15000, 20000], "counts": [0, 300_000_000]}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"c.json": format_coco(segmentation=HUGE_RLE)}, "mask of 20000 x 15000 pixels"),
        ({"c.json": format_coco(track_id=2**70)}, f"track_id must be .* got {2**70}"),
        ({"c.json": format_coco(bbox=[0] * 4)}, r"bbox is \[0, 0, 0, 0\]"),
        (
            {"c.json": format_coco(id=9, bbox=[90, 5, 2, 2])},
            r"id 9 \(bbox \[90, 5, 2, 2\]\) is out",
        ),
        ({"x.csv": f"file,track,x,y\na.png,{2**70},3,4"}, f"line 2: track must .* got {2**70}"),
        ({"x.csv": "file,x,y\na.png,3,4\nb.png,300,4"}, r"line 3 \(300, 4\) is outside .*b\.png"),
        ({"x.csv": "frame,x,y\n0,3,4\n1,300,4"}, r"line 3 \(frame 1 at 300, 4\) is outside"),
        ({"gt.txt": "2,1,300,4,3,3"}, r"line 1 \(frame 2 at 300, 4, 3, 3\) is outside"),
        ({"gt.txt": "3,1,3,4,3,3"}, "labels frame 3, and the frames are numbered 1 to 2"),
        ({"labels/a.txt": "0 1.4 .5 .1 .1"}, r"line 1 \(0 1.4 .5 .1 .1\) is outside"),
        ({"labels/a.xml": VOC.format(OBJECT.replace("32", "2"))}, "xmin=30, ymin=20, xmax=2,"),
        ({"x.csv": "file,class,x,y\na.png,Möwe,3,4".encode("cp1252")}, r"UTF-8 text \(line 2\)"),
        ({"labels/a.txt": YOLO, "classes.txt": "Möwe\nMäwe".encode("cp1252")}, "not UTF-8"),
    ],
)
def test_label_errors_quote_the_file(files, cause, tmp_path):
    with pytest.raises(FileError, match=cause) as error:
        read_truths(tmp_path, files)
    assert "frame 0" not in str(error.value)


def test_class_names_are_equal_in_any_unicode_form(tmp_path):
    rows = "file,class,x,y\na.png,Möwe,3,4\na.png,Mo\u0308we,9,4\nb.png,Mäwe,3,4"
    read_truths(tmp_path, {"labels.csv": rows})
    assert open_dataset(tmp_path).classes == ("Mäwe", "Möwe")


def test_oversized_voc_file_is_rejected_unread(tmp_path):
    with save_file(tmp_path / "labels" / "a.xml", "").open("wb") as file:
        file.truncate(2**30)
    with pytest.raises(FileError, match=r"a\.xml: has 1,073,741,824 bytes, over the limit"):
        read_truths(tmp_path, {})


@pytest.mark.parametrize("sibling", ["point_masks", "pred_masks", "coarse_labels", "labels"])
def test_masks_directory_takes_priority_over_its_siblings(sibling, tmp_path):
    files = {f"{sibling}/{name}.png": make_square_mask((5, 5)) for name in "ab"} | {
        "masks/a.png": make_square_mask()
    }
    with pytest.raises(FileError, match=r"b\.png: has no mask"):
        read_truths(tmp_path, files)
    save_file(tmp_path / "masks" / "b.png", make_square_mask())
    assert get_positions(open_dataset(tmp_path)) == [[(30, 20)]] * 2


def test_point_masks_alone_are_points_and_tied_directories_are_ambiguous(tmp_path):
    truths = read_truths(tmp_path, {f"point_masks/{name}.png": make_square_mask() for name in "ab"})
    assert [truth.kind for truth in truths] == ["point"] * 2
    with pytest.raises(FileError, match="ambiguous labels"):
        read_truths(tmp_path, {"coarse_masks/a.png": make_square_mask((5, 5))})
