"""A finished result never changes, and a fit leaves the process as it found it."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import compreg
from compreg import BetaModel, DirichletModel
from tests.helpers import FRAME, MODELS, build

KNOTS = [0.0]


def hinge(v):
    return np.maximum(v - KNOTS[0], 0)


def outputs(fit):
    tables = fit.get_margeff().summary_frame(), fit.resid_pearson, fit.llnull
    return np.concatenate([np.ravel(table) for table in tables])


@pytest.mark.parametrize("name", MODELS)
def test_later_edits_to_a_frame(name):
    arrays = {column: np.array(values) for column, values in FRAME.items()}
    data = pd.DataFrame(arrays, copy=False)
    expected, fit = (
        build(name, d, freq_weights="count").fit() for d in (data.copy(), data)
    )
    for values in arrays.values():
        values[:] = values[::-1]
    data.loc[:, "x"] = 1.0
    assert_array_equal(outputs(fit), outputs(expected))


def test_later_edits_to_arrays_and_to_new_rows():
    parts, weights = FRAME[["a", "b", "c"]].to_numpy().copy(), np.ones(len(FRAME))
    exog = np.c_[np.ones(len(FRAME)), FRAME.x]
    expected = DirichletModel(
        parts.copy(), exog.copy(), freq_weights=weights.copy()
    ).fit()
    table = expected.get_prediction(exog[:3]).summary_frame()
    fit = DirichletModel(parts, exog, freq_weights=weights).fit()
    prediction = fit.get_prediction(exog[:3])
    parts[:, 0], exog[:, 1], weights[:80] = 5, 2, 20
    params, means = fit.params, fit.fittedvalues
    params.iloc[0], means.iloc[0], fit.model.endog[0] = 9, 9, 9
    assert_array_equal(outputs(fit), outputs(expected))
    assert_array_equal(fit.resid, expected.resid)
    assert_array_equal(prediction.summary_frame(), table)


@pytest.mark.parametrize(
    "term", ["hinge(x)", "inner(x)", "vectorized(x)", "g.map(scores)", "I(x * cuts[0])"]
)
def test_later_edits_to_a_functions_variables(term, monkeypatch):
    knot, scores, cuts = 0.5, {"u": 1, "v": 2, "w": 4}, np.ones(2)

    def inner(v):
        return np.maximum(v - knot, 0)

    vectorized = np.vectorize(inner)  # noqa: F841
    fit, new = BetaModel.from_formula(f"y ~ {term}", FRAME).fit(), {"x": 2, "g": "w"}
    before = fit.predict(new)
    knot, scores["w"], cuts[0] = 1, 9, 3
    monkeypatch.setitem(globals(), "KNOTS", [1.0])
    assert_array_equal(fit.predict(new), before)


def test_a_function_cannot_change_the_users_data():
    def capped(v):
        v[v > 1] = 1
        return v

    data = FRAME.copy()
    fit = BetaModel.from_formula("y ~ capped(x) + x", data).fit()
    assert data.equals(FRAME)
    assert_allclose(fit.exog[:, 2], FRAME.x)


def test_fits_on_threads_leave_the_warning_filters_alone():
    def work(seed):
        fit = BetaModel.from_formula("y ~ x + C(site) + g", FRAME).fit()
        return fit.predict(FRAME), fit.bootstrap(2, rng=seed, parametric=True)

    work(0)
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(100)))
    assert warnings.filters == before


@pytest.mark.parametrize("backend", ["multiprocessing", "threading", "loky"])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_every_joblib_backend_serves(backend, n_jobs):
    fit, responses = build("beta").fit(), FRAME[["y", "a", "b"]]

    def work(n_jobs):
        table = compreg.fit_many(
            responses, "x", FRAME, test="x", n_jobs=n_jobs, batch_size=1
        )
        return [*table.pvalue, *fit.bootstrap(30, n_jobs=n_jobs, rng=0).bse]

    expected = work(1)
    with joblib.parallel_config(backend=backend):
        assert_allclose(work(n_jobs), expected)


def test_a_function_keeps_its_attributes_as_they_were():
    def power(z):
        return z**power.exponent

    power.exponent = 2
    fit = BetaModel.from_formula("y ~ power(z)", FRAME).fit()
    power.exponent = 3
    expected = BetaModel.from_formula("y ~ I(z**2)", FRAME).fit().fittedvalues
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(FRAME), expected)
