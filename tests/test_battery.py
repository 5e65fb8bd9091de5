"""What every model must do, whatever its family."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_index_equal
from scipy import stats
from statsmodels.base.model import GenericLikelihoodModel
from threadpoolctl import threadpool_limits

import compreg
from compreg._numerics import blocks
from compreg._terms import dense
from tests.helpers import FRAME, MODELS, build, differences, fitted

every_model = pytest.mark.parametrize("name", MODELS)
with_a_law = pytest.mark.parametrize(
    "name", [n for n, m in MODELS.items() if "Frac" not in m[0]]
)


@every_model
def test_derivatives_equal_differences(name):
    model = build(name, freq_weights="count")
    assert isinstance(model, GenericLikelihoodModel)
    fit = model.fit()
    assert_allclose(model.loglike(fit.params), fit.llf, rtol=1e-12)
    assert_allclose(model.score(fit.params) * fit.bse, 0, atol=1e-6)
    point = fit.params + fit.bse * np.random.default_rng(0).uniform(
        -0.5, 0.5, len(fit.params)
    )
    assert_allclose(model.loglikeobs(point).sum(), model.loglike(point), rtol=1e-12)
    assert_allclose(
        model.score_obs(point), differences(model.loglikeobs, point), atol=2e-6
    )
    assert_allclose(model.score_obs(point).sum(axis=0), model.score(point), atol=1e-8)
    hessian, scale = model.hessian(point), np.outer(fit.bse, fit.bse)
    assert_allclose(
        hessian * scale, differences(model.score, point, 1e-4) * scale, atol=2e-5
    )


@every_model
def test_intercepts_alone(name):
    kind, formula, options = MODELS[name]
    model = getattr(compreg, kind).from_formula(
        formula.split("~")[0] + "~ 1", FRAME, **options
    )
    fit = model.fit()
    assert_allclose([fit.llf, fit.llnull], fitted(name).llnull)
    assert_allclose(fit.hessv, differences(model.score, fit.params, 1e-4), 1e-5, 1e-3)
    if model._regression.has_expected_information:
        assert_allclose(model.information(fit.params), -fit.hessv, 1e-6, 1e-6)
    assert "nan" not in fit.summary().as_text().split()


@pytest.mark.parametrize(
    "link", ["logit", "probit", "cloglog", "loglog", "cauchit", "log"]
)
@pytest.mark.parametrize("link_precision", ["log", "identity", "sqrt"])
def test_every_link(link, link_precision):
    model = build("beta", link=link, link_precision=link_precision, offset=FRAME.z / 20)
    fit = model.fit()
    mu = model.link.inverse(model.exog @ fit.params.iloc[:5] + FRAME.z / 20)
    phi = model.link_precision.inverse(model.exog_precision @ fit.params.iloc[5:])
    assert_allclose(fit.llf, stats.beta(mu * phi, (1 - mu) * phi).logpdf(FRAME.y).sum())
    point = fit.params - 0.3 * fit.bse
    assert_allclose(model.score(point), differences(model.loglike, point), 1e-6, 1e-6)
    assert_allclose(model.hessian(point), differences(model.score, point), 1e-6, 1e-6)


@every_model
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "cluster"])
def test_weights_equal_repeated_rows(name, cov_type):
    errors = {
        "cov_type": cov_type,
        "cov_kwds": {"groups": "site"} if cov_type == "cluster" else None,
    }
    weighted = build(name, freq_weights="count").fit(**errors)
    repeated = build(name, FRAME.loc[FRAME.index.repeat(FRAME["count"])]).fit(**errors)
    assert_allclose((weighted.params - repeated.params) / repeated.bse, 0, atol=1e-6)
    assert_allclose(weighted.bse, repeated.bse, rtol=2e-5)
    assert_allclose([weighted.llf, weighted.llnull], [repeated.llf, repeated.llnull])
    assert weighted.nobs == repeated.nobs


@every_model
def test_block_size_does_not_matter(name, monkeypatch):
    def outputs():
        fit = build(name).fit(cov_type="cluster", cov_kwds={"groups": "site"})
        margins = fit.get_margeff().summary_frame().iloc[:, :2]
        return (
            fit.params,
            fit.bse,
            fit.get_prediction().summary_frame(obs=False),
            margins,
        )

    whole = outputs()
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 400)
    monkeypatch.setattr(dense, "_MOST_VALUES_KEPT", 0)
    with threadpool_limits(2):
        threaded = outputs()
    for in_blocks, expected in zip(threaded, whole, strict=True):
        assert_allclose(in_blocks, expected, rtol=1e-5, atol=1e-8)


@every_model
def test_new_rows_equal_fitted_rows(name):
    fit, picked = fitted(name), FRAME.index[[7, 3, 100]]
    for which in ["mean", "precision", "var", "linear", "quantile", "zero", "one"]:
        q = 0.3 if which == "quantile" else None
        try:
            expected = fit.predict(which=which, q=q)
        except compreg.NotAvailableError:
            assert MODELS[name][0] in ("FractionalModel", "LogRatioModel")
            continue
        for rows in (picked, picked[:1]):
            found = fit.predict(FRAME.loc[rows], which, q=q)
            assert_index_equal(found.index, rows)
            assert_allclose(found, expected.loc[rows], rtol=1e-9, atol=1e-13)


@with_a_law
def test_draws_have_the_predicted_moments_and_quantiles(name):
    fit, n = fitted(name), 60_000
    row = FRAME.drop(columns="site").iloc[[5]]
    draws = fit.simulate(row.iloc[np.zeros(n, int)], rng=1).to_numpy().reshape(n, -1)
    total = row.total.item() if fit._fit.family.takes_counts else None
    draws = draws / (total or 1)

    def predicted(which, q=None):
        return fit.predict(row, which, q=q).to_numpy().ravel()

    assert_allclose(
        draws.mean(axis=0), predicted("mean"), atol=4 * draws.std() / n**0.5
    )
    assert_allclose(draws.var(axis=0), predicted("var"), rtol=0.03)
    assert_allclose((draws == 0).mean(axis=0), predicted("zero"), atol=0.007)
    assert_allclose((draws == 1).mean(axis=0), predicted("one"), atol=0.007)
    for q in (0.4, 0.9) if total else ():
        below, upto = (
            (draws < predicted("quantile", q) + h).mean(axis=0) for h in (-1e-9, 1e-9)
        )
        assert (below < q + 0.008).all()
        assert (upto > q - 0.008).all()
    for q in () if total else (0.4, 0.9):
        assert_allclose((draws <= predicted("quantile", q)).mean(axis=0), q, atol=0.008)
        law = fit.get_distribution(row)
        assert_allclose(np.ravel(law.cdf(law.ppf(q))), q, atol=1e-8)


@with_a_law
def test_pseudo_residuals_are_standard_normal(name):
    data = FRAME.iloc[np.tile(np.arange(len(FRAME)), 25)].reset_index(drop=True)
    draws = pd.DataFrame(fitted(name).simulate(data, rng=2))
    residuals = pd.DataFrame(build(name, data.assign(**draws)).fit().resid_pseudo)
    for _, column in residuals.items():
        assert stats.kstest(column, "norm").pvalue > 0.01


@every_model
def test_margins_equal_differences_of_predict(name):
    fit = fitted(name)
    rows = FRAME.drop(columns="site").iloc[:40]

    def effects(results):
        def mean(**changed):
            return np.atleast_1d(results.predict(rows.assign(**changed)).mean())

        slope = (mean(x=rows.x + 1e-4) - mean(x=rows.x - 1e-4)) / 2e-4
        return np.concatenate([slope, mean(g="w") - mean(g="u")])

    table = fit.get_margeff(at=rows).summary_frame()
    names = table.index.get_level_values(-1)
    table = pd.concat([table[names == "x"], table[names == "g[T.w]"]])
    assert_allclose(table["dy/dx"], effects(fit), atol=1e-8)
    slopes = differences(lambda p: effects(fit.model._at(p)), fit.params, 1e-4)
    se = np.sqrt(np.diag(slopes @ fit.cov_params().to_numpy() @ slopes.T))
    assert_allclose(table["Std. Err."], se, rtol=1e-5)
    if table.index.nlevels > 1:
        assert_allclose(table["dy/dx"].groupby(level=1).sum(), 0, atol=1e-9)


@every_model
def test_prediction_errors_equal_the_delta_method(name):
    fit, rows = fitted(name), FRAME.drop(columns="site").iloc[:3]

    def mean(params):
        return fit.model._at(params).predict(rows).to_numpy().ravel()

    slopes, table = (
        differences(mean, fit.params),
        fit.get_prediction(rows).summary_frame(),
    )
    assert_allclose(table["mean"], mean(fit.params))
    se = np.sqrt(np.diag(slopes @ fit.cov_params().to_numpy() @ slopes.T))
    assert_allclose(table["mean_se"], se, rtol=1e-6)
    assert ((table.mean_ci_lower > 0) & (table.mean_ci_upper < 1)).all()


@every_model
@pytest.mark.parametrize("remove_data", [False, True])
def test_saved_results_are_whole(name, remove_data, tmp_path):
    fit = build(name).fit(cov_type="cluster", cov_kwds={"groups": "site"})
    summary, table = (
        fit.summary().as_text(),
        fit.get_prediction(FRAME[:9]).summary_frame(),
    )
    fit.save(tmp_path / "fit.pickle", remove_data=remove_data)
    saved = (tmp_path / "fit.pickle").read_bytes()
    assert saved.count(b"compreg") == 1
    assert b"formulaic" not in saved
    assert b"pandas" not in saved
    loaded = compreg.ShareResults.load(tmp_path / "fit.pickle")
    assert loaded.summary().as_text() == summary
    pd.testing.assert_frame_equal(
        loaded.get_prediction(FRAME[:9]).summary_frame(), table
    )
    if remove_data:
        assert FRAME.x.to_numpy()[:2].tobytes() not in saved
        with pytest.raises(ValueError, match="remove_data"):
            loaded.resid  # noqa: B018
    else:
        assert loaded.resid.equals(fit.resid)
        assert_allclose(loaded.get_margeff().margeff_se, fit.get_margeff().margeff_se)
        assert_allclose(pickle.loads(pickle.dumps(fit.model)).fit().params, fit.params)
