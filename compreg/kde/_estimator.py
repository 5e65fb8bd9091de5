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
from compreg.kde._replicates import find_replicates, read_groups, set_means
from compreg.kde._ties import composition_numbers, distinct_rows, is_rounded

_MOST_ROWS_IN_PAIRS = 100_000


def _rank(n: int, share: Any) -> Array:
    """The highest rank among n values with at most `share` of new ones below it."""
    return np.floor((n + 1) * share + 1e-9).astype(int)


class KernelEstimator(Density):
    """The mean of kernels, one for each row of the data.

    In the state, "replicates" numbers the rows by specimen, and "grouped" says that the
    user named those. "rounded" says that rounding explains the ties. "copies", if it is
    there, numbers the rows that are held out together. Older files lack these four.
    """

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
        shares = table.values / sums[:, None]
        copies = composition_numbers(shares)
        rows, counts = distinct_rows(copies)
        rounded = is_rounded(table.values, rows, counts)
        self._state = {
            "data": shares,
            "parts": table.columns,
            "labelled": table.labelled,
            "sums": (float(sums.min()), float(sums.max())),
            "index": table.index if table.labelled else None,
            "regions": "population",
            "replicates": None,
            "rounded": rounded,
        }
        if groups is not None:
            numbers = read_groups(groups, table, None if rounded else copies)
            self._state.update(replicates=numbers, grouped=True)
        elif not rounded and (numbers := find_replicates(shares[rows])) is not None:
            self._state["replicates"] = numbers[copies]
            warn(self._replicates_note())

    @property
    def _shares(self) -> Array:
        return self._state["data"]

    @property
    def _groups(self) -> Array | None:
        return self._state.get("replicates")

    def _n_distinct(self) -> int:
        return int(composition_numbers(self._shares).max()) + 1

    def _replicates_note(self) -> str:
        if self._groups is None:
            return ""
        sizes = np.bincount(self._groups)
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

    def _specimen_means(self) -> Array:
        """The rows that choose a bandwidth: one for each set of replicates."""
        if self._groups is None:
            return self._shares
        return set_means(self._shares, self._groups)

    def _held_out_sets(self) -> tuple[Array | None, Array]:
        """For each row, the number and size of the set that is held out with it.

        The numbers are None if every row is held out alone.
        """
        numbers = self._state.get("copies", self._groups)
        if numbers is None:
            numbers = composition_numbers(self._shares)
        if numbers.max() in (0, self.nobs - 1):
            return None, np.ones(self.nobs)
        return numbers, np.bincount(numbers)[numbers].astype(float)

    def _subcomposition(self, columns: list[int]) -> Self:
        other, sets = super()._subcomposition(columns), self._held_out_sets()[0]
        # Left unclosed: a Dirichlet's subcomposition keeps its parameters.
        other._state["data"] = self._shares[:, columns]
        # Rows that agree only in these parts are not copies.
        other._state["copies"] = np.arange(self.nobs) if sets is None else sets
        return other

    @abstractmethod
    def _describe(self) -> tuple[list[tuple[str, str]], list[Grid], list[str]]:
        """The summary's facts, tables and notes on the kernel."""

    def _set_bandwidth(self, selector: str, bw: Any, warning: str = "") -> None:
        self._state.update(selector=selector, bw=bw, warning=warning)
        if warning:
            warn(warning)

    @property
    def nobs(self) -> int:
        """The number of rows."""
        return len(self._shares)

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
        logs = log_shares(self._shares)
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
        logs = np.ma.masked_invalid(log_shares(self._shares))
        values = self._held_out("lebesgue", rough=self.nobs > _MOST_ROWS_IN_PAIRS)
        # The Jacobian to the Aitchison measure, with a zero at its part's mean log.
        values += row_sums(logs.filled(logs.mean(axis=0).filled(0)))
        if not (rank := int(_rank(self.nobs, alpha))):
            warn(
                f"With {count(self.nobs, 'row')}, alpha={alpha:g} flags none. "
                f"Use alpha={np.ceil(1e3 / (self.nobs + 1)) / 1e3:g} or more."
            )
        ordered = np.r_[-np.inf, np.sort(values)]
        flags = (values <= ordered[rank]) & (values < ordered[-1]) | np.isneginf(values)
        copies = composition_numbers(self._shares)
        return flags | np.isin(copies, copies[np.asarray(flags)])

    def _log_densities_as_new(self, rows: Array, measure: str) -> Array:
        """Log densities of these rows that are distributed as new rows' are."""
        logs = log_shares(self._shares[rows])
        return self._evaluate(logs, measure, rough=True, without=rows)

    def _with_ties(self, held_out: Array, rows: Array, measure: str) -> Array:
        """Put back all but one of each row's ties, since a new row meets those too.

        A density is linear in the number of copies left in. If every row was entered
        k times, k copies stay out.
        """
        n, sizes = self.nobs, self._held_out_sets()[1]
        if self._groups is None:
            stay_out = np.gcd.reduce(sizes.astype(int))
        else:
            stay_out = np.bincount(self._groups)[self._groups[rows]]
        out = sizes[rows]
        whole = self._evaluate(log_shares(self._shares[rows]), measure, rough=True)
        weights = np.array([stay_out * (n - out), (out - stay_out) * n])
        return logsumexp([held_out, whole], 0, weights / (out * (n - stay_out)))

    def _warn_of_few_groups(self, probs: Array) -> None:
        groups = self._groups
        if groups is not None and not _rank(n := groups.max() + 1, 1 - probs).all():
            warn(
                f"With {count(n, 'group')}, no region is known to hold more than "
                f"{n / (n + 1):.1%} of a new group's rows. Use lower probs; or for "
                "more rows of these groups, groups=range(len(data))."
            )

    def _population_levels(
        self, probs: Array, measure: str, rng: np.random.Generator
    ) -> Array:
        """The log levels whose regions hold `probs` of new rows."""
        # A row may have none of a subcomposition's parts.
        rows = np.flatnonzero(row_sums(self._shares))
        if len(rows) > HDR_DRAWS and probs.max(initial=0) < 1 - 1 / HDR_DRAWS:
            rows = rng.choice(rows, HDR_DRAWS, replace=False)
        n, ranks = len(rows), _rank(len(rows), 1 - probs)
        if n > 1:
            values = self._log_densities_as_new(rows, measure)
            if self._state.get("rounded"):
                values = self._with_ties(values, rows, measure)
            levels = np.sort(values)[(ranks - 1).clip(0, n - 1)]
            zeros = (self._shares[rows] == 0).any(axis=1).mean()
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
        own = self._estimate_levels(np.append(probs, n / (n + 1)), measure, rng)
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
        data = self._shares
        facts, tables, notes = self._describe()
        notes.append(self._replicates_note())
        sums = dict.fromkeys(f"{total:.4g}" for total in self._state["sums"])
        sizes = [
            ("No. Observations", f"{self.nobs:,}"),
            ("Distinct rows", f"{self._n_distinct():,}"),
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
