"""The kind of standard error that a user asks for, checked against the data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import (
    NotAvailableError,
    check_count,
    check_option,
    count,
    first_at,
    keyword_mapping,
)
from compreg._checks.numbers import is_polars
from compreg._data.columns import tidy
from compreg._data.levels import read_levels
from compreg._data.sample import Sample
from compreg._fit.regression import Regression
from compreg._numerics import Array

_KEYWORDS = {
    "nonrobust": (),
    "eim": (),
    "HC0": (),
    "HC1": (),
    "cluster": ("groups", "use_correction"),
    "HAC": ("maxlags", "use_correction"),
}


@dataclass(frozen=True)
class CovarianceType:
    """A `cov_type` and its settings. `clusters` holds codes while there are rows."""

    kind: str = "nonrobust"
    corrected: bool = False
    maxlags: int | None = None
    clusters: tuple[Array, ...] = ()
    cluster_counts: tuple[tuple[str, int], ...] = ()

    @property
    def is_sandwich(self) -> bool:
        return self.kind not in ("nonrobust", "eim")

    def describe(self) -> str:
        if self.kind == "cluster":
            ways = (f"{v} ({count(n, 'cluster')})" for v, n in self.cluster_counts)
            return f"are robust to correlation within {' and '.join(ways)}"
        return {
            "nonrobust": "come from the observed information",
            "eim": "come from the expected information",
            "HAC": f"are robust to autocorrelation up to lag {self.maxlags}",
        }.get(self.kind, f"are robust to a wrong variance ({self.kind})")


def choose_errors(
    regression: Regression, cov_type: str, cov_kwds: Mapping[str, Any] | None
) -> CovarianceType:
    sample, has_likelihood = regression.rows, regression.has_likelihood
    kind = {key.lower(): key for key in _KEYWORDS}.get(str(cov_type).lower(), cov_type)
    check_option("cov_type", kind, _KEYWORDS)
    given = keyword_mapping("cov_kwds", cov_kwds, "cov_kwds={'groups': 'site'}")
    if unknown := given.keys() - _KEYWORDS[kind]:
        takes = " and ".join(_KEYWORDS[kind]) or "nothing"
        raise TypeError(
            f"cov_type={kind!r} takes {takes} in cov_kwds, not {min(unknown)!r}."
        )
    if _KEYWORDS[kind] and given.get(_KEYWORDS[kind][0]) is None:
        raise ValueError(
            f"cov_type={kind!r} needs cov_kwds={{{_KEYWORDS[kind][0]!r}: ...}}."
        )
    if kind == "eim" and not (has_likelihood and regression.has_expected_information):
        raise NotAvailableError(
            "cov_type='eim' is for Beta, Dirichlet and log-ratio models without "
            "prob_weights or random effects. Leave cov_type at its default."
        )
    if kind == "cluster":
        ways = read_clusters(sample, given["groups"])
        counts = tuple((name, int(codes.max()) + 1) for name, codes in ways)
        codes = tuple(codes for _, codes in ways)
        corrected = given.get("use_correction", True)
        return CovarianceType(kind, corrected, None, codes, counts)
    if kind == "HAC":
        check_count("maxlags", lags := given["maxlags"], least=0)
        if lags >= len(sample.index):
            raise ValueError(
                f"maxlags={lags} must be below the {len(sample.index):,} rows."
            )
        if sample.freq_weights is not None or regression.random:
            raise NotAvailableError(
                "HAC errors need one row for each period, with no freq_weights or "
                "random effects. Use cov_type='cluster'."
            )
        return CovarianceType(kind, given.get("use_correction", False), int(lags))
    kind = "HC0" if kind == "nonrobust" and not has_likelihood else kind
    return CovarianceType(kind, kind == "HC1")


def read_clusters(sample: Sample, groups: Any) -> list[tuple[str, Array]]:
    """One or two ways of grouping the rows in use, each as a name and codes."""
    if isinstance(groups, pd.DataFrame):
        ways = [column for _, column in groups.items()]
    elif is_polars(groups):
        ways = list(groups) if hasattr(groups, "height") else [groups]
    elif isinstance(groups, list | tuple) and len(groups) <= 3 < len(sample.index):
        ways = list(groups)
    else:
        ways = list(np.asarray(groups).T) if np.ndim(groups) == 2 else [groups]
    if not 1 <= len(ways) <= 2:
        raise ValueError(
            f"groups has {len(ways)} columns; clusters can go one or two ways."
        )
    found = []
    for way in ways:
        column = sample.source.series(way, "groups", or_used=True)
        gaps = column.isna().to_numpy()
        if gaps.any():
            raise ValueError(
                f"{column.name} is missing in {count(gaps.sum(), 'row')} of the fit "
                f"({first_at(gaps, column.index)}). Fill them in, or drop those rows "
                "first."
            )
        codes, levels = read_levels(tidy(column), str(column.name))
        if len(levels) < 2:
            raise ValueError(
                f"{column.name} makes only one cluster, {levels[0]!r}. At "
                "least two are needed, and some dozens for reliable errors."
            )
        found.append((str(column.name), codes))
    return found
