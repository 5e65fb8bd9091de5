from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats

import compreg
from compreg import (
    ExtendedBetaModel,
    FractionalModel,
    InflatedBetaModel,
    InflatedDirichletModel,
)
from tests.helpers import FRAME, build, fitted

ONE_SHARE = [FractionalModel, ExtendedBetaModel, InflatedBetaModel]


def test_inflated_beta_is_a_beta_plus_a_multinomial_logit():
    fit, kind = fitted("inflated_beta"), (FRAME.y0 == 0) + 2 * (FRAME.y0 == 1)
    inside = compreg.BetaModel.from_formula("y0 ~ x + g | z", FRAME[kind == 0]).fit()
    logit = sm.MNLogit(kind, sm.add_constant(FRAME.x)).fit(disp=0)
    assert_allclose(fit.params, [*inside.params, *logit.params.T.stack()], rtol=1e-7)
    assert_allclose(fit.bse, [*inside.bse, *logit.bse.T.stack()], rtol=1e-6)
    assert_allclose(fit.llf, inside.llf + logit.llf)
    chances = logit.predict()
    assert_allclose(fit.predict(which="zero"), chances[:, 1])
    assert_allclose(
        fit.fittedvalues, chances[:, 2] + chances[:, 0] * inside.predict(FRAME)
    )


def test_only_boundaries_that_occur_get_an_equation():
    ones = InflatedBetaModel.from_formula("y0 ~ x", FRAME[FRAME.y0 > 0]).fit()
    assert list(ones.params.index[2:]) == ["precision:Intercept", "one:Intercept"]
    assert (ones.predict(which="zero") == 0).all()
    none = InflatedBetaModel.from_formula("y ~ x | 1 | z", FRAME).fit()
    assert_allclose(
        none.params, compreg.BetaModel.from_formula("y ~ x", FRAME).fit().params
    )
    assert "no inflation equation" in none.summary().as_text()
    with pytest.raises(ValueError, match=r"no value of exactly 0 or 1.*Use BetaModel"):
        ExtendedBetaModel.from_formula("y ~ x", FRAME)


def sparse_parts(n_parts, n, rate, seed):
    rng = np.random.default_rng(seed)
    x, slopes = rng.normal(size=n), np.linspace(0.5, 0, n_parts)
    levels = np.linspace(-3, 0, n_parts)
    alpha = 30 * special.softmax(levels + np.outer(x, slopes), axis=1)
    present = (
        rng.random((n, n_parts)) > special.expit(special.logit(rate) + 0.5 * x)[:, None]
    )
    rows = present.any(axis=1)
    truth = [
        *np.c_[levels, slopes][:-1].ravel(),
        np.log(30),
        *[special.logit(rate), 0.5] * n_parts,
    ]
    exog = np.c_[np.ones(n), x][rows]
    return InflatedDirichletModel(
        (rng.gamma(alpha) * present)[rows], exog, exog_inflation=exog
    ), truth


@pytest.mark.parametrize(("n_parts", "rate"), [(4, 0.5), (30, 0.7)])
def test_inflated_dirichlet_recovers_its_parameters(n_parts, rate):
    model, truth = sparse_parts(n_parts, 3000, rate, 0)
    fit = model.fit()
    assert fit.wald_test((np.eye(len(truth)), truth)).pvalue > 0.01
    assert_allclose(fit.fittedvalues.sum(axis=1), 1, rtol=1e-10)
    table = fit.get_prediction(model.exog[:2]).summary_frame()
    assert (table.obs_ci_upper > table["mean"]).all()


def test_inflated_moments_equal_enumeration():
    model, _ = sparse_parts(5, 500, 0.5, 1)
    fit, row = model.fit(), np.array([[1, 1.5]])
    alpha = fit.get_distribution(row).alpha.to_numpy()[0]
    absent = special.expit(
        fit.params.filter(like="zero[").to_numpy().reshape(5, 2) @ row[0]
    )
    patterns = np.array(list(product([0, 1], repeat=5)))[1:]
    chances = np.where(patterns, 1 - absent, absent).prod(axis=1) / (1 - absent.prod())
    own, total = patterns * alpha, (patterns @ alpha)[:, None]
    mean, square = (
        chances @ (own / total),
        chances @ (own * (own + 1) / (total * (total + 1))),
    )
    assert_allclose(fit.predict(row).iloc[0], mean, rtol=1e-11)
    assert_allclose(fit.predict(row, "var").iloc[0], square - mean**2, rtol=1e-10)
    assert_allclose(fit.predict(row, "zero").iloc[0], chances @ (1 - patterns))


def test_extended_likelihood_equals_its_definition():
    fit = fitted("extended")
    a, b = (v.to_numpy()[:, None] for v in fit.get_distribution_params())
    nodes, weights = special.roots_laguerre(20)
    u, y, law = (
        nodes * np.exp(fit.params["log_nu"]),
        FRAME.y0.to_numpy()[:, None],
        stats.beta(a, b),
    )
    z = (y + u) / (1 + 2 * u)
    each = np.select(
        [y == 0, y == 1], [law.cdf(z), law.sf(z)], law.pdf(z) / (1 + 2 * u)
    )
    assert_allclose(fit.model.loglikeobs(fit.params), np.log(each @ weights))


@pytest.mark.parametrize("model", ONE_SHARE)
def test_mostly_zeros(model):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    y = np.where(rng.random(2000) < 0.95, 0, rng.beta(2, 5, 2000))
    fit = model.from_formula("y ~ x", pd.DataFrame({"y": y, "x": x})).fit()
    assert_allclose(fit.fittedvalues.mean(), y.mean(), rtol=0.05)


@pytest.mark.parametrize("model", ONE_SHARE)
@pytest.mark.parametrize("level", ["u", "w"])
def test_a_level_of_zeros_is_named(model, level):
    data = FRAME.assign(y0=FRAME.y0.where(FRAME.g != level, 0))
    with pytest.raises(ValueError, match=f"separation.*where g is '{level}'"):
        model.from_formula("y0 ~ x + g", data).fit()


@pytest.mark.parametrize("model", [FractionalModel, InflatedDirichletModel])
def test_parts_that_are_always_zero_are_named(model):
    with pytest.raises(ValueError, match="b0 is always zero"):
        model.from_formula("a + b0 + c0 ~ x", FRAME.assign(b0=0))
    with pytest.raises(ValueError, match=r"b0.*separation.*where g is 'w'"):
        model.from_formula(
            "a + b0 + c0 ~ g", FRAME.assign(b0=FRAME.b0 * (FRAME.g != "w"))
        ).fit()


def test_separation_in_the_inflation_is_named():
    assert (FRAME.y0[FRAME.g == "u"] > 0).all()
    with pytest.raises(ValueError, match=r"zero:Intercept.*infinity.*where g is 'u'"):
        InflatedBetaModel.from_formula("y0 ~ x | 1 | g", FRAME).fit()


def test_randomised_residuals_are_reproducible():
    first, second = (build("inflated").fit() for _ in range(2))
    assert first.resid_pseudo.equals(second.resid_pseudo)
    moved = first.get_resid_pseudo(rng=1) != first.resid_pseudo
    shares = compreg.simplex.closure(FRAME[["a0", "b0", "c0"]])
    assert moved.equals(shares.isin([0, 1]))


@pytest.mark.parametrize("name", ["aic", "llr", "resid_pseudo", "fitted_precision"])
def test_fractional_refuses_what_needs_a_distribution(name):
    with pytest.raises(compreg.NotAvailableError, match="only the mean"):
        getattr(fitted("fractional"), name)


def test_extended_support_takes_more_points_for_tight_data():
    rng, exog, estimates = (
        np.random.default_rng(0),
        np.c_[np.ones(300), np.linspace(-2, 2, 300)],
        [],
    )
    mu = special.expit(1.5 * exog[:, 1])
    for _ in range(6):
        u = rng.exponential(0.2, 300)
        model = ExtendedBetaModel(
            np.clip((1 + 2 * u) * rng.beta(3000 * mu, 3000 * (1 - mu)) - u, 0, 1), exog
        )
        fit = model.fit()
        estimates.append((fit.params - [0, 1.5, np.log(3000), np.log(0.2)]) / fit.bse)
    assert np.abs(np.mean(estimates, axis=0)).max() < 1.3
    assert model.fit(quadrature=20).llf < fit.llf - 3


def heavily_inflated(seed):
    rng = np.random.default_rng(seed)
    y = np.choose(rng.choice(3, 100, p=[0.3, 0.3, 0.4]), [0, 1, rng.beta(10, 10, 100)])
    return ExtendedBetaModel(y, np.c_[np.ones(100), rng.normal(size=100)])


def test_masses_that_censoring_cannot_explain_are_named():
    with pytest.raises(
        ValueError, match=r"log_nu runs off to infinity.*InflatedBetaModel"
    ):
        heavily_inflated(3).fit()


def test_a_runaway_that_is_the_quadratures_fault_is_mended():
    model = heavily_inflated(0)
    with pytest.raises(ValueError, match="log_nu runs off"):
        model.fit(quadrature=20)
    fit = model.fit()
    assert_allclose(
        (fit.params - model.fit(quadrature=320).params) / fit.bse, 0, atol=1e-3
    )


def test_separation_along_a_number_is_named():
    data = FRAME.assign(y=FRAME.y * (FRAME.x > -0.5))
    with pytest.raises(ValueError, match=r"zero:x runs off to infinity.*separation"):
        InflatedBetaModel.from_formula("y ~ x | 1 | x", data).fit()


def test_the_log_links_bound_is_named():
    data = FRAME.assign(y=np.clip(FRAME.y + 0.5 * FRAME.x, 0, 1))
    with pytest.raises(ValueError, match="log link the mean reaches 1"):
        FractionalModel.from_formula("y ~ x", data, link="log").fit()


@pytest.mark.parametrize(("count", "phi"), [(11, 2000), (11, 100), (13, 20)])
def test_far_quantiles_of_many_sparse_parts_equal_the_enumerated_ones(count, phi):
    rng = np.random.default_rng(count)
    y = rng.gamma(np.tile(phi * rng.dirichlet(np.full(count, 3)), (300, 1)))
    y[:, 1:] *= rng.random((300, count - 1)) > 0.33
    fit = compreg.InflatedDirichletModel(y, np.ones((300, 1))).fit()
    alpha = fit.get_distribution().alpha.to_numpy()[0]
    absent = fit.predict(which="zero").to_numpy()[0, 1:]
    present = np.indices((2,) * (count - 1)).reshape(count - 1, -1).T[1:]
    weights = np.where(present, 1 - absent, absent).prod(axis=1)
    for q in (0.001, 0.5, 0.999):
        found = fit.predict(np.ones((1, 1)), "quantile", q=q).iloc[0, 0]
        level = weights @ stats.beta.cdf(found, alpha[0], present @ alpha[1:])
        assert abs(level - q) < 0.02 * min(q, 1 - q)
