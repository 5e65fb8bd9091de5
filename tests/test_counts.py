"""Counts and the ordered Beta, against glmmTMB, SciPy and mpmath."""

import json

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import compreg
from compreg import BetaBinomialModel, DirichletMultinomialModel
from compreg._numerics.betabinomial import tails
from tests.helpers import DATA, FRAME, fitted, load

CASES = json.loads((DATA / "more_terms.json").read_text())
LITTERS = compreg.datasets.rat_litters()
RNG = np.random.default_rng(3)
# Less scattered than binomial counts are.
STEADY = pd.DataFrame(
    {
        "t": np.arange(12) % 2,
        "n": 40,
        "hits": 10 + 8 * (np.arange(12) % 2) + RNG.integers(-2, 3, 12),
    }
)


@pytest.mark.parametrize(
    "name", ["ordered", "ordered_crossed", "beta_binomial", "beta_binomial_mixed"]
)
def test_glmmtmbs_fits(name):
    case = CASES[name]
    results = (
        getattr(compreg, case["model"])
        .from_formula(case["formula"], load(case["file"]))
        .fit()
    )
    params, se = (
        np.array(list(case[key]["cond"].values())) for key in ("params", "se")
    )
    assert abs(results.llf - case["llf"]) < 0.01
    assert (abs(results.params[: len(se)] - params) < 0.02 * se).all()
    assert_allclose(results.bse[: len(se)], se, 0.01)
    assert_allclose(
        np.exp(results.params["precision:Intercept"]), case["precision"], 1e-3
    )
    assert_allclose(
        results.params.filter(like="cut:"), case["cutpoints"] or [], atol=2e-3
    )


def test_the_likelihood_is_scipys():
    results = fitted("counts")
    alpha = results.get_distribution().alpha
    expected = stats.dirichlet_multinomial.logpmf(
        FRAME[["na", "nb", "nc"]], alpha, FRAME.total
    )
    assert_allclose(results.model.loglikeobs(results.params), expected, 1e-11)
    hits = fitted("hits")
    law = hits.get_distribution()
    assert_allclose(hits.llf, law.logpmf(FRAME.na).sum())
    assert_allclose(hits.predict(which="var"), law.var() / FRAME.total**2)
    assert_allclose(hits.predict(which="zero"), law.pmf(0))
    assert_allclose(
        hits.predict(FRAME[:9], "quantile", q=0.9), (law.ppf(0.9) / FRAME.total)[:9]
    )
    assert_allclose(hits.predict(which="one", totals=1), hits.fittedvalues)


@pytest.mark.parametrize("total", [2, 50, 1e5, 1e9])
@pytest.mark.parametrize("log_phi", [-3, 3, 12, 30])
def test_no_digits_are_lost_at_huge_totals_or_precisions(total, log_phi):
    hits = np.array([0, total // 2, np.floor(0.3 * total + np.sqrt(total) / 3), total])
    model = BetaBinomialModel(hits, np.ones((4, 1)), totals=total)
    mpmath.mp.dps = 60

    def exact(y, eta, gamma):
        phi, m, f = mpmath.exp(gamma), mpmath.mpf(total), mpmath.loggamma
        a, b = phi / (1 + mpmath.exp(-eta)), phi / (1 + mpmath.exp(eta))
        choose = f(m + 1) - f(y + 1) - f(m - y + 1)
        return choose + f(y + a) - f(a) + f(m - y + b) - f(b) - f(m + phi) + f(phi)

    point = [special.logit(0.3), log_phi]
    for j, y in enumerate(map(mpmath.mpf, hits)):
        slopes = [
            float(mpmath.diff(lambda *v, y=y: exact(y, *v), point, order))
            for order in [(1, 0), (0, 1)]
        ]
        assert_allclose(
            model.loglikeobs(point)[j], float(exact(y, *map(mpmath.mpf, point))), 1e-11
        )
        assert_allclose(model.score_obs(point)[j], slopes, 1e-8, 1e-11)


@given(st.integers(1, 3000), st.floats(0, 1), st.floats(-2, 9), st.floats(-2, 9))
def test_the_tails_are_sums_of_scipys_chances(total, place, log_a, log_b):
    y, shapes = int(place * total), np.exp([log_a, log_b])
    each = stats.betabinom.pmf(np.arange(total + 1), total, *shapes)
    expected = each[:y].sum(), each[y], each[y + 1 :].sum()
    assert_allclose(
        tails(np.array(y, float), np.array(total, float), *shapes), expected, atol=1e-7
    )


@pytest.mark.parametrize("sections", ["", " | t"])
def test_no_overdispersion_gives_the_binomial_fit(sections):
    results = BetaBinomialModel.from_formula(
        "hits ~ t" + sections, STEADY, totals="n"
    ).fit()
    glm = sm.GLM(
        np.c_[STEADY.hits, 40 - STEADY.hits], results.exog, sm.families.Binomial()
    ).fit()
    assert results.converged
    assert_allclose(
        [*results.params[:2], *results.bse[:2], results.llf],
        [*glm.params, *glm.bse, glm.llf],
        1e-6,
    )
    assert "φ = ∞" in str(results.summary())
    assert results.fitted_precision.min() > 1e8


@pytest.mark.parametrize(
    ("formula", "keywords"),
    [
        ("~ t", {"parametrization": "alpha"}),
        ("~ t | x", {}),
        ("~ t + (1 | g)", {}),
        ("~ s(x)", {}),
        ("~ t", {"absorb": "g"}),
    ],
)
def test_multinomial_counts_fit_with_any_terms(formula, keywords):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        g, x = np.arange(48) // 6, rng.normal(size=48)
        shift = 0.4 * rng.normal(size=(8, 3))[g] * ("g" in formula)
        counts = rng.multinomial(60, special.softmax(shift, axis=1))
        data = pd.DataFrame(counts, columns=list("abc")).assign(
            t=np.arange(48) % 2, g=g, x=x
        )
        results = DirichletMultinomialModel.from_formula(
            "a + b + c" + formula, data, **keywords
        ).fit()
        assert results.converged
        assert np.isfinite(results.get_margeff().pvalues).all()
        assert results.fitted_precision.median() > 100


def test_separation_is_named_and_firths_estimate_is_finite():
    data = STEADY.assign(
        hits=STEADY.hits * (1 - STEADY.t), g=np.where(STEADY.t, "late", "early")
    )
    model = BetaBinomialModel.from_formula("hits ~ g", data, totals="n")
    with pytest.raises(ValueError, match=r"where g is 'late'.*bias='reduced'"):
        model.fit()
    results = model.fit(bias="reduced")
    # In a saturated binomial model, it adds a half to each cell.
    expected = (data.groupby("g").hits.sum() + 0.5) / 241
    assert_allclose(results.predict({"g": ["early", "late"]}), expected, 1e-4)
    assert results.pvalues.iloc[1] < 0.05


def test_empty_rows_are_left_out_and_counted():
    padded = pd.concat(
        [LITTERS, LITTERS[:2].assign(dead=0, alive=0)], ignore_index=True
    )
    results, expected = (
        BetaBinomialModel.from_formula("dead + alive ~ hemoglobin", d).fit()
        for d in (padded, LITTERS)
    )
    assert_allclose(results.params, expected.params)
    assert "2 rows dropped for a total of 0" in str(results.summary())


@pytest.mark.parametrize(
    ("value", "cause"), [(2.5, "with a fraction"), (-1, "below 0"), (41, "above n")]
)
def test_impossible_counts_are_refused_by_row(value, cause):
    data = STEADY.assign(hits=STEADY.hits.astype(float).mask(STEADY.index == 7, value))
    with pytest.raises(ValueError, match=f"hits.*{cause}.*index 7"):
        BetaBinomialModel.from_formula("hits ~ t", data, totals="n")


def test_counts_are_never_ranked_against_shares():
    counts = BetaBinomialModel.from_formula("hits ~ t", STEADY, totals="n").fit()
    shares = compreg.BetaModel.from_formula("I(hits / n) ~ t", STEADY).fit()
    table = compreg.compare([counts, shares])
    assert table[["llf", "aic", "weight"]].isna().all(axis=None)
    assert table.mse.notna().all()
    with pytest.raises(ValueError, match="DirichletMultinomialModel"):
        compreg.DirichletModel.from_formula("dead + alive ~ 1", LITTERS)


def test_new_rows_need_a_total_only_for_what_depends_on_it():
    results, new = fitted("hits"), FRAME[:3].drop(columns="total")
    assert results.get_prediction(new).summary_frame().obs_ci_lower.isna().all()
    with pytest.raises(ValueError, match="Pass totals="):
        results.predict(new, "var")
    assert_allclose(
        results.predict(new, "var", totals=FRAME.total[:3]),
        results.predict(which="var")[:3],
    )
    assert (fitted("counts").simulate(new, 0, totals=7).sum(axis=1) == 7).all()


def test_a_boundary_that_never_occurs_has_no_cutpoint():
    results = compreg.OrderedBetaModel.from_formula("I(0.99 * y0) ~ x", FRAME).fit()
    assert results.params.index[-1] == "cut:lower"
    eta = results.predict(which="linear")
    assert_allclose(
        results.predict(which="zero"), special.expit(results.params["cut:lower"] - eta)
    )


@pytest.mark.parametrize("formula", ["t + x", "t + x | t"])
def test_many_counts_equal_single_fits(formula):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"t": np.arange(14) % 2, "x": rng.normal(size=14)})
    totals = pd.DataFrame(rng.integers(0, 60, (14, 12)))
    phi = np.where(np.arange(12) < 6, 8, 1e6)
    hits = pd.DataFrame(rng.binomial(totals, rng.beta(0.3 * phi, 0.7 * phi, (14, 12))))
    table = compreg.fit_many(
        hits, formula, data, test="t", totals=totals[::-1][totals.columns[::-1]]
    )
    assert (table.status == "ok").all()
    for j, row in table.iterrows():
        full, small = (
            BetaBinomialModel.from_formula(
                f"y ~ {f}", data.assign(y=hits[j]), totals=totals[j]
            ).fit()
            for f in (formula, formula[4:])
        )
        assert_allclose(
            [row.coef, row.se, row.nobs],
            [full.params["t"], full.bse["t"], full.nobs],
            1e-4,
            1e-6,
        )
        assert_allclose(row.pvalue, full.compare_lr_test(small).pvalue, 1e-3)


def test_each_bad_count_has_its_own_status():
    t = np.arange(8) % 2
    hits = pd.DataFrame(
        {
            "ok": [3, 9, 4, 7, 1, 8, 5, 6],
            "none": 0,
            "half": 0.5,
            "over": 99,
            "apart": 5 * t,
        }
    )
    table = compreg.fit_many(hits, "t", {"t": t}, test="t", totals=np.arange(20, 28))
    assert table.status.tolist() == ["ok", "constant", "not counts", "not counts", "ok"]
    assert table.coef["apart"] == np.inf
    assert table.pvalue["apart"] < 0.01


def test_separation_is_named_beside_a_random_term():
    data = FRAME.assign(
        hits=np.where(FRAME.g == FRAME.g.iloc[0], 0, np.arange(240) % 7)
    )
    model = BetaBinomialModel.from_formula("hits ~ g + (1 | site)", data, totals=9)
    with pytest.raises(ValueError, match="separation"):
        model.fit()


def test_scipys_distribution_of_the_hits_can_draw():
    fit = fitted("hits")
    draws = fit.get_distribution().rvs((2000, len(FRAME)), random_state=0)
    assert_allclose(draws.mean(axis=0) / FRAME.total, fit.fittedvalues, atol=0.02)


@pytest.mark.parametrize("precision", ["1", "wide"])
def test_scipys_distribution_keeps_its_digits_at_an_infinite_precision(precision):
    wide = (np.arange(40) >= 30) & (precision == "wide")
    data = pd.DataFrame(
        {"hits": 1500 + (5 + 300 * wide) * (-1) ** np.arange(40), "wide": wide}
    )
    fit = compreg.BetaBinomialModel.from_formula(
        f"hits ~ 1 | {precision}", data, totals=5000
    ).fit()
    law, exact = fit.get_distribution(), stats.binom(5000, fit.fittedvalues[0])
    assert_allclose(law.pmf(1550)[0], exact.pmf(1550), 1e-4)
    assert law.ppf(0.975)[0] == exact.ppf(0.975)
