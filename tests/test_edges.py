"""Untidy tables and home-made terms that once gave a wrong answer in silence."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from statsmodels.base.model import GenericLikelihoodModel

import compreg
from compreg import BetaModel, DirichletModel
from tests.helpers import FRAME

DATA = FRAME.assign(age=np.round(10 * FRAME.z).astype(int)).reset_index(drop=True)
AMOUNTS = DATA[["a", "b", "c"]][:50].mul(30 * DATA.z[:50] ** 2, axis=0)


def fit(formula, data=DATA, **scope):
    return BetaModel.from_formula(formula, data, eval_env=scope).fit()


def below(*rows):
    return pd.concat([AMOUNTS, pd.DataFrame(rows)], ignore_index=True)


HALVES = AMOUNTS[:20].sum(), AMOUNTS[20:].sum()


@pytest.mark.parametrize(
    "table",
    [
        below(AMOUNTS.sum()).round().clip(lower=1),
        below(AMOUNTS.sum()).replace(AMOUNTS.a[3], np.nan),
        below(*HALVES),
        below(*HALVES, AMOUNTS.sum()),
    ],
)
def test_totals_of_a_printed_table_are_found(table):
    with pytest.raises(ValueError, match=r"At index 50.* row of totals"):
        DirichletModel.from_formula("a + b + c ~ 1", table)


def test_skewed_amounts_are_not_taken_for_totals():
    rng = np.random.default_rng(0)
    for n in rng.integers(8, 40, 300):
        sizes = np.sort(np.exp(2 * rng.normal(size=n) + 5))
        amounts = np.ceil(rng.dirichlet([4, 3, 5], n) * sizes[:, None])
        assert DirichletModel(amounts, np.ones((n, 1))).nobs == n


def fill(x):
    return x.fillna(x.mean())


def as_share(x):
    return x / 100 if x.max() > 1 else x


def safe_log(x):
    return np.log(x) if (x > 0).all() else np.log1p(x)


@pytest.mark.parametrize(
    ("term", "ages"),
    [
        ("fill(age)", [np.nan, 9]),
        ("I(age.ffill())", [9, np.nan]),
        ("as_share(age)", [1]),
        ("safe_log(age)", [10, 0]),
    ],
)
def test_new_rows_that_wake_a_dependence_are_refused(term, ages):
    results = fit(f"y ~ {term}", **globals())
    assert_allclose(results.predict(DATA[:3]), results.fittedvalues[:3])
    for one in (results, pickle.loads(pickle.dumps(results))):
        with pytest.raises(ValueError, match="depends on the other rows"):
            one.predict({"age": ages})


@pytest.mark.parametrize(
    ("term", "same"),
    [
        ("I(1 * (age >= 12))", "I(age >= 12)"),
        ("np.where(age >= 12, 3, 1)", "I(age >= 12)"),
        ("I(age.astype(int))", "age"),
        ("I(age.astype('Int64'))", "age"),
        ("I(age.map({k: 2 * k for k in range(40)}))", "age"),
    ],
)
def test_margins_of_a_staircase(term, same):
    found, expected = (fit(f"y ~ {t}").get_margeff() for t in (term, same))
    assert_allclose(
        [found.margeff, found.margeff_se], [expected.margeff, expected.margeff_se], 1e-6
    )


def test_a_row_on_a_jump_has_no_slope_from_it():
    results = fit("y ~ age + np.sign(age - 12)")
    mean = results.fittedvalues
    assert_allclose(
        results.get_margeff().margeff,
        results.params.age * (mean * (1 - mean)).mean(),
        1e-6,
    )


def test_later_edits_do_not_reach_a_method():
    class Base:
        floor = 6

        def apply(self, x):
            return np.maximum(x, self.floor)

    class Cap(Base):
        def apply(self, x):
            return np.minimum(super().apply(x), limit) + 1

    limit = 20
    results = fit("y ~ cap.apply(age)", cap=Cap())
    limit, Base.floor = 8, 7
    assert_allclose(results.predict(DATA), results.fittedvalues)


@pytest.mark.parametrize("kind", [pl.from_pandas, lambda frame: frame.to_dict("list")])
def test_no_kind_of_table_goes_into_a_file(kind):
    table = kind(DATA.assign(name="secret"))
    results = fit("y ~ centred(x)", centred=lambda x: x - np.mean(list(table["x"])))
    with pytest.raises(ValueError, match="holds on to rows"):
        pickle.dumps(results)


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (lambda s: pd.to_datetime(s, unit="D"), lambda s: s.dt.tz_localize("UTC")),
        (lambda s: s / 10, lambda s: s.astype("float32")),
        (lambda s: "Site " + s.astype(str), lambda s: s.str[5:].astype(int)),
        (lambda s: "Site " + s.astype(str), lambda s: s.str.encode("ascii")),
    ],
)
def test_groups_of_another_type_are_not_taken_for_new_ones(fitted, given):
    data = DATA.assign(site=fitted(DATA.site))
    results = compreg.MixedBetaModel.from_formula("y ~ x", data, groups="site").fit()
    with pytest.raises(ValueError, match="type"):
        results.predict(data.assign(site=given(data.site)))


@pytest.mark.parametrize("term", ["I(x.replace(np.nan, 0))", "np.fmax(x, 0)"])
def test_a_term_that_fills_gaps_keeps_their_rows(term):
    assert fit(f"y ~ {term}", DATA.assign(x=DATA.x.mask(DATA.age < 9))).nobs == len(
        DATA
    )


def test_statsmodels_own_search_leaves_a_flat_start():
    model = compreg.FractionalModel.from_formula("y0 ~ np.exp(3 * x)", DATA)
    found = GenericLikelihoodModel.fit(model, disp=0)
    assert_allclose(found.params, model.fit().params, 0.05)


def test_an_override_that_changes_nothing_keeps_a_mixed_fit():
    class Same(compreg.MixedBetaModel):
        def loglike(self, params):
            return super().loglike(params)

    data = compreg.datasets.gasoline_yield()
    found, expected = (
        kind.from_formula("gasoline ~ temp", data, groups="batch").fit()
        for kind in (Same, compreg.MixedBetaModel)
    )
    assert found.converged
    assert_allclose(found.llf, expected.llf)
