"""A family that only states its likelihood gets every term, and refuses the rest."""

import pickle

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from scipy.special import expit
from statsmodels.genmod.families import Binomial

import compreg
from compreg._families.compound import Compound
from tests.helpers import FRAME, differences
from tests.new_families import MultinomialModel, PowerModel, SimplexModel
from tests.test_matrix import DATA, OTHERS, WITH_ERRORS

COUNTS = DATA.assign(rest=DATA.total - DATA.na)
TERMS = {
    "plain": ("x + g", {}),
    "random": ("x + g + (1 | site)", {}),
    "smooth": ("x + g + s(z)", {}),
    "absorbed": ("x + g", {"absorb": "count"}),
}
NEED_MORE_OF_THE_LAW = {
    *("resid_pseudo", "simulate", "parametric", "bias"),
    *("test_residuals", "plot_qq", "plot_diagnostics"),
}


def simplex_logpdf(y, mu, phi):
    deviance = (y - mu) ** 2 / (y * (1 - y) * mu**2 * (1 - mu) ** 2)
    return np.log(phi / (2 * np.pi * (y * (1 - y)) ** 3)) / 2 - phi * deviance / 2


def test_a_new_density_has_the_maximum_and_errors_of_its_formula():
    def loglike(b):
        phi = np.exp(b[2] + b[3] * DATA.z)
        return simplex_logpdf(DATA.y, expit(b[0] + b[1] * DATA.x), phi).sum()

    fit = SimplexModel.from_formula("y ~ x | z", DATA).fit()
    best = optimize.minimize(lambda b: -loglike(b), np.zeros(4), tol=1e-10)
    hessian = differences(lambda b: differences(loglike, b, 1e-4), best.x, 1e-4)
    assert_allclose(fit.params, best.x, atol=1e-5)
    assert_allclose(fit.cov_params(), np.linalg.inv(-hessian), rtol=1e-4)
    assert_allclose(fit.fitted_precision, np.exp(best.x[2] + best.x[3] * DATA.z), 1e-4)


@pytest.mark.parametrize("absorb", [None, "site"])
def test_a_new_count_family_is_the_binomial_glm(absorb):
    fit = MultinomialModel.from_formula("na + rest ~ x", COUNTS, absorb=absorb).fit()
    formula = "na + rest ~ x" + (" + C(site)" if absorb else "")
    glm = smf.glm(formula, COUNTS, family=Binomial()).fit(tol=1e-13)
    assert_allclose(fit.llf, glm.llf)
    assert_allclose(fit.params["na:x"], glm.params["x"])
    assert_allclose(fit.bse["na:x"], glm.bse["x"], 1e-6)


@pytest.mark.parametrize(
    ("model", "response", "logpdf"),
    [
        (SimplexModel, "y", lambda g, mu, b: simplex_logpdf(g.y, mu, np.exp(b[2]))),
        (
            MultinomialModel,
            "na + rest",
            lambda g, mu, b: stats.binom.logpmf(g.na, g.total, mu),
        ),
    ],
)
def test_random_effects_of_a_new_family_are_integrated_out(model, response, logpdf):
    data = FRAME[FRAME.site < 8].eval("rest = total - na")
    fit = model.from_formula(f"{response} ~ x + (1 | site)", data).fit()
    b, v = fit.params.to_numpy(), np.linspace(-6, 6, 241)

    def loglike(group):
        means = (expit(b[0] + b[1] * group.x + np.exp(b[-1]) * one) for one in v)
        given = np.exp([logpdf(group, mu, b).sum() for mu in means])
        return np.log(integrate.trapezoid(given * stats.norm.pdf(v), v))

    assert b[-1] > -3
    assert_allclose(fit.llf, sum(loglike(g) for _, g in data.groupby("site")), 1e-6)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(data), fit.predict())


def over_groups(fit, x):
    """The link's value at each node of a new group's effect, and the nodes' weights."""
    v, (intercept, slope, log_sd) = np.linspace(-8, 8, 401), fit.params
    eta = intercept + slope * np.asarray(x) + np.exp(log_sd) * v[:, None]
    return expit(eta), stats.norm.pdf(v) / stats.norm.pdf(v).sum()


def test_counts_in_a_new_group_have_their_own_rows_totals():
    data = FRAME.eval("rest = total - na")
    fit = MultinomialModel.from_formula("na + rest ~ x + (1 | site)", data).fit()
    # Enough rows for several blocks.
    data = data.sample(700, replace=True, random_state=0)
    (p, weights), m = over_groups(fit, data.x), data.total.to_numpy()
    variance = weights @ (p * (1 - p) / m + p**2) - (weights @ p) ** 2
    assert_allclose(fit.predict(data, "var", random="averaged")["na"], variance, 1e-6)
    cdf = np.array([weights @ stats.binom.cdf(k, m, p) for k in range(m.max() + 1)])
    found = fit.predict(data, "quantile", q=0.9, random="averaged")["na"]
    assert (found == (cdf < 0.9).sum(axis=0) / m).all()
    with pytest.raises(compreg.NotAvailableError, match="chance of a zero"):
        fit.predict(which="zero")


def test_a_mean_that_is_not_the_links_value_reaches_groups_and_margins():
    rng = np.random.default_rng(0)
    median = expit(0.5 * FRAME.x - 1 + rng.normal(size=30)[FRAME.site])
    data = FRAME.assign(y=rng.random(len(FRAME)) ** -np.log2(median))
    fit = PowerModel.from_formula("y ~ x + (1 | site)", data).fit()

    def mean(x):
        medians, weights = over_groups(fit, x)
        return weights @ (1 / (1 - np.log2(medians)))

    assert_allclose(fit.predict(random="averaged"), mean(data.x), 1e-6)
    slope = (mean(data.x + 1e-4) - mean(data.x - 1e-4)).mean() / 2e-4
    assert_allclose(fit.get_margeff().margeff, slope, 1e-5)
    assert "describe the median; predict and get_margeff give" in fit._fit.family.note
    family, eta = fit._fit.family, [np.linspace(-2, 2, 5)[None]]
    assert_allclose(Compound(family).mean(eta), family.mean(eta))


@pytest.mark.parametrize("term", TERMS)
@pytest.mark.parametrize(
    ("model", "response", "lacks"),
    [
        (SimplexModel, "y", {"plot_ternary", "residuals", "quantiles"}),
        (MultinomialModel, "na + nb + nc", {"precision"}),
    ],
)
def test_each_method_works_with_each_term_or_refuses(model, response, lacks, term):
    terms, keywords = TERMS[term]
    fit = model.from_formula(f"{response} ~ {terms}", DATA, **keywords).fit()
    methods = WITH_ERRORS | OTHERS | {"criteria": lambda fit: [fit.aic, fit.prsquared]}
    refused = NEED_MORE_OF_THE_LAW | lacks | ({"compare"} if keywords else set())
    for what, method in methods.items():
        if what in refused:
            with pytest.raises(compreg.NotAvailableError):
                method(fit)
        else:
            assert np.isfinite(np.asarray(method(fit), float)).all(), what
