import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage
from skimage.measure import label, regionprops

import faintspot as fs
from faintspot.ops.centroids import refine_centroids
from faintspot.ops.components import find_components
from faintspot.ops.scaling import normalize_range

MASKS = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12))


@given(MASKS)
def test_components_agree_with_scikit_image(mask):
    scores = np.random.default_rng(0).random(mask.shape, np.float32)
    detections = find_components(mask, scores)
    regions = regionprops(label(mask, connectivity=2), scores)
    assert detections.area.tolist() == [region.area for region in regions]
    assert np.allclose(detections.y, [region.centroid[0] for region in regions])
    assert np.allclose(detections.x, [region.centroid[1] for region in regions])
    assert detections.score.tolist() == [region.intensity_max for region in regions]
    boxes = np.column_stack(
        [
            detections.top,
            detections.left,
            detections.top + detections.height,
            detections.left + detections.width,
        ]
    )
    assert boxes.tolist() == [list(region.bbox) for region in regions]
    assert np.array_equal(detections.mask(), mask)


@given(MASKS)
def test_refined_centroids_agree_with_scipy(mask):
    mask = np.pad(np.kron(mask, np.ones((1, 3), bool)), [(0, 1), (0, 0)])
    image = np.random.default_rng(0).random(mask.shape, np.float32) + mask
    detections = refine_centroids(find_components(mask), image)
    for index in range(len(detections)):
        inside = detections[index].mask()
        support = ndimage.binary_dilation(inside, np.ones((3, 3)))
        weights = (image - image[support & ~inside].mean()).clip(0) * support
        actual = detections.y[index], detections.x[index]
        assert actual == pytest.approx(ndimage.center_of_mass(weights), abs=1e-4)


@pytest.fixture
def table():
    mask = np.zeros((6, 9), bool)
    mask[0, 0] = mask[2, 3:5] = mask[5, 6:] = True
    return find_components(mask, np.indices(mask.shape)[0].astype(np.float32))


def test_indexing_selects_rows(table):
    assert table[table.score > 1].area.tolist() == [2, 3]
    assert table[::-1].x.tolist() == [7, 3.5, 0]
    assert table[1].mask().sum() == 2
    assert len(table[[]]) == 0
    assert table.above(2).score.tolist() == [2, 5]
    assert fs.Detections.concatenate([table[2], table[[]], table[0]]).area.tolist() == [3, 1]


def test_equality_compares_every_attribute_by_value(table):
    table = replace(table, extras={"snr": np.array([1, np.nan, 3])})
    assert table == table[:] and hash(table) == hash(table[:])
    assert table != table[:2] and table != "table"
    for change in (
        {"x": table.x + 0.1},
        {"label": ["", "", "bird"]},
        {"masks": (*table.masks[:2], ~table.masks[2])},
        {"extras": {"snr": np.array([1, 2, 3])}},
        {"extras": {}},
        {"frame": 1},
        {"time": 0.0},
    ):
        assert table != replace(table, **change)


def test_to_dict_gives_one_value_per_row_in_each_column(table):
    columns = replace(table, frame=4, time=0.5, extras={"snr": np.array([7, 8, 9])}).to_dict()
    assert {name: column[1] for name, column in columns.items()} == {
        **{"frame": 4, "time": 0.5, "x": 3.5, "y": 2, "left": 3, "top": 2, "width": 2},
        **{"height": 1, "area": 2, "score": 2, "track": -1, "label": "", "snr": 8},
    }
    assert {column.shape for column in table[:0].to_dict().values()} == {(0,)}


def test_supervision_takes_the_boxes_tracks_and_classes(table):
    supervision = pytest.importorskip("supervision")
    assert table.xyxy.tolist() == [[0, 0, 1, 1], [3, 2, 5, 3], [6, 5, 9, 6]]
    tracked = replace(table, track=[5, 6, 7], label=["drone", "", "bird"])
    converted = tracked.to_supervision(["bird", "drone"])
    assert converted.area.tolist() == table.area.tolist()
    assert converted.confidence.tolist() == table.score.tolist()
    assert (converted.tracker_id.tolist(), converted.class_id.tolist()) == ([5, 6, 7], [2, 0, 1])
    assert table.to_supervision().tracker_id is None and len(table[:0].to_supervision()) == 0
    scene = np.zeros((*table.shape, 3), np.uint8)
    assert supervision.BoxAnnotator().annotate(scene, table.to_supervision()).any()


def test_columns_are_read_only(table):
    with pytest.raises(ValueError, match="read-only"):
        table.x[0] = 1


def test_column_of_the_wrong_length_is_refused():
    with pytest.raises(ValueError, match="'x'"):
        fs.Detections.of((2, 2), [np.ones((1, 1), bool)], x=[], y=[0], left=[0], top=[0], score=[1])


def test_detections_and_errors_can_be_pickled(table):
    assert pickle.loads(pickle.dumps(table)) == table
    assert str(pickle.loads(pickle.dumps(fs.FileError("a.png", "is empty")))) == "a.png: is empty"


@pytest.mark.parametrize("pixels", [np.zeros((4, 4, 3)), np.zeros(4), np.zeros((4, 4), complex)])
def test_frame_must_be_a_real_matrix(pixels):
    with pytest.raises(fs.UsageError, match="2-D array of real numbers"):
        fs.Frame(pixels)


@pytest.mark.parametrize(
    "pixels",
    [
        np.array([[-128, -43, 127]], np.int8),
        np.array([[0, 21845, 65535]], ">u2"),
        1e9 + np.array([[0, 0.25, 0.75]]),
        np.array([[4_000_000_000, 4_000_000_001, 4_000_000_003]], np.uint32),
    ],
)
def test_scaling_keeps_a_faint_signal_in_any_dtype(pixels):
    assert np.allclose(normalize_range(pixels), [[0, 1 / 3, 1]])
