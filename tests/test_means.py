"""Marginal means, contrasts and the tables that end a paper."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.iolib.summary2 import summary_col
from statsmodels.tools.eval_measures import aicc as sm_aicc

import compreg
from compreg import BetaModel, DirichletModel, LogRatioModel
from tests.helpers import DATA, FRAME, MODELS, differences, fitted, load

EMMEANS = json.loads((DATA / "more_terms.json").read_text())["means"]
FACTORIAL = load(EMMEANS["file"])
LIKE_R = BetaModel.from_formula(EMMEANS["formula"], FACTORIAL).fit(
    cov_type="eim", small_sample=False
)
CROSSED = FRAME.assign(h=np.where(FRAME.z > 2, "wet", "dry"))


def test_means_and_tukeys_contrasts_are_emmeans():
    means = LIKE_R.get_means("dose", average="balanced", scale="link")
    assert_allclose(
        means.summary_frame(),
        pd.DataFrame(EMMEANS["balanced_link"]).set_index("dose"),
        1e-5,
    )
    by_soil = LIKE_R.get_means("dose", by="soil", average="balanced", scale="link")
    for found, key in ((means, "tukey"), (by_soil, "tukey_by_soil")):
        table, expected = found.contrast().summary_frame(), pd.DataFrame(EMMEANS[key])
        assert (
            table.index.get_level_values("contrast").tolist()
            == expected.contrast.tolist()
        )
        assert_allclose(
            table.iloc[:, :4], expected[["estimate", "SE", "z.ratio", "p.value"]], 1e-4
        )


def test_term_tests_are_cars_type_two():
    table = LIKE_R.wald_test_terms().table
    assert_allclose(
        table.statistic[list(EMMEANS["type_2"])], list(EMMEANS["type_2"].values()), 1e-5
    )


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_no_test_depends_on_the_coding(cov_type):
    one, other = (
        DirichletModel.from_formula("a + b + c ~ g * h * x", d).fit(cov_type=cov_type)
        for d in (
            CROSSED,
            CROSSED.assign(x=CROSSED.x + 5, h=CROSSED.h.replace("wet", "damp")),
        )
    )
    assert_allclose(*(r.wald_test_terms().table[1:] for r in (one, other)), 1e-5)
    for term in ("g", "x"):
        assert_allclose(
            *(r.t_test_pairwise(term).result_frame.iloc[:, :6] for r in (one, other)),
            1e-5,
        )
    pairs = one.t_test_pairwise("g").result_frame.coef
    assert_allclose(
        pairs, -one.get_means("g", average="balanced", scale="link").contrast().params
    )
    assert one.t_test_pairwise("g:h").result_frame.index[0] == "a:u:wet-u:dry"
    one.remove_data()
    assert_allclose(
        pickle.loads(pickle.dumps(one)).t_test_pairwise("g").result_frame.coef, pairs
    )


@pytest.mark.parametrize("name", MODELS)
def test_observed_means_are_averages_of_predictions(name):
    results = fitted(name)
    means = results.get_means("g", at={"x": 0.5})

    def averages(params):
        each = [
            results.model._at(params)
            .predict(FRAME.assign(g=g, x=0.5), random="averaged")
            .mean()
            for g in "uvw"
        ]
        return np.array(each).T.ravel()

    assert_allclose(means.params, averages(results.params), 1e-7)
    if "mixed" not in name:
        slopes = differences(averages, results.params)
        assert_allclose(
            means.cov_params(), slopes @ results.cov_params() @ slopes.T, 1e-4, 1e-10
        )


def test_tukey_and_dunnett_are_scipys_for_normal_errors():
    data = FRAME[:40].assign(k=np.arange(40) % 4)
    groups = [special.logit(own) for _, own in data.groupby("k").y]
    means = (
        LogRatioModel.from_formula("y ~ C(k)", data).fit().get_means("k", scale="link")
    )
    table, tukey, upper = (
        means.contrast().summary_frame(),
        stats.tukey_hsd(*groups),
        np.triu_indices(4, 1),
    )
    assert_allclose(
        [table.pvalue, table.ci_lower],
        [tukey.pvalue[upper], tukey.confidence_interval().low[upper]],
        1e-6,
    )
    table = means.contrast("control", control=2).summary_frame()
    dunnett = stats.dunnett(*groups[:2], groups[3], control=groups[2], rng=0)
    assert_allclose(
        [table.pvalue, table.ci_upper],
        [dunnett.pvalue, dunnett.confidence_interval().high],
        atol=3e-3,
    )


def test_differences_of_differences_and_given_weights():
    results = BetaModel.from_formula("y ~ g * h", CROSSED).fit()
    for means in (
        results.get_means(["h", "g"], scale="link"),
        results.get_means("g", by="h", scale="link"),
    ):
        first = (
            means.contrast("interaction", "none")
            .summary_frame()
            .loc["(dry - wet) × (u - v)"]
        )
        name = "g[T.v]:h[T.wet]"
        assert_allclose(
            [first.estimate, first.pvalue],
            [results.params[name], results.pvalues[name]],
        )
    means = results.get_means("g")
    for weights in (
        [[0, -1, 1]],
        {"w": 1, "v": -1},
        {"mine": {"w": 1, "v": -1}},
        pd.DataFrame({"w": [1], "v": [-1]}),
    ):
        assert_allclose(
            means.contrast(weights).params, means.params.iloc[2] - means.params.iloc[1]
        )
    with pytest.raises(ValueError, match="a weight for each of the 3"):
        means.contrast([1, -1])


def test_a_ratio_of_ratios_is_the_odds_ratio():
    results = fitted("dirichlet")
    found = (
        results.get_means("g", scale="link")
        .ratio("a", "c")
        .contrast("control", "none")
        .summary_frame()
    )
    expected = results.odds_ratios(reference="c").loc[["a:g[T.v]", "a:g[T.w]"]]
    assert_allclose(found[["estimate", "ci_lower", "ci_upper", "pvalue"]], expected)
    shares = results.get_means("g")
    assert_allclose(
        shares.ratio("a", "c").params, shares.params[:3].to_numpy() / shares.params[6:]
    )


def test_margins_by_group_average_each_groups_own_rows():
    results = fitted("dirichlet")
    table = results.get_margeff(variables="x", by="g").summary_frame()
    own = results.get_margeff(FRAME[FRAME.g == "v"]).summary_frame()
    assert_allclose(table.xs(("v", "x"), level=[1, 2]), own.xs("x", level=1))


def test_a_function_of_the_parameters_has_the_delta_methods_error():
    results = fitted("beta")
    found = results.get_nlfun(lambda b: {"same": b["x"], "ratio": b["x"] / b[0]})
    assert_allclose(found.conf_int().loc["same"], results.conf_int().loc["x"])
    b, cov = (
        results.params[["x", "Intercept"]],
        results.cov_params().loc[["x", "Intercept"], ["x", "Intercept"]],
    )
    slopes = np.array([1, -b.x / b.Intercept]) / b.Intercept
    assert_allclose(found.se_vectorized()[1], np.sqrt(slopes @ cov @ slopes), 1e-7)


@pytest.mark.parametrize("name", ["beta", "mixed_beta", "counts"])
def test_a_bootstrap_statistic_sees_each_refit(name):
    results = fitted(name)
    assert_allclose(
        results.bootstrap(3, rng=0, statistic=lambda r: r.params).draws,
        results.bootstrap(3, rng=0).draws,
    )
    boot = results.bootstrap(
        30, rng=0, statistic=lambda r: r.get_margeff(variables="x").params
    )
    assert_allclose(
        boot.bse, np.ravel(results.get_margeff(variables="x").margeff_se), 0.5
    )


def test_the_chance_of_a_zero_has_the_interval_of_its_log_odds():
    results = compreg.InflatedBetaModel.from_formula(
        "I(0.99 * y0) ~ 1 | 1 | x", FRAME
    ).fit()
    found = results.get_prediction({"x": 0}, "zero").conf_int()
    assert_allclose(
        special.logit(found[0]), results.conf_int().loc["zero:Intercept"], 1e-6
    )


def test_compare_gives_aicc_and_its_weights():
    fits = [
        BetaModel.from_formula(f"y ~ {terms}", FRAME[:20]).fit()
        for terms in ("x", "x + g")
    ]
    table = compreg.compare(fits)
    aicc = [sm_aicc(fit.llf, 20, len(fit.params)) for fit in fits]
    assert_allclose(
        [table.aicc, table.weight], [aicc, special.softmax(np.multiply(aicc, -0.5))]
    )


@pytest.mark.parametrize("name", ["beta", "dirichlet"])
def test_everything_goes_side_by_side_and_prints(name):
    from maketables import ETable

    results = fitted(name)
    means = results.get_means("g")
    columns = [
        results,
        results.get_margeff(),
        means,
        means.contrast(),
        results.bootstrap(20, rng=0),
    ]
    texts = (
        summary_col(columns, stars=True).as_latex(),
        ETable(columns).make(type="tex"),
    )
    for one in columns:
        assert f"{one.params.iloc[1]:.4f}" in texts[0]
        assert f"{one.params.iloc[1]:.3f}" in texts[1]
    for one in (*columns[1:], results.t_test_pairwise("g"), results.wald_test_terms()):
        assert "<table" in one._repr_html_()
        assert " at 0x" not in repr(one)


def test_a_column_has_one_notation():
    lake = compreg.datasets.arctic_lake()
    for scale in (1, 1e9):
        summary = (
            BetaModel.from_formula(
                "sand ~ depth + I(depth**2)", lake.assign(depth=lake.depth * scale)
            )
            .fit()
            .summary()
        )
        for column in list(zip(*summary.tables[1].data[1:], strict=True))[1:]:
            assert len({len(cell.split(".")[1]) for cell in column}) == 1


def test_weights_follow_levels_that_are_evenly_spaced_integers():
    data = FRAME.assign(dose=np.arange(240) % 3 * 2)
    means = BetaModel.from_formula("y ~ C(dose)", data).fit().get_means("dose")
    wanted = means.params.iloc[2] - means.params.iloc[0]
    backwards = {4: 1, 2: 0, 0: -1}
    for weights in backwards, pd.Series(backwards), {4: 1, 0: -1}, [-1, 0, 1]:
        assert_allclose(means.contrast(weights).params, wanted)
    with pytest.raises(ValueError, match="needs a weight for each"):
        means.contrast({0: -1, 1: 0, 2: 1})


@pytest.mark.parametrize("names", ["uv", "vu"])
def test_an_empty_cell_has_no_mean_whatever_its_name(names):
    first, second = np.arange(240) % 2, np.arange(240) // 2 % 2
    data = FRAME.assign(p=np.array(list(names))[first], q=np.where(second, "m", "n"))
    data = data[first + second < 2]
    fit = BetaModel.from_formula("y ~ p * q", data, collinear="drop").fit()
    cells = BetaModel.from_formula("y ~ cell", data.assign(cell=data.p + data.q)).fit()
    assert_allclose(fit.predict(data), cells.predict(), rtol=1e-7)
    assert len(fit.get_means("p", at={"q": "n"}).params) == 2
    for one in fit, pickle.loads(pickle.dumps(fit)):
        unknown = one.get_means("p").params.isna()
        assert list(unknown[unknown].index) == [f"p = {names[1]}"]
        assert np.isnan(one.get_margeff().margeff).all()
        assert np.isfinite(one.get_margeff(at={"q": "n"}, variables="p").margeff).all()
        pairs = one.t_test_pairwise("p").result_frame
        assert pairs[["coef", "pvalue-hs"]].isna().all(axis=None)
        for ask in (
            lambda: one.get_means("p", at={"p": names[1]}),  # noqa: B023
            lambda: one.predict({"p": [names[1]], "q": ["m"]}),  # noqa: B023
        ):
            with pytest.raises(
                ValueError, match=f"no rows like p = {names[1]}.* q = m"
            ):
                ask()


def test_a_function_of_the_precision_keeps_its_interval():
    fit = BetaModel.from_formula("y ~ x", FRAME.head(10)).fit()
    phi = fit.get_nlfun(lambda b: np.exp(b["precision:Intercept"]))
    wanted = np.exp(fit.conf_int().loc["precision:Intercept"])
    assert_allclose(phi.conf_int().iloc[0], wanted, rtol=1e-4)


def test_maketables_gets_names_that_latex_can_read():
    from maketables import ETable

    names = {"x": "soil_pH", "a": "fine_sand", "site": "site_id"}
    data = FRAME.rename(columns=names).replace({"g": {"v": "v_5% & N:P"}})
    formula = "fine_sand + b + c ~ soil_pH * g"
    results = DirichletModel.from_formula(formula, data, absorb="site_id").fit()
    means = results.get_means("g")
    columns = [results, results.get_margeff(), means, means.contrast()]
    table = ETable(compreg.for_latex(columns), coef_fmt="b:.4f [ci95l:.4f]")
    text = table.make(type="tex")
    assert not re.search(r"(?<!\\)(_|(?<!9)5%|& N)", text)
    assert r"fine\_sand\char58{} soil\_pH $\times$ g=v\_5\% \& N:P" in text
    assert r"u - v\_5\% \& N\char58{}P" in text
    assert r"site\_id" in text
    for one in columns:
        low = np.asarray(one.conf_int())[1, 0]
        assert f"{one.params.iloc[1]:.4f} [{low:.4f}]" in text


@pytest.mark.parametrize("response", ["y", "a + b + c"])
@pytest.mark.parametrize("term", ["C(year)", "C(year, Treatment(2002))"])
def test_maketables_sets_a_levels_margin_beside_its_coefficient(response, term):
    from maketables import ETable

    data = FRAME.assign(year=2001 + FRAME.site % 3)
    kind = BetaModel if response == "y" else DirichletModel
    results = kind.from_formula(f"{response} ~ x + {term}", data).fit()
    margins = results.get_margeff()
    prefix = "" if response == "y" else "a:"
    coef = results.params[f"{prefix}{term}[T.2003]"]
    effect = margins.params[f"{prefix}year[T.2003]"]
    for columns in ([results, margins], compreg.for_latex([results, margins])):
        text = ETable(columns, coef_fmt="b:.5f").make(type="tex")
        assert re.search(f"{coef:.5f} & {effect:.5f}", text)


def test_an_empty_cell_spoils_only_what_needs_it():
    data = FRAME.assign(h=np.where((FRAME.site % 2 > 0) & (FRAME.g != "u"), "q", "p"))
    data["cell"] = data.g + data.h
    crossed, joined = (
        DirichletModel.from_formula(
            f"a + b + c ~ {terms}", data, collinear="drop"
        ).fit()
        for terms in ("g * h", "cell")
    )
    means = crossed.get_means("g", by="h")
    truth = joined.get_means("cell", at={"cell": ["vq", "wq"]})
    for ours, theirs in ((means, truth), (means.ratio(0, 2), truth.ratio(0, 2))):
        within = ours.summary_frame().xs("q", level="h")
        assert within["mean"].isna().mean() == pytest.approx(1 / 3)
        assert_allclose(within.dropna(), theirs.summary_frame(), rtol=1e-6)
        pairs = ours.contrast().summary_frame().xs("q", level="h")
        assert_allclose(pairs.dropna(), theirs.contrast().summary_frame(), rtol=1e-6)
    assert "combination of levels with no rows" in repr(means)
