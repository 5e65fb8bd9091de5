"""Random terms in formulas: how they are read, fitted and refused."""

import json
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.regression.mixed_linear_model import MixedLM

import compreg
from benchmarks import awkward_groups
from compreg import BetaModel, DirichletModel, InflatedBetaModel, LogRatioModel
from tests.helpers import (
    DATA,
    GROUPED,
    GROUPED_MODELS,
    differences,
    fitted,
    grouped_fit,
    load,
)

SURVEY = load("simulated_survey.csv")
CASES = json.loads((DATA / "random_terms.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_fits_equal_glmmtmb(case):
    model = getattr(compreg, case["model"]).from_formula(case["formula"], SURVEY)
    fit = model.fit(quadrature=1)
    assert isinstance(fit, compreg.MixedResults)
    assert_allclose(fit.llf, case["llf"], rtol=0, atol=1e-5)
    assert_allclose(fit.fitted_precision, case["precision"], rtol=1e-4)
    for section, params in case["params"].items():
        prefix = "zero:" * (section == "zi")
        names = [prefix + name.strip("()") for name in params]
        se = np.array([*case["se"][section].values()])
        assert_allclose((fit.params[names] - [*params.values()]) / se, 0, atol=0.01)
        assert_allclose(fit.bse[names], se, rtol=1e-3)
        for grouping, found in case["random"][section].items():
            own = fit.variance_components.loc[
                grouping.replace("plot:site", "site:plot")
            ]
            names = [prefix + name.strip("()") for name in found["sd"]]
            assert_allclose(own.sd[names], [*found["sd"].values()], rtol=1e-3)
            if found["corr"]:
                assert_allclose(np.tanh(fit.params.iloc[-1]), found["corr"], atol=1e-3)


@pytest.mark.parametrize("phi", [200, 5000])
def test_crossed_groups_equal_brute_force(phi):
    """Laplace's formula is met exactly, and the integral to the order of 1 / φ."""
    rng, (a, b) = (
        np.random.default_rng(0),
        np.indices((2, 2)).reshape(2, -1).repeat(3, 1),
    )
    data = pd.DataFrame({"y": rng.beta(0.4 * phi, 0.6 * phi, 12), "a": a, "b": b})
    model = BetaModel.from_formula("y ~ (1 | a) + (1 | b)", data)
    params = [-0.3, np.log(phi), np.log(0.3), np.log(0.2)]

    def joint(v):
        mu = special.expit(-0.3 + 0.3 * v[..., a] + 0.2 * v[..., 2 + b])
        rows = stats.beta.logpdf(data.y, phi * mu, phi * (1 - mu))
        return rows.sum(axis=-1) + stats.norm.logpdf(v).sum(axis=-1)

    mode = optimize.minimize(lambda v: -joint(v), np.zeros(4), tol=1e-10).x
    curvature = -differences(lambda v: differences(joint, v, 1e-3), mode, 1e-3)
    root = np.linalg.cholesky(np.linalg.inv(curvature))
    laplace = joint(mode) + np.log(np.linalg.det(2 * np.pi * root @ root.T)) / 2
    assert_allclose(model.loglike(params), laplace, rtol=0, atol=1e-5)
    grid = np.indices((13,) * 4).reshape(4, -1).T - 6
    exact = special.logsumexp(joint(mode + grid @ root.T)) + np.log(np.linalg.det(root))
    assert_allclose(model.loglike(params), exact, rtol=0, atol=1 / phi)


def test_log_ratios_equal_one_large_normal_law():
    data = GROUPED[:90].assign(site=np.arange(90) // 10)
    terms = "x + (1 + x | site) + (1 | site:plot) + (1 | year)"
    fit = LogRatioModel.from_formula(f"a + b + c ~ {terms}", data).fit()
    params = fit.params.copy()
    params[params.index.str.contains("atanh")] = 0.1
    params[params.index.str.contains("log_sd")] = np.linspace(-1, -0.3, 10)
    at = fit.model._at(params)
    cov = np.kron(at.cov_resid, np.eye(90))
    for name, codes, z in [
        ("site", data.site, np.c_[np.ones(90), data.x]),
        ("site:plot", 2 * data.site + data["plot"], np.ones((90, 1))),
        ("year", data.year, np.ones((90, 1))),
    ]:
        z, same = np.kron(np.eye(2), z), np.equal.outer(*[codes.to_numpy()] * 2)
        cov += z @ at.cov_re.loc[name, name].to_numpy() @ z.T * np.tile(same, (2, 2))
    logs = np.log(data[["a", "b", "c"]].to_numpy())
    errors = logs[:, :2] - logs[:, 2:] - at.predict(which="linear", random="zero")
    expected = stats.multivariate_normal(cov=cov).logpdf(errors.to_numpy().T.ravel())
    assert_allclose(fit.model.loglike(params), expected - logs.sum(), rtol=1e-10)


def test_one_log_ratio_equals_mixedlm():
    fit = LogRatioModel.from_formula("y ~ x + (1 + x | site)", SURVEY).fit()
    data = SURVEY.assign(z=special.logit(SURVEY.y))
    peer = MixedLM.from_formula("z ~ x", data, "~ x", groups="site").fit(reml=False)
    jacobian = np.log(data.y * (1 - data.y)).sum()
    assert_allclose(fit.llf + jacobian, peer.llf, rtol=0, atol=1e-5)
    assert_allclose(fit.params[:2], peer.fe_params, rtol=1e-4)
    assert_allclose(fit.cov_re, peer.cov_re, rtol=2e-3)
    assert_allclose(fit.cov_resid, peer.scale, rtol=1e-3)
    assert_allclose(fit.random_effects.loc[3], peer.random_effects[3], rtol=2e-3)
    pooled = LogRatioModel.from_formula("y ~ x", SURVEY).fit()
    assert_allclose(fit.compare_lr_test(pooled), fit.test_random_effects())


@pytest.mark.parametrize("name", GROUPED_MODELS)
def test_the_gradient_is_exact(name):
    fit = grouped_fit(name)
    likelihood, rng = fit._fit.likelihood, np.random.default_rng(0)
    point = fit._fit.theta + 0.1 * rng.normal(size=len(fit.params))
    objective = likelihood.objective(likelihood.points)
    expected = differences(lambda theta: objective(theta)[0], point, 1e-4)
    assert_allclose(objective(point)[1], expected, rtol=1e-5, atol=2e-4)


def test_the_information_of_normal_errors_is_exact():
    fit = grouped_fit("ilr")._fit
    pooled, point = fit.likelihood.pooled, fit.theta[: fit.regression.system.size] + 0.1
    expected = -differences(lambda theta: pooled.at(theta, 1)[1], point)
    assert_allclose(pooled.at(point, 2)[2], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("model", "formula"),
    [
        ("DirichletModel", "a + b + c ~ x + (1 + x || site) + (1 | year)"),
        ("LogRatioModel", "a + b + c ~ x + (1 | site) + (1 || year)"),
        ("InflatedDirichletModel", "a0 + b0 + c0 ~ x + (1 || site) | 1 | (1 || year)"),
    ],
)
def test_the_reference_part_does_not_matter(model, formula):
    build = getattr(compreg, model).from_formula
    first, second = (build(formula, GROUPED, reference=v).fit() for v in (0, 2))
    assert_allclose([first.llf, first.icc], [second.llf, second.icc], rtol=1e-6)
    assert_allclose(first.fittedvalues, second.fittedvalues, rtol=1e-5)


@pytest.mark.parametrize("seed", range(22))
def test_awkward_designs_converge(seed):
    assert np.isfinite(awkward_groups.ours(*awkward_groups.design(seed)))


def test_a_level_ridge_does_not_stall_the_search():
    glmmtmb = 368.76379
    assert awkward_groups.ours(*awkward_groups.design(219)) > glmmtmb


def test_a_curved_valley_is_followed():
    data, job = awkward_groups.design(194)
    assert np.isfinite(BetaModel.from_formula(job["mean"], data).fit().llnull)


def test_raw_years_make_the_same_slopes():
    data, formula = SURVEY.assign(when=2000 + SURVEY.x), "y ~ {0} + (1 + {0} | site)"
    raw, plain = (
        BetaModel.from_formula(formula.format(v), data) for v in ("when", "x")
    )
    assert_allclose(*(v.fit(quadrature=1).llf for v in (raw, plain)), rtol=1e-9)


def test_the_mixed_models_are_spellings():
    fit = BetaModel.from_formula("y ~ x + g + (1 | site) | z", GROUPED).fit()
    pd.testing.assert_series_equal(fit.params, fitted("mixed_beta").params)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("(1|site/plot) + x", "x + (1 | site) + (1 | site:plot)"),
        ("x + (x | C(site))", "x + (1 + x | site)"),
        ("x + (1 | site) + (1 | site)", "x + (1 | site)"),
        (". + (1 | `the site`) - site - plot", "x + (1 | site)"),
        ("x + (1 | site) + (0 + x | site)", "x + (1 + x || site)"),
        ("x + (1 | site + plot)", "x + (1 | site) + (1 | plot)"),
        ("I((x > 0) | (x < -1)) + (1 | site)", "I(abs(x + 0.5) > 0.5) + (1 | site)"),
    ],
)
def test_spellings(written, meant):
    data = SURVEY[["y", "x", "site", "plot"]].assign(**{"the site": SURVEY.site})
    first, second = (
        BetaModel.from_formula(f"y ~ {v}", data).fit(quadrature=1)
        for v in (written, meant)
    )
    assert_allclose(first.params, second.params, atol=1e-4)


def test_a_missing_group_drops_its_row():
    data, formula = SURVEY.copy(), "y ~ x + (1 | site/plot)"
    data["plot"] = data["plot"].mask(data.index % 50 == 0)
    fit, complete = (BetaModel.from_formula(formula, v) for v in (data, data.dropna()))
    assert (fit.nobs, fit.fit().llf) == (470, complete.fit().llf)
    with pytest.raises(ValueError, match="plot has 10 missing values"):
        BetaModel.from_formula(formula, data, missing="raise")


@pytest.mark.parametrize(
    ("terms", "message", "way_out"),
    [
        ("(1 | one)", "one has only one group", "1"),
        ("(1 + treated | site)", "treated is constant within", "treated + (1 | site)"),
        ("C(site) + (1 | site)", "also a fixed factor", "(1 | site)"),
        ("x:C(year) + (0 + x | year)", "its own x", "C(year) + (0 + x | year)"),
        ("(1 | site) + (1 | site:treated)", "the same groups", "(1 | site)"),
        ("(1 | site) + (x | site)", "hold Intercept", "(1 | site) + (0 + x | site)"),
        ("(x | three)", r"at least 4 groups.*\(x \|\| three\)", "(x || three)"),
        ("x:(1 | site)", "must stand alone", "x + (1 + x | site)"),
        ("(1 | site | plot)", "one bar", "(1 | site/plot)"),
        ("(1 | I(site // 2))", "must be a column", "(1 | site)"),
        ("(1 | sight)", "no column 'sight'.*site", "(1 | site)"),
        ("(. | site)", "named terms", "(x | site)"),
        ("(1 | 1)", "needs a column", "1"),
        ("x + (1 | site", r"x \+ \(1 \| site' cannot be read", "x + (1 | site)"),
        ("x | 1 | (1 | site)", "no exact zeros or ones", "x | 1 | 1"),
    ],
)
def test_errors_name_a_way_out(terms, message, way_out):
    data = SURVEY.assign(one=1, three=SURVEY.year % 3)
    with pytest.raises(ValueError, match=message):
        InflatedBetaModel.from_formula(f"y ~ {terms}", data)
    assert InflatedBetaModel.from_formula(f"y ~ {way_out}", data).fit().converged


def test_few_groups_take_no_unstructured_covariance():
    data = GROUPED.assign(site=GROUPED.site % 4, arm=GROUPED.site % 2)
    build, formula = compreg.MixedDirichletModel.from_formula, "a + b + c ~ arm"
    build("a + b + c ~ x", data, groups="site")
    with pytest.raises(ValueError, match=r"\(1 \|\| site\).*correlated=False"):
        build(formula, data, groups="site")
    assert_allclose(
        build(formula, data, groups="site", correlated=False).fit().params,
        DirichletModel.from_formula(f"{formula} + (1 || site)", data).fit().params,
    )


def test_models_that_refuse():
    with pytest.raises(compreg.NotAvailableError, match=r"cov_type='cluster'.*'site'"):
        compreg.FractionalModel.from_formula("y ~ x + (1 | site)", SURVEY)
    with pytest.raises(ValueError, match="no random term"):
        compreg.fit_many(SURVEY[["y"]], "x + (1 | site)", SURVEY, test="x")
    with pytest.raises(ValueError, match="single row"):
        LogRatioModel.from_formula("y ~ (1 | id)", SURVEY.assign(id=SURVEY.index))
    with pytest.raises(ValueError, match="precision of 0 or less"):
        BetaModel.from_formula("y ~ 1 | (1 | site)", SURVEY, link_precision="sqrt")
    with pytest.raises(ValueError, match=r"\(1 \| site/plot\) if nested"):
        compreg.MixedBetaModel.from_formula("y ~ x", SURVEY, groups=["site", "plot"])


def test_groups_that_explain_everything():
    means = SURVEY.assign(y=SURVEY.groupby("site").y.transform("mean"))
    with pytest.raises(ValueError, match="perfect fit"):
        LogRatioModel.from_formula("y ~ x + (1 | site)", means).fit()
    data = SURVEY.assign(y=SURVEY.y * (SURVEY.site > 3))
    with pytest.raises(ValueError, match=r"log_sd.*separation"):
        InflatedBetaModel.from_formula("y ~ x | 1 | (1 | site)", data).fit(quadrature=1)


def test_too_many_crossed_groups_are_refused_at_once():
    rng, start = np.random.default_rng(0), time.process_time()
    data = pd.DataFrame(rng.integers(4000, size=(40_000, 2)), columns=["a", "b"])
    with pytest.raises(ValueError, match="the limit is 3,000"):
        BetaModel.from_formula(
            "y ~ (1 | a) + (1 | b)", data.assign(y=rng.random(40_000))
        )
    assert time.process_time() - start < 2


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("kind", "response"),
    [
        ("BetaModel", "y"),
        ("BetaBinomialModel", "h + m"),
        ("DirichletModel", "a + b + c"),
    ],
)
def test_the_null_model_is_the_fit_of_intercepts(kind, response, seed):
    # The treatment is all that the groups differ by, and the counts are binomial.
    rng, g = np.random.default_rng(seed), np.arange(60) // 5
    mean = 1 / (1 + np.exp(0.5 - g % 2))
    data = pd.DataFrame(rng.gamma(9 * np.c_[mean, 1 - mean, mean]), columns=[*"abc"])
    data = data.assign(g=g, t=g % 2, y=data.a / (data.a + data.b))
    data = data.assign(h=(hits := rng.binomial(20, mean)), m=20 - hits)
    full, null = (
        getattr(compreg, kind).from_formula(f"{response} ~ {t} + (1 | g)", data).fit()
        for t in ("t", "1")
    )
    assert full.llnull == pytest.approx(null.llf, abs=1e-5)
