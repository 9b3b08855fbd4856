import cv2
import numpy as np
import pytest

from faintspot.methods.motion.registration import estimate_poses
from video.scenes import make_line, render_clip


def get_corner_errors(poses, expected, shape):
    corners = np.array([[0, 0, 1], [shape[1], shape[0], 1]]).T
    return np.abs((poses[:, :2] - expected) @ corners).max(axis=(1, 2))


@pytest.mark.parametrize(
    ("roll", "zoom", "pan"), [(0, 1, 0.37), (0, 1, 14), (0.3, 1, 0), (0, 1.005, 1), (2, 0.98, 3)]
)
def test_roll_zoom_and_pan_are_recovered_despite_text_and_gain_change(roll, zoom, pan):
    scene = render_clip(length=1, shape=(400, 400), clutter=30)[0].astype(np.float32)
    frames, matrices = [], []
    for index in range(5):
        matrix = cv2.getRotationMatrix2D((200, 200), roll * index, zoom**index)
        matrix[:, 2] -= 90 + pan * index, 120
        frame = cv2.warpAffine(scene, matrix, (224, 160), flags=cv2.INTER_LANCZOS4)
        text = np.zeros(frame.shape, np.uint8)
        for row in (20, 45, 150):
            cv2.putText(text, "2026-06-01 21:30", (5, row), 0, 0.6, 255)
        frames.append(np.where(text, 23_000, frame) * (1 + 0.4 * (index > 2)))
        matrices.append(np.vstack([matrix, [0, 0, 1]]))
    expected = (matrices @ np.linalg.inv(matrices[0]))[:, :2]
    assert get_corner_errors(estimate_poses(frames), expected, (160, 224)).max() < 0.15


@pytest.mark.parametrize("snr", [6, 60])
@pytest.mark.parametrize("clutter", [0, 3])
def test_flock_with_one_heading_does_not_capture_registration(snr, clutter):
    starts = np.random.default_rng(0).uniform(0, 1, (50, 2)) * (224, 160)
    frames = render_clip([make_line(s, (2, 1), 4) for s in starts], snr, 4, (160, 224), clutter)
    assert get_corner_errors(estimate_poses(frames), np.eye(2, 3), (160, 224)).max() < 0.6
