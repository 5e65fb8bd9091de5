"""Leave-one-out densities, and the regions and outliers that come from them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from compreg import simplex
from compreg.datasets import river_water
from compreg.kde import AdaptiveKDE, DirichletKDE, LogRatioKDE, NormalMixture
from tests.kde.support import load, two_clusters

LAKE = load("arctic_lake")
ESTIMATORS = [LogRatioKDE, DirichletKDE, AdaptiveKDE]


def normal(n_parts):
    return NormalMixture([1], np.zeros((1, n_parts - 1)), [np.eye(n_parts - 1)])


@pytest.mark.parametrize("measure", ["lebesgue", "aitchison"])
@pytest.mark.parametrize("build", [LogRatioKDE, DirichletKDE])
@pytest.mark.parametrize(("n", "d"), [(30, 1), (3000, 2), (40, 7)])
def test_equals_a_refit_without_the_row_and_its_copies(build, n, d, measure):
    points = two_clusters(n, d)
    points[0], points[1] = points[0] + 9, points[2]
    data = simplex.ilr_inv(points)
    bw = 0.05 if build is DirichletKDE else np.eye(d) / 20
    rows = range(12)
    rests = [np.delete(data, [1, 2] if i in (1, 2) else i, 0) for i in rows]
    refits = [build(rests[i], bw).logpdf(data[i], measure) for i in rows]
    assert_allclose(build(data, bw).loo_logpdf(measure)[:12], refits, 1e-9)


def test_level_is_an_order_statistic():
    kde = LogRatioKDE(LAKE)
    expected = np.exp(np.sort(kde.loo_logpdf())[[19, 3, 0]])
    assert_allclose(kde.hdr_levels([0.5, 0.9, 0.975]), expected)


def test_levels_of_many_parts_leave_the_row_out_of_the_covariance():
    data = normal(6).rvs(19, rng=0)
    kde, y, logs = LogRatioKDE(data, "normal"), simplex.ilr(data), []
    factor = kde.bw[0, 0] / y[:, 0].var(ddof=1)
    for i in range(19):
        rest = np.delete(y, i, 0)
        kernel = multivariate_normal(y[i], factor * np.cov(rest.T))
        logs.append(logsumexp(kernel.logpdf(rest), b=1 / 18))
    probs = np.arange(19, 0, -1) / 20
    assert_allclose(np.log(kde.hdr_levels(probs, "aitchison")), np.sort(logs))
    logs -= np.log(data).sum(axis=1) + np.log(6) / 2
    assert_allclose(np.log(kde.hdr_levels(probs)), np.sort(logs))


@pytest.mark.parametrize("build", ESTIMATORS)
@pytest.mark.parametrize("n_parts", [3, 8, 15])
def test_regions_hold_their_share_of_new_rows(build, n_parts):
    truth, held = normal(n_parts), []
    for seed in range(6):
        kde = build(truth.rvs(400, rng=seed))
        held.append(kde.pdf(truth.rvs(800, rng=99 + seed)) >= kde.hdr_levels(0.9))
    assert 0.88 < np.mean(held) < 0.92


@pytest.mark.parametrize("build", [LogRatioKDE, AdaptiveKDE])
def test_regions_of_binned_rows(build):
    data, new = (simplex.ilr_inv(two_clusters(n, 2, n)) for n in (25_000, 9_000))
    kde = build(data)
    assert abs(np.mean(kde.pdf(new) >= kde.hdr_levels(0.9)) - 0.9) < 0.012


@pytest.mark.parametrize("build", ESTIMATORS)
def test_few_rows_warn_and_keep_regions_nested(build):
    kde = build(LAKE[::4])
    with pytest.warns(UserWarning, match="10 rows.*90.9%"):
        levels = kde.hdr_levels([0.5, 0.9, 0.95, 0.99])
    assert (np.diff(levels) < 0).all()
    assert levels[1] == kde.hdr_levels(0.9)
    with pytest.warns(UserWarning, match="Use alpha=0.091"):
        assert not kde.outliers().any()
    assert kde.outliers(0.091).sum() == 1


@pytest.mark.parametrize("build", [LogRatioKDE, AdaptiveKDE])
@pytest.mark.parametrize("factor", [1e-3, 1e3])
@pytest.mark.parametrize("n_parts", [3, 12])
def test_a_part_in_the_wrong_unit_is_flagged(build, n_parts, factor):
    data = river_water().iloc[:, 1 : n_parts + 1].rename(index="r{}".format)
    data.loc["r200", "Mg"] *= factor
    flags = build(data).outliers(0.01)
    assert flags["r200"]
    assert flags.sum() == 4


def test_zeros_are_not_outliers_for_being_zeros():
    data = pd.DataFrame(np.random.default_rng(0).dirichlet([1, 4, 4], 199))
    data.iloc[:60, 0] = data.iloc[60, 1] = 0
    flags = DirichletKDE(data, 0.03).outliers()
    assert flags.sum() == 10
    assert flags[60]
    assert flags[:60].sum() <= 5


def test_outliers_of_very_many_rows_are_nearly_the_exact_ones():
    kde = LogRatioKDE(normal(3).rvs(100_001, rng=0), "normal")
    lowest = np.argsort(kde.loo_logpdf("aitchison"))[:1000]
    assert kde.outliers(0.01)[lowest].mean() > 0.99
