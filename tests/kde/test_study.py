import json
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from compreg import simplex
from compreg.kde import (
    AdaptiveKDE,
    LogRatioKDE,
    NormalMixture,
    benchmark_densities,
    ise_study,
)
from tests.kde.support import DATA

MIXTURES = json.loads((DATA / "mixtures.json").read_text("utf-8"))["densities"]
SMALL = {"densities": benchmark_densities()[2:4], "n": 30, "n_samples": 3, "rng": 7}


@pytest.mark.parametrize("k", range(12))
def test_benchmarks_match_their_source(k):
    mixture, expected = benchmark_densities()[k], MIXTURES[k]
    assert mixture.name == expected["name"]
    for key in ("weights", "means", "covariances"):
        assert_allclose(getattr(mixture, key), expected[key], atol=1e-14)
    assert_allclose(mixture.mise(expected["H_mise_n100"], 100), expected["mise_n100"])


@pytest.mark.parametrize(
    "build", [LogRatioKDE, partial(LogRatioKDE, transform="alr"), AdaptiveKDE]
)
def test_ise_matches_quadrature(build):
    truth = benchmark_densities()[11]
    kde = build(truth.rvs(60, rng=0))
    axis = np.arange(-13, 13, 0.08)
    x = simplex.ilr_inv(np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2))
    gap = kde.pdf(x, "aitchison") - truth.pdf(x, "aitchison")
    assert_allclose(truth.ise(kde), gap @ gap * 0.08**2, 1e-8)


def test_ise_matches_parts_by_name():
    truth = NormalMixture([1], [[1, 0]], [np.diag([1, 0.2])], parts=["a", "b", "c"])
    data = truth.rvs(50, rng=0)
    reordered = LogRatioKDE(data[["c", "a", "b"]])
    assert_allclose(truth.ise(reordered), truth.ise(LogRatioKDE(data)), 1e-6)


def test_mise_is_the_mean_of_the_ise():
    truth, bw = benchmark_densities()[8], np.eye(2) / 5
    errors = [truth.ise(LogRatioKDE(truth.rvs(40, seed), bw)) for seed in range(400)]
    assert abs(np.mean(errors) - truth.mise(bw, 40)) < 3 * np.std(errors) / 20


def test_study_agrees_with_an_independent_run():
    # Median ISE of the plug-in over 40 other samples, from the implementation that
    # made the reference bandwidths.
    expected = [8.7, 10.7, 70.5, 9.7, 9.2, 9.1, 13.1, 13.8, 8.9, 29.2, 13.4, 36.2]
    study = ise_study(methods="plugin", n_samples=40, rng=0, progress=False)
    ratios = 1000 * study.groupby("density", sort=False).ise.median() / expected
    assert_allclose(ratios, 1, atol=0.25)
    assert abs(np.log(ratios).mean()) < 0.06


def test_study_is_tidy_and_methods_share_samples():
    study = ise_study(**SMALL)
    assert study.method.tolist() == ["AL", "CV", "DH"] * 6
    assert study.ise.is_unique
    alone = ise_study(methods=["plugin"], **SMALL)
    assert alone.ise.tolist() == study.ise[study.method == "DH"].tolist()
    assert not np.isin(ise_study(**SMALL | {"rng": 8}).ise, study.ise).any()


def test_study_is_the_same_in_parallel():
    pd.testing.assert_frame_equal(
        ise_study(**SMALL, n_jobs=2), ise_study(**SMALL), check_exact=True
    )


def test_study_runs_on_dask():
    distributed = pytest.importorskip("distributed")
    client = distributed.Client(processes=False, n_workers=2, dashboard_address=None)
    with client, joblib.parallel_config(backend="dask"):
        study = ise_study(**SMALL, n_jobs=-1)
    pd.testing.assert_frame_equal(study, ise_study(**SMALL), check_exact=True)
