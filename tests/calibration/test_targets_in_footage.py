import numpy as np
import pytest

import faintspot as fs

from .footage import add_target, make_noise_frames

SHAPE = (48, 64)


@pytest.mark.parametrize("method", ["cascade", "top-hat"])
def test_frames_with_targets_are_left_out_and_listed(method):
    footage, indices = make_noise_frames(0, 100, SHAPE), [7, 40, 41, 90]
    expected = fs.calibrate(np.delete(footage, indices, axis=0), 0.025, method)
    for index in indices:
        add_target(footage[index], 10 + index // 3, 20)
    result = fs.calibrate(footage, 0.025, method)
    assert result.threshold == expected.threshold
    assert (result.rate.frames, result.excluded_frame_count) == (96, 4)
    positions = [(target.frame, target.x, target.y) for target in result.likely_targets]
    assert np.allclose(positions, [(index, 10 + index // 3, 20) for index in indices], atol=0.5)
    assert fs.calibrate(footage, 0.025, method, assume_empty=True).threshold > result.threshold


@pytest.mark.parametrize("method", ["cascade", "top-hat", "motion"])
def test_footage_full_of_targets_is_refused(method):
    footage = make_noise_frames(0, 30, SHAPE)
    for index, pixels in enumerate(footage):
        add_target(pixels, 10 + 1.5 * index, 20)
    with pytest.raises(fs.FaintspotError, match="of 30 frames hold likely targets") as raised:
        fs.calibrate(footage, 0.1, method)
    assert all(abs(target.y - 20) < 1 for target in raised.value.likely_targets)


def test_ignored_object_is_no_likely_target():
    footage, ignore = make_noise_frames(0, 30, SHAPE), np.zeros(SHAPE, bool)
    ignore[:16, :16] = True
    footage += add_target(np.zeros(SHAPE), 8, 8)
    assert not fs.calibrate(footage, 0.1, "top-hat", ignore=ignore).likely_targets


def subtract_offset(image):
    return image - np.median(image)


def test_threshold_that_loses_almost_every_target_is_refused():
    footage = make_noise_frames(0, 30, SHAPE)
    footage[:, 30:, :20] += 500  # A large warm region, which is no small target.
    options = {"method": subtract_offset, "rule": "absolute", "threshold": 0.01}
    with pytest.raises(fs.FaintspotError, match="lose almost all sensitivity"):
        fs.calibrate(footage, 0.1, **options)
    assert fs.calibrate(footage, 0.1, assume_empty=True, **options).threshold > 0.9


@pytest.mark.parametrize("polarity", ["bright", "dark"])
def test_sensitivity_follows_the_threshold(polarity):
    footage = make_noise_frames(0, 30, (96, 96))
    options = {"method": subtract_offset, "threshold": 14, "polarity": polarity}
    sensitivity = fs.calibrate(footage, 0.1, **options).sensitivity
    before, after = (
        dict(zip(sensitivity.snr, np.divide(hits, sensitivity.targets), strict=True))
        for hits in (sensitivity.hits_before, sensitivity.hits_after)
    )
    # The new threshold is about 4.2 times the noise.
    assert after[2] < 0.3 and after[8] == 1
    assert before[8] == 0 and before[128] == 1


def test_public_frames_with_targets_are_refused(data):
    paths = sorted((data / "NUDT-SIRST" / "images").iterdir())[:30]
    with pytest.raises(fs.FaintspotError, match="hold likely targets"):
        fs.calibrate(paths, 0.1)
