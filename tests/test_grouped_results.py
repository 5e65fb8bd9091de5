"""What results offer once there are random terms."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import compreg
from compreg import BetaModel, LogRatioModel
from tests.helpers import GROUPED, GROUPED_MODELS, differences, grouped_fit, load
from tests.test_matrix import OTHERS, WITH_ERRORS

SURVEY = load("simulated_survey.csv")
NEW = GROUPED[:3].assign(site=[3, 99, 99], year=[1, 1, 99])


def survey_fit(terms, model=BetaModel, data=SURVEY):
    return model.from_formula(f"y ~ {terms}", data).fit()


@pytest.mark.parametrize("name", ["beta", "ilr"])
def test_every_method_works(name):
    skipped = {"bias", "precision", "plot_ternary", "parametric", "plot_qq"}
    for what, method in (WITH_ERRORS | OTHERS).items():
        if what not in skipped:
            found = np.asarray(method(grouped_fit(name)), dtype=float)
            assert np.isfinite(found).all(), what
    assert grouped_fit(name).plot_random_effects().axes


@pytest.mark.parametrize("name", GROUPED_MODELS)
def test_errors_of_averages_follow_the_delta_method(name):
    fit, new = grouped_fit(name), NEW[:2]
    record, how = fit._fit, {"which": "mean", "random": "averaged"}
    slopes = differences(
        lambda theta: fit.model._at(record.layout.to_params(theta)).predict(new, **how),
        record.theta,
    )
    expected = np.sqrt(((slopes @ record.cov) * slopes).sum(axis=-1))
    found = fit.get_prediction(new, **how).summary_frame(obs=False).mean_se
    assert_allclose(found, expected.ravel(), rtol=2e-3)


@pytest.mark.parametrize("name", GROUPED_MODELS)
def test_averages_equal_those_of_draws(name):
    fit, row = grouped_fit(name), GROUPED[["x", "z", "g", "na", "nb", "nc"]].iloc[[0]]
    draws = fit.simulate(row.iloc[[0] * 40_000], rng=0)
    draws /= GROUPED.total.iloc[0] if name == "counts" else 1
    for which, values in [("mean", draws), ("var", (draws - draws.mean()) ** 2)]:
        gap = fit.predict(row, which).to_numpy() - np.array(values.mean())
        assert_allclose(gap / np.array(values.sem()), 0, atol=4)


@pytest.mark.parametrize("name", GROUPED_MODELS)
@pytest.mark.parametrize("remove_data", [False, True])
def test_saving(name, remove_data):
    fit = grouped_fit(name)
    back = pickle.loads(pickle.dumps(fit._without_data() if remove_data else fit))
    assert back.summary().as_text() == fit.summary().as_text()
    pd.testing.assert_frame_equal(back.get_random_effects(), fit.get_random_effects())
    assert_allclose(
        *(v.get_prediction(NEW).summary_frame(obs=False) for v in (back, fit))
    )


def test_new_rows_find_their_groups():
    fit = survey_fit("x + (1 | site/plot) + (1 | year)")
    new = pd.DataFrame({"x": 0, "site": [3, 3, 99], "plot": [1, 99, 1], "year": 2})
    site, plot, year = (
        fit.get_random_effects(name).Intercept[level]
        for name, level in [("site", 3), ("site:plot", (3, 1)), ("year", 2)]
    )
    eta = fit.params["Intercept"] + year + np.array([site + plot, site, 0])
    assert_allclose(fit.predict(new, "linear"), eta)
    assert_allclose(fit.predict(new, random="zero"), special.expit(fit.params.iloc[0]))
    sd = np.linalg.norm(fit.variance_components.sd[["site", "site:plot"]])
    assert_allclose(fit.predict(new)[2], stats.norm(eta[2], sd).expect(special.expit))
    with pytest.raises(ValueError, match="no column 'plot' of groups, but have 'Plot'"):
        fit.predict(new.rename(columns={"plot": "Plot"}))
    with pytest.raises(ValueError, match=r"grouping 'plot'.*site:plot"):
        fit.get_random_effects("plot")
    assert len(fit.get_random_effects()) == 20 + 80 + 6


def test_a_centre_is_not_averaged_on_the_share_scale():
    fit = grouped_fit("ilr")
    assert_allclose(*(fit.predict(NEW, random=v) for v in ("averaged", "zero")))


def test_r_squared_splits_the_variance_of_the_logits():
    fit = survey_fit("x + (1 + x | site)", LogRatioModel)
    z = np.c_[np.ones(480), SURVEY.x]
    fixed, rows = np.var(z @ fit.params[:2]), fit.cov_resid.iloc[0, 0]
    groups = (z @ fit.cov_re.to_numpy() * z).sum(axis=1).mean()
    total = fixed + groups + rows
    expected = [fixed / total, 1 - rows / total, groups / (groups + rows)]

    def measures(fit):
        return [*map(fit.pseudo_rsquared, ["marginal", "conditional"]), fit.icc]

    assert_allclose(measures(fit), expected)
    beta = survey_fit("(1 | site)")
    alpha = beta.fitted_precision[0] * special.expit(
        beta.params.iloc[0] * np.array([1, -1])
    )
    rows = np.var(special.logit(stats.beta(*alpha).ppf(np.arange(0.5, 1e5) / 1e5)))
    assert_allclose(beta.icc, 1 / (1 + rows / beta.cov_re.iloc[0, 0]), rtol=1e-3)
    probit = BetaModel.from_formula(beta.model.formula, SURVEY, link="probit").fit()
    assert_allclose(probit.icc, beta.icc, atol=0.01)
    with pytest.raises(compreg.NotAvailableError, match="with random effects"):
        survey_fit("x").pseudo_rsquared("marginal")


def test_a_useless_covariate_gets_no_credit():
    data = SURVEY.assign(noise=np.random.default_rng(99).normal(size=480))
    fit = survey_fit("noise + (1 | site) + (1 | year)", data=data)
    assert max(map(fit.pseudo_rsquared, ["correlation", "marginal", "cs"])) < 0.01
    assert "same random terms" in " ".join(fit.summary().as_text().split())


def test_the_summary_says_what_is_on_the_boundary():
    def text(terms, data):
        return " ".join(survey_fit(terms, data=data).summary().as_text().split())

    dealt = SURVEY.sort_values("y").assign(deal=np.arange(480) % 8)
    assert "by deal, the variance is 0" in text("(1 | site) + (1 | deal)", dealt)
    x, shift = np.tile([-1, -1, 1, 1], 10), np.repeat(np.linspace(-1, 1, 10), 4)
    y = special.expit(shift * (1 + x / 2) + np.tile([-0.2, 0.2], 20))
    tied = pd.DataFrame({"y": y, "x": x, "site": np.arange(40) // 4})
    assert "corr[Intercept,x] is +1" in text("x + (1 + x | site)", tied)


def test_a_variance_is_tested_at_its_boundary():
    full, small = survey_fit("x + (1 + x | year)"), survey_fit("x + (1 | year)")
    test = full.compare_lr_test(small)
    assert_allclose(test.pvalue, stats.chi2.sf(test.statistic, [1, 2]).mean())


def test_likelihoods_are_compared_by_one_method():
    rng, pair = np.random.default_rng(1), np.arange(400) // 2
    mu = special.expit(rng.normal(size=200)[pair])
    y = rng.beta(3 * mu, 3 * (1 - mu)).clip(1e-12, 1 - 1e-12)
    data = pd.DataFrame({"y": y, "pair": pair, "noise": rng.integers(8, size=400)})
    fits = [survey_fit(f"(1 | {v})", data=data) for v in ("pair", "pair + noise")]
    assert fits[0].llf > fits[1].llf + 1
    assert -1e-6 < np.diff(compreg.compare(fits).llf)[0] < 2


def test_whole_groups_are_held_out():
    data = SURVEY[SURVEY.site < 5]
    fit = survey_fit("x + (1 | site) + (1 | year)", data=data)
    errors = []
    for site, rows in data.groupby("site"):
        rest = BetaModel.from_formula(fit.model.formula, data[data.site != site]).fit()
        errors.append((rows.y - rest.predict(rows)) ** 2)
    for groups in ("site", data.site.to_numpy()):
        found = compreg.compare([fit], groups=groups, rng=0).cv_mse
        assert_allclose(found, pd.concat(errors).mean(), rtol=1e-5)
    with pytest.raises(ValueError, match="more folds than the 5 groups"):
        compreg.compare([fit], cv=6, groups="site")


@pytest.mark.parametrize("terms", ["(1 | site/plot)", "(1 | year) + (1 | site)"])
def test_influence_follows_refits(terms):
    fit = survey_fit(f"x + {terms}")
    table = fit.get_influence("site").summary_frame()
    site = table.dfb_x.abs().idxmax()
    rest = survey_fit(f"x + {terms}", data=SURVEY[SURVEY.site != site])
    change = (fit.params.x - rest.params.x) / fit.bse.x
    assert_allclose(table.dfb_x[site], change, rtol=0.15)


def test_the_bootstrap_suits_the_design():
    for terms, scheme in [("site/plot", "by group"), ("site + year", "fitted model")]:
        assert scheme in str(survey_fit(f"x + (1 | {terms})").bootstrap(3, rng=0))
