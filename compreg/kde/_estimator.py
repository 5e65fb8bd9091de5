"""What the kernel estimators share: their data, held-out densities and summary."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import (
    check_option,
    check_probability,
    count,
    listing,
    warn,
)
from compreg._checks.parts import check_parts, read_parts, row_sums
from compreg._checks.totals import check_sums
from compreg._numerics import Array
from compreg._report import Facts, Grid, Summary, number
from compreg.kde._density import HDR_DRAWS, MEASURES, Density, log_shares
from compreg.kde._ties import Choice, distinct_rows

_LOG_OF_ZERO = -800.0
_MOST_ROWS_IN_PAIRS = 100_000


def distinct_compositions(shares: Array) -> tuple[Array | slice, Array]:
    """`distinct_rows` for shares that may be zero."""
    logs = np.log(shares, out=np.full_like(shares, _LOG_OF_ZERO), where=shares > 0)
    return distinct_rows(logs)


def _rank(n: int, share: Any) -> Array:
    """The last of n sorted values that a new one is below with at most this chance."""
    return np.floor((n + 1) * share + 1e-9).astype(int)


class KernelEstimator(Density):
    """The mean of kernels, one for each row of the data."""

    # With up to this many parts, held-out densities do not need every pair of rows.
    _most_parts_at_any_size = 0

    def __init__(self, data: Any, zero_advice: str | None) -> None:
        table = read_parts(data)
        if not len(table.index):
            raise ValueError("data has no rows; a density needs at least one.")
        table.refuse_missing()
        check_parts(table, zero_advice)
        sums = row_sums(table.values)
        check_sums(table, sums)
        self._state = {
            "data": table.values / sums[:, None],
            "parts": table.columns,
            "labelled": table.labelled,
            "sums": (float(sums.min()), float(sums.max())),
            "index": table.index if table.labelled else None,
            "regions": "population",
        }

    @abstractmethod
    def _describe(self) -> tuple[list[tuple[str, str]], list[Grid], list[str]]:
        """The summary's facts, tables and notes on the kernel."""

    def _adopt(self, selector: str, choice: Choice) -> None:
        self._state.update(selector=selector, bw=choice.bw, warning=choice.warning)
        if choice.warning:
            warn(choice.warning)

    @property
    def nobs(self) -> int:
        """The number of rows."""
        return len(self._state["data"])

    @property
    def selector(self) -> str:
        """The name of the rule that chose the bandwidth, or ``"given"``."""
        return self._state["selector"]

    def loo_logpdf(self, measure: str = "lebesgue") -> Any:
        """The log density at each fitted row, from the other rows.

        A row's own kernel inflates `logpdf` there; these values are like a new row's.

        Parameters
        ----------
        measure : {"lebesgue", "aitchison"}
            As for `logpdf`.

        Returns
        -------
        ndarray or Series
            A value for each row, under the data's index.

        Examples
        --------
        >>> from compreg import datasets, kde
        >>> estimate = kde.LogRatioKDE(datasets.skye_lavas())
        >>> estimate.loo_logpdf().shape
        (23,)
        """
        check_option("measure", measure, MEASURES)
        if self.nobs < 2:
            raise ValueError("Leaving out a row needs at least 2, and the data has 1.")
        n_parts = len(self.parts)
        if self.nobs > _MOST_ROWS_IN_PAIRS and n_parts > self._most_parts_at_any_size:
            raise ValueError(
                f"Held-out densities of {n_parts} parts take at most "
                f"{_MOST_ROWS_IN_PAIRS:,} rows, and the data has {self.nobs:,}. Fit a "
                "sample, and compare the other rows' pdf with its hdr_levels."
            )
        logs = log_shares(self._state["data"])
        values = self._evaluate(logs, measure, without=np.arange(self.nobs))
        labelled = self._state["labelled"]
        return pd.Series(values, self._state["index"]) if labelled else values

    def outliers(self, alpha: float = 0.05) -> Any:
        """Flag the share `alpha` of the rows that the other rows predict worst.

        These have the lowest `loo_logpdf` for the Aitchison measure, under which no
        part's unit matters. A zero is taken to have its part's usual volume.

        Parameters
        ----------
        alpha : float
            The share to flag: ⌊(n + 1) alpha⌋ rows, be the data ever so clean.

        Returns
        -------
        ndarray or Series
            A boolean for each row, under the data's index.

        Warns
        -----
        UserWarning
            If `alpha` is below 1 / (n + 1), which is less than one row.

        Examples
        --------
        >>> from compreg import datasets, kde
        >>> lake = datasets.arctic_lake()[["sand", "silt", "clay"]]
        >>> len(lake[kde.LogRatioKDE(lake).outliers()])
        2
        """
        check_probability("alpha", alpha)
        logs = np.ma.masked_invalid(log_shares(self._state["data"]))
        values = self.loo_logpdf() + row_sums(logs.filled(logs.mean(axis=0).filled(0)))
        if not (rank := int(_rank(self.nobs, alpha))):
            warn(
                f"With {count(self.nobs, 'row')}, alpha={alpha:g} flags none. "
                f"Use alpha={np.ceil(1e3 / (self.nobs + 1)) / 1e3:g} or more."
            )
        least_kept = np.sort(values)[min(rank, self.nobs - 1)]
        return (values < least_kept) | np.isneginf(values)

    def _like_new_rows(self, rows: Array, measure: str) -> Array:
        """Log densities of these rows that are distributed as new rows' are."""
        logs = log_shares(self._state["data"][rows])
        return self._evaluate(logs, measure, rough=True, without=rows)

    def _population_levels(
        self, probs: Array, measure: str, rng: np.random.Generator
    ) -> Array:
        # A row may have none of a subcomposition's parts.
        rows = np.flatnonzero(row_sums(self._state["data"]))
        if len(rows) > HDR_DRAWS and probs.max(initial=0) < 1 - 1 / HDR_DRAWS:
            rows = rng.choice(rows, HDR_DRAWS, replace=False)
        n, ranks = len(rows), _rank(len(rows), 1 - probs)
        if n > 1:
            levels = np.sort(self._like_new_rows(rows, measure))[
                (ranks - 1).clip(0, n - 1)
            ]
            if ranks.all():
                return levels
        warn(
            f"With {count(n, 'row')}, no region is known to hold more than "
            f"{n / (n + 1):.1%} of new rows, so larger ones follow the estimate's own "
            "tails. Use lower probs, or of='estimate'."
        )
        own = self._own_levels(np.append(probs, n / (n + 1)), measure, rng)
        beyond, last = own[:-1].reshape(probs.shape), own[-1]
        return levels + np.where(ranks, 0, beyond - last) if n > 1 else beyond

    def summary(self) -> Summary:
        """Describe the data, the kernel and the bandwidth.

        Returns
        -------
        Summary
            It prints, and has ``as_text``, ``as_html``, ``as_latex`` and ``as_csv``.

        Examples
        --------
        >>> from compreg import datasets, kde
        >>> lake = datasets.arctic_lake()[["sand", "silt", "clay"]]
        >>> kde.LogRatioKDE(lake).summary().tables[0].data[0]
        ['Estimator:', 'LogRatioKDE', 'No. Observations:', '39']
        """
        data = self._state["data"]
        facts, tables, notes = self._describe()
        sums = dict.fromkeys(f"{total:.4g}" for total in self._state["sums"])
        sizes = [
            ("No. Observations", f"{self.nobs:,}"),
            ("Distinct rows", f"{len(distinct_compositions(data)[1]):,}"),
            ("No. Parts", str(len(self.parts))),
            ("Row sums", " to ".join(sums)),
        ]
        statistics = np.c_[data.mean(0), data.std(0), data.min(0), data.max(0)]
        shares = [["Share", "mean", "std", "min", "max"]] + [
            [str(part), *map(number, row)]
            for part, row in zip(self.parts, statistics, strict=True)
        ]
        title, name = "Kernel Density Estimate", type(self).__name__
        return Summary(
            [Facts(title, [("Estimator", name), *facts], sizes), Grid(shares), *tables],
            [note for note in (*notes, self._state["warning"]) if note],
        )

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__} of {listing(self.parts)}: "
            f"{count(self.nobs, 'row')}, {self.selector} bandwidth>"
        )
