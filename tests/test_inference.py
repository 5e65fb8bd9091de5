import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import compreg
from compreg import BetaModel, DirichletModel, LogRatioModel
from tests.helpers import FRAME, build, differences, fitted, load


def fit(model, formula, data=FRAME, **keywords):
    return model.from_formula(formula, data).fit(**keywords)


def test_odds_ratios_for_any_reference_need_no_refit():
    by_b = fitted("dirichlet")
    by_a = build("dirichlet", reference="a").fit()
    table = by_b.odds_ratios(per={"x": 2}, reference="a")
    assert_allclose(table, by_a.odds_ratios(per={"x": 2}), rtol=1e-7)
    assert_allclose(table.loc["c:x"].iloc[1:3], np.exp(2 * by_a.conf_int().loc["c:x"]))
    assert "x enters several columns" in repr(table)
    for name in ("alpha", "ilr"):
        shares = fitted(name).predict(pd.DataFrame({"x": [0, 1], "g": "u"}))
        odds = shares.a / shares.c
        assert_allclose(fitted(name).odds_ratios().odds_ratio["a:x"], odds[1] / odds[0])
    with pytest.raises(ValueError, match="need the logit link"):
        fitted("beta_probit").odds_ratios()


def test_wald_tests_span_all_the_parts():
    results = fitted("dirichlet")
    names = [name for name in results.params.index if "g[" in name]
    b, cov = results.params[names], results.cov_params().loc[names, names]
    row = results.model.fit(small_sample=False).wald_test_terms().table.loc["g"]
    assert_allclose(
        row, [b @ np.linalg.solve(cov, b), stats.chi2.sf(row.statistic, 4), 4]
    )
    pairs = results.t_test_pairwise("g").result_frame
    direct = results.t_test("c:g[T.w] = c:g[T.v]")
    assert len(pairs) == 6
    assert_allclose(
        pairs.loc["c:w-v", ["coef", "std err"]].astype(float),
        [*direct.effect, *direct.sd],
    )


def test_inference_does_not_depend_on_a_covariates_origin():
    data = load("hard/beta_year_squared.csv")
    raw, centred = (
        fit(BetaModel, "y ~ year + I(year**2)", d)
        for d in (data, data.assign(year=data.year - 2000))
    )
    for view in (
        lambda r: r.wald_test(np.eye(4)[1:3]).statistic,
        lambda r: r.get_prediction().summary_frame(),
        lambda r: r.get_margeff().summary_frame().iloc[:, :2],
    ):
        assert_allclose(view(raw), view(centred), rtol=1e-6)


def test_margins_carry_splines_logs_and_steps():
    data = FRAME.assign(z=np.exp(4 * FRAME.x), age=FRAME.site)
    results = fit(
        BetaModel, "y ~ np.log(z) + bs(weight, df=4) + age + I(age >= 18)", data
    )
    table, mu = results.get_margeff(), results.fittedvalues
    slopes = table.summary_frame()["dy/dx"]
    assert_allclose(
        slopes["z"], (mu * (1 - mu) / data.z).mean() * results.params["np.log(z)"]
    )
    assert_allclose(slopes["age"], (mu * (1 - mu)).mean() * results.params["age"])
    assert "age enters in steps" in table.summary().as_text()
    along = differences(
        lambda v: results.predict(data.assign(weight=v[0])).mean(), [1.2]
    )
    assert_allclose(
        results.get_margeff(at={"weight": 1.2}).summary_frame().iloc[1, 0], along, 1e-6
    )


def test_probability_weights_force_a_sandwich_and_have_no_scale():
    one, other = (build("beta", prob_weights=FRAME.weight * k).fit() for k in (1, 1e6))
    assert one.cov_type == "HC0"
    assert_allclose([one.params, one.bse], [other.params, other.bse])
    scores, bread = (
        one.model.score_obs(one.params),
        np.linalg.inv(one.model.hessian(one.params)),
    )
    assert_allclose(one.cov_params(), bread @ scores.T @ scores @ bread, rtol=1e-8)
    with pytest.raises(ValueError, match="pseudo-likelihood"):
        one.aic  # noqa: B018


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (np.ones(len(FRAME)), "only one cluster"),
        (FRAME.site.where(FRAME.x < 2), "site is missing in"),
        (FRAME.site.to_numpy()[:-1], "239 rows and the data have 240"),
        (FRAME.site.reset_index(drop=True), "index of groups lacks"),
        ("sites", "Did you mean 'site'"),
        (["site", "g", "count"], "one or two ways"),
    ],
)
def test_bad_clusters(groups, message):
    with pytest.raises(ValueError, match=message):
        build("beta").fit(cov_type="cluster", cov_kwds={"groups": groups})


def test_likelihood_ratio_checks_nesting():
    full, small = fit(BetaModel, "y ~ poly(x, 2) + g | z"), fit(BetaModel, "y ~ x")
    ratio = 2 * (full.llf - small.llf)
    assert_allclose(
        full.compare_lr_test(small, False), [ratio, stats.chi2.sf(ratio, 4), 4]
    )
    for other, message in [
        (fit(BetaModel, "y ~ z"), "not nested"),
        (fit(BetaModel, "y ~ x | x"), "not nested"),
        (fit(LogRatioModel, "y ~ x"), "not nested"),
        (BetaModel.from_formula("y ~ x", FRAME, link="probit").fit(), "not nested"),
        (BetaModel.from_formula("y ~ x", FRAME, offset="z").fit(), "not nested"),
        (fit(BetaModel, "y ~ x", FRAME[1:]), "different rows"),
        (fit(BetaModel, "a ~ x"), "different responses"),
        (full, "not nested"),
    ]:
        with pytest.raises(ValueError, match=message):
            full.compare_lr_test(other)


def test_small_sample_ratio_is_the_exact_f_test_for_log_ratios():
    from statsmodels.multivariate.manova import MANOVA

    full, small = (
        fit(LogRatioModel, f"a + b + c ~ x{g}", FRAME[:20]) for g in ("+ g", "")
    )
    data = FRAME[:20].assign(
        p=lambda d: np.log(d.a / d.c), q=lambda d: np.log(d.b / d.c)
    )
    wilks = MANOVA.from_formula("p + q ~ x + g", data).mv_test()["g"]["stat"].iloc[0]
    assert_allclose(
        full.compare_lr_test(small, True)[:2], [wilks["F Value"], wilks["Pr > F"]]
    )


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_score_test_equals_its_formula(cov_type):
    small = fit(DirichletModel, "a + b + c ~ x", cov_type=cov_type)
    full = DirichletModel.from_formula("a + b + c ~ x + weight | z", FRAME)
    params = small.params.reindex(full.exog_names, fill_value=0)
    inverse, scores = np.linalg.inv(-full.hessian(params)), full.score_obs(params)
    cov = inverse if cov_type == "nonrobust" else inverse @ scores.T @ scores @ inverse
    at = np.flatnonzero(params == 0)
    step = (inverse @ scores.sum(axis=0))[at]
    expected = step @ np.linalg.solve(cov[np.ix_(at, at)], step)
    assert_allclose(small.score_test("weight | z").statistic, expected)
    assert_allclose(small.score_test((FRAME.weight, FRAME.z))[::2], [expected, 3])


def test_link_test_keeps_its_size_and_finds_a_wrong_link():
    rng, exog = np.random.default_rng(0), np.c_[np.ones(150), np.linspace(-2, 2, 150)]

    def rejections(mu, times):
        fits = (
            BetaModel(rng.beta(40 * mu, 40 * (1 - mu)), exog).fit()
            for _ in range(times)
        )
        return np.mean([one.test_link().pvalue < 0.05 for one in fits])

    assert 0.025 < rejections(special.expit(exog[:, 1]), 400) < 0.08
    assert rejections(np.exp(-np.exp(0.7 * exog[:, 1])), 20) > 0.9


@pytest.mark.parametrize("name", ["dirichlet", "alpha", "beta_probit"])
def test_bias_correction_equals_cox_and_snell(name):
    """The adjustment, from SciPy's polygamma and numerical derivatives of α."""
    model = build(name, FRAME[:40])
    plain = model.fit(cov_type="eim")
    cov = plain.cov_params().to_numpy()

    def alpha(params):
        a, b = model._at(params).get_distribution_params()
        return a.to_numpy() if a.ndim == 2 else np.c_[a, b]

    a, jacobian = alpha(plain.params), differences(alpha, plain.params)
    root = np.linalg.cholesky(cov).T * 1e-3
    bend = (
        sum(alpha(plain.params + h) + alpha(plain.params - h) - 2 * a for h in root)
        / 1e-6
    )
    spread, phi = jacobian @ cov @ jacobian.mT, a.sum(axis=1, keepdims=True)
    terms = (
        special.polygamma(2, a) * np.einsum("njj->nj", spread)
        + special.polygamma(1, a) * bend
    )
    terms -= special.polygamma(2, phi) * spread.sum(axis=(1, 2))[:, None]
    terms -= special.polygamma(1, phi) * bend.sum(axis=1, keepdims=True)
    expected = plain.params + cov @ np.einsum("njk,nj->k", jacobian, terms) / 2
    assert_allclose(
        (model.fit(bias="corrected").params - expected) / plain.bse, 0, atol=1e-5
    )


def test_bias_reduction_cuts_the_bias_of_log_precision():
    rng, exog = np.random.default_rng(0), np.c_[np.ones(20), np.linspace(-1, 1, 20)]
    mu, errors = special.expit(exog[:, 1]), []
    for _ in range(1000):
        model = BetaModel(rng.beta(20 * mu, 20 * (1 - mu)), exog)
        errors.append(
            [model.fit(bias=bias).params.iloc[-1] for bias in (None, "reduced")]
        )
    plain, reduced = np.mean(errors, axis=0) - np.log(20)
    assert abs(reduced) < plain / 5


@pytest.mark.parametrize(
    ("keywords", "errors"),
    [
        ({}, {"cov_type": "HC0"}),
        ({"parametric": True}, {}),
        ({"groups": "site"}, {"cov_type": "cluster", "cov_kwds": {"groups": "site"}}),
    ],
)
def test_bootstrap_agrees_with_the_matching_errors(keywords, errors):
    model = DirichletModel.from_formula(
        "a + b + c ~ x | z", FRAME, freq_weights="count"
    )
    found = model.fit().bootstrap(400, rng=0, **keywords)
    assert found.n_failed == 0
    assert_allclose(found.bse, model.fit(**errors).bse, rtol=0.15)


def test_bootstrap_is_the_same_for_any_jobs_and_counts_failures():
    results = fit(BetaModel, "y ~ x + I(x > 2.2)")
    with pytest.warns(UserWarning, match="of 60 refits failed"):
        one, two = (results.bootstrap(60, n_jobs=jobs, rng=1) for jobs in (1, 2))
    assert 0 < one.n_failed == 60 - len(one.draws)
    assert_allclose(one.draws, two.draws, rtol=1e-12)
    assert_allclose(tuple(one)[1], one.bse)


def test_influence_approximates_leaving_a_row_out():
    results = fitted("dirichlet")
    table = results.get_influence().summary_frame()
    row = table.cooks_d.sort_values().index[-20]
    change = (
        results.params - build("dirichlet", FRAME.drop(row)).fit().params
    ) / results.bse
    assert_allclose(table.loc[row].filter(like="dfb_"), change, atol=0.02)
    assert_allclose(table.hat_diag.sum(), 12)


def test_residual_test_keeps_its_size_and_finds_correlated_parts():
    rng, exog = np.random.default_rng(0), np.c_[np.ones(80), np.linspace(-1, 1, 80)]
    alpha = 5 * np.exp(np.outer(exog[:, 1], [0.5, 0, -0.5]))

    def rejections(draw, times):
        tables = (
            DirichletModel(draw(), exog).fit().test_residuals(19, rng)
            for _ in range(times)
        )
        return np.mean([table.pvalue <= 0.05 for table in tables], axis=0)

    assert (rejections(lambda: rng.gamma(alpha), 150) < 0.11).all()
    cov = 0.3 * np.array([[1, 0.8, 0], [0.8, 1, 0], [0, 0, 0.3]])
    assert (
        rejections(
            lambda: alpha * np.exp(rng.multivariate_normal(np.zeros(3), cov, 80)), 20
        )[-1]
        > 0.9
    )


def test_compare():
    fits = {
        "dirichlet": fit(DirichletModel, "a + b + c ~ x"),
        "shuffled": fit(DirichletModel, "c + a + b ~ x"),
        "alr": fit(LogRatioModel, "a + b + c ~ x"),
        "fractional": fit(compreg.FractionalModel, "a + b + c ~ x"),
        "mixed": fitted("mixed"),
    }
    table, parts = compreg.compare(fits, cv=4, rng=0), FRAME[["a", "b", "c"]]
    assert_allclose(table.loc["dirichlet"], table.loc["shuffled"])
    assert table.loc["fractional"].isna().sum() == 8
    assert (table.cv_mse > table.mse).all()
    distance = compreg.simplex.aitchison_distance(
        parts, fits["alr"].fittedvalues
    ).mean()
    assert_allclose(table.aitchison_distance["alr"], distance)

    few = FRAME[:15]
    table = compreg.compare([fit(BetaModel, "y ~ x", few)], cv=15)
    left_out = [(fit(BetaModel, "y ~ x", few.drop(i)), few.loc[[i]]) for i in few.index]
    assert_allclose(
        table.cv_mse, np.mean([(f.predict(r) - r.y) ** 2 for f, r in left_out])
    )
    assert_allclose(
        table.cv_llf, np.sum([f.get_distribution(r).logpdf(r.y) for f, r in left_out])
    )

    squeezed = fit(
        BetaModel, "y0 ~ x", FRAME.assign(y0=compreg.simplex.squeeze(FRAME.y0))
    )
    with pytest.raises(ValueError, match=r"different responses.*Squeezed"):
        compreg.compare({"masses": fitted("extended"), "squeezed": squeezed})


def test_margins_of_bands_offsets_and_roots():
    data = FRAME.assign(k=FRAME["count"] - 1.0, band=FRAME.weight)
    model = BetaModel.from_formula(
        "y ~ I(x > 0) + z + np.sqrt(k) + C(band > 1)", data, offset="z"
    )
    results = model.fit()
    table = results.get_margeff()
    effects = table.summary_frame()["dy/dx"]

    def mean(**changed):
        return results.predict(data.assign(**changed)).mean()

    assert_allclose(effects["I(x > 0)"], mean(x=1) - mean(x=-1))
    assert_allclose(effects["C(band > 1)[T.True]"], mean(band=2) - mean(band=0))
    assert_allclose(effects["z"], differences(lambda h: mean(z=data.z + h[0]), [0]))
    assert np.isnan(effects["k"])
    assert "slope in k is infinite" in table.summary().as_text()
    assert np.isfinite(results.get_margeff(method="dyex").margeff).all()


def test_weighted_margins_equal_those_of_repeated_rows():
    weighted = build("dirichlet", freq_weights="count").fit()
    repeated = build("dirichlet", FRAME.loc[FRAME.index.repeat(FRAME["count"])]).fit()
    for at in ("overall", "mean", "median"):
        assert_allclose(
            *(one.get_margeff(at).summary_frame() for one in (weighted, repeated)), 1e-6
        )


def test_two_way_errors_are_left_as_they_are():
    errors = {"cov_type": "cluster", "cov_kwds": {"groups": ["site", "year"]}}
    data = FRAME.assign(year=np.arange(len(FRAME)) % 10)
    with pytest.warns(UserWarning, match="negative variance"):
        fits = [
            fit(BetaModel, f"y ~ {terms}", data, **errors)
            for terms in ("x + C(year)", "C(year, Treatment(9)) + x")
        ]
    assert_allclose(fits[0].bse["x"], fits[1].bse["x"])
    assert_allclose(fits[0].wald_test("x = 0").statistic, fits[0].tvalues["x"] ** 2)


def test_errors_of_linear_predictors_and_the_precision():
    results, row = fitted("dirichlet"), {"x": 0, "z": 1, "g": "u"}
    linear = results.get_prediction(row, "linear").summary_frame().loc[0, "c"]
    assert_allclose(linear.iloc[2:4], results.t_test("c:Intercept + c:z").conf_int()[0])
    log_phi = results.t_test("precision:Intercept + precision:z")
    assert_allclose(
        results.get_prediction(row, "precision").conf_int(), np.exp(log_phi.conf_int())
    )


def test_a_constraint_may_spell_a_term_as_the_formula_did():
    results = fit(BetaModel, "y ~ x + I(x**2)")
    assert_allclose(results.t_test("I(x**2) = 0").pvalue, results.pvalues["I(x ** 2)"])


@pytest.mark.parametrize(
    ("model", "keywords"),
    [
        (compreg.DirichletModel, {"reference": "p2"}),
        (compreg.DirichletModel, {"parametrization": "alpha"}),
        (compreg.DirichletMultinomialModel, {}),
        (compreg.FractionalModel, {}),
        (compreg.LogRatioModel, {"transform": "ilr"}),
    ],
)
def test_many_parts_have_the_errors_of_the_full_jacobian(model, keywords, monkeypatch):
    counts = 1 + np.random.default_rng(0).negative_binomial(5, 0.1, (len(FRAME), 9))
    data = FRAME.assign(**{f"p{j}": own for j, own in enumerate(counts.T)})
    formula = " + ".join(f"p{j}" for j in range(9)) + " ~ x * g"
    fit, which = model.from_formula(formula, data, **keywords).fit(), {}
    if model is compreg.LogRatioModel:
        which = {"which": "center"}

    def tables():
        return [
            fit.get_margeff(**which).summary_frame(),
            fit.get_margeff(at="mean", method="eydx", **which).summary_frame(),
            fit.get_means("g", **which).summary_frame(),
            fit.get_prediction(data.head(5)).summary_frame(obs=False),
        ]

    compact = tables()
    monkeypatch.setattr("compreg._inference.softmax._MANY", 100)
    for found, wanted in zip(compact, tables(), strict=True):
        assert_allclose(found, wanted, rtol=1e-7)


def test_bounded_laws_of_many_shares_are_exact_for_levels_and_else_wary(monkeypatch):
    rng = np.random.default_rng(0)
    y = pd.DataFrame(rng.dirichlet(np.full(12, 3.0), 120))
    levels = np.eye(12)[np.repeat(np.arange(12), np.resize([5, 15], 12))]
    for design, most in (levels, 1.001), (np.c_[levels, rng.normal(size=120)], np.inf):
        results = compreg.FractionalModel(y, design).fit()
        exact = np.ptp(results.get_prediction().conf_int(), axis=1)
        with monkeypatch.context() as patch:
            patch.setattr("compreg._inference.intervals._MOST_FOR_GRADIENTS", 0)
            ratio = np.ptp(results.get_prediction().conf_int(), axis=1) / exact
        assert 1 - 1e-9 < ratio.min() <= ratio.max() < most
        assert np.median(ratio) < 1.05
