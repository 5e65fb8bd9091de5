"""The estimates that choose their own smoothing: AdaptiveKDE, and bw="auto"."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from compreg import simplex
from compreg.datasets import river_water
from compreg.kde import AdaptiveKDE, LogRatioKDE, NormalMixture, _pairs, ise_study
from tests.kde.support import distance, two_clusters


def two_normals(n_parts, gap):
    unit = np.eye(n_parts - 1)
    return NormalMixture([0.5, 0.5], [0 * unit[0], gap * unit[0]], [unit, unit])


@pytest.mark.parametrize(("n_parts", "gap"), [(4, 8), (6, 3), (15, 3)])
def test_auto_is_near_the_best_selector(n_parts, gap):
    methods = ["auto", "plugin", "normal", "likelihood"] + ["scv"] * (n_parts < 9)
    study = ise_study(two_normals(n_parts, gap), methods, n=200, n_samples=6, rng=0)
    errors = study.groupby("method").ise.median()
    assert errors["auto"] < 1.15 * errors.min()


@pytest.mark.parametrize("d", [1, 2])
def test_auto_is_the_plugin_up_to_three_parts(d):
    data = simplex.ilr_inv(two_clusters(80, d))
    assert_array_equal(LogRatioKDE(data).bw, LogRatioKDE(data, "plugin").bw)


def test_auto_narrows_for_rows_beyond_its_sample():
    data = two_normals(5, 0).rvs(150_000, rng=0)
    assert distance(LogRatioKDE(data).bw, LogRatioKDE(data, "normal").bw) < 0.35


def test_adaptive_beats_the_plugin_on_the_twelve_densities():
    study = ise_study(
        methods=["adaptive", "plugin"], n_samples=4, rng=0, progress=False
    )
    errors = study.pivot_table("ise", "density", "method")
    assert np.exp(np.log(errors.adaptive / errors.plugin).mean()) < 0.8


@pytest.mark.parametrize(("n_parts", "gain"), [(3, 0), (8, 1), (12, 1.5)])
def test_adaptive_predicts_river_water_best(n_parts, gain):
    data = river_water().iloc[:, 1 : n_parts + 1]
    fitted, new = data[data.index % 3 > 0], data[::3]
    rivals = [LogRatioKDE(fitted, bw) for bw in ("auto", "likelihood")]
    best = max(rival.logpdf(new).mean() for rival in rivals)
    assert AdaptiveKDE(fitted).logpdf(new).mean() > best + gain


@pytest.mark.filterwarnings("ignore:.*look like replicate")
@settings(max_examples=15)
@given(st.integers(2, 7), st.integers(0, 60), st.booleans(), st.integers(0, 99))
def test_any_order_of_the_parts_gives_one_density(n_parts, spare, tied, seed):
    rng = np.random.default_rng(seed)
    data = rng.dirichlet(np.full(n_parts, 3), n_parts + 1 + spare)
    if tied:
        data = np.r_[data, np.ceil(10 * data), data[:5]]
        data = simplex.closure(data)
    order, new = rng.permutation(n_parts), rng.dirichlet(np.ones(n_parts), 9)
    one, other = AdaptiveKDE(data, seed), AdaptiveKDE(data[:, order], seed)
    assert np.isfinite(one.logpdf(new)).all()
    assert_allclose(one.logpdf(new), other.logpdf(new[:, order]), atol=1e-6)
    assert_allclose(one.loo_logpdf(), other.loo_logpdf(), atol=1e-6)


def test_rng_decides_the_estimate():
    data = simplex.ilr_inv(two_clusters(50, 2))
    seeds = 0, np.random.default_rng(0), 1
    first, same, other = (AdaptiveKDE(data, rng).pdf(data) for rng in seeds)
    assert_array_equal(first, same)
    assert not np.allclose(first, other)


def test_copies_change_nothing():
    data = simplex.ilr_inv(two_clusters(60, 3))
    once, thrice = AdaptiveKDE(data), AdaptiveKDE(np.repeat(data, 3, axis=0))
    assert_allclose(thrice.logpdf(data), once.logpdf(data), atol=0.01)
    assert_allclose(thrice.loo_logpdf()[::3], once.loo_logpdf(), atol=0.01)


@pytest.mark.parametrize("build", [LogRatioKDE, AdaptiveKDE])
def test_rounded_rows_give_no_ridges(build):
    rng = np.random.default_rng(0)
    amounts = np.maximum(np.round(20 * rng.dirichlet([4, 3, 5, 4, 4], 3000)), 1)
    data = simplex.closure(amounts[:2000])
    new = amounts[2000:] + rng.uniform(-0.5, 0.5, (1000, 5))
    smooth = LogRatioKDE(data, "normal").logpdf(new).mean()
    assert build(data).logpdf(new).mean() > smooth - 0.2


def test_far_rows_keep_some_density():
    kde = AdaptiveKDE(two_normals(3, 0).rvs(200, rng=0))
    assert kde.logpdf(simplex.ilr_inv([12, 0]), "aitchison") > -25


def test_binned_kernels_agree_with_exact_ones(monkeypatch):
    data = simplex.ilr_inv(two_clusters(1500, 2) ** 2)
    kde = AdaptiveKDE(data)
    exact = kde.logpdf(data), kde.loo_logpdf()
    monkeypatch.setattr(_pairs, "_MOST_EXACT_ROWS", {2: 0})
    assert_allclose(kde.logpdf(data), exact[0], atol=0.005)
    assert np.quantile(abs(kde.loo_logpdf() - exact[1]), 0.99) < 0.005
