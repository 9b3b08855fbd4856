"""Each decomposition against its algorithm written out, with full SVDs in double precision."""

from itertools import product

import numpy as np
import pytest
from scipy import ndimage

import faintspot as fs

PATCH_SIZE, STEP, SHAPE = 12, 6, (48, 60)
WINDOWS = [
    np.s_[y : y + PATCH_SIZE, x : x + PATCH_SIZE]
    for x, y in product(range(0, 49, 6), range(0, 37, 6))
]
norm = np.linalg.norm


@pytest.fixture(scope="module")
def image():
    y, x = np.indices(SHAPE)
    scene = 0.3 * np.sin(x / 17) * np.cos(y / 13) + 0.2 * (y > 35)
    scene += 0.6 * np.exp(-((x - 22) ** 2 + (y - 17) ** 2) / 2.5)
    scene += np.random.default_rng(0).normal(0, 0.004, SHAPE)
    return (scene - scene.min()) / np.ptp(scene)


def build_tensor(image):
    return np.dstack([image[window] for window in WINDOWS])


def build_matrix(image):
    return build_tensor(image).reshape(PATCH_SIZE**2, -1)


def merge_patches(patches, reduce=np.nanmean):
    layers = np.full((len(WINDOWS), *SHAPE), np.nan)
    for k, window in enumerate(WINDOWS):
        layers[k][window] = patches.reshape(PATCH_SIZE, PATCH_SIZE, -1)[..., k]
    return reduce(layers, axis=0)


def soft_threshold(x, threshold):
    return np.sign(x) * np.maximum(np.abs(x) - threshold, 0)


def map_singular_values(x, function):
    u, s, vh = np.linalg.svd(x, full_matrices=False)
    return u * function(s) @ vh


def threshold_singular_values(x, threshold, unpenalized_count=0):
    return map_singular_values(
        x, lambda s: np.r_[s[:unpenalized_count], soft_threshold(s[unpenalized_count:], threshold)]
    )


def threshold_unfolding(x, axis, threshold):
    transposed = np.moveaxis(x, axis, 0)
    return np.moveaxis(
        threshold_singular_values(transposed.reshape(len(transposed), -1), threshold).reshape(
            transposed.shape
        ),
        0,
        axis,
    )


def map_fourier_slices(function, *tensors):
    slices = zip(*(np.fft.fft(item).transpose(2, 0, 1) for item in tensors), strict=True)
    return np.fft.ifft(np.dstack([function(*item) for item in slices])).real


def normalize_range(x):
    return (x - x.min()) / np.ptp(x)


def compute_eigenvalues(image, image_sigma, tensor_sigma):
    dy, dx = np.gradient(ndimage.gaussian_filter(image, image_sigma, radius=1))
    j = [
        [ndimage.gaussian_filter(a * b, tensor_sigma, radius=1) for a in (dx, dy)] for b in (dx, dy)
    ]
    return np.linalg.eigvalsh(np.transpose(j, (2, 3, 0, 1))).transpose(2, 0, 1)[::-1]


def solve_ipi(image, iterations):
    d, weight = build_matrix(image), 60**-0.5
    s = np.linalg.svdvals(d)
    a = e = a0 = e0 = 0 * d
    mu, t, t0 = s[1], 1, 1
    for _ in range(iterations):
        ya, ye = a + (t0 - 1) / t * (a - a0), e + (t0 - 1) / t * (e - e0)
        gradient, a0, e0 = (ya + ye - d) / 2, a, e
        a, e = (
            threshold_singular_values(ya - gradient, mu / 2),
            soft_threshold(ye - gradient, weight * mu / 2),
        )
        t, t0, mu = (1 + np.sqrt(1 + 4 * t * t)) / 2, t, max(0.9 * mu, 0.005 * s[3])
    return merge_patches(e, np.nanmedian)


def solve_nipps(image, iterations):
    d, weight = build_matrix(image + 0.25), 2 / np.sqrt(len(WINDOWS))
    s = np.linalg.svdvals(d)
    b, y, mu = 0, d / max(s[0], d.max() / weight), 1.25 / s[0]
    for _ in range(iterations):
        t = np.maximum(d - b + y / mu - weight / mu, 0)
        b = threshold_singular_values(d - t + y / mu, 1 / mu, np.sum(s >= 0.05 * s[0]))
        y, mu = y + mu * (d - b - t), mu * 1.5
    return merge_patches(t)


def solve_nram(image, iterations):
    d, n, gamma = build_matrix(image), len(WINDOWS), 0.002
    t = e = y = 0
    mu, sigma = 3 * PATCH_SIZE, np.zeros(n)

    def difference_of_convex(s):
        for _ in range(100):
            sigma[:] = np.maximum(s - (1 + gamma) * gamma / (gamma + sigma) ** 2 / mu, 0)
        return sigma

    for _ in range(iterations):
        b = map_singular_values(d - t - e - y / mu, difference_of_convex)
        rest = d - b - e - y / mu
        t = np.maximum(rest - n**-0.5 * (n**0.5 / 2.5) / (np.abs(rest) + 0.04) / mu, 0)
        rest = d - b - t - y / mu
        e = rest * np.maximum(1 - 3 * n**-0.5 / mu / norm(rest, axis=0), 0)
        y, mu = y + mu * (b + t + e - d), mu * 1.1
    return merge_patches(t)


def solve_ript(image, iterations):
    d, (larger, smaller) = build_tensor(image * 255), compute_eigenvalues(image * 255, 1.2, 2)
    prior = weights = build_tensor(np.exp(normalize_range(larger - smaller)))
    t, y, mu = 0, np.zeros((3, *d.shape)), 5 * d.std()
    for _ in range(iterations):
        b = np.array([threshold_unfolding(d + mu * y[k] - t, k, mu) for k in range(3)])
        t = np.maximum(
            np.mean(d + mu * y - b, axis=0) - weights * mu * 0.7 / PATCH_SIZE**0.5 / 3, 0
        )
        weights, y, mu = prior / (t + 0.01), y + (d - b - t) / mu, mu / 1.5
    return merge_patches(t)


def solve_pstnn(image, iterations):
    d, (larger, smaller) = build_tensor(image * 255), compute_eigenvalues(image * 255, 2, 9)
    prior = build_tensor(normalize_range(larger * smaller / (larger + smaller) * larger)) + 1e-30
    s = np.linalg.svdvals(d.reshape(len(WINDOWS), -1, order="F"))
    unpenalized_count, weight = np.sum(s >= 0.3 * s[0]), 0.1 / np.sqrt(PATCH_SIZE * len(WINDOWS))
    t, y, weights, mu = 0, 0, 1, 2e-3
    for _ in range(iterations):
        b = map_fourier_slices(
            lambda x, mu=mu: threshold_singular_values(x, 1 / mu, unpenalized_count), d - t - y / mu
        )
        t = np.maximum(d - b - y / mu - weights * weight / mu, 0)
        weights, y, mu = unpenalized_count / (t + 0.01) / prior, y + mu * (b + t - d), mu * 1.05
    return merge_patches(t)


def solve_rtrc(image, iterations):
    d = b = build_tensor(image * 255)
    longer = np.array([PATCH_SIZE**2, PATCH_SIZE * len(WINDOWS)])
    fractions = np.log(longer) ** -2.5 / np.sum(np.log(longer) ** -2.5)
    t, w, z, mu = 0, 0, np.zeros((2, *d.shape)), 1e-4
    for _ in range(iterations):
        low = [
            threshold_unfolding(b - z[k] / mu, axis, fractions[k] / mu)
            for k, axis in enumerate((2, 0))
        ]
        b = (sum(low) + sum(z) / mu + d - t - w / mu) / 3
        t = soft_threshold(d - b - w / mu, np.sum(longer**-0.5) / mu)
        z, w, mu = z + mu * (np.array(low) - b), w + mu * (b + t - d), mu * 1.1
    return merge_patches(t)


def solve_tmesnn(image, iterations):
    d = b = image * 255
    t = c = e = j = 0 * d
    beta, mu = 0.1, 1e-3
    for _ in range(iterations):
        u = map_singular_values(b - c / beta, lambda s: (s - 1 / beta) * (s - 1 / beta > 1))
        y = soft_threshold(t - j / mu, 0.1 / mu)
        sides = np.array([beta * u + c + mu * d + e, mu * d + e + mu * y + j])
        b, t = np.tensordot(np.linalg.inv([[beta + mu, mu], [mu, 2 * mu]]), sides, 1)
        c, e, j, mu = c + beta * (u - b), e + mu * (d - b - t), j + mu * (y - t), mu * 1.1
    return t


def solve_mslstipt(image, iterations):
    n, p = len(WINDOWS), 0.8
    d = build_tensor(image).reshape(PATCH_SIZE, n, PATCH_SIZE, order="F")
    t, y, mu = 0, 0, 1e-4
    for _ in range(iterations):
        b = map_fourier_slices(
            lambda x, mu=mu: threshold_singular_values(x, 1 / mu), d - t - y / mu
        )
        t = soft_threshold(d - b - y / mu, (PATCH_SIZE * n) ** -0.5 / mu)
        y, mu = y + mu * (b + t - d), mu * 1.2

    def basis(x):
        # A symmetric root spans what U S does, and keeps the slices conjugate to each other.
        u, s, _ = np.linalg.svd(x, full_matrices=False)
        r = np.sum(s > 1e-4)
        ratios = (s[:r] / np.roll(s[:r], -1))[:-2]
        if np.any(ratios > 50):
            s[np.argmax(ratios > 50) + 1 :] = 0
        if r > 2 and (r - 2) * ratios.max() > 20 * (ratios.sum() - ratios.max()):
            s[ratios.argmax() + 1 :] = 0
        return u * s @ u.conj().T

    def schatten(s):
        shrunk = s
        for _ in range(3):
            w = 1e-4 * PATCH_SIZE / mu / (shrunk ** (1 / p) + 2e-16)
            limit = (2 * w * (1 - p)) ** (1 / (2 - p))
            is_nonzero, shrunk = s > limit + p * w * limit ** (p - 1), 0 * s
            once = s[is_nonzero] - p * w[is_nonzero] * s[is_nonzero] ** (p - 1)
            shrunk[is_nonzero] = s[is_nonzero] - p * w[is_nonzero] * once ** (p - 1)
        return shrunk

    def least_squares(a, near, target):
        return np.linalg.solve(a.conj().T @ a + np.eye(PATCH_SIZE), near + a.conj().T @ target)

    a, j, y1, y2, mu = map_fourier_slices(basis, b), 0 * d, 0, 0, 1e-4
    for _ in range(iterations):
        z = map_fourier_slices(lambda x: map_singular_values(x, schatten), j - y1 / mu)
        t = soft_threshold(
            d - map_fourier_slices(np.matmul, a, j) + y2 / mu, (PATCH_SIZE * n) ** -0.5 / mu
        )
        j = map_fourier_slices(least_squares, a, z + y1 / mu, d - t + y2 / mu)
        y1, y2, mu = (
            y1 + mu * (z - j),
            y2 + mu * (d - map_fourier_slices(np.matmul, a, j) - t),
            mu * 1.1,
        )
    return merge_patches(t.reshape(PATCH_SIZE, PATCH_SIZE, n, order="F"))


@pytest.mark.parametrize(
    ("reference", "iterations", "settings"),
    [
        (solve_ipi, 25, {}),
        (solve_nipps, 20, {"ratio": 0.05}),
        (solve_nram, 6, {}),
        (solve_ript, 3, {}),
        (solve_pstnn, 3, {"sparsity": 0.1, "ratio": 0.3}),
        (solve_rtrc, 60, {}),
        (solve_tmesnn, 40, {}),
        (solve_mslstipt, 70, {}),
    ],
)
def test_solver_matches_the_published_iteration(image, reference, iterations, settings):
    if reference is not solve_tmesnn:
        settings = {"patch": PATCH_SIZE, "step": STEP, **settings}
    detector = fs.load(
        reference.__name__.removeprefix("solve_"),
        iterations=iterations,
        tolerance=1e-12,
        **settings,
    )
    expected = reference(image, iterations)
    assert expected.max() > 0
    assert norm(detector.evidence(image).map - expected) < 0.01 * norm(expected)
