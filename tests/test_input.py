"""Data as users bring them: each gives the clean result, or an error that says why."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import compreg
from compreg import BetaModel, DirichletModel
from tests.helpers import FRAME, LAKE_FORMULA

DATA = FRAME.reset_index(drop=True)
X = np.column_stack([np.ones(len(DATA)), DATA.x, DATA.z])


def changed(column, value, rows=(14,)):
    data = DATA.astype({column: object}) if isinstance(value, str) else DATA.copy()
    data.loc[list(rows), column] = value
    return data


@pytest.mark.parametrize(
    ("formula", "data", "message"),
    [
        (
            "y ~ x",
            changed("y", 0),
            "y has 1 value of exactly 0 .first at index 14.*Inflated",
        ),
        ("y ~ x", changed("y", 1), "exactly 1.*ExtendedBetaModel.*squeeze"),
        ("y ~ x", DATA.assign(y=100 * DATA.y), "y has .* above 1.*divide them by 100"),
        ("y ~ x", changed("y", -999), "y has 1 value below 0 .first at index 14"),
        (
            "y ~ x",
            changed("x", np.inf),
            "x has 1 value of infinite size .first at index 14",
        ),
        ("y ~ np.log(x)", DATA, r"np.log\(x\) has \d+ values that came out undefined"),
        ("a + b + c ~ x", changed("b", 0), "b has 1 value of exactly 0.*replace_zeros"),
        (
            "a + b + c ~ x",
            changed(["a", "b", "c"], 0),
            "are 0 in 1 row .first at index 14",
        ),
        (
            "y ~ x + z + w",
            DATA.assign(w=DATA.x - 2 * DATA.z),
            "w is collinear with x, z",
        ),
        ("y ~ x | w", DATA.assign(w=3), "precision, w is constant"),
        (
            "y ~ x + z + count + weight",
            DATA[:5],
            "more parameters than the data can give",
        ),
        ("y ~ x", DATA.assign(y=0.3), "response .y. is constant"),
        ("y ~ x", DATA.assign(y=expit(DATA.x)), "perfect fit to y"),
        ("y ~ x | g", changed("g", "rare"), "single row, where g is 'rare' .index 14"),
        ("y ~ x | g", changed("g", "a"), "single row, where g is 'a'"),
        (
            "y ~ g | g",
            DATA.assign(y=DATA.y.where(DATA.g != "v", 0.4)),
            r"precision:g\[T.v\] runs off to infinity.*where g is 'v'",
        ),
        (
            "y ~ x",
            changed("x", "12,5"),
            "x holds text.*'12,5' .first at index 14.*decimal=",
        ),
        ("y ~ x", changed("x", "12%"), "'12%'.*percent signs.*C.x."),
        ("y ~ np.log(z)", changed("z", "<0.01"), "z holds text.*detection limit"),
        ("y ~ x", changed("y", "n.d."), "y holds text.*'n.d.'.*na_values"),
        ("y ~ when", DATA.assign(when=pd.Timestamp(2020, 1, 1)), "when holds.*dt.days"),
        (
            "y ~ X1",
            DATA.rename(columns={"x": "x1 "}),
            "no column 'X1'. Did you mean 'x1 '",
        ),
        ("y ~ x | z | g", DATA, "3 sections"),
        ("y ~ x + x^2", DATA, r"as in I\(x\*\*2\)"),
        ("y ~ I(z^2)", DATA, r"Write a power with \*\*"),
        ("y ~ z", DATA.assign(z=DATA.z.map("{:.1f} m".format)), "z holds text.*units"),
        ("y ~ x +", DATA, "cannot be read"),
        ("x", DATA, "needs a response"),
        ("y ~ 0", DATA, "no terms"),
        ("y ~ g", DATA[DATA.g == "u"], "g has only the level 'u'"),
        ("y ~ x", DATA.assign(x=np.nan), "None of the 240 rows.*x is missing"),
    ],
)
def test_bad_data_is_named(formula, data, message):
    model = DirichletModel if formula.startswith("a") else BetaModel
    with pytest.raises(ValueError, match=message):
        model.from_formula(formula, data).fit()


def test_an_id_column_is_refused_before_the_design_is_built():
    n = 200_000
    data = pd.DataFrame(
        {"y": np.linspace(0.1, 0.9, n), "id": [f"s{i}" for i in range(n)]}
    )
    with pytest.raises(ValueError, match=r"limit is 10,000.*id alone makes 199,999"):
        BetaModel.from_formula("y ~ id", data)


def test_misspelt_keywords_are_type_errors():
    fit = BetaModel(DATA.y, X).fit()
    for call in [
        lambda: BetaModel.from_formula("y ~ x", DATA, weights="count"),
        lambda: fit.model.fit(covtype="HC0"),
        lambda: fit.model.fit(cov_type="HAC", cov_kwds={"maxlag": 2}),
        lambda: fit.predict(X, wich="var"),
        lambda: fit.predict(X, groups="site"),
    ]:
        with pytest.raises(TypeError):
            call()


def test_near_duplicate_levels_warn():
    with pytest.warns(UserWarning, match="'U ' and 'u'.*case or spaces") as caught:
        BetaModel.from_formula("y ~ g", changed("g", "U ", (3, 4)))
    assert caught[0].filename == __file__


def test_an_unconverged_fit_says_so():
    with pytest.warns(ConvergenceWarning):
        fit = BetaModel.from_formula("y ~ x | z", DATA).fit(maxiter=1)
    assert not fit.converged
    assert "has not converged" in fit.summary().as_text()


@pytest.mark.parametrize(
    "convert",
    [
        lambda d: d.convert_dtypes(),
        lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
        lambda d: d.astype(object),
        lambda d: d.reindex([-1, *d.index, -2]),
        lambda d: d.reindex([-1, *d.index]).convert_dtypes(dtype_backend="pyarrow"),
        lambda d: d.assign(g=pd.Categorical(d.g, ["none", "u", "v", "w", "zz"])),
        lambda d: d.set_axis([7] * len(d)),
        lambda d: d.set_index(["site", "weight"]),
        lambda d: d.to_dict("list"),
        lambda d: d.to_records(),
        lambda d: pl.DataFrame(d.to_dict("list")),
        lambda d: pl.DataFrame(d.to_dict("list")).cast({"g": pl.Categorical}),
    ],
)
def test_containers_and_dtypes_give_the_clean_result(convert):
    formula = "a + b + c ~ center(x) + g + C(count) + np.log(z) | z"
    clean = DirichletModel.from_formula(formula, DATA).fit()
    fit = DirichletModel.from_formula(formula, convert(DATA)).fit()
    pd.testing.assert_series_equal(fit.params, clean.params)
    assert_allclose(fit.predict(convert(DATA)).dropna(), clean.fittedvalues)


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda d: d.to_csv(index=False, sep=";"), "read the file with sep="),
        (lambda d: d.to_csv(index=False, decimal=","), "decimal=','"),
        (lambda d: "Arctic lake,,,\n" + d.to_csv(index=False), "skiprows="),
        (lambda d: d.to_csv(index=False).replace(",", ", "), "stray spaces"),
        (
            lambda d: d.assign(sand=d.sand.map("{:.1%}".format)).to_csv(),
            "percent signs",
        ),
        (lambda d: d.to_csv(index=False) + "Source: Aitchison,,,\n", None),
        (lambda d: d.to_csv(index=False).replace("\n", "\r\n,,,\r\n"), None),
        (lambda d: d.to_csv(index=False, float_format=" %.3f "), None),
    ],
)
def test_the_lake_as_spreadsheets_save_it(save, message):
    lake = compreg.datasets.arctic_lake()
    data = pd.read_csv(io.StringIO(save(lake)))
    if message is None and data.sand.dtype == float:
        assert_allclose(
            DirichletModel.from_formula(LAKE_FORMULA, data).fit().llf, 91.2967223
        )
    else:
        with pytest.raises(ValueError, match=message or "sand holds text"):
            DirichletModel.from_formula(LAKE_FORMULA, data)


def test_awkward_names():
    names = {"a": "sable (%)", "b": "limón", "x": "water depth", "z": "C"}
    formula = "`sable (%)` + limón + c ~ scale(`water depth`) + np.log(C) + C(g)"
    fit = DirichletModel.from_formula(formula, DATA.rename(columns=names)).fit()
    plain = DirichletModel.from_formula(
        "a + b + c ~ scale(x) + np.log(z) + g", DATA
    ).fit()
    assert_allclose(fit.params, plain.params)
    assert list(fit.fittedvalues) == ["sable (%)", "limón", "c"]


@given(st.data())
def test_missing_values_drop_the_same_rows_everywhere(draw):
    data = DATA[:60].astype({"count": float}).set_axis(np.arange(60) // 3)
    holes = {
        c: draw.draw(st.sets(st.integers(0, 59), max_size=3))
        for c in ["y", "x", "g", "z", "count", "weight"]
    }
    for column, rows in holes.items():
        data.iloc[list(rows), data.columns.get_loc(column)] = np.nan
    kept = np.setdiff1d(np.arange(60), [row for rows in holes.values() for row in rows])

    def fit(data):
        keywords = {"freq_weights": data["count"].to_numpy(), "offset": data.weight}
        model = BetaModel.from_formula("y ~ center(x) + g | z", data, **keywords)
        return model.fit(cov_type="cluster", cov_kwds={"groups": data.site.to_numpy()})

    found, expected = fit(data), fit(data.iloc[kept])
    assert_allclose(found.bse, expected.bse)
    pd.testing.assert_series_equal(found.resid, expected.resid)
    assert found.summary().tables[0].data[4][:2] == [
        "Rows dropped:",
        str(60 - len(kept)),
    ]


def test_series_are_matched_by_index():
    expected = BetaModel.from_formula("y ~ x", FRAME, freq_weights="count").fit().params
    shuffled = FRAME.sort_index()
    found = BetaModel.from_formula("y ~ x", FRAME, freq_weights=shuffled["count"]).fit()
    assert_allclose(found.params, expected)
    exog = shuffled[["x"]].assign(one=1.0)
    assert_allclose(
        BetaModel(FRAME.y, exog, freq_weights=shuffled["count"]).fit().llf, found.llf
    )
    with pytest.raises(ValueError, match="index of freq_weights lacks 240 rows"):
        BetaModel.from_formula("y ~ x", FRAME, freq_weights=DATA["count"])


def test_subset_and_zero_weights_leave_rows_out():
    keep = DATA.x > 0
    expected = BetaModel.from_formula("y ~ x", DATA[keep]).fit().params
    for keywords in (
        {"subset": keep},
        {"subset": DATA.index[keep]},
        {"freq_weights": keep},
    ):
        assert_allclose(
            BetaModel.from_formula("y ~ x", DATA, **keywords).fit().params, expected
        )


def test_arrays_equal_the_formula_and_are_not_changed():
    parts, exog = 100 * DATA[["a", "b", "c"]].to_numpy(), X.copy()
    fit = DirichletModel(parts, exog, exog[:, [0, 2]]).fit()
    expected = DirichletModel.from_formula("a + b + c ~ x + z | z", DATA).fit()
    assert_allclose(fit.params, expected.params)
    assert_allclose(fit.predict(X[:3], "var"), expected.predict(DATA[:3], "var"))
    assert_allclose(fit.get_margeff().margeff, expected.get_margeff().margeff)
    assert fit.params[1] == fit.params["y1:x1"]
    assert fit.conf_int()[:, 0].shape == (8,)
    assert_allclose(parts.sum(axis=1), 100)
    exog[5, 1] = np.nan
    with pytest.raises(ValueError, match=r"x1 has 1 missing value .first at index 5"):
        DirichletModel(parts, exog)
    assert 5 not in DirichletModel(parts, exog, missing="drop").fit().resid.index


def test_small_integers_do_not_overflow():
    data = DATA.assign(year=(2000 + DATA.site).astype("int16"))
    fits = [
        BetaModel.from_formula("y ~ year + I(year**2)", d).fit()
        for d in (data, data.astype({"year": float}))
    ]
    assert_allclose(fits[0].params, fits[1].params)


@pytest.mark.parametrize(
    "terms",
    [
        "g * x + C(count):z",
        "0 + g + C(count) + g:C(count):x",
        "g:C(count)",
        "C(g, contr.sum) * poly(x, 2)",
        "C(g, Treatment('w')) + bs(z, df=4) + {x**2}",
        "C(g, levels=['w', 'u', 'v']) + cr(z, df=3, constraints='center') + I(x > 0)",
    ],
)
def test_designs_equal_formulaic(terms):
    import formulaic

    expected, model = (
        formulaic.model_matrix(terms, DATA),
        BetaModel.from_formula(f"y ~ {terms}", DATA),
    )
    assert model.exog_names[:-1] == list(expected.columns)
    assert_allclose(model.exog, expected.astype(float), atol=1e-12)


@pytest.mark.parametrize(
    "terms",
    [
        "poly(x, 3) + g",
        "scale(x) * g",
        "bs(z, df=5) | center(x)",
        "I((x - x.mean()) / np.std(x))",
        "twice(x) + I(z > cut)",
    ],
)
def test_new_rows_are_treated_as_the_fitted_ones(terms):
    def twice(v):
        return 2 * v

    cut = 1.5  # noqa: F841
    fit = BetaModel.from_formula(f"y ~ {terms}", DATA).fit()
    for results in (fit, pickle.loads(pickle.dumps(fit))):
        for rows in ([9], [200, 3, 17]):
            assert_allclose(
                results.predict(DATA.iloc[rows], "var"), fit.predict(which="var")[rows]
            )


def test_bad_new_rows():
    fit = BetaModel.from_formula("y ~ x + g | z", DATA, offset="weight").fit()
    row = {"x": 0.0, "g": "u", "weight": 0.0}
    assert_allclose(fit.predict(row), expit(fit.params["Intercept"]))
    assert fit.predict(pd.DataFrame([row | {"g": None}, row])).isna().tolist() == [
        True,
        False,
    ]
    assert (
        fit.get_prediction(DATA[:2].assign(x=np.nan))
        .summary_frame()
        .isna()
        .all(axis=None)
    )
    for new, which, message in [
        (
            row | {"g": "U"},
            "mean",
            "g has the level 'U' .first at index 0.*Did you mean 'u'",
        ),
        (row | {"g": 1}, "mean", "g has the level 1"),
        (row | {"x": "0,5"}, "mean", "x holds text"),
        ({"x": 0, "g": "u"}, "mean", "needs? one: add the column 'weight'"),
        (row, "var", "no column 'z'"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit.predict(new, which)
    ranked = BetaModel.from_formula("y ~ x.rank()", DATA).fit()
    with pytest.raises(ValueError, match="depends on the other rows"):
        ranked.predict(DATA[:5])


def test_a_rare_level_survives_the_pilot_sample():
    rng, n = np.random.default_rng(0), 60_000
    x, rare = rng.lognormal(0, 0.7, n), np.arange(n) < 2
    mu = expit(-1 + 0.1 * x + 3 * rare)
    model = BetaModel(rng.beta(30 * mu, 30 * (1 - mu)), np.c_[np.ones(n), x, rare])
    fit = model.fit()
    assert_allclose(model.score(fit.params) * fit.bse, 0, atol=1e-7)
    assert fit.mle_retvals["iterations"] <= 5
