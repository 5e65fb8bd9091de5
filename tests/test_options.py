"""Less usual keywords and inputs, each against the usual way to the same answer."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.multitest import multipletests

import compreg
from compreg import BetaModel, DirichletModel
from compreg._inference.multiplicity import range_tail, single_level
from tests.helpers import FRAME, shares_frame


@pytest.fixture(scope="module")
def plain():
    return BetaModel.from_formula("y ~ x + z + g", FRAME).fit(small_sample=False)


@pytest.mark.parametrize("adjust", ["bonferroni", "sidak", "holm"])
def test_stepwise_adjustments_equal_statsmodels(plain, adjust):
    means = plain.get_means("g")
    single = means.contrast(adjust="none")
    _, pvalues, sidak, bonferroni = multipletests(single.pvalues, 0.05, adjust)
    found = means.contrast(adjust=adjust)
    assert_allclose(found.pvalues, pvalues)
    level = sidak if adjust == "sidak" else bonferroni
    assert_allclose(found.conf_int(), single.conf_int(level))


@pytest.mark.parametrize("n_means", [3, 40])
def test_tukeys_levels_at_many_degrees_of_freedom_equal_scipys(n_means):
    df = np.geomspace(3, 300, 780)
    levels = single_level(range_tail(n_means), 0.05, df)
    for j in 0, 100, 500, 779:
        reach = stats.studentized_range.isf(0.05, n_means, df[j]) / np.sqrt(2)
        assert_allclose(stats.t.isf(levels[j] / 2, df[j]), reach, rtol=1e-4)


def test_a_covariance_of_your_own_is_matched_by_name(plain):
    cov = 4 * plain.cov_params().iloc[::-1, ::-1]
    assert_allclose(plain.t_test("x = 0", cov_p=cov).sd, 2 * plain.bse["x"])
    statistic = plain.wald_test("x = 0, z = 0").statistic
    assert_allclose(plain.wald_test("x = 0, z = 0", cov_p=cov).statistic, statistic / 4)
    weights = pd.Series(0.0, plain.params.index[::-1]).mask(lambda v: v.index == "z", 1)
    assert_allclose(np.ravel(plain.cov_params(weights)), plain.bse["z"] ** 2)


def test_joint_tests_agree_by_every_route(plain):
    wanted = plain.wald_test("x = 0, z = 0").pvalue
    table = plain.wald_test_terms(extra_constraints=[("both", "x = 0, z = 0")]).table
    assert_allclose(table.pvalue["both"], wanted)
    function = plain.get_nlfun(lambda b: b[["x", "z"]])
    assert_allclose(function.wald_test().pvalue, wanted, rtol=1e-6)
    assert_allclose(function.var(), plain.bse[["x", "z"]] ** 2)


def test_a_score_test_at_constrained_parameters_equals_that_of_the_terms(plain):
    small = BetaModel.from_formula("y ~ x + g", FRAME).fit(small_sample=False)
    params = small.params.reindex(plain.params.index, fill_value=0)
    found = plain.score_test(params_constrained=params, k_constraints=1)
    assert_allclose(found, small.score_test("z"), rtol=1e-6)


def test_one_step_serves_every_number_in_odds_ratios(plain):
    assert_allclose(plain.odds_ratios(per=3), plain.odds_ratios(per={"x": 3, "z": 3}))


def test_margins_at_given_rows_use_their_offset():
    fit = BetaModel.from_formula("y ~ x", FRAME, offset="z").fit()
    rows = pd.DataFrame({"x": [0.0, 1.0], "z": [-1.0, 2.0]})
    mean = fit.predict(rows)
    slope = (mean * (1 - mean)).mean() * fit.params["x"]
    assert_allclose(fit.get_margeff(rows).margeff, slope)


def test_frames_serve_as_absorbed_factors_clusters_and_new_designs():
    by_name, by_frame = (
        BetaModel.from_formula("y ~ x", FRAME, absorb=ways).fit(
            cov_type="cluster", cov_kwds={"groups": clusters}
        )
        for ways, clusters in (
            (["site", "g"], ["site", "total"]),
            (FRAME[["site", "g"]], FRAME[["site", "total"]]),
        )
    )
    assert_allclose(by_frame.bse, by_name.bse)
    exog = FRAME[["x", "z"]].assign(const=1.0)
    fit = BetaModel(FRAME.y, exog).fit()
    assert_allclose(fit.predict(exog.iloc[:5, ::-1]), fit.fittedvalues[:5])


def test_clusters_too_many_to_hold_give_the_same_errors(monkeypatch):
    data = shares_frame(45_000).assign(block=lambda d: d.site % 7)
    model = BetaModel.from_formula("y ~ x", data)
    errors = {"cov_type": "cluster", "cov_kwds": {"groups": "block"}}
    held = model.fit(**errors).bse
    monkeypatch.setattr("compreg._inference.sandwich._MOST_HELD", 0)
    assert_allclose(model.fit(**errors).bse, held, rtol=1e-10)


def test_a_large_array_is_copied_whole():
    rng = np.random.default_rng(0)
    exog = rng.normal(size=(110_000, 10))
    model, before = BetaModel(rng.beta(3, 3, len(exog)), exog), exog.copy()
    exog[:] = 0
    assert (model.exog == before).all()


def test_many_variances_give_about_the_exact_correction(monkeypatch):
    model = BetaModel.from_formula("y ~ g | g", FRAME[:30])
    exact = model.fit().conf_int()
    monkeypatch.setattr("compreg._inference.small_sample.precision._MOST_VALUES", 0)
    assert_allclose(model.fit().conf_int(), exact, atol=0.02)


def test_many_plots_within_few_treated_sites_leave_the_sites_degrees_of_freedom():
    rng, plot = np.random.default_rng(0), np.arange(800) // 4
    site = plot // 25
    logits = (
        rng.normal(size=8)[site] + rng.normal(size=200)[plot] + rng.normal(size=800)
    )
    data = pd.DataFrame({"y": 1 / (1 + np.exp(-logits)), "plot": plot, "site": site})
    formula = "y ~ I(site % 2) + (1 | site) + (1 | plot)"
    fit = compreg.LogRatioModel.from_formula(formula, data).fit()
    means = logits.reshape(8, -1).mean(axis=1)
    assert_allclose(
        fit.pvalues.iloc[1], stats.ttest_ind(*means.reshape(4, 2).T)[1], 1e-3
    )


def test_three_nested_groupings_equal_the_normal_likelihood():
    rng, rows = np.random.default_rng(1), np.arange(96)
    groups = pd.DataFrame({"u": rows // 2, "v": rows // 6, "w": rows // 24})
    logits = rng.normal(size=96) + sum(rng.normal(size=48)[groups[g]] for g in groups)
    data = groups.assign(y=1 / (1 + np.exp(-logits)))
    formula = "y ~ (1 | u) + (1 | v) + (1 | w)"
    model = compreg.LogRatioModel.from_formula(formula, data)

    def loglike(params):
        mean, error, *sds = params[0], *np.exp(params[1:])
        same = (np.equal.outer(*[groups[g].to_numpy()] * 2) for g in groups)
        cov = error**2 * np.eye(96) + sum(
            s**2 * m for s, m in zip(sds, same, strict=True)
        )
        normal = stats.multivariate_normal(np.full(96, mean), cov)
        return normal.logpdf(logits) - np.log(data.y * (1 - data.y)).sum()

    params = np.array([0.2, 0.1, -0.3, 0.2, -0.5])
    assert_allclose(model.loglike(params), loglike(params))
    slopes = [
        (loglike(params + h) - loglike(params - h)) / 2e-6 for h in 1e-6 * np.eye(5)
    ]
    assert_allclose(model.score(params), slopes, rtol=1e-5)


def test_tiny_shapes_draw_the_right_logs():
    model = DirichletModel(FRAME[["a", "b", "c"]], np.ones((240, 1)))
    law = model.get_distribution([0, 0, np.log(0.15)], np.ones((1, 1)), np.ones((1, 1)))
    draws, truth = law.rvs(3000, rng=0)[:, 0, 0], stats.beta(0.05, 0.1)
    ends = [1e-30, 1e-10, 1e-3, 0.5]
    assert_allclose(
        np.less.outer(draws, ends).mean(axis=0), truth.cdf(ends), atol=0.025
    )


def test_residuals_of_many_grouped_rows_are_tested_on_whole_groups():
    results = BetaModel.from_formula("y ~ x + (1 | site)", shares_frame(1600)).fit()
    table = results.test_residuals(9, rng=0, max_rows=500)
    used = int(table.attrs["notes"][0].split(" on ")[1].split()[0])
    assert 350 < used < 650


def test_plots_along_dates_and_of_many_parts_and_groups():
    data = FRAME.assign(day=pd.Timestamp("2020") + pd.to_timedelta(FRAME.site, "D"))
    formula = "a + b + c + y ~ I((day - day.min()).dt.days)"
    results = DirichletModel.from_formula(formula, data).fit()
    curve = results.plot_fit("day").axes[0].lines[-1]
    assert curve.get_xdata()[-1] == data.day.max()
    ax = results.plot_ternary("day").axes[0]
    assert ax.raxis.get_label_text() == "the rest"
    mixed = BetaModel.from_formula("y ~ x + (1 | site:g)", FRAME).fit()
    effects = mixed.random_effects.iloc[:, 0]
    named = [
        v.get_text() for v in mixed.plot_random_effects().axes[0].get_yticklabels()
    ]
    assert named == [
        ":".join(map(str, v)) for v in (effects.idxmax(), effects.idxmin())
    ]
    plt.close("all")
