import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import compreg
from compreg import BetaModel, fit_many
from tests.helpers import FRAME, fitted

DATA = FRAME[:30]


def methylation(data, count, seed=0, effect=0.0):
    rng = np.random.default_rng(seed)
    slopes = effect * rng.normal(size=count)
    mu = special.expit(rng.uniform(-2.5, 2.5, count) + np.outer(data.x, slopes))
    phi = np.exp(rng.uniform(np.log(20), np.log(500), count))
    return pd.DataFrame(
        np.minimum(rng.beta(mu * phi, (1 - mu) * phi), 1 - 1e-16), data.index
    ).add_prefix("cg")


@pytest.mark.parametrize(
    ("formula", "test", "null"), [("x + z", "x", "z"), ("C(g) + x | z", "g", "x | z")]
)
def test_rows_equal_single_fits(formula, test, null):
    responses = methylation(DATA, 25, effect=0.7)
    responses = responses.mask(np.random.default_rng(1).random(responses.shape) < 0.05)
    data = DATA.assign(z=DATA.z.mask(np.arange(30) == 4))
    table = fit_many(responses[::-1], formula, data, test=test)
    for name, y in responses.items():
        rows = data.assign(y=y).dropna(subset=["y", "z"])
        full, small = (
            BetaModel.from_formula(f"y ~ {f}", rows).fit() for f in (formula, null)
        )
        row, column = table.loc[name], "x" if test == "x" else "C(g)[T.w]"
        coef, se = row[
            ["coef", "se"] if test == "x" else [f"coef:{column}", f"se:{column}"]
        ]
        assert_allclose(
            [coef, se], [full.params[column], full.bse[column]], rtol=0, atol=1e-6 * se
        )
        assert_allclose(
            [row.statistic, row.pvalue], full.compare_lr_test(small, True)[:2], 1e-6
        )
        assert (row.nobs, row.status) == (full.nobs, "ok")
    assert_allclose(table.qvalue, stats.false_discovery_control(table.pvalue))
    for keywords in ({"batch_size": 1}, {"batch_size": 7, "n_jobs": 2}):
        other = fit_many(responses, formula, data, test=test, **keywords)
        pd.testing.assert_frame_equal(other, table, rtol=1e-7)


def test_each_failure_has_its_own_status():
    y = DATA.y
    bad = {
        "ok": y,
        "constant": 0 * y + 0.4,
        "exact 0 or 1": y.where(y > y.min(), 0),
        "outside [0, 1]": 100 * y,
        "too few rows": y * np.nan,
        "collinear on its rows": y.where(DATA.g != "v"),
        "perfect fit": special.expit(DATA.x),
        "not numeric": y.astype(str),
    }
    table = fit_many(pd.DataFrame(bad), "x + g", DATA, test="x")
    assert list(table.status) == list(bad)
    assert table.drop("ok")[["coef", "pvalue", "qvalue"]].isna().all(axis=None)


@pytest.mark.parametrize("n", [8, 20, 100])
def test_the_size_under_the_null(n):
    data = FRAME[:n].assign(case=np.arange(n) % 2)
    table = fit_many(methylation(data, 6000), "case", data, test="case")
    assert (table.status == "ok").all()
    assert 0.03 < (table.pvalue < 0.05).mean() < 0.06


def test_a_memory_map_is_read_in_batches(tmp_path):
    values = methylation(DATA, 50).to_numpy("float32")
    np.save(tmp_path / "values.npy", values)
    mapped = np.load(tmp_path / "values.npy", mmap_mode="r")
    table = fit_many(mapped, "x", DATA, test="x", batch_size=16)
    assert_allclose(
        table.coef, fit_many(values.astype(float), "x", DATA, test="x").coef
    )
    with pytest.raises(ValueError, match="Transpose"):
        fit_many(mapped.T, "x", DATA, test="x")
    with pytest.raises(ValueError, match="not a term"):
        fit_many(mapped, "x", DATA, test="z")


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_the_same_calls_run_on_dask():
    from dask.distributed import Client, LocalCluster

    def work(n_jobs):
        options = {"n_jobs": n_jobs, "progress": False}
        densities = compreg.kde.benchmark_densities()
        return [
            fit_many(
                methylation(DATA, 40), "x", DATA, test="x", batch_size=10, **options
            ),
            fitted("beta_probit").bootstrap(60, rng=0, **options).draws,
            compreg.kde.ise_study(densities, n_samples=2, rng=0, **options),
        ]

    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client, joblib.parallel_config(backend="dask"):
        remote = work(-1)
        assert all(
            client.run(lambda dask_worker: dask_worker.state.executed_count).values()
        )
    for found, expected in zip(remote, work(1), strict=True):
        pd.testing.assert_frame_equal(found, expected)
