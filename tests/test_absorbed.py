"""Absorbed factors, against the same fit with dummies and against fixest."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import compreg
from compreg import BetaModel, FractionalModel
from tests.helpers import DATA, FRAME, load

PANEL = FRAME.assign(
    firm=np.arange(240) // 20, year=np.arange(240) % 5, state=np.arange(240) // 80
)
ERRORS = {"nonrobust": None, "HC1": None, "cluster": {"groups": "site"}}
CASES = [
    (BetaModel, "y ~ x + g{} | z", {"freq_weights": "count"}),
    (FractionalModel, "y0 ~ x + g{}", {"link": "probit", "offset": "weight"}),
    (FractionalModel, "a0 + b0 + c0 ~ x + g{}", {}),
    (compreg.DirichletModel, "a + b + c ~ x + g{}", {"parametrization": "alpha"}),
    (compreg.LogRatioModel, "a + b + c ~ x + g{}", {}),
    (compreg.ExtendedBetaModel, "y0 ~ x + g{}", {}),
    (compreg.InflatedBetaModel, "y0 ~ x + g{} | 1 | x", {}),
    (compreg.OrderedBetaModel, "y0 ~ x + g{}", {}),
    (compreg.DirichletMultinomialModel, "na + nb + nc ~ x + g{}", {}),
]


@pytest.mark.parametrize(("model", "formula", "keywords"), CASES)
@pytest.mark.parametrize("cov_type", ERRORS)
def test_it_equals_the_fit_with_dummies(model, formula, keywords, cov_type):
    errors = {"cov_type": cov_type, "cov_kwds": ERRORS[cov_type]}
    dummies = model.from_formula(
        formula.format(" + C(firm) + C(year)"), PANEL, **keywords
    ).fit(**errors)
    results = model.from_formula(
        formula.format(""), PANEL, absorb=["year", "firm"], **keywords
    ).fit(**errors)
    names = results.params.index
    assert_allclose([results.llf, results.df_resid], [dummies.llf, dummies.df_resid])
    assert_allclose(
        [results.params, results.bse],
        [dummies.params[names], dummies.bse[names]],
        2e-5,
        1e-7,
    )
    # Under alpha, dummies also give each level a precision, which is corrected for.
    if "parametrization" not in keywords:
        assert_allclose(
            results.conf_int(),
            dummies.conf_int().loc[names],
            atol=0.25 * results.bse.max(),
        )
    assert_allclose(results.resid_pearson, dummies.resid_pearson, atol=1e-5)
    for at in ("overall", "mean"):
        ours, theirs = (
            r.get_margeff(at, variables=["x", "g"]) for r in (results, dummies)
        )
        assert_allclose(
            [ours.margeff, ours.margeff_se],
            [theirs.margeff, theirs.margeff_se],
            1e-4,
            1e-8,
        )
    theirs = dummies.get_prediction(PANEL[::50], "mean")
    for stage in range(2):
        ours = results.get_prediction(PANEL[::50], "mean")
        assert_allclose([ours.predicted, ours.se], [theirs.predicted, theirs.se], 1e-4)
        if not stage:
            results.remove_data()
            results = pickle.loads(pickle.dumps(results))
    assert "firm " in str(results.summary())


def test_fixests_fractional_logit():
    case = json.loads((DATA / "more_terms.json").read_text())["absorbed"]
    model = FractionalModel.from_formula(
        case["formula"], load(case["file"]), absorb=case["absorb"]
    )
    results = model.fit(
        cov_type="cluster", cov_kwds={"groups": "site", "use_correction": False}
    )
    assert_allclose(results.params, [case["params"]["x"]], 1e-6)
    assert_allclose(results.bse, [case["se_cluster_uncorrected"]["x"]], 1e-4)


def test_redundant_levels_are_not_counted():
    results = BetaModel.from_formula(
        "y ~ x", PANEL, absorb=["firm", "state", "state:year", "year"]
    ).fit()
    dummies = BetaModel.from_formula(
        "y ~ x + C(firm) + C(state):C(year)", PANEL, collinear="drop"
    ).fit()
    assert_allclose(
        [results.aic, results.pvalues["x"]], [dummies.aic, dummies.pvalues["x"]], 1e-5
    )
    assert "2 redundant columns left out of the mean" in " ".join(
        str(dummies.summary()).split()
    )


def test_the_effects_add_up_to_the_predictor():
    data = PANEL.assign(t=2000 + FRAME.z)
    results = BetaModel.from_formula(
        "y ~ t + I(t**2)", data, absorb=["firm", "year"]
    ).fit()
    firm, year = map(results.get_absorbed_effects, ("firm", "year"))
    eta = (
        data.firm.map(firm)
        + data.year.map(year)
        + np.c_[data.t, data.t**2] @ results.params[:2]
    )
    centred = BetaModel.from_formula("y ~ z + I(z**2) + C(firm) + C(year)", data).fit()
    assert_allclose(eta, centred.predict(which="linear"), atol=1e-6)
    assert_allclose(year.mean(), 0, atol=1e-9)


def test_arrays_absorb_too():
    exog = np.column_stack([np.ones(240), PANEL.x])
    results = BetaModel(
        PANEL.y.to_numpy(), exog, absorb=[PANEL.firm.to_numpy(), PANEL.year.to_numpy()]
    ).fit()
    expected = BetaModel.from_formula("y ~ x", PANEL, absorb=["firm", "year"]).fit()
    assert_allclose(results.params, expected.params)
    new = results.predict(exog[:2], groups={"absorb1": [0, 0], "absorb2": [0, 1]})
    assert_allclose(new, expected.fittedvalues[:2])


def test_levels_with_no_finite_effect_are_left_out_and_counted():
    data = PANEL.assign(
        y0=np.select([PANEL.firm == 3, PANEL.firm == 7], [0, 1], PANEL.y0)
    )
    results = FractionalModel.from_formula("y0 ~ x", data, absorb="firm").fit()
    expected = FractionalModel.from_formula(
        "y0 ~ x + C(firm)", data[~data.firm.isin([3, 7])]
    ).fit()
    assert_allclose(results.params["x"], expected.params["x"])
    assert "40 rows dropped for an absorbed level" in str(results.summary())
    assert results.predict(data).isna().equals(data.firm.isin([3, 7]))
    with pytest.raises(ValueError, match="levels of firm were not fitted"):
        results.predict({"x": 0, "firm": 99})
    with pytest.raises(ValueError, match="new rows need firm"):
        results.predict({"x": 0})


@pytest.mark.parametrize("term", ["state", "I(firm + year)", "I(x + firm)"])
def test_an_absorbed_covariate_is_named_or_dropped(term):
    with pytest.raises(ValueError, match=f"absorb {term[:2]}".replace("(", r"\(")):
        BetaModel.from_formula(f"y ~ x + {term}", PANEL, absorb=["firm", "year"])
    model = BetaModel.from_formula(
        f"y ~ x + {term}", PANEL, absorb=["firm", "year"], collinear="drop"
    )
    assert model.exog_names == ["x", "precision:Intercept"]


def test_an_event_study_runs_with_its_redundant_columns_dropped():
    data = PANEL.assign(event=(PANEL.year - PANEL.firm % 3).astype(str).radd("t"))
    formula = "y ~ event + C(firm) + C(year)"
    with pytest.raises(ValueError, match="collinear='drop'"):
        BetaModel.from_formula(formula, data)
    results = BetaModel.from_formula(formula, data, collinear="drop").fit()
    absorbed = BetaModel.from_formula(
        "y ~ event", data, absorb=["firm", "year"], collinear="drop"
    ).fit()
    assert_allclose(results.predict(data), absorbed.predict(data), 1e-6)


def test_a_cluster_bootstrap_gives_each_copy_its_own_effect():
    results = FractionalModel.from_formula("y ~ x", PANEL, absorb="firm").fit()
    boot = results.bootstrap(3, groups="firm", rng=0)
    seed = np.random.SeedSequence(
        np.random.default_rng(0).integers(2**63, size=2)
    ).spawn(1)[0]
    drawn = np.random.default_rng(seed).integers(12, size=12)
    copies = pd.concat(
        [PANEL[PANEL.firm == f].assign(firm=j) for j, f in enumerate(drawn)]
    )
    expected = FractionalModel.from_formula(
        "y ~ x + C(firm)", copies.reset_index()
    ).fit()
    assert boot.n_failed == 0
    assert_allclose(boot.draws.x[0], expected.params["x"], 1e-6)


def both(model, formula):
    return (
        model.from_formula(formula, PANEL, absorb=["firm", "year"]).fit(),
        model.from_formula(f"{formula} + C(firm) + C(year)", PANEL).fit(),
    )


def test_balanced_means_and_influence_are_those_of_the_dummies():
    ours, dummies = both(BetaModel, "y ~ x + g")
    for name in ("params", "bse"):
        found, wanted = (
            getattr(fit.get_means("g", average="balanced"), name)
            for fit in (ours, dummies)
        )
        assert_allclose(found, wanted, rtol=1e-6)
    found, wanted = (
        f.get_influence().summary_frame()["dfb_x"] for f in (ours, dummies)
    )
    assert_allclose(found, wanted, atol=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_counts_without_overdispersion_converge(seed):
    rng, firm = np.random.default_rng(seed), np.repeat(range(100), 2)
    x = rng.normal(size=200)
    y = rng.binomial(5, 1 / (1 + np.exp(-rng.normal(0, 0.7, 100)[firm] - 0.5 * x)))
    data = pd.DataFrame({"y": y, "x": x, "firm": firm})
    model = compreg.BetaBinomialModel.from_formula(
        "y ~ x", data, totals=5, absorb="firm"
    )
    assert model.fit().converged


def test_margins_leave_out_a_variable_whose_own_effect_is_absorbed():
    data = PANEL.assign(treated=PANEL.firm % 2)
    model = BetaModel.from_formula(
        "y ~ treated * x", data, absorb="firm", collinear="drop"
    )
    margins = model.fit().get_margeff()
    assert list(margins.params.index) == ["x"]
    assert "treated's own effect is absorbed" in str(margins.summary())


def short_panel(levels, rows, phi, rng):
    g, x = np.arange(levels * rows) // rows, rng.normal(size=levels * rows)
    mean = expit(0.5 * x + 0.7 * rng.normal(size=levels)[g])
    y = rng.beta(mean * phi, (1 - mean) * phi).clip(1e-12, 1 - 1e-12)
    return pd.DataFrame({"y": y, "x": x, "g": g, "t": np.arange(len(g)) % 2 > 0})


@pytest.mark.parametrize("kind", [compreg.BetaModel, compreg.FractionalModel])
def test_intervals_allow_for_the_bias_of_short_panels(kind):
    rng, covered = np.random.default_rng(0), []
    for _ in range(30):
        fit = kind.from_formula("y ~ x", short_panel(2000, 3, 3, rng), absorb="g").fit()
        low, high = fit.conf_int().loc["x"]
        covered.append(
            [low < 0.5 < high, abs(fit.params["x"] - 0.5) < 2 * fit.bse["x"]]
        )
    corrected, plain = np.mean(covered, axis=0)
    assert corrected >= 0.9
    assert plain < 0.5
    assert fit.t_test(f"x = {low}").pvalue == pytest.approx(0.05)
    assert fit.t_test(f"x = {high}").pvalue == pytest.approx(0.05)
    assert "reach towards 0" in " ".join(str(fit.summary()).split())
    fit.remove_data()
    assert_allclose(pickle.loads(pickle.dumps(fit)).conf_int().loc["x"], [low, high])


def test_clusters_that_hide_a_level_give_it_no_interval():
    data = short_panel(40, 4, 10, np.random.default_rng(0))
    errors = {"cov_type": "cluster", "cov_kwds": {"groups": "g"}}
    absorbed, dummies = (
        compreg.FractionalModel.from_formula(f, data, absorb=a).fit(**errors)
        for f, a in (("y ~ x + t", "g"), ("y ~ x + t + C(g)", None))
    )
    ours, theirs = absorbed.get_means("t"), dummies.get_means("t")
    assert ours.conf_int().isna().all(axis=None)
    assert theirs.conf_int().isna().all(axis=None)
    assert "hides the error" in " ".join(repr(ours).split())
    assert_allclose(ours.contrast().conf_int(), theirs.contrast().conf_int(), atol=3e-3)
    absorbed.remove_data()
    average = absorbed.get_prediction({"x": 0, "t": True}, random="averaged")
    assert np.isnan(average.conf_int()).all()


def test_rows_with_a_total_of_0_are_left_out_beside_an_absorbed_factor():
    data = PANEL.copy()
    data.loc[data.index[:5], ["na", "total"]] = 0
    fit, without = (
        compreg.BetaBinomialModel.from_formula(
            "na ~ x", rows, totals="total", absorb="firm"
        ).fit()
        for rows in (data, data.iloc[5:])
    )
    assert_allclose([fit.params, fit.bse], [without.params, without.bse])
    assert "5 rows dropped for a total of 0" in str(fit.summary())


def test_dummies_and_wald_tests_allow_for_the_bias_of_short_panels():
    data = short_panel(300, 2, 3, np.random.default_rng(0))
    absorbed = BetaModel.from_formula("y ~ x", data, absorb="g").fit()
    dummies = BetaModel.from_formula("y ~ x + C(g)", data).fit()
    low, high = dummies.conf_int().loc["x"]
    assert dummies.params["x"] - low > 1.5 * (high - dummies.params["x"])
    assert_allclose([low, high], absorbed.conf_int().loc["x"], atol=0.005)
    assert dummies.wald_test(f"x = {low}").pvalue == pytest.approx(0.05)
    assert "reach towards 0" in " ".join(str(dummies.summary()).split())


def test_pairs_of_rows_converge_to_the_fit_with_dummies():
    rng = np.random.default_rng(0)
    for _ in range(25):
        data = short_panel(60, 2, 1, rng)
        absorbed = BetaModel.from_formula("y ~ x", data, absorb="g").fit()
        dummies = BetaModel.from_formula("y ~ x + C(g)", data).fit()
        assert absorbed.llf == pytest.approx(dummies.llf)


def test_every_form_of_a_coefficient_allows_for_that_bias_alike():
    rng = np.random.default_rng(0)
    data = short_panel(300, 2, 3, rng).assign(z=rng.normal(size=600))
    fit = BetaModel.from_formula("y ~ x + z", data, absorb="g").fit()
    low, high = fit.conf_int().loc["x"]
    assert_allclose(fit.get_nlfun(lambda b: b["x"]).conf_int(), [[low, high]])
    assert fit.get_nlfun(lambda b: b["x"] - low).pvalues.item() == pytest.approx(0.05)
    means = fit.get_means("x", at={"x": [0, 1]}, scale="link")
    assert_allclose(means.contrast("control").conf_int(), [[low, high]], 1e-6)
    one, other = "x = 0.45, z = 0.05", "x + z = 0.5, x - z = 0.4"
    assert fit.wald_test(one).pvalue == pytest.approx(fit.wald_test(other).pvalue)
    plain = fit.model.fit(small_sample=False).wald_test(one)
    assert fit.wald_test(one).pvalue > 5 * plain.pvalue
    arrays = BetaModel(data.y, np.c_[data.x, data.z, np.eye(300)[data.g]]).fit()
    assert_allclose(arrays.conf_int().iloc[0], [low, high], atol=0.005)
