import cv2
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from faintspot import Frame
from faintspot.methods.motion.frame_window import FrameWindow
from faintspot.methods.motion.network_inputs import Workspace, compute_inputs
from faintspot.methods.motion.warping import subtract_warped_row
from faintspot.ops.no_data import preprocess_pixels
from video.scenes import make_line, render_clip

OFFSETS = (0, -2, 2, -5, 5, -12, 8, -12)


def test_fused_inputs_equal_those_of_training():
    torch = pytest.importorskip("torch")
    from faintspot.train.motion_network.network import BACKGROUND_SIZE, make_inputs

    views = make_line((0, 0), (0.7, -0.3), 21)
    frames = render_clip([make_line((20, 20), (3, 1), 21)], clutter=10, views=views)
    window = FrameWindow(lambda frame: preprocess_pixels(frame.pixels), OFFSETS)
    current = [window.append(Frame(pixels)) for pixels in frames][12]
    neighbours = window.get_neighbours(current)
    inputs = compute_inputs(current.image, current.detail, neighbours, Workspace())
    channels = inputs.channels[0].transpose(2, 0, 1)

    images = (np.float32(frames)[12 + np.array(OFFSETS)] - frames[12].min()) / np.ptp(frames[12])
    details = [image - cv2.blur(image, (BACKGROUND_SIZE, BACKGROUND_SIZE)) for image in images]
    for index, neighbour in enumerate(neighbours, 1):
        matrix, flags = neighbour.transform.to_matrix(), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        warped = cv2.warpAffine(details[index], matrix, (128, 96), None, flags, 0, np.nan)
        details[index] = np.where(np.isnan(warped), details[0], warped)
    stack = torch.from_numpy(np.stack([*details, images[0] - details[0]]))[None]
    expected = 128 + 127 * make_inputs(stack[:, :-1], stack[:, -1:])[0].numpy()
    assert np.mean(np.abs(channels - expected) > 0.6) < 0.002


@pytest.mark.parametrize("seed", range(8))
def test_warped_difference_equals_bilinear_interpolation(seed):
    rng = np.random.default_rng(seed)
    frame, other = rng.random((2, 30, 70), np.float32)
    scale = 1 + complex(*rng.normal(0, (0, 0.002, 0.05, 0.4)[seed % 4], 2))
    shift = complex(*rng.uniform(-12, 12, 2).round(0 if seed == 0 else 3))
    actual = np.full_like(frame, np.nan)
    for y, row in enumerate(frame):
        subtract_warped_row(row, y, other, scale, shift, np.float32(0.5), actual[y])
    points = scale * (np.arange(70) + 1j * np.arange(30)[:, None]) + shift
    warped = map_coordinates(other, [points.imag, points.real], order=1, cval=np.nan)
    assert actual == pytest.approx(np.nan_to_num(frame - 0.5 * warped), abs=1e-4)
