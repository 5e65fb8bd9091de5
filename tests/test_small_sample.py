"""Corrected tests against the exact ones of normal theory, and by simulation."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, special, stats
from statsmodels.multivariate.manova import MANOVA

import compreg
from compreg import BetaModel, DirichletModel, FractionalModel, LogRatioModel
from compreg._inference.small_sample.laws import Law
from tests.helpers import FRAME, MODELS, build, fitted, shares_frame

SMALL = FRAME[:24].assign(unit=np.repeat(np.arange(6), [2, 3, 3, 4, 5, 7]))
ERRORS = {
    "nonrobust": None,
    "HC1": None,
    "cluster": {"groups": "site"},
    "HAC": {"maxlags": 2},
}


def by_cluster(model, groups="unit"):
    return model.fit(cov_type="cluster", cov_kwds={"groups": groups})


def nearly_normal(n, sd, seed=0):
    """Shares so close to a half that a Beta model of them is a normal one."""
    noise = np.random.default_rng(seed).standard_normal(n) * sd
    return special.expit(1e-4 * noise), noise


@pytest.mark.parametrize("name", MODELS)
def test_only_pvalues_and_limits_change(name):
    corrected, plain = fitted(name), build(name).fit(small_sample=False)
    for attribute in ("params", "bse", "tvalues", "llf"):
        assert np.array_equal(getattr(corrected, attribute), getattr(plain, attribute))
    law = stats.t(plain.df_resid) if plain.use_t else stats.norm()
    assert_allclose(plain.pvalues, 2 * law.sf(abs(plain.tvalues)))
    assert_allclose(corrected.pvalues.iloc[1], plain.pvalues.iloc[1], atol=0.03)
    assert "small_sample=False" in str(corrected.summary())
    assert "small_sample=False" not in str(plain.summary())
    assert not build(name).fit(use_t=True).small_sample


def test_a_constant_precision_gives_students_and_the_chi_squared_interval():
    y, noise = nearly_normal(10, 1)
    x = np.arange(10.0)
    results, line = (
        BetaModel(y, np.column_stack([x**0, x])).fit(),
        stats.linregress(x, noise),
    )
    assert_allclose(results.pvalues[1], line.pvalue, 1e-5)
    unbiased = np.exp(results.params[2]) * 8 / 10
    ends = unbiased * stats.chi2.ppf([0.05, 0.95], 8) / 8
    assert_allclose(np.exp(results.conf_int(0.1)[2]), ends, 1e-5)
    for link, power in (("identity", 1), ("sqrt", 2)):
        other = BetaModel(y, results.exog, link_precision=link).fit()
        assert_allclose(other.conf_int(0.1)[2] ** power, ends, 1e-5)


def test_a_new_observation_gets_the_exact_normal_interval():
    y, noise = nearly_normal(9, 1)
    found = BetaModel(y, np.ones((9, 1))).fit().get_prediction().conf_int(obs=True)[0]
    reach = stats.t.ppf(0.975, 8) * noise.std(ddof=1) * np.sqrt(1 + 1 / 9)
    assert_allclose(
        1e4 * special.logit(found), noise.mean() + np.array([-reach, reach]), 1e-4
    )


def test_a_precision_for_each_group_gives_welchs_test_and_the_f_test():
    t = np.repeat([0, 1], [9, 4])
    y, noise = nearly_normal(13, 1 + 2 * t)
    results = BetaModel.from_formula("y ~ t | t", {"y": y, "t": t}).fit()
    first, second = noise[t == 0], noise[t == 1]
    assert_allclose(
        results.pvalues["t"],
        stats.ttest_ind(first, second, equal_var=False).pvalue,
        1e-4,
    )
    ends = first.var(ddof=1) / second.var(ddof=1) / stats.f.ppf([0.975, 0.025], 8, 3)
    assert_allclose(np.exp(results.conf_int().loc["precision:t"]), ends, 1e-3)


def test_log_ratio_terms_get_the_multivariate_tests():
    data = SMALL.assign(u=np.log(SMALL.a / SMALL.c), v=np.log(SMALL.b / SMALL.c))
    table = MANOVA.from_formula("u + v ~ x + g", data).mv_test().results["g"]["stat"]
    full, small = (
        LogRatioModel.from_formula(f"a + b + c ~ x{g}", data).fit() for g in ("+ g", "")
    )
    found = (
        full.compare_lr_test(small).pvalue,
        small.score_test("g").pvalue,
        full.wald_test_terms().table.pvalue["g"],
    )
    assert_allclose(found, table["Pr > F"][:3].astype(float), 1e-7)


def bell_mccaffrey(y, x, groups, weights):
    """The last coefficient's p-value, from n × n matrices."""
    root = np.sqrt(weights)
    y, x = y * root, x * root[:, None]
    loadings = np.linalg.pinv(x)[-1]
    maker = np.eye(len(y)) - x @ np.linalg.pinv(x)
    pieces = []
    for g in np.unique(groups):
        at = groups == g
        grow = linalg.fractional_matrix_power(maker[np.ix_(at, at)], -0.5)
        pieces.append(loadings[at] @ grow @ maker[at])
    pieces = np.array(pieces)
    cov = (pieces * weights) @ pieces.T
    variance = ((pieces @ y) ** 2).sum() * (loadings**2 @ weights) / cov.trace()
    return 2 * stats.t.sf(
        abs(loadings @ y) / np.sqrt(variance), cov.trace() ** 2 / (cov**2).sum()
    )


@pytest.mark.parametrize("clustered", [False, True])
def test_sandwiches_get_bell_and_mccaffreys_test(clustered):
    model = LogRatioModel.from_formula("y ~ z + x", SMALL)
    results = by_cluster(model) if clustered else model.fit(cov_type="HC1")
    groups = SMALL.unit.to_numpy() if clustered else np.arange(24)
    expected = bell_mccaffrey(
        special.logit(SMALL.y.to_numpy()), model.exog, groups, np.ones(24)
    )
    assert_allclose(results.pvalues["x"], expected, 1e-8)


def test_probability_weights_are_not_taken_for_precisions():
    weights = SMALL.weight.to_numpy() ** 3
    model = LogRatioModel.from_formula("y ~ 1", SMALL, prob_weights=100 * weights)
    expected = bell_mccaffrey(
        special.logit(SMALL.y.to_numpy()), model.exog, np.arange(24), weights
    )
    assert_allclose(model.fit().pvalues.iloc[0], expected, 1e-8)


def test_a_test_that_cannot_be_made_is_nan_and_says_why():
    one_treated = by_cluster(BetaModel.from_formula("y ~ x + I(unit == 4)", SMALL))
    assert one_treated.pvalues.isna().tolist() == [False, False, True, False]
    assert one_treated.conf_int().iloc[2].isna().all()
    assert "rests on a single cluster" in " ".join(str(one_treated.summary()).split())

    lone = FractionalModel.from_formula(
        "y ~ x + g", FRAME.assign(g=["zz", *FRAME.g[1:]])
    ).fit()
    assert lone.pvalues.index[lone.pvalues.isna()].tolist() == ["g[T.zz]"]
    assert np.isnan(lone.wald_test_terms().table.pvalue["g"])
    assert "g[T.zz]: the estimate rests on a single row" in " ".join(
        str(lone.get_margeff().summary()).split()
    )

    for way in (True, False):
        model = DirichletModel.from_formula("a + b + c ~ x + z + weight", SMALL)
        many = model.fit(
            cov_type="cluster", cov_kwds={"groups": "unit"}, small_sample=way
        )
        assert "6 clusters cannot test 6 restrictions" in " ".join(
            str(many.summary()).split()
        )


def test_clusters_own_dummies_leave_the_other_tests():
    data = FRAME[:80].assign(unit=np.arange(80) % 10)
    results = by_cluster(FractionalModel.from_formula("y ~ x + C(unit)", data))
    assert results.pvalues.index[results.pvalues.notna()].tolist() == ["x"]


def test_the_precision_is_not_corrected_twice():
    model = DirichletModel.from_formula("a + b + c ~ x | z", SMALL)
    plain = model.fit().conf_int()
    for bias in ("reduced", "corrected"):
        adjusted = model.fit(bias=bias).conf_int()
        assert_allclose(adjusted[-2:], plain[-2:], 1e-5)
        assert_allclose(adjusted[1] - adjusted[0], plain[1] - plain[0], 1e-5)


@pytest.mark.parametrize("cov_type", ERRORS)
def test_every_report_has_the_same_test(cov_type):
    model = BetaModel.from_formula("y ~ x + g | z", FRAME[:30])
    results = model.fit(cov_type=cov_type, cov_kwds=ERRORS[cov_type])
    p, ends = results.pvalues["g[T.v]"], results.conf_int().loc["g[T.v]"]
    assert p > 2 * stats.norm.sf(abs(results.tvalues["g[T.v]"]))
    ratio, contrast = results.odds_ratios().loc["g[T.v]"], results.t_test("g[T.v] = 0")
    pair = results.t_test_pairwise("g").result_frame.iloc[0]
    assert_allclose(
        [
            ratio.pvalue,
            contrast.pvalue,
            results.wald_test("g[T.v] = 0").pvalue,
            pair.iloc[3],
        ],
        p,
    )
    assert_allclose(
        [np.log(ratio[1:3]), contrast.conf_int()[0], pair[4:6].astype(float)],
        [ends] * 3,
    )
    base = results.get_prediction({"x": 0, "g": "u", "z": 1}).conf_int()[0]
    assert_allclose(special.logit(base), results.conf_int().iloc[0])


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "cluster"])
def test_the_correction_depends_on_no_coding(cov_type):
    def tests(formula, data, **keywords):
        model = DirichletModel.from_formula(formula, data, **keywords)
        results = model.fit(cov_type=cov_type, cov_kwds=ERRORS[cov_type])
        return results.wald_test_terms().table.pvalue.iloc[[1, 2, 4]]

    data = FRAME[:40]
    repeated = tests(
        "a + b + c ~ x + g | z",
        data.loc[data.index.repeat(data["count"])].reset_index(),
    )
    weighted = tests(
        "c + a + b ~ I(x + 2000) + C(g, Sum) | I(9 * z)",
        data[::-1],
        freq_weights="count",
    )
    assert_allclose(weighted, repeated, 1e-6)


@pytest.mark.parametrize("cov_type", ERRORS)
def test_large_samples_meet_the_uncorrected_limits(cov_type):
    model = DirichletModel.from_formula("a + b + c ~ x + g | z", shares_frame(20_000))
    corrected, plain = (
        model.fit(cov_type=cov_type, cov_kwds=ERRORS[cov_type], small_sample=way)
        for way in (True, False)
    )
    gaps = abs(corrected.conf_int() - plain.conf_int()).max(axis=1) / plain.bse
    assert gaps[:-2].max() < 0.02
    assert gaps[-2:].max() < 0.1


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("cov_type", ["nonrobust", "cluster"])
def test_the_correction_outlasts_the_rows(name, cov_type):
    def report(results):
        table = results.wald_test_terms().table.pvalue
        predicted = results.get_prediction(FRAME[:2]).summary_frame()
        return np.concatenate([results.pvalues, table, predicted.to_numpy().ravel()])

    model = build(name)
    before, results = (
        model.fit(cov_type=cov_type, cov_kwds=ERRORS[cov_type]) for _ in range(2)
    )
    results.save(file := io.BytesIO(), remove_data=True)
    for after in (results, pickle.loads(file.getvalue())):
        assert_allclose(report(after), report(before), 1e-6, 1e-12)


def test_a_wide_sandwich_keeps_its_tests_and_no_rows():
    data = shares_frame(4000).assign(level=np.arange(4000) % 15)
    results = FractionalModel.from_formula("a + b + c ~ x + C(level)", data).fit()
    before = str(results.summary()), results.wald_test_terms().table
    results.remove_data()
    assert len(saved := pickle.dumps(results)) < 70_000
    assert str(pickle.loads(saved).summary()) == before[0]
    pd.testing.assert_frame_equal(results.wald_test_terms().table, before[1])


@given(
    st.floats(1, 1e6),
    st.floats(0.5, 2),
    st.floats(-1, 1),
    st.sampled_from([(0, 0), (0.2, 0), (0.1, 0.3), (0, 1e-5)]),
    st.sampled_from([0, -0.1, 1e-9, 0.1]),
)
def test_an_interval_ends_where_the_pvalue_is_alpha(df, scale, shift, skew, bend):
    law = Law(df + 3 * any(skew), scale, shift, *skew, bend)
    below, above = law.critical_values(0.05)
    assert_allclose(law.pvalue(np.array([below, -above])), 0.05, 1e-4)


@pytest.mark.parametrize(
    ("formula", "model", "keywords"),
    [
        ("a + b + c + d ~ t + x | t", DirichletModel, {}),
        ("a + b + c + d ~ t + x", DirichletModel, {"parametrization": "alpha"}),
        ("a + b + c + d ~ t + x", FractionalModel, {}),
    ],
)
def test_a_true_null_is_rejected_one_time_in_twenty(formula, model, keywords):
    rng, found = np.random.default_rng(0), []
    exog = np.column_stack([np.ones(14), np.arange(14) % 2, rng.normal(size=14)])
    sections = [exog, exog[:, :2]] if "|" in formula else [exog]
    for _ in range(400):
        results = model(rng.dirichlet([9, 6, 3, 12], 14), *sections, **keywords).fit()
        test = results.wald_test(np.eye(len(results.params))[1:9:3])
        found.append([test.pvalue, stats.chi2.sf(test.statistic, 3)])
    corrected, plain = np.mean(np.array(found) < 0.05, axis=0)
    assert 0.015 < corrected < 0.075
    assert plain > 0.13


def test_degrees_of_freedom_count_free_values():
    rng = np.random.default_rng(0)
    exog = np.column_stack([np.ones(10), rng.normal(size=(10, 3))])
    results = compreg.DirichletModel(rng.dirichlet([5] * 8, 10), exog).fit(use_t=True)
    assert results.df_resid == 70 - 29
    assert np.isfinite(results.pvalues).all()


def test_balanced_groups_get_the_analysis_of_variance():
    rng, g = np.random.default_rng(0), np.arange(40) // 5
    logs = rng.normal(size=(8, 2))[g] + 0.3 * rng.normal(size=(40, 2))
    data = pd.DataFrame(
        {"g": g, "t": g % 2, "u": logs[:, 0], "v": logs[:, 1], "one": 1}
    )
    means = data.groupby("g").mean()
    one = LogRatioModel.from_formula("np.exp(u) + one ~ t + (1 | g)", data).fit()
    assert_allclose(
        one.pvalues.iloc[1], stats.ttest_ind(means.u[::2], means.u[1::2]).pvalue, 1e-3
    )
    two = LogRatioModel.from_formula(
        "np.exp(u) + np.exp(v) + one ~ t + (1 | g)", data
    ).fit()
    expected = (
        MANOVA.from_formula("u + v ~ t", means)
        .mv_test()
        .results["t"]["stat"]["Pr > F"]
        .iloc[0]
    )
    assert_allclose(two.wald_test_terms().table.pvalue["t"], expected, 1e-3)
    between = np.sqrt(
        means.groupby("t").u.var().mean() * 6 / stats.chi2.ppf([0.975, 0.025], 6)
    )
    assert_allclose(one.variance_components.iloc[0, 1:], between, 0.06)


def few_groups(groups, apart, seed):
    rng, g = np.random.default_rng(seed), np.arange(36) % groups
    x = rng.standard_normal(36) + apart * g
    y = 1 / (1 + np.exp(-0.5 * x - 0.2 * rng.standard_normal(36)))
    return pd.DataFrame({"y": y, "x": x, "g": g})


@pytest.mark.parametrize("seed", [0, 1, 2, 4])
def test_a_variance_of_0_does_not_hide_a_slope_that_shows_within_groups(seed):
    data = few_groups(2, 2.5, seed)
    mixed = compreg.BetaModel.from_formula("y ~ x + (1 | g)", data).fit()
    fixed = compreg.BetaModel.from_formula("y ~ x + C(g)", data).fit()
    widths = [np.ptp(fit.conf_int().loc["x"]) for fit in (mixed, fixed)]
    assert mixed.variance_components.iloc[0, 0] == 0
    assert 0.7 < widths[0] / widths[1] < 1.4


def test_a_score_test_with_few_groups_sees_a_strong_slope():
    fit = compreg.BetaModel.from_formula("y ~ 1 + (1 | g)", few_groups(3, 0, 0)).fit()
    assert fit.score_test("x").pvalue < 1e-4


def test_the_overall_test_outlasts_the_rows():
    data = FRAME.head(30)
    fit = compreg.BetaModel.from_formula("y ~ x + z", data).fit(cov_type="HC1")
    wanted = fit.model.fit(cov_type="HC1").llr_pvalue
    fit.remove_data()
    assert pickle.loads(pickle.dumps(fit)).llr_pvalue == pytest.approx(wanted, abs=0)
