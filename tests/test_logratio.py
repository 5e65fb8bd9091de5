import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from compreg import LogRatioModel, simplex
from tests.helpers import FRAME, fitted

PARTS = FRAME[["a", "b", "c"]]


def test_coordinates_do_not_change_the_fit():
    ilr = fitted("ilr")
    for reference in PARTS:
        alr = LogRatioModel.from_formula(
            "a + b + c ~ x + g", FRAME, reference=reference
        ).fit()
        assert_allclose([alr.llf, alr.aic, alr.llnull], [ilr.llf, ilr.aic, ilr.llnull])
        assert_allclose(alr.fittedvalues, ilr.fittedvalues)
        assert_allclose(alr.resid_pseudo, ilr.resid_pseudo)
        assert_allclose(alr.predict(which="mean"), ilr.predict(which="mean"), rtol=1e-9)
    errors = simplex.alr(PARTS) - alr.predict(which="linear").to_numpy()
    normal = (
        stats.multivariate_normal(cov=np.cov(errors.T, ddof=0)).logpdf(errors).sum()
    )
    assert_allclose(alr.llf, normal - np.log(PARTS.to_numpy()).sum())
    assert_allclose(alr.aic, -2 * alr.llf + 2 * (8 + 3))


def test_the_mean_is_free_of_jensens_bias():
    fit, row = fitted("logit"), {"x": -3, "g": "u"}
    law = stats.norm(fit.predict(row, "linear")[0], np.sqrt(fit.cov_resid.iloc[0, 0]))
    expected = integrate.quad(lambda v: special.expit(v) * law.pdf(v), -12, 8)[0]
    assert_allclose(fit.predict(row, "mean"), expected)
    assert fit.predict(row)[0] < 0.9 * expected
    assert "center" in fit.summary().as_text()


@pytest.mark.parametrize("n_parts", [2, 6])
def test_the_error_of_the_mean_allows_for_the_covariance(n_parts):
    rng, exog = np.random.default_rng(0), np.ones((400, 1))
    logs = np.linspace(-4, 0, n_parts)
    fits = [
        LogRatioModel(rng.lognormal(logs, 1.2, (400, n_parts)), exog).fit()
        for _ in range(400)
    ]
    means = np.array([fit.predict(exog[:1], "mean").iloc[0] for fit in fits])
    assert_allclose(
        means.mean(axis=0),
        simplex.closure(rng.lognormal(logs, 1.2, (400_000, n_parts))).mean(axis=0),
        0.02,
    )
    se = np.mean(
        [fit.get_prediction(exog[:1], "mean").se.iloc[0] for fit in fits[:10]], axis=0
    )
    assert_allclose(se, means.std(axis=0), rtol=0.12)


def test_proportional_parts_are_named():
    with pytest.raises(ValueError, match="perfect fit to a log-ratio of a, b"):
        LogRatioModel.from_formula("a + b + c ~ x", FRAME.assign(b=2 * FRAME.a)).fit()


def test_many_variable_parts():
    rng, exog = np.random.default_rng(0), np.ones((500, 1))
    parts = rng.lognormal(rng.normal(size=20), 1.5, (500, 20))
    fit, other = (LogRatioModel(parts, exog, reference=j).fit() for j in (0, 7))
    mean, draws = (
        fit.predict(exog[:1], "mean").iloc[0],
        fit.simulate(np.ones((400_000, 1)), rng),
    )
    assert_allclose(mean, other.predict(exog[:1], "mean").iloc[0], rtol=1e-9)
    assert_allclose(mean, draws.mean(), rtol=0.025)
    assert_allclose(
        (draws < fit.predict(exog[:1], "quantile", q=0.025).iloc[0]).mean(),
        0.025,
        atol=0.002,
    )
