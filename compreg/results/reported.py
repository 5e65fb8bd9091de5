"""What every table of derived estimates shares: printing, and other packages' hooks."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from compreg._inference.reference import law_of, wald_table
from compreg._inference.small_sample.laws import Law
from compreg._numerics import Array
from compreg._numerics.roots import cov_of, se_of
from compreg._report import Grid, Summary
from compreg.results.tables import notes_on_errors, response_name

if TYPE_CHECKING:
    from compreg.results.results import ShareResults


class Reported:
    """Estimates that print as a table, and that `summary_col` and maketables can read.

    Attributes
    ----------
    params, bse : Series
        The estimates and their standard errors, by name.
    """

    def __init__(self, results: "ShareResults", params: pd.Series, bse: Any) -> None:
        self.results, self.nobs, self.params = results, results.nobs, params
        self.bse = pd.Series(bse, params.index)
        name = response_name(results._fit.regression.spec)
        self.model = SimpleNamespace(endog_names=name, exog_names=list(params.index))

    def summary(self, alpha: float = 0.05) -> Summary:
        """The estimates as a printed table."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


class Derived(Reported):
    """Functions of the parameters, with errors by the delta method.

    `values` has an entry for each name. `root`, a square root of their covariance, and
    `gradients`, in θ, have a row for each. `law` is the tests' reference distribution.
    """

    def __init__(
        self,
        results: "ShareResults",
        names: Sequence[str],
        values: Array,
        root: Array,
        gradients: Array,
        notes: Sequence[str] = (),
        law: Law | None = None,
    ) -> None:
        super().__init__(results, pd.Series(values, names), se_of(root))
        self._values, self._root, self._gradients = values, root, gradients
        self._law = law or law_of(results._fit, gradients)
        table = self._table(0.05)
        # An estimate that is itself NaN needs no note on its missing test.
        pvalues = np.where(np.isnan(values), 0, table[:, 3])
        self._notes = list(notes)
        self._notes_on_errors = notes_on_errors(results._fit, names, pvalues)
        self.tvalues: Any = pd.Series(table[:, 2], names)
        self.pvalues: Any = pd.Series(table[:, 3], names)

    def _table(self, alpha: float) -> Array:
        """Rows of estimate, error, statistic, p-value and the two limits."""
        return wald_table(self._values, se_of(self._root), self._law, alpha)

    def _summary(self, grids: list[Grid]) -> Summary:
        return Summary(grids, self._notes + self._notes_on_errors)

    def conf_int(self, alpha: float = 0.05) -> Any:
        """The two limits of each estimate, in the columns 0 and 1."""
        return pd.DataFrame(self._table(alpha)[:, 4:], self.params.index)

    def cov_params(self) -> pd.DataFrame:
        """The estimates' covariance."""
        return pd.DataFrame(cov_of(self._root), self.params.index, self.params.index)
