import numpy as np
import pytest

from compreg.kde import (
    AdaptiveKDE,
    DirichletKDE,
    LogRatioKDE,
    NormalMixture,
    ise_study,
    plot_densities,
)
from tests.kde.support import load

LAKE = load("arctic_lake").set_axis(range(100, 139))


def with_value(value):
    data = LAKE.copy()
    data.loc[104, "silt"] = value
    return data


def uniform(n_rows, n_parts):
    return np.random.default_rng(0).dirichlet(np.ones(n_parts), n_rows)


@pytest.mark.parametrize("estimator", [LogRatioKDE, DirichletKDE])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (with_value(np.nan), r"silt has 1 value missing \(NaN\) \(first at index 104"),
        (with_value(-1), "silt has 1 value below 0"),
        (with_value(np.inf), "silt has 1 value of infinite size"),
        (LAKE.assign(site="a"), "site holds text"),
        (LAKE[["sand"]], "at least two parts"),
        (LAKE[:0], "no rows"),
        (LAKE[:1], "Too few rows"),
        (LAKE.iloc[[0] * 9], "Too few rows.*distinct"),
    ],
)
def test_bad_data(estimator, data, message):
    with pytest.raises(ValueError, match=message):
        estimator(data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (
            with_value(0),
            "silt.*index 104.*DirichletKDE.*replace_zeros.*FractionalModel",
        ),
        (LAKE[:2], "at least 3 distinct rows, and the data has 2"),
        (LAKE.assign(mud=3 * LAKE.silt), "silt and mud are proportional"),
        (LAKE.assign(mud=LAKE.silt.astype("float32")), "silt and mud are proportional"),
        (LAKE.assign(mud=np.sqrt(LAKE.silt * LAKE.clay)), "powers of silt, clay, mud"),
    ],
)
def test_data_without_a_log_ratio_density(data, message):
    with pytest.raises(ValueError, match=message):
        LogRatioKDE(data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bw": np.eye(3)}, r"2 × 2 matrix.*shape \(3, 3\)"),
        ({"bw": 0.3}, r"numpy.eye\(2\)"),
        ({"bw": [[1, 2], [2, 1]]}, "not positive definite.*-1 to 3"),
        ({"bw": [[1, 1], [1, 1]]}, "not positive definite"),
        ({"bw": [[1, 0], [0.5, 1]]}, "not symmetric"),
        ({"bw": [[1, 0], [0, np.nan]]}, "NaN"),
        ({"bw": [[1, 0], [0]]}, "2 × 2 matrix"),
        ({"bw": "scott"}, "use one of 'plugin'"),
        ({"transform": "clr"}, "use one of 'ilr', 'alr'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        LogRatioKDE(LAKE, **options)


@pytest.mark.parametrize("bw", [0, -1, np.nan, np.inf, np.eye(2), "plugin", None])
def test_bad_dirichlet_width(bw):
    with pytest.raises(ValueError, match="'likelihood', 'lscv'"):
        DirichletKDE(LAKE, bw)


def test_part_that_is_always_zero():
    with pytest.raises(ValueError, match="mud is 0 in every row"):
        DirichletKDE(LAKE.assign(mud=0))


@pytest.mark.parametrize(
    ("estimator", "bw", "size", "message"),
    [
        (LogRatioKDE, "plugin", (99, 31), "at most 30 parts.*bw='likelihood'"),
        (LogRatioKDE, "plugin", (100_001, 5), "100,000 distinct rows.*bw='normal'"),
        (LogRatioKDE, "lscv", (99, 8), "at most 7 parts.*bw='plugin'"),
        (LogRatioKDE, "scv", (10_001, 5), "10,000 distinct rows.*bw='plugin'"),
        (LogRatioKDE, "unconstrained", (99, 9), "at most 8 parts.*bw='plugin'"),
        (DirichletKDE, "lscv", (5_001, 3), "5,000 distinct rows.*bw='likelihood'"),
        (DirichletKDE, "lscv", (99, 21), "at most 20 parts.*bw='likelihood'"),
        (DirichletKDE, "likelihood", (20_001, 3), "20,000 distinct rows.*LogRatioKDE"),
    ],
)
def test_limits_name_a_selector_that_works(estimator, bw, size, message):
    with pytest.raises(ValueError, match=message):
        estimator(uniform(*size), bw)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda k: k.pdf(LAKE.rename(columns=str.title)), "Did you mean 'Sand'"),
        (lambda k: k.pdf([0.2, 0.8]), "x has 2 parts and the density has 3"),
        (lambda k: k.pdf(with_value(np.nan)), "silt has 1 value missing"),
        (lambda k: k.pdf([1, -1, 1]), "below 0"),
        (lambda k: k.pdf(LAKE, "euclid"), "'lebesgue', 'aitchison'"),
        (lambda k: k.hdr_levels([90]), "between 0 and 1"),
        (lambda k: k.rvs(2.5), "whole number"),
        (lambda k: k.plot(parts=["sand", "sand"]), "two or more different"),
        (lambda k: k.plot(parts=["sand", "slit"]), "Did you mean 'silt'"),
        (lambda k: k.plot(probs=[]), "at least one"),
        (lambda k: ise_study(methods=["DH"]), "use one of 'plugin'"),
        (lambda k: ise_study(n=2), "Too few rows"),
        (lambda k: NormalMixture([1, 1], [[0], [1]], [1, 1]), "sum to 1"),
        (lambda k: NormalMixture([1], [0, 0], [np.eye(2)]), "means needs 1 row"),
        (
            lambda k: NormalMixture([1], [[0]], [-1]),
            r"covariances\[0\] is not positive",
        ),
        (lambda k: NormalMixture([1], [[0]], [1]).ise(k), "must be the same"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(LogRatioKDE(LAKE, "normal"))


@pytest.mark.parametrize("estimator", [LogRatioKDE, DirichletKDE, AdaptiveKDE])
@pytest.mark.parametrize("method", ["plot", "outliers", "pdf"])
def test_a_misspelt_keyword_names_the_public_class(estimator, method):
    with pytest.raises(TypeError, match=rf"^{estimator.__name__}\.{method}\(\) got"):
        getattr(estimator(LAKE), method)(colour="red")


SPECIMENS = LAKE.assign(specimen=np.arange(39) // 2)["specimen"]
GAPPY, KINDS = SPECIMENS.where(LAKE.index != 104), SPECIMENS > 9


@pytest.mark.parametrize(
    ("groups", "message", "follow"),
    [
        (
            "specimen",
            r"each of the 39 rows, as in groups=frame\['specimen'\]",
            lambda: LogRatioKDE(LAKE, groups=SPECIMENS),
        ),
        (SPECIMENS[1:], "each of the 39", lambda: LogRatioKDE(LAKE, groups=SPECIMENS)),
        (
            GAPPY,
            "missing label.*index 104.*a label of its own",
            lambda: LogRatioKDE(LAKE, groups=GAPPY.fillna(-1)),
        ),
        (
            SPECIMENS.rename(str),
            "do not match the data's index.*pass an array",
            lambda: LogRatioKDE(LAKE, groups=SPECIMENS.rename(str).to_numpy()),
        ),
        (
            KINDS,
            "2 specimens, too few for 3 parts.*plot_densities",
            lambda: plot_densities({k: LogRatioKDE(x) for k, x in LAKE.groupby(KINDS)}),
        ),
    ],
)
def test_bad_groups_and_their_advice(groups, message, follow):
    with pytest.raises(ValueError, match=message):
        LogRatioKDE(LAKE, groups=groups)
    follow()
