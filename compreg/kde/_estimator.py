"""What the kernel estimators share: their data, held-out densities and summary."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import logsumexp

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
from compreg.kde._groups import read_groups
from compreg.kde._replicates import replicate_numbers, set_means
from compreg.kde._ties import Choice, distinct_rows, is_rounded, row_numbers

_LOG_OF_ZERO = -800.0
_MOST_ROWS_IN_PAIRS = 100_000


def _finite_logs(shares: Array) -> Array:
    return np.log(shares, out=np.full_like(shares, _LOG_OF_ZERO), where=shares > 0)


def distinct_compositions(shares: Array) -> tuple[Array | slice, Array]:
    """`distinct_rows` for shares that may be zero."""
    return distinct_rows(_finite_logs(shares))


def _rank(n: int, share: Any) -> Array:
    """The last of n sorted values that a new one is below with at most this chance."""
    return np.floor((n + 1) * share + 1e-9).astype(int)


class KernelEstimator(Density):
    """The mean of kernels, one for each row of the data."""

    # With up to this many parts, held-out densities do not need every pair of rows.
    _most_parts_at_any_size = 0

    def __init__(self, data: Any, groups: Any, zero_advice: str | None) -> None:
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
            "replicates": None,
        }
        shares = self._state["data"]
        rows, counts = distinct_compositions(shares)
        self._state["rounded"] = rounded = is_rounded(table.values, rows, counts)
        if groups is not None:
            copies = None if rounded else row_numbers(_finite_logs(shares))
            numbers = read_groups(groups, table, copies)
            self._state.update(replicates=numbers, grouped=True)
        elif not rounded and (numbers := replicate_numbers(shares[rows])) is not None:
            self._state["replicates"] = numbers[row_numbers(_finite_logs(shares))]
            warn(self._replicates_note())

    def _replicates_note(self) -> str:
        if (numbers := self._state.get("replicates")) is None:
            return ""
        sizes = np.bincount(numbers)
        if self._state.get("grouped"):
            groups = f"{count(len(sizes), 'group')} of up to {sizes.max():,}"
            return f"The rows are in {groups}, each held out whole."
        return (
            f"{sizes[sizes > 1].sum():,} of the {self.nobs:,} rows look like replicate "
            "analyses: they lie in small sets, closer together than chance allows. "
            "Each set is held out together, which suits up to six rows a specimen. If "
            "you know each row's specimen, site or panel unit, pass groups=; if the "
            "rows are independent, groups=range(len(data))."
        )

    def _specimens(self) -> Array:
        """The rows that choose a bandwidth: one for each set of replicates."""
        data, numbers = self._state["data"], self._state.get("replicates")
        return data if numbers is None else set_means(data, numbers)

    def _copies(self) -> tuple[Array | None, Array]:
        """Numbers that rows held out together share, if any do, and their counts."""
        numbers = self._state.get("copies", self._state.get("replicates"))
        if numbers is None:
            numbers = row_numbers(_finite_logs(self._state["data"]))
        if numbers.max() in (0, self.nobs - 1):
            return None, np.ones(self.nobs)
        return numbers, np.bincount(numbers)[numbers].astype(float)

    def _subcomposition(self, columns: list[int]) -> Self:
        # Rows that agree only in these parts are not copies.
        other, numbers = super()._subcomposition(columns), self._copies()[0]
        other._state["copies"] = np.arange(self.nobs) if numbers is None else numbers
        return other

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
        Its exact copies, and its replicates, are left out with it.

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
        return self._held_out(measure, rough=False)

    def _held_out(self, measure: str, rough: bool) -> Any:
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
        values = self._evaluate(logs, measure, rough, np.arange(self.nobs))
        labelled = self._state["labelled"]
        return pd.Series(values, self._state["index"]) if labelled else values

    def outliers(self, alpha: float = 0.05) -> Any:
        """Flag the share `alpha` of the rows that the other rows predict worst.

        These have the lowest `loo_logpdf` for the Aitchison measure. No part's unit
        matters to the log-ratio estimators, but it does to a `DirichletKDE`, which
        also takes a zero to have its part's usual volume.

        Parameters
        ----------
        alpha : float
            The share to flag: ⌊(n + 1) alpha⌋ rows, be the data ever so clean,
            and their copies.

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
        values = self._held_out("lebesgue", rough=self.nobs > _MOST_ROWS_IN_PAIRS)
        values += row_sums(logs.filled(logs.mean(axis=0).filled(0)))
        if not (rank := int(_rank(self.nobs, alpha))):
            warn(
                f"With {count(self.nobs, 'row')}, alpha={alpha:g} flags none. "
                f"Use alpha={np.ceil(1e3 / (self.nobs + 1)) / 1e3:g} or more."
            )
        ordered = np.r_[-np.inf, np.sort(values)]
        flags = (values <= ordered[rank]) & (values < ordered[-1]) | np.isneginf(values)
        numbers = row_numbers(logs.filled(_LOG_OF_ZERO))
        return flags | np.isin(numbers, numbers[np.asarray(flags)])

    def _like_new_rows(self, rows: Array, measure: str) -> Array:
        """Log densities of these rows that are distributed as new rows' are."""
        logs = log_shares(self._state["data"][rows])
        return self._evaluate(logs, measure, rough=True, without=rows)

    def _with_ties(self, held_out: Array, rows: Array, measure: str) -> Array:
        """Put back all but one of each row's ties, since a new row meets those too.

        A density is linear in the number of copies left in. If every row was entered
        k times, k copies stay out.
        """
        n, out = self.nobs, self._copies()[1]
        if (groups := self._state.get("replicates")) is None:
            own = np.full(n, np.gcd.reduce(out.astype(int)))
        else:
            own = np.bincount(groups)[groups]
        own, out = own[rows], out[rows]
        whole = self._evaluate(log_shares(self._state["data"][rows]), measure, True)
        weights = np.array([own * (n - out), (out - own) * n]) / (out * (n - own))
        return logsumexp([held_out, whole], axis=0, b=weights)

    def _warn_of_few_groups(self, probs: Array) -> None:
        groups = self._state.get("replicates")
        if groups is not None and not _rank(n := groups.max() + 1, 1 - probs).all():
            warn(
                f"With {count(n, 'group')}, no region is known to hold more than "
                f"{n / (n + 1):.1%} of a new group's rows. Use lower probs; or for "
                "more rows of these groups, groups=range(len(data))."
            )

    def _population_levels(
        self, probs: Array, measure: str, rng: np.random.Generator
    ) -> Array:
        # A row may have none of a subcomposition's parts.
        rows = np.flatnonzero(row_sums(self._state["data"]))
        if len(rows) > HDR_DRAWS and probs.max(initial=0) < 1 - 1 / HDR_DRAWS:
            rows = rng.choice(rows, HDR_DRAWS, replace=False)
        n, ranks = len(rows), _rank(len(rows), 1 - probs)
        if n > 1:
            values = self._like_new_rows(rows, measure)
            if self._state.get("rounded"):
                values = self._with_ties(values, rows, measure)
            levels = np.sort(values)[(ranks - 1).clip(0, n - 1)]
            zeros = (self._state["data"][rows] == 0).any(axis=1).mean()
            if measure == "aitchison" and zeros and np.isneginf(levels).any():
                raise ValueError(
                    f"{zeros:.1%} of the rows have a zero, where the Aitchison density "
                    f"is 0, so no region of it holds {100 * probs.max():g}% of new "
                    "rows. Use measure='lebesgue', or replace the zeros with "
                    "compreg.simplex.replace_zeros."
                )
            if ranks.all():
                self._warn_of_few_groups(probs)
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
        notes.append(self._replicates_note())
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
