"""Every model × method × covariance × weights × missing rows works, or is listed."""

import pickle

import numpy as np
import pytest

import compreg
from tests.helpers import FRAME, MODELS, build

DATA = FRAME[:130].assign(site=np.arange(130) // 5)
HOLES = np.random.default_rng(0).random((130, 14)) < 0.01
HOLED = DATA.mask(np.hstack([HOLES, HOLES[::-1]])[:, : DATA.shape[1]])
ERRORS = {
    "nonrobust": None,
    "eim": None,
    "HC1": None,
    "cluster": {"groups": "cluster"},
    "HAC": {"maxlags": 2},
}
WEIGHTS = [{}, {"freq_weights": "count"}, {"prob_weights": "weight"}]
# These depend on the covariance, and the rest only on the model and the weights.
WITH_ERRORS = {
    "summary": lambda fit: len(fit.summary().as_html() + fit.summary().as_latex()),
    "conf_int": lambda fit: fit.conf_int(),
    "odds_ratios": lambda fit: fit.odds_ratios(),
    "wald_test_terms": lambda fit: fit.wald_test_terms().table,
    "t_test_pairwise": lambda fit: fit.t_test_pairwise("g").result_frame.astype(float),
    "score_test": lambda fit: fit.score_test("I(x**2)"),
    "test_link": lambda fit: fit.test_link(),
    "margins at the mean": lambda fit: fit.get_margeff("mean", "eyex").summary_frame(),
    "prediction": lambda fit: fit.get_prediction(DATA[:3]).summary_frame(obs=False),
    "pickle": lambda fit: pickle.loads(pickle.dumps(fit)).bse,
}
OTHERS = {
    "criteria": lambda fit: [fit.aic, fit.bic, fit.llr_pvalue, fit.prsquared],
    "correlation": lambda fit: fit.pseudo_rsquared("correlation"),
    "residuals": lambda fit: [fit.resid, fit.resid_pearson],
    "resid_pseudo": lambda fit: fit.resid_pseudo,
    "precision": lambda fit: fit.fitted_precision,
    "quantiles": lambda fit: fit.predict(DATA[:3], "quantile", q=[0.1, 0.9]),
    "logpdf": lambda fit: log_density(fit.get_distribution(), fit.model.endog),
    "simulate": lambda fit: fit.simulate(rng=0),
    "margins": lambda fit: fit.get_margeff().summary_frame(),
    "means": lambda fit: fit.get_means("g").contrast().summary_frame(),
    "function": lambda fit: fit.get_nlfun(lambda b: b[0] * b[1]).summary_frame(),
    "influence": lambda fit: fit.get_influence().summary_frame(),
    "bootstrap": lambda fit: fit.bootstrap(8, rng=0).draws,
    "parametric": lambda fit: fit.bootstrap(8, rng=0, parametric=True).draws,
    "test_residuals": lambda fit: fit.test_residuals(9, rng=0),
    "compare": lambda fit: compreg.compare([fit], cv=3, rng=0)[["mse", "cv_mse"]],
    "bias": lambda fit: fit.model.fit(bias="reduced").bse,
    "plot_qq": lambda fit: len(fit.plot_qq(nrep=19).axes),
    "plot_diagnostics": lambda fit: len(fit.plot_diagnostics(envelope=False).axes),
    "plot_fit": lambda fit: len(
        fit.plot_fit("x", scale="link").axes + fit.plot_fit("g").axes
    ),
    "plot_ternary": lambda fit: len(fit.plot_ternary().axes),
    "plot_odds_ratios": lambda fit: len(fit.plot_odds_ratios().axes),
}


def log_density(law, shares):
    if hasattr(law, "logpmf"):
        return law.logpmf(np.round(shares * law.args[0]))
    return law.logpdf(shares)


FRACTIONAL = {"fractional", "multinomial"}
LOG_RATIO = {"logit", "ilr"}
MIXED = {"mixed_beta", "mixed"}
COUNTS = {"hits", "counts", "counts_alpha"}
POINT_MASSES = {"ordered", "extended", "inflated_beta", "inflated", "inflated_alpha"}
ONE_SHARE = {
    "beta",
    "beta_probit",
    "logit",
    "fractional",
    "extended",
    "inflated_beta",
    "mixed_beta",
    "ordered",
    "hits",
}
NO_LOGIT = {"beta_probit", "fractional"}
# What is refused, by which models. Everything else must work.
REFUSED_BY = {
    "prob_weights": MIXED,
    "eim": COUNTS | FRACTIONAL | POINT_MASSES | MIXED,
    "HAC": MIXED,
    "odds_ratios": NO_LOGIT,
    "plot_odds_ratios": NO_LOGIT,
    "plot_ternary": ONE_SHARE,
    "precision": FRACTIONAL | LOG_RATIO,
    "bias": FRACTIONAL | LOG_RATIO | POINT_MASSES | MIXED,
    **dict.fromkeys(
        [
            *("criteria", "resid_pseudo", "quantiles", "logpdf", "simulate"),
            *("parametric", "test_residuals", "plot_qq"),
        ],
        FRACTIONAL,
    ),
}
REFUSED_WITH = {"freq_weights": {"HAC"}, "prob_weights": {"eim", "criteria", "bias"}}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("weights", range(3))
@pytest.mark.filterwarnings(r"ignore:\d+ of \d+ refits failed")
def test_each_cell_works_or_refuses_as_the_table_says(name, weights):
    kind = next(iter(WEIGHTS[weights]), "no weights")

    def attempt(what, work, *args, **keywords):
        if name in REFUSED_BY.get(what, ()) or what in REFUSED_WITH.get(kind, ()):
            with pytest.raises(compreg.NotAvailableError, match=r"(\S+ ){5}"):
                work(*args, **keywords)
            return None
        found = work(*args, **keywords)
        assert found is not None
        return found

    data = HOLED if (weights + len(name)) % 2 else DATA
    model = attempt(
        kind, build, name, data.assign(cluster=DATA.site), **WEIGHTS[weights]
    )
    for cov_type, cov_kwds in ERRORS.items() if model else ():
        fit = attempt(cov_type, model.fit, cov_type=cov_type, cov_kwds=cov_kwds)
        methods = WITH_ERRORS | (OTHERS if cov_type == "cluster" else {})
        for what, method in methods.items() if fit else ():
            if (found := attempt(what, method, fit)) is not None:
                assert np.isfinite(np.asarray(found, dtype=float)).all(), (
                    cov_type,
                    what,
                )
