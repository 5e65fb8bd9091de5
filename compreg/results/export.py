"""Columns for a maketables table in LaTeX, which that package does not escape."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from compreg._report import LATEX
from compreg.results.reported import Derived
from compreg.results.tables import response_name

# maketables' names for the columns of a `wald_table`.
MAKETABLES_COLUMNS = ["b", "se", "t", "p", "ci95l", "ci95u"]
# maketables reads levels from brackets, and has its own signs for interactions.
_ESCAPES = {key: text for key, text in LATEX.items() if chr(key) not in "[]*×"}
_COLON = r"\char58{}"
_STATISTICS = {"ll": "llf", "aic": "aic", "bic": "bic", "se_type": "cov_type"}


def _escaped(text: Any) -> str:
    return str(text).translate(_ESCAPES)


class _Column:
    """Estimates under escaped names, by way of maketables' plug-in attributes."""

    def __init__(self, estimates: Any) -> None:
        fit = getattr(estimates, "results", estimates)._fit
        labels = {p.label for p in fit.layout.predictors if p.design}
        labels |= set(map(str, fit.family.parts))

        def name(text: str) -> str:
            label, colon, term = text.partition(":")
            prefix = f"{_escaped(label)}{_COLON} " if colon and label in labels else ""
            term = _escaped(term if prefix else text)
            # Only a fit's own terms have interactions.
            term = term.replace(":", _COLON) if isinstance(estimates, Derived) else term
            # In LaTeX, a row that opens with a bracket gives the last one's spacing.
            return re.sub(r"^\[", "{}[", prefix + term)

        table = getattr(estimates, "__maketables_coef_table__", None)
        if table is None:
            each = estimates.params, estimates.bse, estimates.tvalues, estimates.pvalues
            values = np.column_stack([*each, estimates.conf_int()])
            table = pd.DataFrame(values, estimates.params.index, MAKETABLES_COLUMNS)
        absorbed = "+".join(map(_escaped, fit.regression.spec.absorbed))
        self._estimates = estimates
        self.__maketables_coef_table__ = table.rename(index=name)
        self.__maketables_depvar__ = _escaped(response_name(fit.regression.spec))
        self.__maketables_fixef_string__ = absorbed or None
        self.__maketables_default_stat_keys__ = ["N"]

    def __maketables_stat__(self, key: str) -> Any:
        if key == "N":
            return int(self._estimates.nobs)
        return getattr(self._estimates, _STATISTICS.get(key, key), None)


def for_latex(columns: Iterable[Any]) -> list[Any]:
    r"""Prepare columns for ``maketables.ETable(...).make(type="tex")``.

    maketables writes names into LaTeX as they are, so one such as ``seed_mg`` would not
    compile. These columns have theirs escaped, and list any absorbed factors.

    Parameters
    ----------
    columns : iterable
        Fits, margins, means, contrasts or bootstraps.

    Returns
    -------
    list

    Examples
    --------
    >>> from maketables import ETable
    >>> from compreg import FractionalModel, datasets
    >>> seeds = datasets.seed_loss()
    >>> fit = FractionalModel.from_formula("loss ~ log10_seed_mg", seeds).fit()
    >>> r"log10\_seed\_mg" in ETable(for_latex([fit])).make(type="tex")
    True
    """
    return [_Column(estimates) for estimates in columns]
