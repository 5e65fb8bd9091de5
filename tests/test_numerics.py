import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from compreg._numerics import progress
from compreg._numerics.beta import beta_normal_score, beta_quantile
from compreg._numerics.beta_slopes import log_beta_cdf_slopes
from compreg._numerics.gamma import gamma_terms
from compreg._numerics.newton import CONVERGED, SINGULAR, maximize
from compreg._numerics.quadrature import gauss_rule
from compreg._numerics.secant import increasing_root
from tests.helpers import build


@given(st.floats(-12, 14))
def test_gamma_terms_equal_mpmath(exponent):
    with mp.workdps(80):
        x = mp.mpf(10.0**exponent)
        expected = [
            mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2,
            x * (mp.log(x) - mp.psi(0, x)),
            x**2 * mp.psi(1, x) - x,
            2 * x**2 * mp.psi(1, x) + x**3 * mp.psi(2, x) - x,
        ]
    found = gamma_terms(np.array([10.0**exponent]), 3)[:, 0]
    assert_allclose(found, np.array(expected, dtype=float), rtol=0, atol=1e-13)


@pytest.mark.parametrize(
    ("a", "b", "y"),
    [
        (3500, 1500, 0.76),
        (3500, 1500, 0.3),
        (3500, 1500, 0.999),
        (1e-9, 2, 1e-20),
        (1e-9, 2, 1e-3),
        (0.05, 0.02, 1e-200),
        (5, 3e6, 2e-5),
        (2, 3, 1 - 2**-50),
    ],
)
def test_normal_scores_keep_their_digits_in_the_tails(a, b, y):
    score = beta_normal_score(*np.array([[a], [b], [np.log(y)], [np.log1p(-y)]]))[0]
    with mp.workdps(250):
        p, q, x = (a, b, mp.mpf(y)) if score < 0 else (b, a, 1 - mp.mpf(y))
        tail = mp.betainc(p, q, 0, x, regularized=True)
        assert_allclose(special.log_ndtr(-abs(score)), float(mp.log(tail)), rtol=1e-9)


@pytest.mark.parametrize("spread", [0.3, 1, 4])
def test_tabulated_quantiles_equal_direct_ones(spread):
    a, b = np.exp(2 + spread * np.random.default_rng(0).uniform(-1, 1, (2, 12_000)))
    assert_allclose(beta_quantile(a, b, 0.025), special.betaincinv(a, b, 0.025), 1e-10)


def test_newton_solves_each_member_at_its_own_pace():
    targets = np.array([0.0, 30.0, np.inf])

    def objective(x, members, exact):
        flat = np.isinf(targets[members])[:, None]
        gap = np.where(flat, 0, x - targets[members, None])
        return -np.cosh(gap[:, 0]), -np.sinh(gap), (np.cosh(gap) * ~flat)[:, None]

    found = maximize(objective, np.full((3, 1), 0.1))
    assert list(found.status) == [CONVERGED, CONVERGED, SINGULAR]
    assert_allclose(found.point[:2, 0], targets[:2], atol=1e-12)
    assert found.iterations[0] < 4 < found.iterations[1]


@pytest.mark.parametrize(
    ("a", "b"), [(0.02, 0.3), (3, 9), (0.5, 390), (250, 120), (40, 900), (3000, 2)]
)
def test_slopes_of_the_beta_cdf_equal_mpmaths(a, b):
    def log_cdf(u, v):
        return mp.log(mp.betainc(mp.exp(u), mp.exp(v), 0, x, regularized=True))

    nodes = np.array([[1e-4], [0.04], [0.499]])
    found = log_beta_cdf_slopes(np.array([a], float), np.array([b], float), nodes, 2)
    orders = [(0, 0), (1, 0), (0, 1), (2, 0), (0, 2), (1, 1)]
    for (x,), own in zip(nodes, found[..., 0].T, strict=True):  # noqa: B007
        with mp.workdps(30):
            truth = [float(mp.diff(log_cdf, (mp.log(a), mp.log(b)), n)) for n in orders]
        tolerance = 1e-8 if b < 400 else 1e-4
        assert_allclose(own, truth, tolerance, tolerance)


@pytest.mark.parametrize("size", [3, 10])
def test_a_gauss_rule_keeps_the_moments_of_each_row(size):
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=(2, 64, 5)) ** [[[1]], [[2]]]
    values[:, 0], weights[2:, 1] = 0.5, 0
    nodes, found = gauss_rule(values, weights, size)
    for power in range(2 * size):
        assert_allclose(
            (found * nodes**power).sum(axis=0), (weights * values**power).sum(axis=0)
        )


def test_roots_are_found_from_bad_guesses_and_across_flats():
    roots = np.array([-600, -3, 0, 0.5, 30])

    def function(x, at):
        return np.tanh(x - roots[at]) ** 3 + 1e-3 * np.tanh(x - roots[at])

    found = increasing_root(function, np.full(5, 9.0), np.ones(5), -700, 37)
    assert_allclose(found, roots, atol=1e-6)


def test_only_slow_work_shows_progress_and_only_one_bar(monkeypatch, capsys):
    model = build("beta")
    model.fit().get_margeff()
    assert not capsys.readouterr().err
    monkeypatch.setattr(progress, "_QUIET_SECONDS", -1)
    results = model.fit()
    assert "Fitting" in capsys.readouterr().err
    results.bootstrap(3, statistic=lambda refit: refit.get_margeff().params)
    shown = capsys.readouterr().err
    assert "refit" in shown
    assert "Margins" not in shown.partition("refit")[2]


def test_a_few_tiny_shapes_leave_the_table_to_the_rest(monkeypatch):
    rng, calls, exact = np.random.default_rng(0), [], special.betaincinv
    a, b = np.exp(rng.normal(2, 0.5, (2, 50_000)))
    a[:20] = np.geomspace(1e-3, 1, 20)
    monkeypatch.setattr(
        special, "betaincinv", lambda *v: calls.append(len(v[0])) or exact(*v)
    )
    assert_allclose(beta_quantile(a, b, 0.025), exact(a, b, 0.025), 1e-10, 1e-300)
    assert sum(calls) < 25_000
