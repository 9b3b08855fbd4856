import cv2
import numpy as np
import pytest
from scoring import make_true_mask, write_array, write_dataset, write_predictions

import faintspot as fs
from faintspot.api.scored_methods import SavedMethod
from faintspot.datasets.predictions import open_predictions
from reading.scenes import save_video
from reading.test_layouts import save_sequences


def read_detections(dataset_path, directory):
    dataset = fs.open_dataset(dataset_path)
    method = SavedMethod(open_predictions(directory, dataset))
    return [item.detections for s in dataset.samples for item in method.analyse_sample(s)]


@pytest.fixture
def dataset(tmp_path):
    return fs.open_dataset(write_dataset(tmp_path / "set"))


def make_probabilities(index):
    """Return a smooth map that exceeds 0.5 exactly on the target."""
    mask = make_true_mask(index)
    return 0.6 * mask + 0.39 * cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 1)


@pytest.mark.parametrize(
    "pattern",
    [
        *("{}.png", "masks/{}.png", "masks/images/{}.tif", "{}_pixels0.bmp", "{}_Pred.png"),
        *("{}.png.png", "{}_mask.png", "pred/{}.png", "set/UNet/{}.npy", "UNet/SET/{}-pred.jpg"),
    ],
)
def test_predictions_are_matched_by_frame_name(pattern, dataset, tmp_path):
    result = fs.evaluate(write_predictions(tmp_path / "run", hit_count=3, pattern=pattern), dataset)
    assert (result.pd, result.iou) == (0.75, 0.75)


@pytest.mark.parametrize(
    ("prediction", "other"),
    [
        ("{}_Pred.png", "{}_GT.png"),
        ("{}_Pred.png", "{}.png"),
        ("{}_pred_mask.png", "{}_gt_mask.png"),
        ("{}.png", "{}_label.png"),
        ("{}.png", "gt/{}.png"),
        ("pred/{}.png", "masks/{}.png"),
        ("UNet/{}.png", "images/{}.png"),
    ],
)
def test_ground_truth_beside_predictions_is_never_scored(prediction, other, dataset, tmp_path):
    write_predictions(tmp_path / "run", pattern=other)
    write_predictions(tmp_path / "run", hit_count=0, pattern=prediction)
    assert fs.evaluate(tmp_path / "run", dataset).pd == 0
    (tmp_path / "run" / prediction.format("b")).unlink()
    with pytest.raises(fs.FileError, match="has no predicted mask"):
        fs.evaluate(tmp_path / "run", dataset)


@pytest.mark.parametrize(
    ("patterns", "message"),
    [
        (["{}_GT.png", "{}_UNet.png"], "ground truth"),
        (["{}.png", "{}_mask.png"], "could both be"),
        (["ACM/{}.png", "UNet/{}.png"], "several methods"),
    ],
)
def test_ambiguous_names_are_refused(patterns, message, dataset, tmp_path):
    for pattern in patterns:
        write_predictions(tmp_path / "run", pattern=pattern)
    with pytest.raises(fs.FaintspotError, match=message):
        fs.evaluate(tmp_path / "run", dataset)


def compute_logits(probabilities):
    return np.float32(20 * (probabilities - 0.5))


ENCODINGS = {
    "0/1 and 0/255": (None, lambda p, k: (".png", (p > 0.5) * np.uint8([1, 255][k % 2]))),
    "bool and 16 bits": (None, lambda p, k: (".npy", (p > 0.5) * [True, np.uint16(65535)][k % 2])),
    "0/1, 0/255 and anti-aliased": (
        None,
        lambda p, k: (".png", np.uint8((p > 0.5) * [1, 255][k % 2] if k < 3 else p * 255)),
    ),
    "8 bits and bool": (0.5, lambda p, k: (".npy", np.uint8(p * 255) if k else p > 0.5)),
    "instance indices": (None, lambda p, k: (".png", (p > 0.5) * np.uint8(k + 1))),
    "8 bits": (0.5, lambda p, k: (".png", np.uint8(p * 255))),
    "16 bits": (0.5, lambda p, k: (".png", np.uint16(p * 65535))),
    "float to 255": (0.5, lambda p, k: (".tif", np.float32(p * 255))),
    "float16 batch": (0.5, lambda p, k: (".npy", np.float16(p)[None, None])),
    "resize overshoot": (0.5, lambda p, k: (".npy", 1.2 * p - 0.1)),
    "float and 8 bits": (0.5, lambda p, k: (".npy", np.uint8(p * 255) if k else p)),
    "softmax": (0.5, lambda p, k: (".npy", np.stack([1 - p, p], axis=-1))),
    "logits, one large": (0, lambda p, k: (".npy", compute_logits(p) * (1 if k else 50))),
    "logits below 0.5": (0, lambda p, k: (".npy", compute_logits(p).clip(max=0.3))),
    "logits and masks": (0, lambda p, k: (".npy", compute_logits(p) if k else p > 0.5)),
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_each_encoding_gives_the_true_masks(name, dataset, tmp_path):
    threshold, encode = ENCODINGS[name]
    for index, stem in enumerate("abcd"):
        suffix, values = encode(make_probabilities(index), index)
        write_array(tmp_path / "run" / f"{stem}{suffix}", values)
    result = fs.evaluate(tmp_path / "run", dataset)
    assert (result.threshold, result.iou, result.pd) == (threshold, 1, 1)


def test_probabilities_have_curves_and_map_metrics(dataset, tmp_path):
    for index, stem in enumerate("abcd"):
        write_array(tmp_path / "run" / f"{stem}.npy", make_probabilities(index) / (1 + index % 2))
    result = fs.evaluate(tmp_path / "run", dataset, curves=True)
    assert (result.pd, result.roc.find_best_pd("fa", 0), result.pixel_auc) == (0.5, 1, 1)
    assert len(result.curve) > 20 and result.scr_gain > 1 and result.bsf > 1
    assert fs.evaluate(tmp_path / "run", dataset, threshold=0.3).pd == 1


def test_low_values_among_probability_maps_are_background(dataset, tmp_path):
    for index, value in enumerate([1, 200, 90, 255]):
        write_array(tmp_path / f"run/{'abcd'[index]}.png", make_true_mask(index) * np.uint8(value))
    assert list(map(len, read_detections(tmp_path / "set", tmp_path / "run"))) == [0, 1, 0, 1]


def test_scores_of_unknown_scale_need_a_threshold(dataset, tmp_path):
    for index, stem in enumerate("abcd"):
        write_array(tmp_path / "run" / f"{stem}.npy", 20 * make_probabilities(index))
    with pytest.raises(fs.UsageError, match="set the threshold"):
        fs.evaluate(tmp_path / "run", dataset)
    assert fs.evaluate(tmp_path / "run", dataset, threshold=10).iou == 1


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.zeros((128, 160)), "own size"),
        (np.full((64, 80), np.nan), "NaN"),
        (np.zeros((5, 64, 80)), "5 channels"),
        (np.zeros(7), "2-D or 3-D"),
        (np.array([{}]), r"b\.npy"),
    ],
)
def test_invalid_prediction_raises_file_error(values, message, dataset, tmp_path):
    write_predictions(tmp_path / "run", pattern="{}.npy")
    write_array(tmp_path / "run" / "b.npy", values)
    with pytest.raises(fs.FileError, match=message):
        fs.evaluate(tmp_path / "run", dataset)


def test_prediction_is_resized_only_like_its_true_mask(dataset, tmp_path):
    write_predictions(tmp_path / "run")
    for directory in ("set/masks", "run"):
        mask = make_true_mask(1).repeat(2, 0).repeat(2, 1) * np.uint8(255)
        write_array(tmp_path / directory / "b.png", mask)
    assert fs.evaluate(tmp_path / "run", dataset).iou == 1


@pytest.mark.parametrize(
    ("frames", "masks", "start"),
    [
        ("seq{seq}/{n}", "seq{seq}/{n}", 1),
        ("seq{seq}/{n}", "seq{seq}/{n}", 0),
        ("s{seq}/f_{n}", "s{seq}/f_{n}", 1),
        ("{seq}-{n}", "{seq}-{n}", 1),
        ("{count}", "images/{count}", 1),
    ],
)
def test_sequences_are_matched_by_frame_name_or_index(frames, masks, start, tmp_path):
    save_sequences(tmp_path / "set", frames, [1, 2])
    save_sequences(tmp_path / "run", masks, [1, 2], value=3, start=start)
    tables = read_detections(tmp_path / "set", tmp_path / "run")
    truths = [truth.targets for _, truth in fs.open_dataset(tmp_path / "set")]
    np.testing.assert_array_equal([(t.x, t.y) for t in tables], [(t.x, t.y) for t in truths])
    assert {table.label[0] for table in tables} == {"other"}


def test_missing_mask_is_not_taken_from_another_sequence(tmp_path):
    save_sequences(tmp_path / "set", "seq{seq}/{n}", [1, 2])
    (tmp_path / "set" / "masks" / "seq1" / "5.png").unlink()
    dataset = fs.open_dataset(tmp_path / "set")
    assert open_predictions(tmp_path / "set", dataset).files["seq1"][4] is None


@pytest.mark.parametrize("is_stack", [False, True])
def test_clip_has_numbered_masks_or_one_stack(tmp_path, is_stack):
    masks = [make_true_mask(index) * np.uint8(255) for index in range(5)]
    save_video(tmp_path / "set" / "clip.mkv", masks)
    for name, mask in [("clip.npy", masks)] if is_stack else enumerate(masks):
        write_array(tmp_path / "run" / (name if is_stack else f"clip/{name}.png"), mask)
    tables = read_detections(tmp_path / "set", tmp_path / "run")
    assert [table.x[0] for table in tables] == [*range(10, 40, 7)]


@pytest.mark.parametrize(("name", "pd"), [("suffix_pred", 0), ("logits_one_large", 1)])
def test_shared_prediction_files(data, name, pd):
    root = data / "odd-files" / "predictions"
    assert fs.evaluate(root / name, root / "dataset").pd == pd
