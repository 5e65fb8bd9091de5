"""The models are GenericLikelihoodModels in deed: overrides and optimisers count."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.base._parameter_inference import score_test
from statsmodels.base._penalized import PenalizedMixin
from statsmodels.base._penalties import L2
from statsmodels.base.model import GenericLikelihoodModel
from statsmodels.othermod.betareg import BetaModel as TheirBeta
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import compreg
from compreg import BetaModel
from tests.helpers import FRAME, MODELS, build, differences, fitted

EXOG = np.c_[np.ones(len(FRAME)), FRAME.x, FRAME.z]
Y, WEIGHTS = FRAME.y.to_numpy(), FRAME["count"].to_numpy()


class Ridge(BetaModel):
    def loglike(self, params):
        return super().loglike(params) - 40 * params[1] ** 2


class RidgeWithScore(Ridge):
    def score(self, params):
        return BetaModel.score(self, params) - 80 * params[1] * np.eye(4)[1]


class RidgeTwice(Ridge):
    def loglike(self, params):
        return super().loglike(params) + 40 * params[1] ** 2 - 40 * params[1] ** 2


class Penalized(PenalizedMixin, BetaModel):
    pass


class ByRow(BetaModel):
    def loglikeobs(self, params):
        return WEIGHTS * super().loglikeobs(params)


class Negated(BetaModel):
    def nloglikeobs(self, params):
        return WEIGHTS * super().nloglikeobs(params)


class Summed(BetaModel):
    def loglike(self, params):
        return WEIGHTS @ self.loglikeobs(params)


def ridge(params):
    mu, phi = 1 / (1 + np.exp(-EXOG @ params[:3])), np.exp(params[3])
    return stats.beta(mu * phi, (1 - mu) * phi).logpdf(Y).sum() - 40 * params[1] ** 2


@pytest.mark.parametrize(
    "model",
    [
        Ridge(Y, EXOG),
        RidgeWithScore(Y, EXOG),
        RidgeTwice(Y, EXOG),
        Penalized(Y, EXOG, penal=L2(np.eye(4)[1]), pen_weight=40),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_penalty_is_honoured(model):
    expected = optimize.minimize(lambda p: -ridge(p), np.zeros(4), tol=1e-10)
    fit = model.fit()
    assert_allclose([fit.llf, model.loglike(fit.params)], -expected.fun)
    assert_allclose(fit.params, expected.x, atol=1e-6)
    point = expected.x + 0.05
    assert_allclose(model.score(point), differences(ridge, point), rtol=1e-6)
    hessian = differences(lambda p: differences(ridge, p, 1e-4), expected.x, 1e-4)
    assert_allclose(fit.cov_params(), np.linalg.inv(-hessian), rtol=1e-3, atol=1e-8)
    assert "own likelihood" in fit.summary().as_text()
    assert_allclose(pickle.loads(pickle.dumps(fit)).model.loglike(point), ridge(point))
    with pytest.raises(compreg.NotAvailableError, match="likelihood of its own"):
        fit.bootstrap(5)


@pytest.mark.parametrize("kind", [ByRow, Negated, Summed])
def test_weighted_rows_are_honoured(kind):
    fit, expected = kind(Y, EXOG).fit(), BetaModel(Y, EXOG, freq_weights=WEIGHTS).fit()
    assert_allclose(
        [*fit.params, *fit.bse, fit.llf],
        [*expected.params, *expected.bse, expected.llf],
        1e-6,
    )
    if kind is Summed:
        with pytest.raises(ValueError, match="Override loglikeobs too"):
            fit.model.fit(cov_type="HC0")
    else:
        survey = BetaModel(Y, EXOG, prob_weights=WEIGHTS).fit()
        assert_allclose(fit.model.fit(cov_type="HC0").bse, survey.bse, 1e-6)


def test_a_hessian_alone_is_honoured():
    class Doubled(BetaModel):
        def hessian(self, params):
            return 1.21 * super().hessian(params)

    assert_allclose(
        Doubled(Y, EXOG).fit().bse * 1.1, BetaModel(Y, EXOG).fit().bse, 1e-6
    )


@pytest.mark.parametrize("name", MODELS)
def test_every_model_takes_an_override_and_statsmodels_own_fit(name):
    kind, formula, options = MODELS[name]
    base, expected = getattr(compreg, kind), fitted(name)
    own = GenericLikelihoodModel.fit(build(name), method="newton", disp=0)
    assert isinstance(own, compreg.ShareResults)
    assert_allclose((own.params - expected.params) / expected.bse, 0, atol=1e-5)

    weight = expected.bse.iloc[1] ** -2

    class Shrunk(base):
        def loglikeobs(self, params):
            rows = super().loglikeobs(params)
            return rows - weight * params[1] ** 2 / 2 / len(rows)

        def score(self, params):
            return super().score(params) - weight * params[1] * np.eye(len(params))[1]

    fit = Shrunk.from_formula(formula, FRAME, **options).fit()
    slope = fit.params.iloc[1]
    assert_allclose(expected.model.score(fit.params)[1], weight * slope, rtol=1e-5)
    assert_allclose(fit.llf, expected.model.loglike(fit.params) - weight * slope**2 / 2)


@pytest.mark.parametrize(
    "method", ["bfgs", "lbfgs", "cg", "ncg", "nm", "powell", "minimize", "basinhopping"]
)
def test_a_method_runs_the_optimiser_that_it_names(method):
    model, steps = BetaModel(Y, EXOG, EXOG), []
    options = {"niter": 2} if method == "basinhopping" else {}
    fit, expected = (
        model.fit(method=method, callback=steps.append, **options),
        model.fit(),
    )
    assert fit.converged
    assert fit.mle_retvals["iterations"] == len(steps) > 1
    assert_allclose((fit.params - expected.params) / expected.bse, 0, atol=1e-4)


def test_an_optimiser_that_stops_short_or_runs_away_says_so():
    with pytest.warns(ConvergenceWarning, match="leave method out"):
        assert not BetaModel(Y, EXOG).fit(method="nm", maxiter=3).converged
    data = FRAME.assign(y0=FRAME.y0.where(FRAME.g != "w", 0))
    with pytest.raises(ValueError, match="runs off to infinity"):
        compreg.FractionalModel.from_formula("y0 ~ g", data).fit(method="bfgs")
    with pytest.raises(TypeError, match="xtol"):
        BetaModel(Y, EXOG).fit(method="bfgs", xtol=1e-3)


def test_what_statsmodels_scripts_read():
    ours = BetaModel(Y, EXOG).fit(tol=1e-10, full_output=True, use_t=False)
    theirs = TheirBeta(Y, EXOG).fit(method="newton", disp=0)

    def script(fit):
        lower, upper = fit.conf_int().T
        column = (None, EXOG[:, 1:2])
        fit.llnull  # noqa: B018
        return [
            fit.pseudo_rsquared(), fit.pseudo_rsquared("Cox-Snell"), fit.conf_int()[1],
            fit.cov_params()[1], [row[1] for row in fit.conf_int()], lower, upper,
            fit.df_resid_null, fit.k_null, score_test(fit, exog_extra=column).statistic,
            [float(row[1]) for row in fit.summary().tables[1].data[1:]],
        ]  # fmt: skip

    for found, expected in zip(script(ours), script(theirs), strict=True):
        assert_allclose(found, expected, rtol=1e-3, atol=1e-4)
    assert_allclose(ours.conf_int().loc[:, 1], theirs.conf_int()[:, 1])
    assert not hasattr(fitted("fractional"), "aic")
    ours.set_null_options()
    assert_allclose(ours.res_null.llf, theirs.llnull)
    ours.set_null_options(llnull=ours.llf - 5)
    assert_allclose(ours.llr, 10)


def test_influence_on_fitted_values_approximates_leaving_a_row_out():
    fit = BetaModel(Y, EXOG).fit()
    found = fit.get_influence()
    row = np.argmax(abs(found.d_fittedvalues))
    without = BetaModel(np.delete(Y, row), np.delete(EXOG, row, axis=0)).fit()
    change = fit.fittedvalues[row] - without.predict(EXOG[[row]])[0]
    assert_allclose(found.d_fittedvalues[row], change, rtol=0.1)
    assert_allclose(
        found.d_fittedvalues_scaled, found.d_fittedvalues / fit.get_prediction().se
    )


def test_statsmodels_own_fit_refuses_a_smooth_and_names_the_way():
    model = BetaModel.from_formula("y ~ s(x, k=4)", FRAME)
    with pytest.raises(compreg.NotAvailableError, match="Call the model's fit"):
        GenericLikelihoodModel.fit(model, method="bfgs", disp=False)
    assert_allclose(model.fit(method="bfgs").params, model.fit().params, atol=1e-5)
