"""What docs/migrating.md says of other software, against that software's figures.

R's are from betareg 3.2-6 and sandwich 3.1-3, on the food expenditure data.
"""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.othermod import betareg

from compreg import BetaModel, FractionalModel, datasets

FOOD = datasets.food_expenditure().assign(
    y=lambda d: d.food / d.income,
    block=np.arange(38) // 4,
    w=1 + np.arange(38) % 3,
    household=lambda d: pd.cut(d.persons, [0, 2, 4, 9], labels=["s", "m", "l"]),
)
MEAN, BOTH = "y ~ income + persons", "y ~ income + persons | persons"


def beta(formula=BOTH, **keywords):
    return BetaModel.from_formula(formula, FOOD, **keywords)


def fractional(**keywords):
    return FractionalModel.from_formula(MEAN, FOOD, **keywords)


def agrees(found, peer):
    """Whether the first few values are the peer's."""
    return np.allclose(np.asarray(found)[: len(peer)], peer, rtol=1e-5, atol=0)


def se(cov):
    return np.sqrt(np.diag(cov))


def test_the_pages_recipes_give_betaregs_figures():
    page = (Path(__file__).parent.parent / "docs" / "migrating.md").read_text("utf-8")
    recipes, ours = {}, beta().fit(cov_type="HC0")
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), recipes)
    sandwich, hat = [0.15686453, 0.0022274576, 0.030373279], [0.082529163, 0.08418296]
    assert agrees(se(recipes["sandwich"]), sandwich)
    assert agrees(se(recipes["vcov_cl"]), [0.1579853, 0.0020431912, 0.033869224])
    assert agrees(recipes["hatvalues"], hat)
    assert not agrees(ours.bse, sandwich)
    assert not agrees(ours.get_influence().hat_matrix_diag, hat)


def test_influence_is_betaregs_at_a_constant_precision():
    influence = beta(MEAN).fit().get_influence()
    assert agrees(influence.hat_matrix_diag, [0.083443318, 0.083788584, 0.047998288])
    assert agrees(influence.cooks_distance[0], [0.0098289182, 0.021517706, 0.011747799])


def test_expected_errors_residuals_and_r_squared_are_betaregs():
    fit = beta().fit(cov_type="eim")
    assert agrees(fit.bse, [0.17770823, 0.0024105244, 0.034821371, 0.53335002])
    assert agrees(fit.resid_pseudo, [0.75438353, -0.67199566, 0.81142513])
    assert fit.pseudo_rsquared("correlation") == pytest.approx(0.38523936)


@pytest.mark.parametrize(
    ("make", "link", "peer"),
    [
        (fractional, "logit", [0.20427679, 0.0029038357, 0.036315345]),
        (fractional, "probit", [0.12219452, 0.0017329511, 0.022035645]),
        (beta, "probit", [0.09357559, 0.0013111676, 0.018249569]),
    ],
)
def test_rs_bread_is_the_expected_information(make, link, peer):
    model = make(link=link)
    fit = model.fit(cov_type="HC0")
    half = np.linalg.solve(model.information(fit.params), model.score_obs(fit.params).T)
    assert agrees(se(half @ half.T), peer)
    assert agrees(fit.bse, peer) == (link == "logit")


def test_the_factors_of_vcov_cl():
    def bse(**given):
        keywords = {"groups": "block", **given}
        return fractional().fit(cov_type="cluster", cov_kwds=keywords).bse

    default = bse(use_correction=False) * np.sqrt(10 / 9)
    assert agrees(default, [0.19308687, 0.0027799435, 0.037611002])
    assert agrees(bse(), [0.198527, 0.0028582671, 0.038670674])  # type = "HC1"


def test_weights():
    fit = beta(freq_weights="w").fit(cov_type="eim")
    assert agrees(fit.params, [-0.69323222, -0.009303574, 0.087636941, 5.6230806])
    assert agrees(fit.bse, [0.11999003, 0.0015836508, 0.024607474, 0.37366854])
    assert fit.nobs == FOOD.w.sum()
    by_rows = fit.bic - 5 * np.log(fit.nobs / len(FOOD))
    assert agrees([fit.llf, by_rows], [98.807364, -179.426797])
    sampled = fractional(prob_weights="w").fit()
    assert agrees(sampled.bse, [0.21411044, 0.0031702369, 0.036208345])


def test_ordered_factors_and_scale():
    ordered = [-0.90581359, 0.33227789, 0.039773096]
    assert agrees(beta("y ~ C(household, Poly)").fit().params, ordered)
    assert beta("y ~ household").exog_names[1] == "household[T.m]"
    assert agrees(beta("y ~ scale(income)").fit().params, [-0.90457927, -0.23676369])


def test_the_ways_to_statsmodels_figures():
    model = betareg.BetaModel.from_formula("y ~ scale(income)", FOOD)
    theirs = model.fit(disp=0, method="newton", cov_type="HC1")
    for term in ("scale(income, ddof=0)", "standardize(income)"):
        ours = beta(f"y ~ {term}").fit(cov_type="HC0")
        assert agrees(ours.params, theirs.params)
        assert agrees(ours.bse, theirs.bse)
    influence = model.fit(disp=0, method="newton").get_influence()
    assert_allclose(
        beta("y ~ standardize(income)").fit().get_influence().d_params,
        influence.d_params * (1 - influence.hat_matrix_diag[:, None]),
        atol=1e-6,
    )
