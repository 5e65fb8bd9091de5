"""Every public name that statsmodels hands down is replaced, or known to be right."""

import pytest
from numpy.testing import assert_allclose
from statsmodels.base.model import GenericLikelihoodModel, GenericLikelihoodModelResults

from tests.helpers import MODELS, fitted

CHECKED_BELOW = {
    *("endog_names", "exog_names", "bsejac", "bsejhj", "f_test"),
    *("hessv", "score_obsv", "load", "save", "use_t"),
}


@pytest.mark.parametrize("name", MODELS)
def test_nothing_is_inherited_unchecked(name):
    fit = fitted(name)
    for ours, base in [
        (fit, GenericLikelihoodModelResults),
        (fit.model, GenericLikelihoodModel),
    ]:
        for attribute in (a for a in dir(base) if not a.startswith("_")):
            owner = next(c for c in type(ours).__mro__ if attribute in vars(c))
            assert owner.__module__.startswith("compreg") or attribute in CHECKED_BELOW

    assert fit.model.exog_names == list(fit.params.index)
    assert fit.model.endog_names == MODELS[name][1].split(" ~")[0]
    assert_allclose(fit.bsejhj, fit.model.fit(cov_type="HC0").bse)
    assert_allclose(
        fit.score_obsv.T
        @ fit.score_obsv
        @ fit.covjac.to_numpy()[:, 0]
        * fit.bsejac
        / fit.bsejac[0],
        [1] + [0] * (len(fit.params) - 1),
        atol=1e-6,
    )
    assert_allclose(-fit.hessv[0] @ fit.normalized_cov_params.iloc[:, 0], 1, rtol=1e-4)
    assert_allclose(
        fit.f_test(f"{fit.params.index[1]} = 0").fvalue, fit.tvalues.iloc[1] ** 2
    )
