"""The fast sums against plain ones."""

import tracemalloc
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import cdist
from scipy.special import eval_hermitenorm, logsumexp

from compreg import simplex
from compreg.kde import LogRatioKDE, _lattice, _pairs
from compreg.kde._sums import log_gaussian_sums
from tests.kde.support import distance, two_clusters


def awkward(kind, n, d):
    rng, points = np.random.default_rng(1), two_clusters(n, d)
    if kind == "outliers":
        points[:3] = rng.normal(size=(3, d)) * [[10], [30], [100]]
    if kind == "heavy tails":
        points = np.clip(0.3 * rng.standard_t(2, (n, d)), -200, 200)
    return points


@pytest.mark.parametrize(("d", "order"), [(1, 6), (2, 4), (2, 6), (3, 4)])
@pytest.mark.parametrize("most_listed", [0, 1000])
def test_derivatives_are_sums_of_hermite_polynomials(
    monkeypatch, most_listed, d, order
):
    monkeypatch.setattr(_pairs, "_MOST_LISTED_VALUES", most_listed)
    points, sd = awkward("outliers", 140, d) / 5, 0.3
    counts = np.random.default_rng(0).integers(1, 4, 140).astype(float)
    u = (points[:, None] - points) / sd
    weights = np.outer(counts, counts) * stats.norm.pdf(u).prod(axis=2)
    found = _pairs.Pairs(points, counts).derivative(sd**2 * np.eye(d), order)
    for index in product(range(d), repeat=order):
        if list(index) in (sorted(index), sorted(index)[::-1]):
            terms = eval_hermitenorm(np.bincount(index, minlength=d), u).prod(axis=2)
            expected = (weights * terms).sum() / counts.sum() ** 2 / sd ** (order + d)
            assert_allclose(found[index], expected, 1e-9)


@pytest.mark.parametrize("d", [1, 2, 5])
def test_laplacian_is_the_contracted_sixth_derivative(d):
    pairs = _pairs.Pairs(two_clusters(700, d), np.ones(700))
    expected = np.einsum("abcdee->abcd", pairs.derivative(0.25 * np.eye(d), 6))
    assert_allclose(pairs.fourth_derivative_of_laplacian(0.5), expected, 1e-8, 1e-10)


@pytest.mark.parametrize("kind", ["clusters", "outliers", "heavy tails"])
@pytest.mark.parametrize(
    ("selector", "d", "tolerance"),
    [
        ("plugin", 1, 1e-3),
        ("plugin", 2, 1e-3),
        ("plugin", 3, 3e-3),
        ("samse", 2, 1e-3),
        ("unconstrained", 2, 1e-3),
        ("scv", 2, 1e-3),
        ("lscv", 2, 1e-2),
        ("likelihood", 1, 2e-2),
        ("likelihood", 2, 2e-2),
    ],
)
def test_binned_bandwidth_is_near_the_exact_one(
    monkeypatch, kind, selector, d, tolerance
):
    data = simplex.ilr_inv(awkward(kind, 900, d))
    exact = LogRatioKDE(data, selector).bw
    monkeypatch.setattr(_pairs, "_MOST_EXACT_ROWS", {d: 0})
    assert 0 < distance(LogRatioKDE(data, selector).bw, exact) < tolerance


@pytest.mark.parametrize("d", [1, 2, 3])
def test_cutting_into_tiles_loses_no_pair(monkeypatch, d):
    monkeypatch.setattr(_lattice, "_TILE_SIDE", {d: 25})
    points, counts = 3 * awkward("outliers", 1500, d), np.arange(1500) % 3 + 1.0
    exact = _pairs.Pairs(points, counts).density(np.eye(d))[0]
    monkeypatch.setattr(_pairs, "_MOST_EXACT_ROWS", {d: 0})
    assert_allclose(_pairs.Pairs(points, counts).density(np.eye(d))[0], exact, 1e-4)
    expected = np.exp(-0.5 * cdist(points, points, "sqeuclidean")) @ counts
    assert_allclose(_lattice.binned_sums(points, points, counts), expected, 3e-3)


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("scale", [1, 5, 1e5])
def test_sums_at_points_are_right_to_rounding_error(d, scale):
    sources = scale * awkward("outliers", 2000, d)
    targets = np.r_[sources[:1500] + 0.3, np.linspace([-150] * d, [150] * d, 200)]
    expected = logsumexp(-0.5 * cdist(targets, sources, "sqeuclidean"), axis=1)
    assert_allclose(log_gaussian_sums(targets, sources), expected, 1e-13, 1e-10)


@pytest.mark.parametrize(("n", "d"), [(200_000, 2), (4_000, 5)])
def test_large_samples_need_little_memory(n, d):
    points = np.random.default_rng(0).normal(size=(n, d))
    data = simplex.ilr_inv(points)
    tracemalloc.start()
    LogRatioKDE(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6


def test_plugin_tends_to_the_optimum_for_normal_data():
    data = simplex.ilr_inv(np.random.default_rng(0).normal(size=(200_000, 2)))
    assert distance(LogRatioKDE(data).bw, 200_000 ** (-1 / 3) * np.eye(2)) < 0.15
