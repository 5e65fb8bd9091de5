"""Agreement with statsmodels, and with what its users expect."""

import numpy as np
import patsy
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.genmod.families import links
from statsmodels.iolib.summary2 import summary_col
from statsmodels.othermod.betareg import BetaModel as TheirBeta

import compreg
from tests.helpers import FRAME, fitted

GROUPS = FRAME[["site", "count"]].to_numpy()
ERRORS = [
    ("nonrobust", None),
    ("HC0", None),
    ("cluster", {"groups": GROUPS[:, 0]}),
    ("cluster", {"groups": np.c_[GROUPS[:, 0], np.arange(len(FRAME)) // 6]}),
    ("HAC", {"maxlags": 4}),
    ("HAC", {"maxlags": 2, "use_correction": True}),
]


@pytest.mark.parametrize(("cov_type", "cov_kwds"), ERRORS)
def test_beta_errors(cov_type, cov_kwds, monkeypatch):
    monkeypatch.setattr(compreg._numerics.blocks, "BLOCK_VALUES", 70)
    ours, theirs = (
        model.from_formula("y ~ x + z", FRAME, exog_precision_formula="~ z")
        for model in (compreg.BetaModel, TheirBeta)
    )
    ours = ours.fit(cov_type=cov_type, cov_kwds=cov_kwds, small_sample=False)
    theirs = theirs.fit(
        ours.params.to_numpy(),
        cov_type=cov_type,
        **{"cov_kwds": cov_kwds} if cov_kwds else {},
    )
    assert_allclose(ours.bse, theirs.bse, rtol=1e-7)
    assert_allclose(ours.conf_int(), theirs.conf_int(), rtol=1e-6)


@pytest.mark.parametrize(("cov_type", "cov_kwds"), [*ERRORS, ("HC1", None)])
def test_log_ratio_equals_ols(cov_type, cov_kwds):
    errors = {"cov_type": cov_type, "cov_kwds": cov_kwds}
    ours = compreg.LogRatioModel.from_formula("a + b + c ~ x + z", FRAME)
    ours = ours.fit(small_sample=cov_type == "nonrobust", **errors)
    for part in "ab":
        theirs = sm.OLS.from_formula(f"np.log({part} / c) ~ x + z", FRAME).fit(**errors)
        for name in ("params", "bse", "pvalues"):
            assert_allclose(
                getattr(ours, name).filter(like=f"{part}:"), getattr(theirs, name), 1e-8
            )


def test_logit_intervals_and_influence_equal_ols():
    ours = fitted("logit")
    theirs = sm.OLS.from_formula("np.log(y / (1 - y)) ~ x + g", FRAME).fit()
    table = theirs.get_prediction().summary_frame().drop(columns="mean_se")
    assert_allclose(
        ours.get_prediction().summary_frame()[table.columns], 1 / (1 + np.exp(-table))
    )
    assert_allclose(
        ours.get_influence().cooks_distance, theirs.get_influence().cooks_distance
    )


def test_fractional_equals_glm_and_mnlogit():
    exog = sm.add_constant(FRAME[["x", "z"]])
    theirs = sm.GLM(FRAME.y0, exog, sm.families.Binomial(links.Probit())).fit(
        method="newton", cov_type="HC0", disp=0
    )
    ours = compreg.FractionalModel(FRAME.y0, exog, link="probit").fit()
    assert_allclose([ours.params, ours.bse], [theirs.params, theirs.bse], rtol=1e-6)
    assert_allclose(
        ours.get_margeff().margeff_se, theirs.get_margeff().margeff_se, 1e-6
    )
    for at, method in [("mean", "eyex"), ("overall", "dyex"), ("median", "eydx")]:
        both = [fit.get_margeff(at, method) for fit in (ours, theirs)]
        assert_allclose(*[[m.margeff, m.margeff_se] for m in both], rtol=1e-6)
    ours = compreg.FractionalModel(
        np.eye(3)[FRAME["count"] - 1], exog, reference=0
    ).fit()
    theirs = sm.MNLogit(FRAME["count"], exog).fit(cov_type="HC0", disp=0)
    assert_allclose(
        [ours.params, ours.bse], [theirs.params.T.stack(), theirs.bse.T.stack()], 1e-6
    )


@pytest.mark.filterwarnings(
    "ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning"
)
def test_a_statsmodels_script_runs_after_changing_its_import():
    data = compreg.datasets.gasoline_yield()
    z = patsy.dmatrix("~ temp", data, return_type="dataframe")

    def script(model):
        formula = "gasoline ~ C(batch, Treatment(10)) + temp"
        fit = model.from_formula(
            formula, data, exog_precision=z, link=links.Probit()
        ).fit(disp=0, method="bfgs", maxiter=2000, use_t=False)
        new = {"exog": data[:3], "exog_precision": z[:3]}
        return [
            fit.params, fit.bse, fit.llf, fit.llnull, fit.aic, fit.bic, fit.prsquared,
            fit.llr_pvalue, fit.df_model, fit.df_resid, fit.resid_pearson,
            fit.predict(**new, which="var"), fit.get_distribution().mean(),
            fit.get_distribution_params(), fit.model.predict(fit.params),
            fit.t_test("temp = 0").sd.ravel(), fit.f_test(np.eye(13)[1:3]).pvalue,
            fit.model.score_factor(fit.params * 1.01),
            fit.model.hessian_factor(fit.params),
            fit.bsejhj, fit.bsejac, fit.hessv, fit.normalized_cov_params,
        ]  # fmt: skip

    for ours, theirs in zip(script(compreg.BetaModel), script(TheirBeta), strict=True):
        assert_allclose(ours, theirs, rtol=2e-3, atol=1e-11)
    identity = compreg.BetaModel.from_formula(
        "gasoline ~ C(batch) + temp", data, link_precision=links.Identity()
    )
    assert_allclose(identity.fit().params.iloc[-1], 440.27838856)


def test_summary_col_sets_fits_side_by_side():
    text = summary_col(
        [fitted("beta"), fitted("dirichlet"), fitted("logit")], stars=True
    ).as_text()
    assert f"{fitted('beta').params['x']:.4f}***" in text
    assert f"({fitted('dirichlet').bse['c:z']:.4f})" in text
