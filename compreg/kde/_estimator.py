"""What the kernel estimators share: their data, their warnings and their summary."""

from abc import abstractmethod
from typing import Any

import numpy as np

from compreg._checks.messages import count, listing, warn
from compreg._checks.parts import check_parts, read_parts, row_sums
from compreg._checks.totals import check_sums
from compreg._numerics import Array
from compreg._report import Facts, Grid, Summary, number
from compreg.kde._density import Density
from compreg.kde._ties import Choice, distinct_rows

_LOG_OF_ZERO = -800.0


def distinct_compositions(shares: Array) -> tuple[Array | slice, Array]:
    """`distinct_rows` for shares that may be zero."""
    logs = np.log(shares, out=np.full_like(shares, _LOG_OF_ZERO), where=shares > 0)
    return distinct_rows(logs)


class KernelEstimator(Density):
    """The mean of kernels, one for each row of the data."""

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
