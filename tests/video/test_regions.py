"""`motion` skips the parts of a frame in which nothing changed, and loses no target by that."""

import av
import numpy as np
import pytest
from scipy.ndimage import binary_dilation

import faintspot as fs
from faintspot.methods.motion import camera_motion
from faintspot.methods.motion.crops import cover_cells, partition_cells
from faintspot.methods.motion.frame_window import FrameWindow
from faintspot.methods.motion.network import HeatmapNetwork
from faintspot.methods.motion.regions import STILL_SCAN_PERIOD, RegionSelector
from faintspot.ops.no_data import preprocess_pixels
from faintspot.ops.runtime import Runtime
from faintspot.ops.similarity import IDENTITY
from video.scenes import NOISE, get_tracked_fraction, make_line, render_clip, render_gaussian

SHAPE, LENGTH = (270, 350), 64
OFFSETS = (0, -2, 2, -5, 5, -12, 8, -12)
OUTSIDE = -100


@pytest.fixture(scope="module")
def tracker():
    return fs.Tracker()


@pytest.fixture(scope="module")
def sky():
    noise = np.random.default_rng(0).standard_normal((LENGTH, *SHAPE), np.float32)
    return noise + np.linspace(0, 15, SHAPE[0], dtype=np.float32)[:, None]


@pytest.fixture
def network_areas(monkeypatch):
    """The fraction of `SHAPE` that each run of the network covers."""
    areas, compute_logits = [], HeatmapNetwork.compute_logits

    def record_area(network, channels, *arguments):
        areas.append(channels[..., 0].size / np.prod(SHAPE))
        return compute_logits(network, channels, *arguments)

    monkeypatch.setattr(HeatmapNetwork, "compute_logits", record_area)
    return areas


def add_target(frames, path, peaks):
    peaks = np.broadcast_to(peaks, len(path))
    return frames + [k * render_gaussian(SHAPE, *xy) for xy, k in zip(path, peaks, strict=True)]


def encode_frames(frames, encoding, directory):
    if encoding == "16-bit":
        return list(np.rint(7000 + NOISE * frames).astype(np.uint16))
    images = np.rint(100 + 2 * frames).astype(np.uint8)
    if encoding == "8-bit":
        return list(images)
    with av.open(str(directory / "clip.mp4"), "w") as video:
        stream = video.add_stream("h264", 25, {"crf": "20", "preset": "veryfast", "threads": "1"})
        stream.codec_context.height, stream.codec_context.width = SHAPE
        for image in images:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray")))
        video.mux(stream.encode())
    return directory / "clip.mp4"


def create_window():
    return FrameWindow(lambda frame: preprocess_pixels(frame.pixels), OFFSETS)


@pytest.mark.parametrize("encoding", ["16-bit", "8-bit", "H.264"])
def test_empty_sky_needs_little_inference_and_registration(
    tracker, sky, encoding, network_areas, monkeypatch, tmp_path
):
    calls, estimate = [], camera_motion.estimate_camera_motion
    monkeypatch.setattr(
        camera_motion, "estimate_camera_motion", lambda *pair: calls.append(1) or estimate(*pair)
    )
    assert not any(map(len, fs.track(encode_frames(sky, encoding, tmp_path), tracker)))
    assert sum(network_areas) < 0.2 * LENGTH
    assert len(calls) < 0.4 * LENGTH


@pytest.mark.parametrize(
    ("encoding", "start", "velocity", "peak", "first_index"),
    [
        pytest.param("16-bit", (-40, 60), (2, 0.5), 3, 22, id="entering at 3 sigma"),
        pytest.param("8-bit", (-600, 200), (20, 0), 8, 31, id="fast"),
        pytest.param("16-bit", (320, 240), (0, 0), 8, 0, id="hovering"),
        pytest.param("16-bit", (60, 100), (0, 0), 20, 0, id="hovering and bright"),
        pytest.param("8-bit", (200, 100), (0.1, 0), -10, 27, id="dark and appearing"),
        pytest.param("H.264", (-60, 130), (3, -1), 12, 21, id="compressed"),
    ],
)
def test_regions_keep_the_rows_of_a_whole_frame_search(
    tracker, sky, encoding, start, velocity, peak, first_index, monkeypatch, tmp_path
):
    path = make_line(start, velocity, LENGTH).astype(float)
    path[:first_index] = OUTSIDE
    source = encode_frames(add_target(sky, path, peak), encoding, tmp_path)
    actual = get_tracked_fraction(fs.track(source, tracker), path)
    monkeypatch.setattr(RegionSelector, "select_still", lambda *_: None)
    monkeypatch.setattr(RegionSelector, "select_moving", lambda self, _: [self.whole_frame])
    expected = get_tracked_fraction(fs.track(source, tracker), path)
    assert expected > 0.2
    assert actual >= expected - 1.5 / LENGTH


def test_target_that_fades_in_without_moving_is_found(tracker, sky):
    path, frames = make_line((90, 200), (0, 0), 2 * LENGTH), np.concatenate([sky, sky[:, :, ::-1]])
    frames = add_target(frames, path, np.linspace(0, 12, 2 * LENGTH))
    tables = list(fs.track(encode_frames(frames, "16-bit", None), tracker))
    assert get_tracked_fraction(tables[-40:], path[-40:]) == 1


def test_hovering_target_keeps_its_rows_after_a_freeze(tracker, sky):
    path = make_line((320, 240), (0, 0), LENGTH + 18)
    frames = encode_frames(add_target(sky, path[:LENGTH], 20), "16-bit", None)
    frames[32:32] = [frames[31]] * 18
    assert get_tracked_fraction(fs.track(frames, tracker), path) == 1


def test_rows_depend_on_neither_thread_count_nor_first_frame(tracker, sky):
    path = make_line((-120, 60), (3, 0.5), LENGTH)
    images = encode_frames(add_target(sky, path, 10), "16-bit", None)
    frames = [fs.Frame(pixels, index=index) for index, pixels in enumerate(images)]
    serial, threaded, segment = (
        [(rows.frame, *rows.x, *rows.y, *rows.score) for rows in tables if len(rows)]
        for tables in (
            fs.track(frames, tracker),
            fs.track(frames, tracker.with_threads(2)),
            fs.track(frames[5:], tracker),
        )
    )
    assert len(serial) > 20
    assert threaded == serial
    assert np.array(segment) == pytest.approx(np.array(serial), abs=0.02)


@pytest.mark.parametrize("step", [1, 3, 40])
@pytest.mark.parametrize("shape", [(16, 16), (270, 350), (1080, 1920)])
def test_scan_covers_every_cell_in_one_period_despite_dropped_frames(shape, step):
    selector = RegionSelector(shape)
    covered = np.zeros_like(selector.whole_frame.searched)
    selector.advance(1000, IDENTITY)
    for index in range(1000 + step, 1000 + STILL_SCAN_PERIOD + step, step):
        selector.advance(index, IDENTITY)
        regions = selector.select_still([])
        for region in [selector.whole_frame] if regions is None else regions:
            rows, columns = (slice(s.start // 16, -(-s.stop // 16)) for s in region.window)
            covered[rows, columns] |= region.scanned
    assert covered.all()


@pytest.mark.parametrize("speed", [0.15, 0.6, 9])
def test_pan_that_starts_between_checks_is_registered_from_its_first_frame(speed):
    views = np.outer(np.arange(-27, 9).clip(0), (speed, 0))
    window = create_window()
    clip = render_clip(length=len(views), shape=(160, 192), clutter=30, views=views)
    frames = [window.append(fs.Frame(pixels)) for pixels in clip]
    shifts = [-frame.camera.apply(96 + 80j).real + 96 for frame in frames[1:]]
    assert shifts == pytest.approx(np.diff(views[:, 0]), abs=0.05)


def test_noise_on_faint_texture_is_not_taken_for_a_gain_change():
    clip, window = render_clip(length=30, shape=(160, 192), clutter=0.7), create_window()
    gains = [window.append(fs.Frame(pixels)).gain for pixels in clip]
    spans = np.ptp(clip, axis=(1, 2))
    assert gains[1:] == pytest.approx(spans[:-1] / spans[1:], rel=1e-3)


def test_crop_has_the_logits_of_the_whole_frame(tracker):
    network = HeatmapNetwork(tracker.model.weights["network.onnx"], Runtime())
    tile = np.random.default_rng(0).normal(128, 20, (1, 32, 32, 12)).astype(np.uint8)
    channels, shape = np.tile(tile, (1, 9, 9, 1)), (288, 288)
    whole = network.compute_logits(channels, np.s_[0:288, 0:288], shape)
    crop = network.compute_logits(channels[:, 96:192, 96:192], np.s_[96:192, 96:192], shape)
    assert np.abs(crop[16:32, 16:32] - whole[64:80, 64:80]).mean() < 0.3


@pytest.mark.parametrize("seed", range(6))
def test_crops_cover_each_cell_once_with_a_margin(seed):
    rng = np.random.default_rng(seed)
    searched, context = rng.random((2, 23, 31)) < 0.02 * (1 + seed)
    for regions in (cover_cells(searched, context), partition_cells(searched, context, context)):
        counts = np.zeros(searched.shape, int)
        for region in regions:
            cells = tuple(slice(s.start // 16, s.stop // 16) for s in region.window)
            counts[cells] += region.searched
            marked = np.zeros_like(searched)
            marked[cells] = region.searched
            surroundings = binary_dilation(marked, np.ones((3, 3)))
            assert surroundings[cells].sum() == surroundings.sum()
        assert np.array_equal(counts, searched)
