import os
import pickle
import signal

import numpy as np
import pytest

import faintspot as fs
from faintspot.api.tracking import Tracker
from video.scenes import count_track_rows, get_tracked_fraction, make_line, render_clip

PATH = make_line((15, 20), (2, 1), 40)
MAX_DELAY = 20


@pytest.fixture(scope="module", params=["motion", "top-hat"])
def method(request):
    return Tracker(request.param).detector


def push_frames(tracker, frames, times):
    tables = [rows for f, t in zip(frames, times, strict=True) for rows in tracker.update(f, t)]
    return tables + tracker.flush()


def test_pushed_frames_give_the_rows_of_track_with_their_times(method):
    frames, tracker = render_clip([PATH], 40, 25), Tracker(method)
    tracker.warm_up((32, 48))
    tables = push_frames(tracker, frames, np.arange(25) / 10)
    assert [(rows.frame, rows.time) for rows in tables] == [(i, i / 10) for i in range(25)]
    assert [rows.x.tolist() for rows in tables] == [r.x.tolist() for r in fs.track(frames, method)]
    assert [rows.extras["seen"].tolist() for rows in tables] == [[1]] * 25


def test_track_start_and_end_are_reported_once_and_promptly(method):
    tracker, events = Tracker(method), []
    for index, frame in enumerate(render_clip([PATH[:10], PATH[::-1].repeat(2, 0) + 20], 40, 48)):
        tracker.update(frame)
        events += [("start", i, index) for i in tracker.started]
        events += [("end", i, index) for i in tracker.ended]
    assert sorted(event for event, _, _ in events) == ["end", "start", "start"]
    assert events[-1][2] <= 10 + 12 + MAX_DELAY + 1
    tracker.flush()
    assert tracker.ended == (3 - events[-1][1],)


def test_motion_is_predicted_by_elapsed_time(method):
    paths = [make_line((start, 40), (4, 0), 24) for start in (5, 21)]
    kept = [*range(10), *range(14, 24)]  # The first target arrives where the second one was due.
    frames = np.array(render_clip(paths, 40, 24))[kept]
    tables = push_frames(Tracker(method), frames, np.divide(kept, 25))
    assert [get_tracked_fraction(tables, path[kept]) for path in paths] == [1, 1]


@pytest.mark.parametrize("jump", [60, -60])
def test_jump_in_time_starts_new_tracks(method, jump):
    times = 100 + np.arange(30) / 25 + jump * (np.arange(30) >= 15)
    tables = push_frames(Tracker(method), render_clip([PATH], 40, 30), times)
    assert [rows.track.tolist() for rows in tables] == [[1]] * 15 + [[2]] * 15


def test_time_lapse_is_one_sequence(method):
    tables = push_frames(Tracker(method), render_clip([PATH], 40, 12), 10.0 * np.arange(12))
    assert count_track_rows(tables) == [12]


def test_change_of_shape_starts_new_tracks(method):
    frames = render_clip([PATH], 40, 24)
    tables = list(fs.track(frames[:12] + [frame[:80] for frame in frames[12:]], method))
    assert count_track_rows(tables) == [12, 12]


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_buffered_frames_are_yielded_before_an_exception(error):
    def read_frames():
        yield from render_clip([PATH], length=15)
        raise error

    tables = []
    with pytest.raises(error):
        for rows in fs.track(read_frames()):
            tables.append(rows)
    assert count_track_rows(tables) == [15]


class BrightestPixelDetector:
    name, threshold, interrupted_frame = "brightest", 0.5, None

    def evidence(self, frame):
        if frame.index == self.interrupted_frame:
            os.kill(os.getpid(), signal.SIGINT)
        y, x = np.unravel_index([frame.pixels.argmax()], frame.shape)
        masks = [np.ones((1, 1), bool)]
        return fs.Detections.of(frame.shape, masks, x=x, y=y, left=x, top=y, score=[1])

    __call__ = evidence


@pytest.mark.skipif(os.name == "nt", reason="os.kill cannot send SIGINT on Windows")
def test_interrupt_within_a_frame_is_deferred_until_its_rows_are_yielded(request):
    # A shell starts a background job with SIGINT ignored.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))
    detector, tables = BrightestPixelDetector(), []
    detector.interrupted_frame = 5
    with pytest.raises(KeyboardInterrupt):
        for rows in fs.track(render_clip([PATH], length=10), detector):
            tables.append(rows)
    assert count_track_rows(tables) == [6]


def test_single_frame_rows_are_linked_unchanged_across_a_freeze():
    frames = render_clip([make_line((10, 20), (3, 0), 35)], snr=40, length=35)
    frames[10:28] = [frames[9]] * 18
    tables, detector = list(fs.track(frames, "top-hat")), fs.load("top-hat")
    assert count_track_rows(tables) == [35]
    assert [rows.x.tolist() for rows in tables] == [detector(f).x.tolist() for f in frames]


def test_reused_frame_buffer_is_copied():
    def read_frames(buffer):
        for frame in render_clip([PATH], length=10):
            buffer[:] = frame
            yield buffer

    results = Tracker()(read_frames(np.empty((96, 128), np.uint16)))
    assert np.array_equal([frame.pixels for frame, _ in results], render_clip([PATH], length=10))


def test_unpickled_sweep_equals_separate_runs():
    frames = render_clip([PATH, PATH[:12] + 30], 3, length=25, clutter=10)
    swept = list(pickle.loads(pickle.dumps(Tracker())).sweep(frames, [0.02, 0.999]))
    for index, threshold in enumerate([0.02, 0.999]):
        expected = [rows.track.tolist() for rows in fs.track(frames, threshold=threshold)]
        assert [tables[index].track.tolist() for _, tables in swept] == expected
    assert sum(len(tables[0]) - len(tables[1]) for _, tables in swept) > 0


@pytest.mark.parametrize("limits", [{"max_speed": 0}, {"max_speed": np.nan}, {"max_gap": -1}])
def test_invalid_limit_is_named(limits):
    with pytest.raises(fs.UsageError, match=next(iter(limits))):
        Tracker("top-hat", **limits)


def test_oversized_frame_is_refused():
    with pytest.raises(fs.FaintspotError, match="9000 x 9000, but motion takes at most"):
        Tracker().update(np.zeros((9000, 9000), np.uint8))
