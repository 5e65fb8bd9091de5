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


ESTIMATORS = [LogRatioKDE, DirichletKDE, AdaptiveKDE]
PLAIN = np.random.default_rng(0).dirichlet([6, 4, 3], 120)


@pytest.mark.filterwarnings("ignore:Only .* are distinct")
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_declaring_rows_independent_still_holds_copies_out(kind):
    data = np.repeat(PLAIN, np.resize([1, 2, 4], 120), axis=0)
    declared = kind(data, groups=range(len(data)))
    assert np.allclose(declared.hdr_levels(0.9), kind(data).hdr_levels(0.9))


def test_copies_join_the_groups_that_share_them():
    data = np.vstack([PLAIN, PLAIN[:2]])
    apart, joined = (np.r_[np.arange(120) // 2, last, last] for last in (60, 0))
    values = (LogRatioKDE(data, groups=g).loo_logpdf() for g in (apart, joined))
    assert np.allclose(*values)


def test_one_label_for_all_the_single_rows_is_refused():
    labels = np.where(np.arange(120) < 40, np.arange(120) // 2, -1)
    with pytest.raises(
        ValueError, match=r"-1 has 80 of the 120 rows.*label of its own"
    ):
        AdaptiveKDE(PLAIN, groups=labels)
    mended = np.where(labels < 0, 1000 + np.arange(120), labels)
    assert "100 groups of up to 2" in str(AdaptiveKDE(PLAIN, groups=mended).summary())


def test_few_groups_vouch_for_little():
    estimate = LogRatioKDE(PLAIN, groups=np.arange(120) % 6)
    with pytest.warns(UserWarning, match=r"6 groups.*85.7%.*Use lower probs"):
        estimate.hdr_levels(0.9)
    assert estimate.hdr_levels(0.8) > 0
