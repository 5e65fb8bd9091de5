import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from compreg._numerics.beta import beta_normal_score, beta_quantile
from compreg._numerics.gamma import gamma_terms
from compreg._numerics.newton import CONVERGED, SINGULAR, maximize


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
