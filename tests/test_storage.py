"""Results that a release saved open in every later one."""

import pickle

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import compreg
from tests.helpers import DATA

SAVED = pickle.loads((DATA / "format1.pickle").read_bytes())
NEW = pd.DataFrame(SAVED["new"])


@pytest.mark.parametrize("name", SAVED["fits"])
def test_format_1_opens_whole(name):
    saved = SAVED["fits"][name]
    fit = pickle.loads(saved["pickle"])
    assert list(fit.params.index) == saved["names"]
    assert_allclose([fit.params, fit.bse], [saved["params"], saved["bse"]], rtol=1e-12)
    assert_allclose([fit.llf, fit.llnull], saved["llf"])
    assert_allclose(fit.get_prediction(NEW).summary_frame(), saved["prediction"])
    assert saved["cov_type"] in fit.summary().as_text()
    if "resid" in saved:
        assert list(fit.resid.index) == saved["index"]
        assert_allclose(fit.resid, saved["resid"], atol=1e-10)
        assert_allclose(fit.model.loglike(fit.params), fit.llf)


def test_a_later_format_is_refused():
    restore, (state,) = pickle.loads(SAVED["fits"]["beta"]["pickle"]).__reduce__()
    with pytest.raises(ValueError, match="Upgrade compreg"):
        restore(state | {"format": compreg.storage.FORMAT + 1})


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-01-01", periods=39, tz="Europe/Oslo", name="day"),
        pd.period_range("2020Q1", periods=39, freq="Q"),
        pd.MultiIndex.from_product([list("abc"), range(13)], names=["core", "layer"]),
        pd.CategoricalIndex(list("abc") * 13),
        pd.Index([f"s{i}" for i in range(39)]),
    ],
)
def test_any_index_survives(index):
    lake = compreg.datasets.arctic_lake().set_axis(index)
    fit = compreg.BetaModel.from_formula("sand ~ depth", lake).fit()
    pd.testing.assert_series_equal(
        pickle.loads(pickle.dumps(fit)).resid, fit.resid, check_freq=False
    )


def test_removing_data_leaves_the_models_other_fits_alone():
    model = compreg.BetaModel.from_formula(
        "sand ~ depth", compreg.datasets.arctic_lake()
    )
    first, second = model.fit(), model.fit()
    first.remove_data()
    assert len(second.resid) == len(model.endog) == 39
