import json

import numpy as np
import pytest

from faintspot import FileError, open_dataset
from reading.scenes import make_scene, make_square_mask, save_file, save_video

# Every format below describes the same box: columns 29 to 31 and rows 19 to 21 of a.png.
VOC = """<annotation><size><width>64</width><height>48</height></size>{}</annotation>"""
OBJECT = """<object><name>bat</name>
<bndbox><xmin>30</xmin><ymin>20</ymin><xmax>32</xmax><ymax>22</ymax></bndbox></object>"""
YOLO = f"1 {30.5 / 64} {20.5 / 48} {3 / 64} {3 / 48}\n"


def format_coco(**annotation):
    images = [{"id": n, "file_name": f"{n}.png", "width": 64, "height": 48} for n in "ab"]
    annotations = [{"image_id": "a", "category_id": 7, "bbox": [29, 19, 3, 3], **annotation}]
    categories = [{"id": 7, "name": "bat"}]
    return json.dumps({"images": images, "annotations": annotations, "categories": categories})


BOX_FILES = {
    "COCO": {"annotations/instances.json": format_coco(segmentation=[])},
    "VOC": {"Annotations/a.xml": VOC.format(OBJECT), "Annotations/b.xml": VOC.format("")},
    "YOLO": {"labels/a.txt": YOLO, "labels/b.txt": "", "labels/classes.txt": "bird\nbat\n"},
    "YOLO yaml": {"labels/a.txt": YOLO, "data.yaml": "names:\n  0: no\n  1: bat\n"},
    "YOLO beside": {"images/a.txt": YOLO, "data.yaml": "names: [bird, 'bat']\n"},
    "corner and size": {"labels.csv": "file,class,x,y,w,h\na.png,bat,29,19,3,3\n"},
    "corners": {
        "x.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\na.png,64,48,bat,29,19,32,22\n"
    },
    "centre": {"x.csv": "Image Name;Label;CX (px);CY (px);W;H\nC:\\x\\A.PNG;bat;30,0;20;3;3\n"},
    "results": {
        "x.csv": "Bats\n\nsource,frame,x,y,left,top,width,height,class\n"
        "images/a.png,0,30.2,20,29,19,3,3,bat\nimages/b.png,0,,,,,,,\n"
    },
}


def read_truths(root, files):
    for name in "ab":
        save_file(root / "images" / f"{name}.png")
    for name, content in files.items():
        save_file(root / name, content)
    return [truth for _, truth in open_dataset(root)]


@pytest.mark.parametrize("label_format", BOX_FILES)
def test_each_format_gives_the_same_box(label_format, tmp_path):
    truth, empty = read_truths(tmp_path, BOX_FILES[label_format])
    assert (truth.kind, list(truth.targets.label)) == ("box", ["bat"])
    assert (empty.kind, len(empty.targets)) == ("box", 0)
    np.testing.assert_allclose(truth.boxes, [[28.5, 18.5, 31.5, 21.5]])
    np.testing.assert_allclose([truth.targets.x, truth.targets.y], [[30], [20]])
    np.testing.assert_array_equal(truth.targets.mask(), make_square_mask() > 0)


@pytest.mark.parametrize("label_format", ["COCO", "corner and size"])
def test_table_opens_by_its_own_path(label_format, tmp_path):
    read_truths(tmp_path, BOX_FILES[label_format])
    save_file(tmp_path / "other" / "c.png")
    dataset = open_dataset(tmp_path / next(iter(BOX_FILES[label_format])))
    assert [len(truth.targets) for _, truth in dataset] == [1, 0]


@pytest.mark.parametrize(
    "files",
    [
        {"c.json": format_coco(segmentation=[[29, 19, 32, 19, 32, 22, 29, 22]])},
        {
            "c.json": format_coco(
                segmentation={"size": [48, 64], "counts": [1411, 3, 45, 3, 45, 3, 1562]}
            )
        },
        {"c.json": format_coco(segmentation={"size": [48, 64], "counts": "S\\13]1000]_1"})},
        {"labels/a.txt": "0 .453 .396 .5 .396 .5 .458 .453 .458"},
    ],
)
def test_polygons_and_run_lengths_are_masks(files, tmp_path):
    truth = read_truths(tmp_path, files)[0]
    assert truth.kind == "mask"
    np.testing.assert_array_equal(truth.targets.mask(), make_square_mask() > 0)


def test_point_keeps_its_subpixel_position(tmp_path):
    truth = read_truths(tmp_path, {"points.csv": "image,x,y\na,30.4,19.6\na,0,47\n"})[0]
    assert truth.kind == "point"
    np.testing.assert_allclose([truth.targets.x, truth.targets.y], [[30.4, 0], [19.6, 47]])
    assert np.argwhere(truth.targets.mask()).tolist() == [[20, 30], [47, 0]]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"x.csv": "file,x,y\na.png,3,four\n"}, "line 2: y is 'four'"),
        ({"x.csv": "file,x,y\na.png,3,5,4,5\n"}, "line 2: it has 5 values"),
        ({"x.csv": "file,x,y\na.png,300,4\n"}, "outside"),
        ({"x.csv": "file,x,y\na.png,0.3,0.4\n"}, "in pixels"),
        ({"x.csv": "file,x,y\nz.png,3,4\na.png,3,4\n"}, r"names z\.png"),
        ({"x.csv": "file,x,y,w,h\na.png,3,4,-2,2\n"}, "negative"),
        ({"labels.csv": "file,east,north\na.png,3,4\n"}, "no header with x,y"),
        ({"labels.csv": "file,x,y".encode("utf-16")}, "not UTF-8"),
        ({"x.csv": "x,y\n3,4\n"}, "no frame column"),
        ({"c.json": format_coco()[:-9]}, r"c\.json: is truncated"),
        ({"c.json": format_coco(image_id="z")}, "no such image"),
        ({"labels/a.txt": "0 30 20 3 3"}, "fractions"),
        ({"labels/a.txt": YOLO, "classes.txt": "bat"}, "class 1 has no name"),
        ({"labels/a.xml": VOC.format(OBJECT)}, r"b\.png: has no label file"),
        ({"labels/a.xml": VOC.format(OBJECT)[:-9]}, r"a\.xml: is truncated"),
        ({"labels/a.xml": VOC.format(OBJECT).replace("64", "99")}, "is for 99 x 48"),
    ],
)
def test_invalid_labels_raise_with_the_cause(files, cause, tmp_path):
    with pytest.raises(FileError, match=cause):
        read_truths(tmp_path, files)


def test_tables_named_for_splits_partition_one_directory(tmp_path):
    for name, split in zip("ab", ["train", "val"], strict=True):
        save_file(tmp_path / "images" / f"{name}.png")
        save_file(tmp_path / f"{split}_labels.csv", f"file,x,y\n{name}.png,3,4\n")
    for name, split in zip("ab", ["train", "test"], strict=True):
        assert [sample.name for sample in open_dataset(tmp_path, split).samples] == [name]


TRACKED = "frame,id,x,y,w,h\n0,5,29,19,3,3\n2,5,30,19,3,3\n"
MOT = "1,5,30,20,3,3,1,1,1\n3,5,31,20,3,3,1,1,1\n3,6,1,1,3,3,0,1,1\n"


@pytest.mark.parametrize(
    ("frames", "labels", "content"),
    [
        ("clip.mkv", "clip.csv", TRACKED),
        ("clip.mkv", "labels.csv", TRACKED),
        ("videos/clip.mkv", "labels/clip.txt", MOT),
        ("clip.mkv", "x.csv", "video,frame,track,x,y\nclip.mkv,0,5,30,20\nclip.mkv,2,5,31,20"),
        ("clip/", "clip.csv", TRACKED),
        ("frames/", "gt.csv", TRACKED),
        ("clip/img1/", "clip/gt/gt.txt", MOT),
    ],
)
def test_sequence_labels_keep_track_ids(frames, labels, content, tmp_path):
    if frames.endswith("/"):
        for number in (8, 9, 10):
            save_file(tmp_path / frames / f"{number}.png")
    else:
        save_video(tmp_path / frames, [make_scene()] * 3)
    save_file(tmp_path / labels, content)
    dataset = open_dataset(tmp_path)
    rows = [(f.index, *t.targets.x, *t.targets.track) for f, t in dataset]
    assert (dataset.sequential, rows) == (True, [(0, 30, 5), (1,), (2, 31, 5)])


def test_missing_or_invalid_labels_fail_one_clip_only(tmp_path):
    for name in "abcd":
        save_video(tmp_path / f"{name}.mkv", [make_scene()] * 3)
    save_file(tmp_path / "a.csv", TRACKED)
    save_file(tmp_path / "c.csv", TRACKED + "3,5,1,1,1,1\n")
    save_file(tmp_path / "d.csv", TRACKED + "x,5,1,1,1,1\n")
    valid, *invalid = open_dataset(tmp_path).samples
    assert len(list(valid.frames())) == 3
    for sample, cause in zip(invalid, ["no labels", "labels frame 3", "line 4"], strict=True):
        with pytest.raises(FileError, match=cause):
            list(sample.frames())


def test_table_beside_masks_sets_attributes_of_the_nearest_target(tmp_path):
    masks = {
        "masks/a.png": make_square_mask() + make_square_mask((5, 5)),
        "masks/b.png": make_square_mask(),
    }
    rows = "source,frame,x,y,track,class,snr\nimages/a.png,0,30.3,20,4,bat,2.5\n"
    truth, other = read_truths(tmp_path, masks | {"targets.csv": rows})
    assert (truth.kind, len(other.targets)) == ("mask", 1)
    assert (list(truth.targets.track), list(truth.targets.label)) == ([-1, 4], ["", "bat"])
    np.testing.assert_array_equal(truth.targets.extras["snr"], [np.nan, 2.5])


def test_review_frame_is_complete_only_if_flagged(tmp_path):
    save_file(tmp_path / "=a.png")
    save_video(tmp_path / "clip.mkv", [make_scene(seed) for seed in range(6)])
    rows = [
        "source,frame,x,y,left,top,width,height,verdict,complete",
        "'=a.png,0,30,20,29,19,3,3,right,0",
        "'=a.png,0,5,5,4,4,3,3,Wrong,0",
        "clip.mkv,4,30,20,29,19,3,3,right,TRUE",
        "clip.mkv,1,,,,,,,,1",
        "clip.mkv,2,30,20,29,19,3,3,wrong,1",
        "clip.mkv,2,5,5,4,4,3,3,,1",
    ]
    pairs = list(open_dataset(save_file(tmp_path / "review.csv", "\n".join(rows)), "train"))
    summary = [(f.index, len(t.targets), len(t.rejected), t.complete) for f, t in pairs]
    assert summary == [(0, 1, 1, False), (1, 0, 0, True), (2, 0, 1, False), (4, 1, 0, True)]
    np.testing.assert_array_equal(pairs[-1][0].pixels, make_scene(4))
    with pytest.raises(FileError, match="line 2: verdict is 'maybe'"):
        open_dataset(save_file(tmp_path / "review.csv", "\n".join(rows).replace("right", "maybe")))
