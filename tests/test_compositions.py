"""Balances as a response, and a composition as a covariate."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import compreg
from compreg import BetaModel, LogRatioModel, simplex
from tests.helpers import FRAME

PARTS = ["a", "b", "c"]
BASIS = simplex.balance_basis(
    pd.DataFrame([[-1, 1, -1], [1, 0, -1]], ["top", "rest"], PARTS[::-1])
)


def test_a_log_ratio_model_takes_balances_by_name():
    results = LogRatioModel.from_formula("a + b + c ~ x", FRAME, basis=BASIS).fit()
    slope = np.polyfit(FRAME.x, np.log(FRAME.c / FRAME.a) / np.sqrt(2), 1)[0]
    assert_allclose(results.params["rest:x"], slope)
    text = " ".join(str(pickle.loads(pickle.dumps(results)).summary()).split())
    assert "top sets b against a, c. rest sets c against a." in text


def test_a_composition_is_one_term_whatever_its_basis():
    default, own = (
        BetaModel.from_formula(f"y ~ x + ilr(a, b, c{more})", FRAME).fit()
        for more in ("", ", basis=BASIS")
    )
    assert default.params.index[2:4].tolist() == [
        "ilr(a, b, c)[a / b]",
        "ilr(a, b, c)[a b / c]",
    ]
    assert own.params.index[2].endswith("[top]")
    by_hand = BetaModel.from_formula(
        "y ~ x + top + rest", FRAME.join(simplex.ilr(FRAME[PARTS], BASIS))
    ).fit()
    assert_allclose(own.params, by_hand.params)
    assert_allclose(default.wald_test_terms().table, own.wald_test_terms().table)
    with pytest.raises(ValueError, match=r"is 0 at index.*replace_zeros"):
        BetaModel.from_formula("y ~ ilr(a0, b0, c0)", FRAME)


def test_as_one_part_moves_the_others_give_way():
    results = BetaModel.from_formula("y ~ ilr(a, b, c) + b:x", FRAME).fit()

    def mean_at(a):
        rest = (1 - a) / (1 - FRAME.a)
        return results.predict(
            FRAME.assign(a=a, b=FRAME.b * rest, c=FRAME.c * rest)
        ).mean()

    slope = (mean_at(FRAME.a + 1e-7) - mean_at(FRAME.a - 1e-7)) / 2e-7
    assert_allclose(results.get_margeff(variables="a").margeff, slope, 1e-5)
    assert_allclose(
        results.get_means("a", at={"a": [0.1, 0.8]}).params,
        [mean_at(0.1), mean_at(0.8)],
    )


def test_a_curve_along_one_part_lets_the_others_give_way():
    lake = compreg.datasets.arctic_lake().assign(y=lambda d: d.depth / 110)
    fit = compreg.BetaModel.from_formula("y ~ ilr(sand, silt, clay)", lake).fit()
    x, y = fit.plot_fit("sand").axes[0].lines[-1].get_data()
    rest = lake[["silt", "clay"]].mean()
    left = rest.sum() + lake.sand.mean() - x
    rows = {"sand": x} | {name: left * v / rest.sum() for name, v in rest.items()}
    np.testing.assert_allclose(y, fit.predict(rows), rtol=1e-9)
