"""A column keeps its meaning on the way in, and closing the rows hides no bad one."""

import unicodedata

import numpy as np
import pandas as pd
import patsy
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import compreg
from compreg import BetaModel, DirichletModel, FractionalModel, MixedBetaModel, kde
from tests.helpers import FRAME

DATA = FRAME.reset_index(drop=True).assign(flag=lambda d: d.z > 2)
LAKE = compreg.datasets.arctic_lake()
LONG = 20240101 * 10**9


def beta(formula, data=DATA, **keywords):
    return BetaModel.from_formula(formula, data, eval_env=1, **keywords).fit()


@pytest.mark.parametrize(
    "terms", ["x:flag", "flag/x", "0 + flag + x", "x:I(z > 2)", "x * flag"]
)
def test_a_boolean_is_a_factor_as_in_patsy(terms):
    expected = BetaModel(DATA.y, patsy.dmatrix(terms, DATA)).fit()
    assert_allclose(beta(f"y ~ {terms}").fittedvalues, expected.fittedvalues)


def test_a_boolean_main_effect_keeps_its_name():
    fit = beta("y ~ x * flag")
    assert list(fit.params.index[:4]) == ["Intercept", "x", "flag", "x:flag"]
    assert list(fit.get_margeff().summary_frame().index) == ["x", "flag"]


@pytest.mark.parametrize(
    "convert",
    [
        lambda d: d,
        lambda d: d.astype({"site": object}),
        lambda d: d.astype({"site": "Int64"}).reindex([*d.index, -1]),
        lambda d: pl.concat([pl.from_pandas(d), pl.from_pandas(d).clear(1)]),
    ],
)
def test_long_integer_ids_stay_distinct(convert):
    data = convert(DATA.assign(site=DATA.site + LONG))
    short, long = (
        MixedBetaModel.from_formula("y ~ x", d, groups="site").fit()
        for d in (DATA, data)
    )
    assert_allclose(long.llf, short.llf)
    assert_allclose(long.predict(data)[: len(DATA)], short.fittedvalues)
    assert_allclose(beta("y ~ C(site)", data).llf, beta("y ~ C(site)").llf)
    assert_allclose(
        beta("y ~ I(site % 7)", data).llf, beta(f"y ~ I((site + {LONG % 7}) % 7)").llf
    )


def test_integers_do_not_overflow_in_a_function():
    def cube(v):
        return v**3

    data = DATA.assign(income=(DATA.z * 1e7).astype(int))
    assert_allclose(
        beta("y ~ cube(income)", data).llf, beta("y ~ cube(1.0 * income)", data).llf
    )


def test_polars_keeps_its_time_zone_and_its_unused_columns_unread():
    data = DATA.assign(
        t=pd.date_range("2024-01-01", periods=240, freq="h", tz="Asia/Tokyo")
    )
    frame = pl.from_pandas(data).with_columns(unused=pl.struct("x", "z"))
    fit, expected = (beta("y ~ x + I(t.dt.hour >= 12)", d) for d in (frame, data))
    assert_allclose(fit.params, expected.params)
    assert_allclose(fit.predict(frame), expected.fittedvalues)


@pytest.mark.parametrize(
    "term",
    [
        "x.fillna(0)",
        "x.fillna(x.mean())",
        "np.where(x.isna(), 0, x)",
        "x.fillna(z)",
        "filled(x)",
    ],
)
def test_a_term_may_fill_in_missing_values(term):
    def filled(v):
        return v.fillna(0)

    data = DATA.assign(x=DATA.x.mask(DATA.index < 50), z=DATA.z.mask(DATA.index < 5))
    column = eval(term, {"np": np, "filled": filled}, dict(data.items()))
    fit, expected = beta(f"y ~ {term}", data), beta("y ~ x", data.assign(x=column))
    assert fit.nobs == expected.nobs >= 235
    assert_allclose(fit.params, expected.params)
    assert_allclose(fit.predict(data[:60]), expected.predict({"x": column[:60]}))
    assert np.isfinite(fit.get_margeff().margeff).all()
    assert beta("y ~ I(x > 0)", data).nobs == 190


@pytest.mark.parametrize(
    "contrast", ["Treatment('v')", "Sum", "Helmert()", "Diff", "Poly"]
)
def test_patsys_own_contrasts(contrast):
    scope = vars(patsy.contrasts) | {"C": patsy.builtins.C}
    model = BetaModel.from_formula(f"y ~ C(g, {contrast})", DATA, eval_env=scope)
    expected = patsy.dmatrix(f"C(g, {contrast})", DATA)
    assert model.exog_names[:-1] == expected.design_info.column_names
    assert_allclose(model.exog, expected)


def test_a_column_named_1():
    data = pd.DataFrame({"y": DATA.y, 0: DATA.z, 1: DATA.x})
    for formula in ("y ~ .", "y ~ `0` + `1`"):
        assert_allclose(beta(formula, data).params, beta("y ~ z + x").params)


@pytest.mark.parametrize("kind", [int, float, object, "Int64", "boolean"])
def test_a_mask_of_zeros_and_ones(kind):
    mask, expected = DATA.flag.astype(kind), beta("y ~ x", DATA[DATA.flag]).params
    for subset in (mask, mask[::-1], mask.tolist()):
        assert_allclose(beta("y ~ x", subset=subset).params, expected)


@pytest.mark.parametrize(
    ("formula", "data", "message"),
    [
        (
            "y ~ . - Site",
            DATA[["y", "x", "site"]],
            "takes away Site.*Did you mean 'site'",
        ),
        ("y ~ x - z", DATA, r"takes away z.*I\(...\)"),
        *[
            ("y ~ day", DATA.assign(day=days), r"day holds dates.*C\(day\)")
            for dates in [pd.Timestamp(2020, 1, 1) + pd.to_timedelta(DATA.site, "D")]
            for days in [
                dates.dt.date,
                *map(
                    dates.dt.strftime, ["%Y-%m-%d", "%d/%m/%Y", "%d.%m.%y", "%d %b %Y"]
                ),
            ]
        ],
        (
            "y ~ C(site)",
            DATA.assign(site=[*DATA.site[:99], *map(str, DATA.site[99:])]),
            "once as text",
        ),
        (
            "y ~ C(site)",
            DATA.assign(site=DATA.site * 8.0 + LONG),
            "too long for floats",
        ),
        ("y ~ a + b + c", DATA, "a, b, c add up to 1"),
        (
            "y ~ x + a + b + c",
            DATA.round({"a": 2, "b": 2, "c": 2}),
            "a, b, c add up to 1 .*rounding",
        ),
        (
            "y ~ x.cumsum()",
            DATA.assign(y=DATA.y.mask(DATA.index == 9)),
            "order of the rows",
        ),
    ],
)
def test_a_slip_is_named(formula, data, message):
    with pytest.raises(ValueError, match=message):
        beta(formula, data)


def test_parts_without_an_intercept_are_fine():
    data = DATA.round({"a": 2, "b": 2, "c": 2})
    assert_allclose(
        beta("y ~ 0 + a + b + c", data).llf, beta("y ~ a + b", data).llf, atol=0.5
    )


@pytest.mark.parametrize(
    "twin", [unicodedata.normalize("NFD", "é"), "é\u00a0", "\u200bé"]
)
def test_twin_levels_in_other_unicode_forms_warn(twin):
    with pytest.warns(UserWarning, match="how a letter or number is written"):
        beta("y ~ g", DATA.assign(g=DATA.g.replace({"u": "é", "v": twin})))


@pytest.mark.parametrize(
    "terms",
    [
        "scale(x) | center(z)",
        "standardize(x) + poly(z, 3)",
        "bs(x, df=6)",
        "cr(x, df=4, constraints='center')",
        "I((x - x.mean()) / x.std()) + I(z / np.std(z))",
        "I(x > x.median())",
        "x.rank()",
    ],
)
def test_weights_equal_repeated_rows_in_transforms(terms):
    data = DATA.assign(w=np.where(DATA.x > 0.5, 9, 1))
    weighted = beta(f"y ~ {terms}", data, freq_weights="w", offset="weight")
    repeated = beta(
        f"y ~ {terms}", data.loc[data.index.repeat(data.w)], offset="weight"
    )
    assert_allclose(weighted.params, repeated.params, rtol=1e-7)
    assert_allclose(weighted.test_link()[:2], repeated.test_link()[:2], rtol=1e-6)


def test_weights_of_a_whole_population_are_not_written_out():
    fit = beta("y ~ scale(x) + I(z - z.mean())", freq_weights=DATA.weight * 1e9)
    assert_allclose(
        np.average(fit.exog[:, 1:], axis=0, weights=DATA.weight), 0, atol=1e-12
    )


def with_totals(data):
    return pd.concat([data, data.sum().to_frame().T], ignore_index=True)


AMOUNTS = LAKE.mul(np.random.default_rng(0).lognormal(5, 1, 39), axis=0).assign(
    depth=LAKE.depth
)
CODED = (LAKE * 100).assign(sand=lambda d: d.sand.mask(d.index.isin([30, 35]), 999))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (with_totals(LAKE), "index 39.*row of totals"),
        (with_totals(AMOUNTS).round(1), "index 39.*row of totals"),
        (with_totals(AMOUNTS)[::-1], "index 39.*row of totals"),
        (
            pd.concat(
                [with_totals(AMOUNTS[:9]), with_totals(AMOUNTS[9:])], ignore_index=True
            ),
            "index 9, 40",
        ),
        (CODED, r"about 100 in 37 of 39 rows.*index 30, 35.*sand = 999"),
        (LAKE.mul(np.where(LAKE.index == 7, 1, 100), axis=0), "index 7"),
    ],
)
def test_closing_does_not_hide_a_bad_row(data, message):
    parts = data[["sand", "silt", "clay"]]
    for model in (DirichletModel, compreg.LogRatioModel, FractionalModel):
        with pytest.raises(ValueError, match=message):
            model.from_formula("sand + silt + clay ~ depth", data)
    for estimator in (kde.LogRatioKDE, kde.DirichletKDE):
        with pytest.raises(ValueError, match=message):
            estimator(parts)
        assert estimator(compreg.simplex.closure(parts)).nobs == len(data)


def test_totals_are_found_beside_dropped_rows_and_inside_a_ratio():
    data = with_totals(AMOUNTS)
    with pytest.raises(ValueError, match="row of totals"):
        DirichletModel.from_formula(
            "sand + silt + clay ~ depth",
            data.assign(depth=data.depth.mask(data.index < 9)),
        )
    with pytest.raises(ValueError, match="row of totals"):
        beta("I(sand / (sand + clay)) ~ depth", data)
    harmless = data.assign(depth=data.depth.mask(data.index == 39))
    assert (
        DirichletModel.from_formula("sand + silt + clay ~ depth", harmless).nobs == 39
    )


@given(st.integers(6, 39), st.floats(0.05, 6), st.integers(0, 10**6))
def test_amounts_of_any_skew_fit(n, skew, seed):
    sizes = np.random.default_rng(seed).lognormal(0, skew, n)
    parts, exog = LAKE.iloc[:n, :3], np.ones((n, 1))
    fits = [DirichletModel(p, exog).fit() for p in (parts, parts.mul(sizes, axis=0))]
    assert_allclose(fits[0].params, fits[1].params)


@pytest.mark.parametrize("stray", ["u.", "u\x1b", "u;"])
def test_a_stray_stop_in_a_level_is_named(stray):
    data = FRAME.astype({"g": object})
    data.loc[data.index[data.g == "u"][:5], "g"] = stray
    with pytest.warns(UserWarning, match="closing stop"):
        compreg.BetaModel.from_formula("y ~ x + g", data)
