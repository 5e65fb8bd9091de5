"""A new smooth is one function and one line, and works wherever `s` does."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit

from compreg import BetaModel, DirichletModel
from compreg._data.formulas.terms import TERMS, TermFunction
from tests.helpers import FRAME

RNG = np.random.default_rng(1)
MEAN = expit(abs(FRAME.x) - 1)
DATA = FRAME.assign(v=RNG.beta(30 * MEAN, 30 * (1 - MEAN)))


def broken_line(x, *, _state):
    """A broken line, whose changes of slope are penalised."""
    knots = _state.setdefault("knots", np.quantile(x, np.linspace(0, 1, 11)[1:-1]))
    return [x, *(np.maximum(x - knot, 0) for knot in knots)]


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setitem(TERMS, "hinges", TermFunction(broken_line, is_smooth=True))


def test_it_is_the_ridge_estimate_at_the_chosen_smoothness():
    fit = BetaModel.from_formula("v ~ hinges(x)", DATA).fit()
    (smoothness,) = fit._fit.regression.options["smoothness"]

    def loss(b):
        mu, phi = expit(fit.model.exog @ b[:-1]), np.exp(b[-1])
        loglike = stats.beta.logpdf(DATA.v, mu * phi, (1 - mu) * phi).sum()
        return smoothness * (b[2:-1] ** 2).sum() / 2 - loglike

    assert_allclose(fit.params, optimize.minimize(loss, np.zeros(12)).x, atol=1e-4)
    assert 2 < fit.smooth_terms.loc["hinges(x)", "edf"] < 9
    line = BetaModel.from_formula("v ~ x", DATA).fit()
    assert (
        abs(fit.fittedvalues - MEAN).mean() < abs(line.fittedvalues - MEAN).mean() / 3
    )


def test_it_takes_parts_groups_new_rows_and_saving():
    formula = "a + b + c ~ hinges(x, by=g) + (1 | site)"
    fit = DirichletModel.from_formula(formula, DATA).fit()
    assert list(fit.smooth_terms.index) == [f"hinges(x):g[{g}]" for g in "uvw"]
    opened = pickle.loads(pickle.dumps(fit))
    assert_allclose(opened.predict(DATA[:5]), fit.fittedvalues[:5])
    assert np.isfinite(fit.get_margeff().summary_frame()).all(axis=None)
