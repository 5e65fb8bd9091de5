"""Fits set against R's, against 50-digit answers, and against published tables."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

import compreg
from tests.helpers import DATA, LAKE_FORMULA, REFERENCE, load

HARD = json.loads((DATA / "hard" / "cases.json").read_text())
CLASSES = {
    "beta": compreg.BetaModel,
    "dirichlet": compreg.DirichletModel,
    "extended_beta": compreg.ExtendedBetaModel,
    "fractional": compreg.FractionalModel,
    "beta_mixed": compreg.MixedBetaModel,
}


def model_of(case):
    keys = ["link", "parametrization", "freq_weights", "offset"]
    keys += ["groups"] * (case["model"] == "beta_mixed")
    options = {key: case[key] for key in keys if key in case}
    return CLASSES[case["model"]].from_formula(
        case["formula"], load(case["file"]), **options
    )


def cases(*models):
    return [name for name, case in REFERENCE.items() if case["model"] in models]


@pytest.mark.parametrize("name", cases("beta", "dirichlet"))
def test_beta_and_dirichlet_equal_r(name):
    case = REFERENCE[name]
    model = model_of(case)
    fit = model.fit(bias=case.get("bias"))
    assert_allclose((fit.params - case["params"]) / fit.bse, 0, atol=1e-5)
    assert_allclose(fit.llf, case["llf"], atol=1e-6)
    cluster = {"groups": case.get("groups"), "use_correction": False}
    for key, cov_type, cov_kwds in [
        ("se_observed", "nonrobust", None),
        ("se_expected", "eim", None),
        ("se_hc0", "HC0", None),
        ("se_cluster_uncorrected", "cluster", cluster),
    ]:
        if key in case:
            other = model.fit(
                cov_type=cov_type, cov_kwds=cov_kwds, bias=case.get("bias")
            )
            assert_allclose(other.bse, case[key], rtol=1e-5, err_msg=key)
    if "pseudo_r2_correlation" in case:
        assert_allclose(
            fit.pseudo_rsquared("correlation"), case["pseudo_r2_correlation"], 1e-7
        )
    rows = {
        "mean": lambda: fit.fittedvalues,
        "precision": lambda: fit.fitted_precision,
        "variance": lambda: fit.predict(which="var"),
        "quantile_90": lambda: fit.predict(which="quantile", q=0.9),
        "resid_pseudo": lambda: fit.resid_pseudo,
        "resid_pearson": lambda: fit.resid_pearson,
        "leverage": lambda: fit.get_influence().summary_frame()["hat_diag"],
        "cooks_distance": lambda: fit.get_influence().summary_frame()["cooks_d"],
    }
    for key, expected in case.get("first_rows", {}).items():
        assert_allclose(rows[key]().iloc[:5], expected, rtol=1e-5, err_msg=key)


@pytest.mark.parametrize("name", cases("extended_beta", "beta_mixed"))
def test_extended_and_mixed_equal_r(name):
    case = REFERENCE[name]
    fit = model_of(case).fit(**{"quadrature": 1} if "mixed" in name else {})
    assert_allclose((fit.params - case["params"]) / fit.bse, 0, atol=0.01)
    assert_allclose(fit.bse, case["se_observed"], rtol=0.01)
    assert_allclose(fit.llf, case["llf"], atol=1e-4)
    if "first_rows" in case:
        assert_allclose(fit.fittedvalues[:5], case["first_rows"]["mean"], atol=1e-4)


def test_fractional_equals_r():
    case = REFERENCE["loss_fractional"]
    fit = model_of(case).fit()
    assert_allclose(fit.params, case["params"], rtol=1e-7)
    assert_allclose(fit.bse, case["se_hc0"], rtol=1e-5)


def flatten(block):
    mean = {}
    for key, value in block["mean"].items():
        nested = isinstance(value, dict)
        mean |= (
            {f"{key}:{term}": v for term, v in value.items()}
            if nested
            else {key: value}
        )
    return mean | {f"precision:{k}": v for k, v in block["precision_params"].items()}


@pytest.mark.parametrize("case", HARD, ids=lambda case: case["name"])
def test_hard_cases(case):
    formula, data = (
        f"{case['formula']} | {case['precision']}",
        load(f"hard/{case['file']}"),
    )
    model = CLASSES[case["model"]].from_formula(formula, data)
    fit, expected = model.fit(), flatten(case)
    names = list(expected)
    assert sorted(names) == sorted(fit.params.index)
    assert_allclose(
        ((fit.params[names] - list(expected.values())) / fit.bse), 0, atol=1e-6
    )
    assert_allclose(fit.bse[names], list(flatten(case["se_observed"]).values()), 1e-6)
    expected_se = list(flatten(case["se_expected"]).values())
    assert_allclose(model.fit(cov_type="eim").bse[names], expected_se, 1e-6)
    assert_allclose(fit.llf, case["llf"], rtol=0, atol=1e-7)
    assert fit.mle_retvals["iterations"] <= 12
    assert np.isfinite(fit.resid_pseudo.to_numpy()).all()
    assert "nan" not in fit.summary().as_text().split()


def test_published_arctic_lake():
    """Franchi (2022), who prints 0.0040 where the maximum has 0.0004."""
    lake = compreg.datasets.arctic_lake()
    fit = compreg.DirichletModel.from_formula(LAKE_FORMULA, lake).fit()
    published = [4.1566, -0.1552, 0.0010, 2.4091, -0.0602, 0.0004, np.log(19.0410)]
    assert (abs(fit.params - published) < 5e-5 + 0.003 * fit.bse).all()
    alr = compreg.LogRatioModel.from_formula(LAKE_FORMULA, lake).fit()
    mse = compreg.compare({"dirichlet": fit, "alr": alr})["mse"]
    assert_allclose(mse, [0.02437, 0.02546], atol=5e-6)


def test_published_forest_fit_is_a_typical_draw():
    """Franchi's one draw, and the mean and SD of 100 from an independent simulation."""
    draws = []
    for seed in range(30):
        data = compreg.datasets.forest_cover(seed)
        edges = [(data.cover == 0).sum(), (data.cover == 1).sum()]
        data["cover"] = compreg.simplex.squeeze(data.cover)
        fit = compreg.BetaModel.from_formula("cover ~ precipitation", data).fit()
        draws.append([*fit.params.iloc[:2], fit.fitted_precision.iloc[0], *edges])
    mean, sd = np.mean(draws, axis=0), np.std(draws, axis=0)
    reference, spread = [-1.456, 0.00159, 4.94], np.array([0.101, 0.00007, 0.51])
    assert (abs(mean[:3] - reference) < 3 * spread * np.sqrt(1 / 30 + 1 / 100)).all()
    assert (abs(mean[:3] - [-1.4697, 0.0016, 4.5377]) < 2 * sd[:3]).all()
    assert 6 < mean[3] < 10
    assert 1 < mean[4] < 3.5


@given(st.floats(-6, 6), st.floats(-1, 8), st.integers(8, 60), st.integers(0, 99))
def test_an_intercept_alone_solves_the_digamma_equations(logit, log_phi, n, seed):
    a, b = np.exp(log_phi) * special.expit([logit, -logit])
    y = np.random.default_rng(seed).beta(a + 0.05, b + 0.05, n).clip(1e-100, 1 - 1e-12)
    fit = compreg.BetaModel(y, np.ones((n, 1))).fit()
    a, b = (shape.iloc[0] for shape in fit.get_distribution_params())
    expected_logs = special.digamma([a, b]) - special.digamma(a + b)
    assert_allclose(expected_logs, [np.log(y).mean(), np.log1p(-y).mean()], 1e-8, 1e-12)


def test_a_cauchit_start_is_not_carried_off_by_a_tiny_share():
    y = np.random.default_rng(0).beta(0.03, 30, 30)
    fits = [
        compreg.BetaModel(y, np.ones((30, 1)), link=k).fit()
        for k in ("cauchit", "logit")
    ]
    assert_allclose(fits[0].llf, fits[1].llf)
