"""The law of a row in a new group, against draws from the fit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate

import compreg
from tests.helpers import FRAME

CASES = {
    "BetaModel": "y ~ x + (1 + x | site) | 1 + (1 | site)",
    "OrderedBetaModel": "y0 ~ x + (1 | site)",
    "ExtendedBetaModel": "y0 ~ x + (1 | site)",
    "InflatedBetaModel": "y0 ~ x + (1 | site) | 1 | x + (1 | site)",
    "LogRatioModel": "a + b + c ~ x + (1 | site)",
    "DirichletMultinomialModel": "na + nb + nc ~ x + (1 | site)",
}
DRAWS = 200_000


@pytest.fixture(scope="module", params=CASES)
def results(request):
    model = getattr(compreg, request.param).from_formula(CASES[request.param], FRAME)
    return model.fit(quadrature=1)


def law_on(results, rows):
    totals = {"totals": 7} if "Multinomial" in type(results.model).__name__ else {}
    new = pd.DataFrame({"x": np.full(rows, -0.8)})
    return results.get_distribution(new, **totals), new, totals


def test_chances_and_quantiles_equal_those_of_draws(results):
    law, new, totals = law_on(results, 1)
    draws = law_on(results, DRAWS)[0].rvs(rng=0).reshape(DRAWS, -1)
    zero = np.ravel(results.predict(new, "zero", **totals))
    assert_allclose(zero, (draws == 0).mean(axis=0), atol=0.004)
    assert_allclose(np.ravel(law.std()), draws.std(axis=0), rtol=0.01)
    low, high = law.interval(0.8)
    for q, found in (0.1, low), (0.5, law.median()), (0.9, high):
        found = np.ravel(found)
        assert ((draws < found - 1e-9).mean(axis=0) < q + 0.005).all()
        level = (draws <= found + 1e-9).mean(axis=0)
        assert (level > q - 0.005).all()
        assert_allclose(np.ravel(law.cdf(found)), level, atol=0.005)


def test_margins_follow_a_random_slope(results):
    def mean(step):
        moved = FRAME[["x"]] + step
        return np.ravel(results.predict(moved, "mean", random="averaged").mean())

    found = results.get_margeff(which="mean").margeff.ravel()
    assert_allclose(found, (mean(1e-4) - mean(-1e-4)) / 2e-4, rtol=1e-4)


def test_a_new_groups_density_and_precision_average_over_its_effects():
    results = compreg.BetaModel.from_formula(CASES["BetaModel"], FRAME).fit(
        quadrature=1
    )
    y = np.linspace(0.2, 0.6, 201)
    law, new, _ = law_on(results, len(y))
    between = np.diff(law.cdf(y).to_numpy()[[0, -1]])
    assert_allclose(integrate.simpson(law.pdf(y), x=y), between, rtol=1e-7)
    sd = results.variance_components["sd"].iloc[-1]
    lognormal = np.exp(results.params["precision:Intercept"] + sd**2 / 2)
    assert_allclose(results.predict(new[:1], "precision"), lognormal, rtol=1e-6)
