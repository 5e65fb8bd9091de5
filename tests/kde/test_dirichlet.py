import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import logsumexp

from compreg import datasets, simplex
from compreg.kde import DirichletKDE
from tests.kde.support import REFERENCE, load


def log_kernels(x, data, width):
    return np.array([stats.dirichlet.logpdf(x.T, 1 + row / width) for row in data])


def minimiser(criterion, guess):
    bracket = np.log(guess) + np.array([-0.5, 0.1, 0.5])
    found = optimize.minimize_scalar(lambda t: criterion(np.exp(t)), tuple(bracket))
    return np.exp(found.x)


@pytest.mark.parametrize("name", REFERENCE)
def test_matches_an_independent_implementation(name):
    kde, expected = (
        DirichletKDE(load(name)),
        REFERENCE[name]["independent"]["dirichlet"],
    )
    assert_allclose(kde.bw, expected["lambda"], 1e-5)
    assert_allclose(
        kde.pdf(REFERENCE[name]["points"]), expected["density_lebesgue"], 1e-5
    )


def test_is_a_mean_of_scipys_dirichlets_even_on_the_boundary():
    data = simplex.closure(np.array([[5, 3, 2], [0, 1, 1], [1, 0, 0]]))
    x = np.array([[0.2, 0.3, 0.5], [0, 0.4, 0.6], [1, 0, 0], [1e-200, 0.5, 0.5]])
    kde = DirichletKDE(data, 0.001)
    assert_allclose(
        kde.logpdf(x), logsumexp(log_kernels(x, data, 0.001), 0) - np.log(3)
    )
    assert kde.logpdf([0, 1, 0]) == kde.logpdf(x[1], "aitchison") == -np.inf


def test_lscv_minimises_the_criterion_found_by_quadrature():
    share = np.random.default_rng(0).beta(2, 5, 40)
    data = np.c_[share, 1 - share][[*range(40), 3]]
    nodes, weights = np.polynomial.legendre.leggauss(400)

    def lscv(width):
        kernels = stats.beta(*(1 + data.T[:, :, None] / width))
        square = weights / 2 @ kernels.pdf((nodes + 1) / 2).mean(axis=0) ** 2
        return square - 2 * kernels.pdf(data[:, 0])[~np.eye(41, dtype=bool)].mean()

    found = DirichletKDE(data, "lscv").bw
    assert_allclose(found, minimiser(lscv, found), 1e-5)


def test_likelihood_skips_only_rows_whose_zeros_are_their_own():
    data = np.random.default_rng(0).dirichlet([2, 3, 4], 30)
    data[0, 0] = data[1, 1] = data[2, 1] = 0
    data = simplex.closure(data)

    def loss(width):
        logs = log_kernels(data, data, width) - np.diag(np.full(30, np.inf))
        return -logsumexp(logs[:, 1:], axis=0).sum()

    kde = DirichletKDE(data)
    assert_allclose(kde.bw, minimiser(loss, kde.bw), 1e-5)
    assert "does not score 1 row" in kde.summary().notes[1]


@pytest.mark.parametrize("selector", ["likelihood", "lscv"])
def test_takes_real_data_with_zeros_in_any_order(selector):
    tills = datasets.glacial_tills().iloc[:, :4]
    kde = DirichletKDE(tills, selector)
    assert_allclose(DirichletKDE(tills.iloc[::-1, ::-1], selector).bw, kde.bw, 1e-5)
    assert np.isfinite(kde.logpdf(tills)).all()


def test_width_follows_trace_parts_down():
    trace = np.random.default_rng(0).gamma(5, size=(100, 2))
    wide, narrow = (
        DirichletKDE(np.c_[unit * trace, np.ones(100)]) for unit in (1e-5, 1e-7)
    )
    assert_allclose(narrow.bw, wide.bw / 100, 1e-3)
