"""Repeated entries and rounding, in regions and outliers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from compreg.kde import AdaptiveKDE, DirichletKDE, LogRatioKDE
from tests.kde.support import load

ESTIMATORS = [LogRatioKDE, DirichletKDE, AdaptiveKDE]
ROWS = np.random.default_rng(0).dirichlet([5] * 6, 3300)
FITTED, NEW = ROWS[:300], ROWS[300:]

pytestmark = pytest.mark.filterwarnings("ignore:Only .* rows are distinct")


def held(kde, new, prob):
    return np.mean(kde.pdf(new) >= kde.hdr_levels(prob))


@pytest.mark.parametrize("build", ESTIMATORS)
def test_rows_entered_twice_keep_the_level(build):
    assert abs(held(build(np.r_[FITTED, FITTED]), NEW, 0.95) - 0.95) < 0.03


@pytest.mark.parametrize("build", ESTIMATORS)
@pytest.mark.parametrize("times", [2, 5])
def test_a_repeated_outlier_is_flagged(build, times):
    outlier = [0.49, 0.005, 0.005, 0.005, 0.005, 0.49]
    flags = build(np.r_[FITTED, [outlier] * times]).outliers(0.01)
    assert flags[300:].all()


@pytest.mark.parametrize("build", ESTIMATORS)
@pytest.mark.parametrize(("times", "closed"), [(1, False), (2, False), (1, True)])
def test_ties_from_rounding_keep_the_level(build, times, closed):
    rows = np.round(10 * ROWS[:, :5] / ROWS[:, :5].sum(axis=1, keepdims=True)).clip(0.5)
    rows = rows / rows.sum(axis=1, keepdims=True) if closed else rows
    kde = build(np.tile(rows[:600], (times, 1)))
    assert abs(held(kde, rows[600:], 0.5) - 0.5) < 0.08
    assert abs(held(kde, rows[600:], 0.9) - 0.9) < 0.04


def test_a_tied_level_is_the_density_without_one_copy():
    rows, bw = np.ceil(8 * ROWS[:99, :3]), np.eye(2) / 30
    logs = [LogRatioKDE(np.delete(rows, i, 0), bw).logpdf(rows[i]) for i in range(99)]
    levels = LogRatioKDE(rows, bw).hdr_levels(np.arange(99, 0, -1) / 100)
    assert_allclose(np.log(levels), np.sort(logs))


def test_aitchison_regions_that_need_zeros_are_refused():
    data = FITTED.copy()
    data[:60, 0] = 0
    kde = DirichletKDE(data, 0.03)
    assert kde.hdr_levels(0.5, "aitchison") > 0
    with pytest.raises(ValueError, match=r"20\.0% of the rows have a zero.*lebesgue"):
        kde.hdr_levels(0.9, "aitchison")


def test_adaptive_ignores_the_order_of_the_rows():
    data = np.r_[FITTED[:80], FITTED[:9]]
    one, other = AdaptiveKDE(data), AdaptiveKDE(data[::-1])
    assert_allclose(one.logpdf(NEW), other.logpdf(NEW), atol=1e-6)
    assert_allclose(one.loo_logpdf(), other.loo_logpdf()[::-1], atol=1e-6)


def test_errors_use_the_names_of_the_parts():
    lake = load("arctic_lake")
    with pytest.raises(ValueError, match=lake.columns[0]):
        LogRatioKDE(lake).pdf([-1, 1, 1])
