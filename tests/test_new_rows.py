"""New rows are treated exactly as the fitted ones were, or are refused."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import compreg
from compreg import BetaModel, MixedBetaModel
from tests.helpers import FRAME, MODELS

DATA = FRAME.reset_index(drop=True)
FITS = {}


def cap(v, times=2):
    return np.where(v > v.mean() + times * v.std(), v.mean(), v)


def lump(labels):
    return labels.where(labels.map(labels.value_counts()) > 1, "other")


def winsorize(v):
    return v.clip(*v.quantile([0.0001, 0.9999]))


@pytest.mark.parametrize(
    "term",
    [
        "C(pd.qcut(x, 3, labels=False))",
        "cap(x)",
        "cap(x, 12)",
        "winsorize(x)",
        "lump(g)",
        "C(pd.cut(x, 3, labels=False))",
        "I(x > x.groupby(site).transform('mean'))",
        "x.cumsum()",
        "I(x - x.iloc[0] * z.iloc[:1].to_numpy())",
        "x.rank(pct=True)",
    ],
)
@pytest.mark.parametrize("seed", range(4))
def test_a_term_that_looks_at_other_rows_refuses_to_predict(term, seed):
    data = DATA.sample(100, random_state=seed)
    fit = BetaModel.from_formula(f"y ~ {term}", data).fit()
    for call in (lambda: fit.predict(data.nlargest(20, "x")), fit.get_margeff):
        with pytest.raises(ValueError, match="depends on the other rows"):
            call()


@pytest.mark.parametrize(
    "term",
    [
        "np.minimum(x, x.mean() + 2 * x.std())",
        "x.clip(upper=x.quantile(0.9))",
        "z.apply(lambda v: max(v, 1))",
        "g.str.upper()",
        "g.map({'u': 1, 'v': 5, 'w': 2})",
        "C(g + site.astype(str).str[-1])",
        "I(g > 'u')",
        "I(site & 1)",
        "C(site // 10)",
        "I((when - when.min()).dt.days)",
        "I(when.dt.hour >= 12)",
        "I(grade.cat.codes)",
        "I(grade >= 'mid')",
        "I(~flag)",
    ],
)
@given(rows=st.lists(st.integers(0, len(DATA) - 1), min_size=1, max_size=5))
def test_any_rows_get_their_fitted_values(term, rows):
    data = DATA.assign(
        when=pd.date_range("2024-03-01", periods=len(DATA), freq="7h", tz="Asia/Tokyo"),
        grade=pd.qcut(DATA.x, 3, labels=["low", "mid", "high"]),
        flag=DATA.z > 2,
    )
    if term not in FITS:
        FITS[term] = BetaModel.from_formula(f"y ~ {term}", data).fit()
    # As a user would type them again: text, floats, 0 and 1, and another zone.
    new = data.iloc[rows].astype({"grade": str, "site": float, "flag": int})
    new["when"] = new["when"].dt.tz_convert("UTC")
    assert_allclose(FITS[term].predict(new), FITS[term].fittedvalues.iloc[rows])


@pytest.mark.parametrize("name", MODELS)
def test_an_ordered_factor_keeps_its_order_in_margins(name):
    kind, formula, options = MODELS[name]
    data = FRAME.assign(grade=pd.qcut(FRAME.x, 3, labels=["low", "mid", "high"]))
    formula = formula.split("~")[0] + "~ I(grade.cat.codes)"
    fit = getattr(compreg, kind).from_formula(formula, data, **options).fit()
    means = pd.DataFrame(fit.predict({"grade": ["low", "mid", "high"]})).iloc[:, 0]
    assert means.is_monotonic_increasing or means.is_monotonic_decreasing
    effects = fit.get_margeff().summary_frame()["dy/dx"].iloc[:2]
    assert_allclose(effects, means[1:] - means[0], rtol=1e-7)


@pytest.mark.parametrize(
    "groups", [DATA.site, DATA.site.to_numpy(), DATA.site.rename("plot"), "site"]
)
def test_groups_are_found_however_they_were_given(groups):
    fit = MixedBetaModel.from_formula("y ~ x", DATA, groups=groups).fit()
    for new in (DATA, DATA.set_index("site"), DATA.astype({"site": float})):
        assert_allclose(fit.predict(new), fit.fittedvalues)


def test_groups_that_are_not_found_are_not_averaged_over_in_silence():
    fit = MixedBetaModel.from_formula("y ~ x", DATA, groups="site").fit()
    texts = MixedBetaModel.from_formula(
        "y ~ x", DATA.astype({"site": str}), groups="site"
    )
    halves = MixedBetaModel.from_formula("y ~ x", DATA, groups=DATA.site // 2).fit()
    for call, message in [
        (lambda: fit.predict(DATA, groups="Site"), "Did you mean 'site'"),
        (lambda: fit.predict(DATA.rename(columns={"site": "Site"})), "but have 'Site'"),
        (lambda: texts.fit().predict(DATA.astype({"site": float})), "only in type"),
        (lambda: halves.predict(DATA), "Pass them as groups="),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert_allclose(halves.predict(DATA, groups=DATA.site // 2), halves.fittedvalues)
    assert_allclose(fit.predict(DATA, random="averaged"), fit.predict(DATA[["x"]]))


def test_frames_for_other_sections_are_matched_by_name_and_index():
    exog, precision = FRAME[["x"]].assign(one=1.0), FRAME[["z"]].assign(one=1.0)
    fit = BetaModel(FRAME.y, exog, precision).fit()
    turned = {"exog_precision": precision.iloc[::-1, ::-1], "transform": False}
    assert_allclose(
        fit.predict(exog.iloc[:, ::-1], "var", **turned), fit.predict(which="var")
    )


@pytest.mark.parametrize("term", ["twice", "I(x + twice)"])
def test_a_missing_value_beside_a_dropped_column_predicts_nan(term):
    data = DATA.assign(twice=2 * DATA.x)
    fit = BetaModel.from_formula(f"y ~ x + {term}", data, collinear="drop").fit()
    assert_allclose(fit.predict({"x": [1, np.nan]}), [*fit.predict({"x": 1}), np.nan])
