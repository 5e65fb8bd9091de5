"""Replicate analyses, found or named by groups=, against new specimens."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from compreg.datasets import river_water
from compreg.kde import AdaptiveKDE, DirichletKDE, LogRatioKDE

ESTIMATORS = [LogRatioKDE, DirichletKDE, AdaptiveKDE]
FOUND = "look like replicate analyses.*groups="


def analyses(n_parts, noise, sizes, order, seed=0, n=150, spread=0.4):
    """Rows, each one's specimen, and single analyses of new specimens."""
    rng = np.random.default_rng(seed)
    logs = spread * rng.normal(size=(n + 1000, n_parts))
    times = rng.choice(sizes, n)
    rounds = np.concatenate([np.flatnonzero(times > k) for k in range(6)])
    orders = {"adjacent": np.sort, "rounds": np.array, "shuffled": rng.permutation}
    groups = orders[order](rounds)
    rows, new = (np.exp(rng.normal(x, noise)) for x in (logs[groups], logs[n:]))
    return rows, groups, new


def held(kde, new):
    return np.mean(kde.pdf(new)[:, None] >= kde.hdr_levels([0.5, 0.95]), axis=0)


@pytest.mark.parametrize("build", ESTIMATORS)
@pytest.mark.parametrize(
    "design",
    [
        (8, 0.2, [2], "adjacent"),
        (15, 0.3, [1, 2, 3, 4, 5, 6], "adjacent"),
        (8, 0.2, [3], "rounds"),
        (8, 0.1, [4], "shuffled"),
        (8, 0.003, [1, 1, 1, 3], "shuffled"),
    ],
)
def test_regions_hold_new_specimens(build, design):
    shares = []
    for seed in range(3):
        rows, _, new = analyses(*design, seed)
        with pytest.warns(UserWarning, match=FOUND):
            kde = build(rows)
        shares.append(held(kde, new))
        assert kde.outliers().sum() == (len(rows) + 1) // 20
    assert (abs(np.mean(shares, axis=0) - [0.5, 0.95]) < [0.06, 0.03]).all()
    assert "groups=" in kde.summary().notes[0]


def test_noise_that_follows_the_spreads_is_found():
    spread = np.array([3, 3, *[0.05] * 8])
    rows, *_ = analyses(10, spread / 6, [2], "shuffled", spread=spread)
    with pytest.warns(UserWarning, match=FOUND):
        LogRatioKDE(rows, "normal")


def test_noise_that_shows_only_among_lone_rows_is_found():
    samples = (analyses(3, 0.045, [5], "shuffled", seed)[0] for seed in range(10))
    with warnings.catch_warnings(action="ignore"):
        notes = [LogRatioKDE(rows, "normal").summary().notes for rows in samples]
    assert sum(map(bool, notes)) >= 7


def test_many_zeros_do_not_stop_the_search():
    rows, groups, _ = analyses(5, 0.01, [2], "adjacent")
    present = np.random.default_rng(0).random((150, 5)).argsort(axis=1) < 2
    with pytest.warns(UserWarning, match=FOUND):
        DirichletKDE(rows * present[groups], 0.1)


def test_many_rows_are_searched():
    rows, *_ = analyses(4, 0.003, [2], "shuffled", n=1500)
    with pytest.warns(UserWarning, match=FOUND):
        LogRatioKDE(rows, "normal")


@pytest.mark.parametrize("n_parts", [2, 3, 8, 15])
@pytest.mark.parametrize("n", [30, 100, 400])
def test_independent_sorted_and_serial_rows_raise_no_alarm(n_parts, n):
    logs = np.random.default_rng(0).normal(size=(n, n_parts))
    for x in (logs, logs[np.argsort(logs[:, 0] - logs[:, 1])], logs.cumsum(axis=0) / 9):
        assert not LogRatioKDE(np.exp(x), "normal").summary().notes


@pytest.mark.parametrize("n_parts", [3, 8, 12])
def test_rivers_raise_no_alarm(n_parts):
    water = river_water()
    for rows in [water, *(rows for _, rows in water.groupby("River"))]:
        assert not LogRatioKDE(rows.iloc[:, 1 : n_parts + 1], "normal").summary().notes


@pytest.mark.parametrize("build", ESTIMATORS)
def test_groups_serve_where_the_search_fails_and_are_saved(build):
    rows, groups, new = analyses(15, 0.3, [5], "shuffled", n=300)
    kde = build(rows, groups=[f"s{k}" for k in groups])
    assert (abs(held(kde, new) - [0.5, 0.95]) < [0.07, 0.03]).all()
    again = pickle.loads(pickle.dumps(kde))
    assert_allclose(again.hdr_levels(0.9), kde.hdr_levels(0.9))
    assert "300 groups" in again.summary().notes[0]


@pytest.mark.parametrize("build", [LogRatioKDE, DirichletKDE])
@pytest.mark.parametrize("n_parts", [3, 6])
def test_a_group_is_left_out_as_by_a_refit(build, n_parts):
    rows, groups, _ = analyses(n_parts, 0.1, [1, 2, 5], "shuffled", n=30)
    bw = 0.05 if build is DirichletKDE else np.eye(n_parts - 1) / 20
    rests = [rows[groups != k] for k in groups]
    refits = [
        build(rest, bw, groups=range(len(rest))).logpdf(row)
        for rest, row in zip(rests, rows, strict=True)
    ]
    by_label = pd.Series(groups)[::-1]
    kde = build(pd.DataFrame(rows), bw, groups=by_label)
    assert_allclose(kde.loo_logpdf(), refits, 1e-9)


def test_the_warnings_advice_turns_the_search_off():
    rows, *_ = analyses(3, 0.001, [2], "adjacent")
    kde = LogRatioKDE(rows, np.eye(2) / 99, groups=range(len(rows)))
    rest = LogRatioKDE(rows[1:], kde.bw, groups=range(len(rows) - 1))
    assert kde.loo_logpdf()[0] == pytest.approx(rest.logpdf(rows[0]))
