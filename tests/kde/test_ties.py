import warnings

import numpy as np
import pytest
from scipy.linalg import eigvalsh

from compreg import datasets
from compreg.kde import DirichletKDE, LogRatioKDE
from tests.kde.support import SELECTORS, load

CLEAN = load("sim3_n200").to_numpy()
NOISE = np.random.default_rng(0).normal(size=CLEAN.shape)
ESTIMATORS = [(LogRatioKDE, name) for name in SELECTORS] + [
    (DirichletKDE, "likelihood"),
    (DirichletKDE, "lscv"),
]


def rounded(step):
    return np.maximum(np.round(CLEAN / step) * step, step)


def narrowing(kde):
    clean = type(kde)(CLEAN, kde.selector)
    return eigvalsh(np.atleast_2d(kde.bw), np.atleast_2d(clean.bw))[0]


TIED = {
    "rounded to 0.05": rounded(0.05),
    "rounded to 0.2": rounded(0.2),
    "every row twice": np.r_[CLEAN, 7 * CLEAN],
    "every row 50 times": np.repeat(CLEAN, 50, axis=0),
    "one row 100 times": np.r_[CLEAN, CLEAN[[3] * 100]],
}


@pytest.mark.parametrize("kind", TIED)
@pytest.mark.parametrize(("estimator", "selector"), ESTIMATORS)
def test_ties_do_not_collapse_the_bandwidth(estimator, selector, kind):
    with warnings.catch_warnings(action="ignore"):
        kde = estimator(TIED[kind], selector)
    assert narrowing(kde) > 0.25


@pytest.mark.parametrize("estimator", [LogRatioKDE, DirichletKDE])
def test_a_replaced_bandwidth_is_reported(estimator):
    with pytest.warns(
        UserWarning, match="Only 200 of the 400 rows are distinct"
    ) as seen:
        kde = estimator(TIED["every row twice"], "likelihood")
    assert seen[0].filename == __file__
    assert kde.summary().notes == [str(seen[0].message)]
    assert kde.nobs == 400


@pytest.mark.parametrize(("estimator", "selector"), ESTIMATORS)
def test_fine_rounding_changes_little_and_says_nothing(estimator, selector):
    assert abs(narrowing(estimator(rounded(0.01), selector)) - 1) < 0.05


def test_ties_do_not_flatten_the_estimate_either():
    share = datasets.loss_aversion()["invest"].to_numpy()
    with pytest.warns(UserWarning, match="distinct"):
        kde = DirichletKDE(np.c_[share, 1 - share])
    assert kde.rvs(20_000, rng=0)[:, 0].std() == pytest.approx(share.std(), rel=0.05)
    assert kde.pdf([0.999, 0.001]) > kde.pdf([0.9, 0.1])


def test_default_hardly_notices_coarse_rounding():
    assert abs(narrowing(LogRatioKDE(rounded(0.05))) - 1) < 0.05


@pytest.mark.parametrize("selector", ["likelihood", "lscv"])
@pytest.mark.parametrize("estimator", [LogRatioKDE, DirichletKDE])
def test_near_copies_warn(estimator, selector):
    near = CLEAN * np.exp(1e-3 * NOISE)
    with pytest.warns(UserWarning, match="replicate analyses"):
        assert narrowing(estimator(np.r_[CLEAN, near], selector)) > 0.8
    # Too few rows for the search for replicates.
    with pytest.warns(UserWarning, match="collapsed bandwidth"):
        estimator(np.r_[CLEAN[:9], near[:9]], selector)


def test_lscv_warns_when_rows_share_a_ratio():
    data = CLEAN.copy()
    data[:60, 0] = data[:60, 1]
    with pytest.warns(UserWarning, match=r"collapsed bandwidth.*bw='plugin'"):
        LogRatioKDE(data, "lscv")
