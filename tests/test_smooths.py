"""Smooths, against mgcv, SciPy's splines and their own definition."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from scipy.interpolate import make_smoothing_spline

import compreg
from compreg import BetaModel, DirichletModel, LogRatioModel
from tests.helpers import DATA, FRAME, load

MGCV = json.loads((DATA / "more_terms.json").read_text())["smooths"]
LAKE = compreg.datasets.arctic_lake()
WAVY = FRAME.assign(x=FRAME.x + np.sin(2 * FRAME.x))


def test_curves_are_as_near_the_truth_as_mgcvs():
    data = load(MGCV["file"])
    results = BetaModel.from_formula(MGCV["formula"], data).fit()
    error = np.sqrt(np.mean((results.fittedvalues - data.truth) ** 2))
    assert error < 1.08 * MGCV["rmse_to_truth"]
    table = results.smooth_terms
    assert_allclose(table.edf, MGCV["edf"], atol=0.7)
    assert (table.pvalue < 1e-6).tolist() == [True, True, False]
    assert_allclose(results.aic, 2 * (table.edf.sum() + 2) - 2 * results.llf)
    assert_allclose(results.model.loglike(results.params), results.llf)
    text = str(results.summary())
    assert "s(a) " in text
    assert "s(a)[" not in text


def test_with_a_knot_at_every_row_it_is_the_smoothing_spline():
    x = np.sort(np.random.default_rng(0).uniform(0, 6, 25))
    logits = np.sin(x) + 0.2 * np.random.default_rng(1).normal(size=25)
    data = {"x": np.tile(x, 2), "y": special.expit(np.r_[logits - 0.1, logits + 0.1])}
    fitted = special.logit(
        LogRatioModel.from_formula("y ~ s(x, k=25)", data).fit().fittedvalues[:25]
    )
    # The residuals are λ times the jumps in the third derivative, which gives λ.
    through = make_smoothing_spline(x, fitted, lam=0)
    jumps = np.diff(through((x[1:] + x[:-1]) / 2, 3))
    size = np.median((logits - fitted)[1:-1] / jumps)
    assert_allclose(fitted, make_smoothing_spline(x, logits, lam=size)(x), atol=1e-4)


def test_the_smoothness_maximises_the_marginal_likelihood():
    fit = BetaModel.from_formula("sand ~ s(depth)", LAKE).fit()._fit
    root, likelihood = fit.regression.penalty, fit.regression.own_likelihood

    def marginal(factor):
        own = replace(likelihood, penalty=root * np.sqrt(factor))
        found = own.estimate(fit.theta)
        return (
            own.value(found.theta)
            + (8 * np.log(factor) - np.linalg.slogdet(found.information)[1]) / 2
        )

    assert marginal(1) > max(marginal(1 / 1.6), marginal(1.6))


def test_a_smooth_is_straight_beyond_the_data_and_keeps_sand_falling():
    results = DirichletModel.from_formula("sand + silt + clay ~ s(depth)", LAKE).fit()
    far = results.predict({"depth": [110, 130, 150]}, "linear")
    assert_allclose(far.diff().diff().iloc[2], 0, atol=1e-9)
    assert results.predict({"depth": [70, 100]}).sand.diff().iloc[1] < 0.005


@pytest.mark.parametrize("model", [DirichletModel, LogRatioModel])
def test_neither_the_reference_part_nor_the_units_matter(model):
    one = model.from_formula("sand + silt + clay ~ s(depth)", LAKE).fit()
    moved = LAKE.assign(depth=2000 + LAKE.depth / 50)
    other = model.from_formula(
        "sand + silt + clay ~ s(depth)", moved, reference="sand"
    ).fit()
    assert_allclose(other.fittedvalues, one.fittedvalues, 1e-3)
    assert_allclose(other.smooth_terms, one.smooth_terms, 2e-2)


def test_by_gives_each_level_its_own_mean_and_curve():
    rng = np.random.default_rng(0)
    g = np.repeat(["flat", "wavy"], 150)
    x = rng.uniform(0, 1, 300) * np.where(g == "flat", 2, 6)
    truth = special.expit(np.where(g == "flat", -1, np.sin(x)))
    data = {"g": g, "x": x, "y": rng.beta(80 * truth, 80 * (1 - truth))}
    results = BetaModel.from_formula("y ~ s(x, by=g)", data).fit()
    assert abs(results.fittedvalues - truth).max() < 0.04
    table = results.smooth_terms
    assert table.index.tolist() == ["s(x):g[flat]", "s(x):g[wavy]"]
    assert (table.edf > 3).tolist() == [False, True]
    assert_allclose(
        BetaModel.from_formula("y ~ g + s(x, by=g)", data).fit().llf, results.llf, 1e-5
    )


@pytest.mark.parametrize(
    ("model", "formula", "keywords"),
    [
        (BetaModel, "y ~ s(x) + g | s(z, k=5)", {}),
        (BetaModel, "y ~ s(x, k=6) + (1 | site)", {}),
        (BetaModel, "y ~ s(x)", {"absorb": "site"}),
        (BetaModel, "y ~ s(x)", {"prob_weights": "weight", "freq_weights": "count"}),
        (LogRatioModel, "a + b + c ~ s(x) + g", {}),
        (DirichletModel, "a + b + c ~ s(x)", {"parametrization": "alpha"}),
        (compreg.InflatedBetaModel, "y0 ~ s(x) | 1 | s(z)", {}),
        (compreg.ExtendedBetaModel, "y0 ~ s(x, k=6)", {}),
        (compreg.OrderedBetaModel, "y0 ~ s(x)", {}),
        (compreg.DirichletMultinomialModel, "na + nb + nc ~ s(x)", {}),
    ],
)
def test_every_model_carries_a_smooth(model, formula, keywords):
    results = model.from_formula(formula, WAVY, **keywords).fit()
    assert results.converged
    assert results.smooth_terms.pvalue.iloc[0] < 1e-4
    assert results.wald_test_terms().table.pvalue.filter(like="s(x").iloc[0] < 1e-4
    assert np.isfinite(results.score_test("I(weight**2)").pvalue)
    up, down = (
        results.predict(
            WAVY.assign(x=WAVY.x + h),
            random="zero" if "absorb" in keywords else "averaged",
        )
        for h in (1e-4, -1e-4)
    )
    weights = WAVY.weight * WAVY["count"] if "prob_weights" in keywords else None
    slope = np.average((up - down) / 2e-4, axis=0, weights=weights)
    assert_allclose(results.get_margeff(variables="x").margeff[0], slope, 1e-4, 1e-7)
    before = str(results.summary()), results.get_prediction(WAVY[:3]).summary_frame()
    results.remove_data()
    loaded = pickle.loads(pickle.dumps(results))
    assert str(loaded.summary()) == before[0]
    assert_allclose(loaded.get_prediction(WAVY[:3]).summary_frame(), before[1], 1e-6)


def test_too_few_values_and_too_small_a_basis_are_named():
    with pytest.raises(ValueError, match=r"distinct values.*there are 3"):
        BetaModel.from_formula("y ~ s(count)", FRAME)
    with pytest.raises(ValueError, match="fractional"):
        compreg.FractionalModel.from_formula("y ~ s(x)", FRAME)
    x = np.linspace(0, 12, 300)
    data = {"x": x, "y": special.expit(np.sin(x) + 0.05 * np.cos(99 * x))}
    with pytest.warns(UserWarning, match="try k=12"):
        BetaModel.from_formula("y ~ s(x, k=6)", data).fit()
