"""Results that a release saved open in every later one."""

import datetime
import gzip
import pickle
import pickletools
import re
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import compreg
from compreg import BetaModel
from tests.helpers import DATA, FRAME


def unzipped(name):
    return pickle.loads(gzip.decompress((DATA / name).read_bytes()))


EVERY = unzipped("format1_every_model.pickle.gz")
PANDAS_2 = unzipped("format1_pandas2.pickle.gz")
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


@pytest.mark.parametrize("name", EVERY["fits"])
@pytest.mark.parametrize("saved_again", [False, True])
def test_every_format_1_fit_has_the_numbers_that_it_had(name, saved_again):
    saved = EVERY["fits"][name]
    fit = pickle.loads(saved["pickle"])
    fit = pickle.loads(pickle.dumps(fit)) if saved_again else fit
    new = np.array(saved["new"]) if "new" in saved else pd.DataFrame(EVERY["new"])
    assert list(fit.params.index) == saved["names"]

    def joint(at):
        test = fit.wald_test(np.eye(len(fit.params))[at])
        return [test.statistic, test.pvalue, len(at), *[test.df_denom] * fit.use_t]

    found = {
        "params": lambda: fit.params,
        "bse": lambda: fit.bse,
        "pvalues": lambda: fit.pvalues,
        "conf_int": fit.conf_int,
        "llf": lambda: [fit.llf, fit.llnull],
        "df": lambda: [fit.df_model, fit.df_resid],
        "terms": lambda: [joint(at) for at in fit._fit.layout.terms.values()],
        "effects": lambda: [fit.random_effects, fit.random_effects_se],
        "resid": lambda: fit.resid,
        "margins": lambda: fit.get_margeff().summary_frame(),
        "prediction": lambda: fit.get_prediction(new).summary_frame(),
    }
    if name.startswith("function") and sys.version_info[:2] != (3, 11):
        with pytest.raises(ValueError, match="cannot be loaded here"):
            found.pop("prediction")()
        del found["margins"]
    for key in found.keys() & saved.keys():
        # Margins rest on differences, which have fewer digits.
        rtol = 1e-5 if key == "margins" else 1e-7
        assert_allclose(found[key](), saved[key], rtol, 1e-12, err_msg=key)
    (_, facts, *tables, _), (_, old_facts, *old_tables, _) = (
        re.split("=+\n", text) for text in (fit.summary().as_text(), saved["summary"])
    )
    number = re.compile(r"(?<= )-?\d+\.\d+(?:e[-+]\d+)?")
    now, then = (
        [*map(float, number.findall("".join(v)))] for v in (tables, old_tables)
    )
    assert_allclose(now, then, 1e-3, 1e-4)
    labels = (re.findall(r"(?m)^[^\s-]\S*", "".join(v)) for v in (tables, old_tables))
    assert next(labels) == next(labels)
    fact = re.compile(r"(\S[^:\n]*): +(\S+(?: \S+)*)")
    assert {*fact.findall(facts)} >= {*fact.findall(old_facts)} != set()


@pytest.mark.parametrize("name", EVERY["models"])
def test_format_1_models_fit_again(name):
    saved = EVERY["models"][name]
    assert_allclose(pickle.loads(saved["pickle"]).fit().params, saved["params"], 1e-6)


@pytest.mark.parametrize("name", EVERY["densities"])
def test_format_1_densities_keep_their_bandwidth(name):
    saved = EVERY["densities"][name]
    density = pickle.loads(saved["pickle"])
    assert_allclose(density.bw, saved["bw"], rtol=0)
    assert_allclose(density.logpdf(np.array(saved["at"])), saved["logpdf"])
    assert_allclose(density.hdr_levels([0.5, 0.9]), saved["levels"])


@pytest.mark.parametrize("name", PANDAS_2)
def test_files_from_pandas_2_open(name):
    saved = PANDAS_2[name]
    fit = pickle.loads(saved["pickle"])
    assert list(map(str, fit.resid.index)) == saved["index"]
    assert_allclose(fit.resid, saved["resid"])
    assert_allclose(fit.get_margeff().margeff, saved["margins"])


def test_a_later_format_is_refused():
    restore, (state,) = pickle.loads(SAVED["fits"]["beta"]["pickle"]).__reduce__()
    with pytest.raises(ValueError, match="Upgrade compreg"):
        restore(state | {"format": compreg.storage.FORMAT + 1})


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-01-01", periods=39, tz="Europe/Oslo", name="day"),
        pd.date_range(
            "2020-01-01", periods=39, tz=datetime.timezone(datetime.timedelta(hours=2))
        ),
        pd.date_range("2020-01-01", periods=39).astype("timestamp[ns][pyarrow]"),
        pd.timedelta_range("1D", periods=39),
        pd.interval_range(0, 39),
        pd.Index([datetime.date(2020, 1, 1), *range(37), pd.Timestamp(0, tz="UTC")]),
        pd.Index([*range(38), None], dtype="Int64"),
        pd.Index([f"s{i}" for i in range(39)], dtype="string[pyarrow]"),
        pd.period_range("2020Q1", periods=39, freq="Q"),
        pd.MultiIndex.from_product([list("abc"), range(13)], names=["core", "layer"]),
        pd.CategoricalIndex(list("abc") * 13),
        pd.Index([f"s{i}" for i in range(39)]),
    ],
)
def test_any_index_survives(index):
    lake = compreg.datasets.arctic_lake().set_axis(index)
    fit = compreg.BetaModel.from_formula("sand ~ depth", lake).fit()
    saved = pickle.dumps(fit)
    assert b"pandas" not in saved
    pd.testing.assert_series_equal(
        pickle.loads(saved).resid, fit.resid, check_freq=False
    )


def test_removing_data_leaves_the_models_other_fits_alone():
    model = compreg.BetaModel.from_formula(
        "sand ~ depth", compreg.datasets.arctic_lake()
    )
    first, second = model.fit(), model.fit()
    first.remove_data()
    assert len(second.resid) == len(model.endog) == 39


@pytest.mark.parametrize(
    "levels",
    [
        pd.cut(FRAME.z, 3),
        pd.Timestamp(2020, 1, 1, tz="Europe/Oslo")
        + pd.to_timedelta(FRAME["count"], "D"),
        FRAME["count"].map(lambda q: pd.Period(f"2020Q{q}")),
    ],
)
def test_any_levels_survive(levels):
    data = FRAME.assign(g=levels, h=levels.array[::-1])
    fit = compreg.MixedBetaModel.from_formula("y ~ C(h)", data, groups="g").fit()
    saved = pickle.dumps(fit)
    assert b"pandas" not in saved
    assert_allclose(pickle.loads(saved).predict(data), fit.fittedvalues)


NAMED = FRAME.assign(name=[f"subject-{i}" for i in range(len(FRAME))])


def standard(v):
    return (v - NAMED.z.mean()) / NAMED.z.std()


@pytest.mark.parametrize(
    "term", ["np.log(NAMED.z)", "I(z - NAMED['z'].mean())", "standard(z)"]
)
def test_a_frame_that_a_formula_mentions_stays_out_of_the_file(term):
    fit = BetaModel.from_formula(f"y ~ {term}", NAMED).fit()
    saved = pickle.dumps(fit)
    assert b"subject-17" not in saved
    assert_allclose(
        pickle.loads(saved).get_margeff().margeff, fit.get_margeff().margeff
    )
    fit.remove_data()
    if term == "standard(z)":
        with pytest.raises(ValueError, match="holds on to rows"):
            pickle.dumps(fit)
    else:
        assert NAMED.z.to_numpy()[:2].tobytes() not in pickle.dumps(fit)


def test_a_failed_save_loses_nothing(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path, fit = tmp_path / "fit.pickle", BetaModel.from_formula("y ~ x", FRAME).fit()
    path.write_bytes(b"an earlier file")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*fit\.pickle"):
        fit.save(path, remove_data=True)
    assert [p.read_bytes() for p in tmp_path.iterdir()] == [b"an earlier file"]
    assert len(fit.resid) == len(FRAME)


def test_another_pythons_function_is_refused_and_the_rest_opens():
    fit = BetaModel.from_formula("y ~ standard(z)", NAMED).fit()
    restore, (state,) = fit.__reduce__()
    context = state["designs"]["mean"]["factors"][0]["context"]
    code = standard.__code__.co_code
    foreign = context["pickled"].replace(code, b"\0\0" + code[2:])
    for changed in ({"python": "3.7"}, {"pickled": foreign}):
        state["designs"]["mean"]["factors"][0]["context"] = context | changed
        loaded = restore(state)
        assert loaded.summary().as_text() == fit.summary().as_text()
        assert_allclose(loaded.resid, fit.resid)
        with pytest.raises(ValueError, match=r"standard.*cannot be loaded here"):
            loaded.predict({"z": 1})


def test_a_file_names_nothing_private():
    fit = compreg.MixedBetaModel.from_formula(
        "y ~ scale(x) + g", FRAME, groups="site"
    ).fit()
    words = {
        v for _, v, _ in pickletools.genops(pickle.dumps(fit)) if isinstance(v, str)
    }
    assert {w for w in words if w.startswith("compreg")} == {"compreg.storage"}
    assert not words & {"theta", "bases", "basis"}
    assert words >= {*fit.params.index, "coefficients", "covariance_root"}


FORMAT_2 = unzipped("format2.pickle.gz")


@pytest.mark.parametrize("name", FORMAT_2["fits"])
def test_format_2_opens_whole(name):
    saved, new = FORMAT_2["fits"][name], pd.DataFrame(FORMAT_2["new"])
    fit = pickle.loads(saved["pickle"])
    assert list(fit.params.index) == saved["names"]
    table = np.c_[fit.params, fit.bse, fit.pvalues, fit.conf_int()]
    # A subnormal p-value has no digits to compare.
    assert_allclose(table, saved["table"], rtol=1e-6, atol=np.finfo(float).tiny)
    assert_allclose(
        fit.get_prediction(new).summary_frame(obs=False), saved["means"], 1e-6
    )
    assert fit.cov_type in fit.summary().as_text()


class Doubled:
    def __call__(self, v):
        return 2 * v


def test_an_object_in_a_formula_brings_no_private_name_into_the_file():
    scope = {"doubled": Doubled()}
    fit = BetaModel.from_formula("y ~ doubled(x)", FRAME, eval_env=scope).fit()
    saved = pickle.dumps(fit)
    assert b"compreg._" not in saved
    assert_allclose(pickle.loads(saved).predict(FRAME), fit.fittedvalues)
