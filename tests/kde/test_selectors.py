import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.linalg import sqrtm
from scipy.special import eval_hermitenorm, logsumexp

from compreg import simplex
from compreg.kde import LogRatioKDE, _plugin, benchmark_densities
from compreg.kde._pairs import Pairs
from tests.kde.support import REFERENCE, SELECTORS, distance, load, two_clusters


def sphere(points):
    root = sqrtm(np.cov(points.T))
    return (points - points.mean(axis=0)) @ np.linalg.inv(root), root


@pytest.mark.parametrize("selector", SELECTORS)
@pytest.mark.parametrize("name", REFERENCE)
def test_matches_an_independent_implementation(name, selector):
    expected, points = (
        REFERENCE[name]["independent"][selector],
        REFERENCE[name]["points"],
    )
    kde = LogRatioKDE(load(name), selector)
    assert distance(kde.bw, expected["H"]) < 1e-6
    for measure in ("lebesgue", "aitchison"):
        assert_allclose(kde.pdf(points, measure), expected[f"density_{measure}"], 1e-6)


# The tolerances are those of ks's optimisers.
@pytest.mark.parametrize(
    ("selector", "tolerance"),
    [("normal", 1e-12), ("unconstrained", 2e-4), ("scv", 6e-4), ("lscv", 3e-3)],
)
@pytest.mark.parametrize("name", REFERENCE)
def test_matches_ks(name, selector, tolerance):
    expected = REFERENCE[name]["ks"][selector]
    assert distance(LogRatioKDE(load(name), selector).bw, expected["H"]) < tolerance
    at_their_matrix = LogRatioKDE(load(name), expected["H"])
    assert_allclose(
        at_their_matrix.pdf(REFERENCE[name]["points"], "aitchison"),
        expected["density_aitchison"],
        1e-9,
    )


@pytest.mark.parametrize("name", REFERENCE)
def test_samse_differs_from_ks_only_by_the_pilot(name):
    expected = REFERENCE[name]["ks"]["samse"]
    z, root = sphere(simplex.ilr(load(name).to_numpy()))
    pilot = expected["g4"] ** 2 * np.eye(len(root))
    psi4 = Pairs(z, np.ones(len(z))).derivative(pilot, 4)
    matrix = root @ _plugin._minimise_amise(psi4, len(z)) @ root
    assert distance(matrix, expected["H"]) < 5e-4


@pytest.mark.parametrize("name", REFERENCE)
def test_alr_bandwidth_is_in_alr_coordinates(name):
    kde = LogRatioKDE(load(name), "likelihood", "alr")
    assert (
        distance(kde.bw, REFERENCE[name]["independent"]["likelihood"]["H_alr"]) < 1e-6
    )


@given(st.integers(2, 7), st.integers(0, 10**6), st.sampled_from(["alr", "ilr"]))
def test_default_ignores_order_unit_and_transform(n_parts, seed, transform):
    rng = np.random.default_rng(seed)
    data = rng.dirichlet(rng.uniform(0.3, 20, n_parts), rng.integers(12, 80))
    order = rng.permutation(n_parts)
    amounts = data[::-1, order] * rng.uniform(1, 1e4, (len(data), 1))
    other = LogRatioKDE(amounts, transform=transform)
    assert_allclose(other.pdf(data[:, order]), LogRatioKDE(data).pdf(data), 1e-6)


@pytest.mark.parametrize("selector", [s for s in SELECTORS if s != "samse"])
@pytest.mark.parametrize("size", [(150, 3), (3000, 2)], ids=["exact", "binned"])
def test_selectors_ignore_order_and_transform(selector, size):
    data = simplex.ilr_inv(two_clusters(*size))
    other = LogRatioKDE(np.roll(data, 1, axis=1), selector, "alr")
    expected = LogRatioKDE(data, selector).pdf(data[:50])
    assert_allclose(other.pdf(np.roll(data[:50], 1, axis=1)), expected, 1e-6)


def test_two_parts_match_the_univariate_plugin_formula():
    y = two_clusters(300, 1)[:, 0]
    n, gaps = len(y), y[:, None] - y

    def psi(order, g):
        terms = eval_hermitenorm(order, gaps / g) * stats.norm.pdf(gaps / g)
        return terms.mean() / g ** (order + 1)

    psi8 = 105 / (32 * np.sqrt(np.pi) * y.std(ddof=1) ** 9)
    g6 = (30 / (np.sqrt(2 * np.pi) * psi8 * n)) ** (1 / 9)
    g4 = (-6 / (np.sqrt(2 * np.pi) * psi(6, g6) * n)) ** (1 / 7)
    h = (2 * np.sqrt(np.pi) * psi(4, g4) * n) ** (-1 / 5)
    assert_allclose(LogRatioKDE(simplex.ilr_inv(y[:, None])).bw, [[h**2]], 1e-7)


def test_plugin_minimises_the_amise_for_fifteen_parts():
    data = np.random.default_rng(0).dirichlet(np.full(15, 30), 400)
    kde = LogRatioKDE(data, "plugin")
    z, root = sphere(simplex.ilr(data))
    h, unit = np.linalg.solve(root, np.linalg.solve(root, kde.bw).T), np.eye(14)
    g = _plugin.samse_pilot(Pairs(z, np.ones(400)), invariant=True)
    u = ((z[:, None] - z) / g).reshape(-1, 14)
    phi = stats.multivariate_normal(cov=unit).pdf(u) / (400**2 * g**18)
    tilted, second = phi * ((u @ h * u).sum(axis=1) - np.trace(h)), (u.T * phi) @ u
    curvature = (u.T * tilted) @ u - tilted.sum() * unit + 2 * phi.sum() * h
    curvature -= 2 * (second @ h + h @ second)
    variance = np.linalg.det(4 * np.pi * h) ** -0.5 / 400
    assert_allclose(curvature @ h / variance, unit, atol=1e-6)
    reverse = LogRatioKDE(data[:, ::-1], "plugin", "alr")
    assert_allclose(reverse.pdf(data[:9, ::-1] + 0.01), kde.pdf(data[:9] + 0.01), 1e-6)


def test_likelihood_finds_the_maximum_with_tight_clusters():
    rng = np.random.default_rng(3)
    y = 0.08 * rng.normal(size=(120, 2)) + rng.integers(0, 2, (120, 2))
    z, _ = sphere(y)
    squares = ((z[:, None] - z) ** 2).sum(axis=2) + np.diag(np.full(120, np.inf))

    def loss(t):
        return t - logsumexp(-squares / (2 * np.exp(t)), axis=1).mean()

    best = optimize.minimize_scalar(loss, (-8, -4, 0), tol=1e-10).x
    kde = LogRatioKDE(simplex.ilr_inv(y), "likelihood")
    assert distance(kde.bw, np.exp(best) * np.cov(y.T)) < 1e-5


@pytest.mark.parametrize("seed", [106, 118])
def test_lscv_stops_in_the_first_valley(seed):
    data = benchmark_densities()[10].rvs(100, seed)
    z, root = sphere(simplex.ilr(data))
    gaps = (z[:, None] - z)[np.triu_indices(100, 1)]

    def slope(kernel):
        scaled = gaps @ np.linalg.inv(kernel)
        weights = stats.multivariate_normal(cov=kernel).pdf(gaps)
        return (scaled.T * weights) @ scaled - weights.sum() * np.linalg.inv(kernel)

    matrix = 100 ** (-1 / 3) * np.eye(2)
    for _ in range(400):
        own = np.linalg.inv(matrix) / (800 * np.pi * np.sqrt(np.linalg.det(matrix)))
        gradient = 2 * slope(2 * matrix) / 100**2 - 2 * slope(matrix) / 9900 - own
        matrix = matrix - 50 * matrix @ gradient @ matrix
        matrix = (matrix + matrix.T) / 2
    assert distance(LogRatioKDE(data, "lscv").bw, root @ matrix @ root) < 0.01
