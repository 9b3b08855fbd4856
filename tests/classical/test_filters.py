"""The filters and local-contrast measures against their equations, one pixel at a time."""

import numpy as np
import pytest
from scipy import ndimage

from faintspot.methods.classical.lcm import compute_lcm
from faintspot.methods.classical.max_median import compute_max_median
from faintspot.methods.classical.mpcm import compute_mpcm
from faintspot.methods.classical.tllcm import compute_tllcm
from faintspot.methods.classical.top_hat import compute_top_hat
from faintspot.methods.classical.wslcm import compute_wslcm

MARGIN = 20
NEIGHBOUR_OFFSETS = [(-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1)]


@pytest.fixture(
    params=[(17, 23), (4, 6)], ids=["larger than the window", "smaller than the window"]
)
def image(request):
    image = np.random.default_rng(0).random(request.param, np.float32) * 0.3
    image[1:4, 2:5] += 0.4
    image[2, 3] = 1
    return image


def evaluate_per_pixel(image, equation, sizes):
    """Return the maximum of `equation` over `sizes`. cell(i, j) is i cells down and j right."""
    padded = np.pad(image.astype(float), MARGIN, "edge")

    def evaluate_at(y, x, size):
        def cell(i=0, j=0, cell_size=size):
            top, left = (
                MARGIN + y + i * size - cell_size // 2,
                MARGIN + x + j * size - cell_size // 2,
            )
            return padded[top : top + cell_size, left : left + cell_size]

        return equation(cell)

    maxima = [max(evaluate_at(y, x, size) for size in sizes) for y, x in np.ndindex(image.shape)]
    return np.reshape(maxima, image.shape)


def assert_close(actual, expected):
    assert expected.max() > 0
    np.testing.assert_allclose(actual, expected, atol=2e-4 * expected.max())


def compute_brightest_mean(cell, count):
    return np.sort(cell, axis=None)[-count:].mean()


def compute_tri_layer_contrast(cell, count):
    core = (cell(cell_size=3) * np.outer([1, 2, 1], [1, 2, 1]) / 16).sum()
    return max(
        0,
        min(
            core / compute_brightest_mean(cell(*offset), count) * core - core
            for offset in NEIGHBOUR_OFFSETS
        ),
    )


def test_top_hat(image):
    disc = np.ones((5, 5), bool)
    disc[[0, 0, 0, 0, 4, 4, 4, 4], [0, 1, 3, 4, 0, 1, 3, 4]] = False
    eroded = ndimage.minimum_filter(image, footprint=disc, mode="constant", cval=np.inf)
    opened = ndimage.maximum_filter(eroded, footprint=disc, mode="constant", cval=-np.inf)
    assert_close(compute_top_hat(image, 5), image - opened)


@pytest.mark.parametrize("size", [5, 9])
def test_max_median(image, size):
    def equation(cell):
        window, middle = cell(), size // 2
        lines = window[middle], window[:, middle], window.diagonal(), window[::-1].diagonal()
        return window[middle, middle] - max(map(np.median, lines))

    assert_close(compute_max_median(image, size), evaluate_per_pixel(image, equation, [size]))


def test_lcm(image):
    def equation(cell):
        return min(cell().max() ** 2 / cell(*offset).mean() for offset in NEIGHBOUR_OFFSETS)

    assert_close(compute_lcm(image), evaluate_per_pixel(image * 255 + 1, equation, [3, 5, 7, 9]))


def test_mpcm(image):
    def equation(cell):
        centre = cell().mean()
        return max(
            0,
            min(
                (centre - cell(i, j).mean()) * (centre - cell(-i, -j).mean())
                for i, j in NEIGHBOUR_OFFSETS
            ),
        )

    assert_close(compute_mpcm(image), evaluate_per_pixel(image, equation, [3, 5, 7]))


@pytest.mark.parametrize(("sizes", "count"), [((5, 7, 9), 9), ((7, 3), 4)])
def test_tllcm(image, sizes, count):
    expected = evaluate_per_pixel(
        image * 255 + 1, lambda cell: compute_tri_layer_contrast(cell, count), sizes
    )
    assert_close(compute_tllcm(image, sizes, count), expected)


def test_wslcm(image):
    def equation(cell):
        centre, *neighbours = (
            compute_brightest_mean(cell(*offset), 9) - cell(*offset).mean()
            for offset in [(0, 0), *NEIGHBOUR_OFFSETS]
        )
        weight = centre * max(centre - max(neighbours), 0) / max(np.std(neighbours, ddof=1), 5)
        return weight * compute_tri_layer_contrast(cell, 9)

    assert_close(compute_wslcm(image), evaluate_per_pixel(image * 255 + 1, equation, [5, 7, 9, 11]))
