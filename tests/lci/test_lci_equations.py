"""The fast forms against the paper's equations written out literally, and against known shapes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage, spatial, stats
from skimage import measure

from faintspot.core.errors import UsageError
from faintspot.methods.lci import features
from faintspot.methods.lci.convergence import BAND_WIDTH, RAY_COUNT, TIE_TOLERANCE, arf, drf, sbf
from faintspot.methods.lci.feature_maps import FeatureMaps, compute_gradient_weight
from faintspot.methods.lci.intensity_features import (
    compute_core_statistics,
    compute_intensity_features,
)
from faintspot.methods.lci.regions import GROWTH_LEVELS, find_nested_regions, measure_regions
from faintspot.methods.lci.roi_mosaic import RoiMosaic
from faintspot.methods.lci.zones import FAR, HALO, NEAR, TARGET, Zones

Y, X = np.mgrid[:64, :64]
ANGLES = 2 * np.pi * np.arange(RAY_COUNT) / RAY_COUNT
CONNECTIVITY = np.ones((3, 3))


def create_texture(seed):
    return ndimage.gaussian_filter(np.random.default_rng(seed).random(X.shape), 1.2).astype("f4")


def create_mosaic(mask):
    maps = FeatureMaps(mask.astype(np.float32))
    regions = find_nested_regions(mask.astype(np.uint8), 1, mask.size)
    return RoiMosaic(measure_regions(regions, maps.image, maps.gradients), mask.shape)


def test_gradient_weighting_is_the_24_convolutions_of_equations_1_to_4():
    image = create_texture(0)

    def response(sigma, theta):
        y, x = np.mgrid[-3 * sigma : 3 * sigma + 1, -3 * sigma : 3 * sigma + 1]
        along = x * np.cos(theta) + y * np.sin(theta)
        kernel = -np.exp(-(x**2 + y**2) / (2 * sigma**2)) / sigma**2 * along
        return ndimage.convolve(image.astype(float), kernel / (kernel * along).sum(), mode="mirror")

    magnitudes = np.array([
        np.hypot(response(sigma, theta), response(sigma, theta + np.pi / 2))
        for sigma in (1, 2, 3)
        for theta in (0, np.pi / 6, np.pi / 3, np.pi / 2)
    ])  # fmt: skip
    normalised = magnitudes / magnitudes.max()
    summed = ((1 - normalised**2) / (1 + normalised**2)).sum(axis=0)
    np.testing.assert_allclose(compute_gradient_weight(image), 1 - summed / 12, atol=1e-4)


def compute_reference_bands(image, x, y, radius):
    """Eq. 6 by angles, and the inner sum of Eqs. 7, 9 and 16, by ray and radius from 1."""
    steps = np.arange(1, radius + BAND_WIDTH)
    coordinates = [y + np.outer(np.sin(ANGLES), steps), x + np.outer(np.cos(ANGLES), steps)]
    dy, dx = (
        ndimage.map_coordinates(ndimage.sobel(image.astype(float), axis), coordinates, order=1)
        for axis in (0, 1)
    )
    index = np.cos(ANGLES[:, None] - np.arctan2(-dy, -dx))
    return np.array([index[:, r : r + BAND_WIDTH].mean(axis=1) for r in range(radius)]).T


@pytest.mark.parametrize("seed", range(4))
def test_arf_and_sbf_follow_equations_7_to_11(seed):
    image, (x, y) = create_texture(seed), np.random.default_rng(seed).uniform(20, 40, 2)
    bands = compute_reference_bands(image, x, y, 7)
    rings = bands.mean(axis=0)
    np.testing.assert_allclose(
        arf(image, x, y, 7), [[rings.max()], [rings.argmax() + 1]], atol=TIE_TOLERANCE
    )
    response, radius = sbf(image, x, y, 7)
    assert response == pytest.approx(bands.max(axis=1).mean(), abs=TIE_TOLERANCE)
    assert radius == pytest.approx(bands.argmax(axis=1).mean() + 1, abs=0.1)


@pytest.mark.parametrize("opening", [0, 1.0], ids=["ring", "ring with a gap"])
def test_drf_follows_equations_12_to_18(opening):
    image, distance = create_texture(5), np.hypot((X - 30.2) / 1.4, Y - 33.3)
    region = (distance > 5) & (distance < 7.5) & (np.abs(np.arctan2(Y - 33, X - 30)) >= opening)
    search = ndimage.binary_dilation(region, CONNECTIVITY)
    y, x = ndimage.center_of_mass(search)
    lines = [
        [m for m in range(1, 16) if search[round(y + m * np.sin(a)), round(x + m * np.cos(a))]]
        for a in ANGLES
    ]
    assert all(lines) == (opening == 0)
    while not all(lines):
        lines = [line or lines[i - 1] for i, line in enumerate(lines)]
    bands = compute_reference_bands(image, x, y, 15)
    allowed = [bands[i, line[0] - 1 : line[-1]] for i, line in enumerate(lines)]
    response, radius = drf(image, region)
    assert response == pytest.approx(np.mean([band.max() for band in allowed]), abs=TIE_TOLERANCE)
    radii = [line[0] + band.argmax() for line, band in zip(lines, allowed, strict=True)]
    assert radius == pytest.approx(np.mean(radii), abs=0.1)


def test_filter_responses_on_analytic_shapes():
    distance = np.hypot(X - 32, Y - 32)
    blob, region = np.exp(-(distance**2) / 18), distance < 5
    for image, expected in ((blob, 1), (7000 + 1e-3 * blob, 1), (-blob, -1), (0 * blob, 0)):
        for result in (arf(image, 32, 32), sbf(image, 32, 32), drf(image, region)):
            assert result.response == pytest.approx(expected, abs=0.01)
    assert arf(X + 2 * Y, 32, 32).response == pytest.approx(0, abs=1e-4)
    disc = 1 / (1 + np.exp(6 * (distance - 9)))
    assert 7 <= arf(disc, 32, 32, radius=14).radius[0] <= 9
    # The edge of a wide, flat target is beyond the fixed filters, and inside the deformable one.
    assert arf(disc, 32, 32, radius=3).response < 0.1 < 0.95 < drf(disc, distance < 9).response


def test_filters_accept_outside_points_and_reject_invalid_input():
    assert arf(create_texture(0), [0, 63, -500, 1e18], 10).response[2:].tolist() == [0, 0]
    for call in (
        lambda: arf(create_texture(0), np.nan, 3),
        lambda: sbf(create_texture(0), 3, 3, radius=0),
        lambda: drf(create_texture(0), X < 0),
        lambda: drf(create_texture(0), np.ones((3, 3), bool)),
    ):
        with pytest.raises(UsageError):
            call()


@given(
    arrays(
        np.uint8,
        st.tuples(st.integers(1, 12), st.integers(1, 12)),
        elements=st.integers(0, 5),
        fill=st.nothing(),
    )
)
def test_one_pass_finds_the_components_of_every_level(levels):
    expected = {}
    for level in range(1, 6):
        labels, count = ndimage.label(levels >= level, CONNECTIVITY)
        lower = ndimage.label(levels >= max(level - GROWTH_LEVELS, 1), CONNECTIVITY)[0]
        for k in range(1, count + 1):
            grown = np.sum(lower == lower[labels == k][0])
            expected[frozenset(np.flatnonzero(labels == k))] = (level, grown)
    regions = find_nested_regions(levels, 2, 40)
    result = {
        frozenset(regions.pixels[r["start"] :][: r["area"]]): (r["level"], r["grown_area"])
        for r in regions.table
    }
    assert len(result) == len(regions)
    assert result == {pixels: rest for pixels, rest in expected.items() if 2 <= len(pixels) <= 40}


def test_geometry_agrees_with_scikit_image_and_scipy():
    mask = create_texture(1) > 0.56
    mosaic = create_mosaic(mask)
    result, labels = features.compute_geometry_features(mosaic), measure.label(mask)
    shapes = measure.regionprops(labels)
    assert len(shapes) == len(mosaic.regions) > 20
    for k, peak in enumerate(mosaic.regions.table["peak"]):
        shape = shapes[labels.flat[peak] - 1]
        corners = (shape.coords[:, None] + [[0, 0], [0, 1], [1, 0], [1, 1]]).reshape(-1, 2)
        closed = ndimage.binary_closing(np.pad(shape.image, 5), np.ones((5, 5)))
        perimeter = measure.perimeter_crofton(ndimage.binary_fill_holes(closed))
        assert [result[name][k] for name in result] == pytest.approx(
            [
                shape.extent,
                shape.area / perimeter**2,
                shape.area / spatial.ConvexHull(corners).volume,
                shape.eccentricity,
            ],
            abs=2e-3,
        )


def test_geometry_of_a_disc():
    result = features.compute_geometry_features(create_mosaic(np.hypot(X - 32, Y - 32) < 20))
    assert np.ravel(list(result.values())) == pytest.approx(
        [np.pi / 4, 1 / (4 * np.pi), 1, 0], rel=0.05, abs=1e-3
    )


def test_intensity_is_measured_on_the_core_of_the_filled_region():
    levels = np.random.default_rng(0).binomial(20, 0.1, X.shape) + 100
    ring_mask = np.zeros(X.shape, bool)
    ring_mask[20:33, 20:35] = True
    ring_mask[22:31, 22:33] = False
    core = levels[21:32, 21:34].ravel()
    fractions = np.bincount(core) / core.size
    result = compute_core_statistics(
        FeatureMaps((levels / 255).astype(np.float32)), create_mosaic(ring_mask)
    )
    expected = {
        "grey_mean": core.mean() / 255,
        "grey_deviation": core.std() / 255,
        "skewness": stats.skew(core),
        "entropy": stats.entropy(fractions, base=2),
        "uniformity": np.sum(fractions**2),
    }
    assert {name: result[name][0] for name in expected} == pytest.approx(expected, rel=0.02)


def test_intensity_features_match_their_definitions():
    maps, mask = FeatureMaps(create_texture(3)), (np.abs(X - 30) <= 2) & (np.abs(Y - 30) <= 3)
    distance = ndimage.distance_transform_cdt(~mask)
    window, far_ring = distance <= 8, (distance >= 4) & (distance <= 8)
    top_hat = ndimage.white_tophat(maps.image, 13)
    values, laplacian = top_hat[window], -ndimage.laplace(maps.image) / 4
    power, near_ring = laplacian**2, (distance >= 2) & (distance <= 3)
    rise = maps.image[mask].max() - maps.image[near_ring].mean()
    expected = {
        "mean": maps.image[mask].mean(),
        "skewness": stats.moment(values, 3) / (values.std() + maps.noise_sigma / 100) ** 3,
        "entropy": stats.entropy(maps.fourth_difference[window] ** 2, base=2)
        - np.log2(len(values)),
        "deviation": top_hat[mask].std() / (top_hat.max() + maps.noise_sigma),
        "contrast": -laplacian[distance <= 1].min() / (rise + maps.noise_sigma),
        "energy": power[mask].mean() / (power[far_ring].mean() + maps.noise_sigma**2 / 16),
    }
    result = compute_intensity_features(maps, create_mosaic(mask))
    assert {name: result[name][0] for name in expected} == pytest.approx(expected, rel=1e-3)


def test_zones_are_rings_around_the_region_clipped_to_the_frame():
    image, mask = create_texture(2), (np.abs(X - 4) <= 2) & (np.abs(Y - 30) <= 3)
    distance = ndimage.distance_transform_cdt(~mask)
    statistics = Zones.from_mosaic(create_mosaic(mask)).compute_statistics(image)
    for zone, (near, far) in {TARGET: (0, 0), HALO: (1, 1), NEAR: (2, 3), FAR: (4, 8)}.items():
        ring = image[(distance >= near) & (distance <= far)]
        result = [column[zone, 0] for column in statistics[:4]]
        assert result == pytest.approx([ring.mean(), ring.std(), ring.max(), ring.min()], rel=1e-4)


def test_sector_index_increases_with_angle():
    angle = (np.arctan2(Y - 32, X - 32) - np.pi / 8) % (2 * np.pi)
    mosaic = create_mosaic(np.hypot(X - 32, Y - 32) < 3)
    sectors = (
        Zones.from_mosaic(mosaic)
        .compute_statistics((angle // (np.pi / 4)).astype(np.float32))
        .sector_means
    )
    assert sectors[FAR, :, 0] == pytest.approx(np.arange(8))


def test_holes_are_filled_in_a_mosaic_of_over_65535_rows():
    ring = np.pad(np.pad(np.zeros((7, 7), bool), 1, constant_values=True), 2)
    mosaic = create_mosaic(np.tile(ring, (52, 52)))
    assert mosaic.row_bounds[-1] > 2**16
    assert set(mosaic.sum_windows(mosaic.filled_layer)) == {81}
