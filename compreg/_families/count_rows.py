"""The base of the families whose rows are counts out of a total."""

import copy
from collections.abc import Sequence

import numpy as np

from compreg._checks.numbers import Table
from compreg._checks.parts import check_counts
from compreg._families.averaged import Averaged
from compreg._families.base import Family
from compreg._families.kernel import add_parts
from compreg._families.mixtures import Level
from compreg._families.terms import Predictors
from compreg._numerics import Array


class CountFamily(Family):
    """Its data are the counts themselves, and it predicts their shares.

    `totals` are those of the rows in hand, for whatever depends on them.
    """

    takes_counts = takes_exact_values = has_point_masses = True
    totals: Array | None = None

    @classmethod
    def check_response(cls, table: Table) -> None:
        check_counts(table)

    def encode(self, response: Array) -> Array:
        return response

    def decode(self, data: Array) -> Array:
        return data

    def totals_of(self, response: Array) -> Array:
        return add_parts(response)

    def with_totals(self, totals: Array | None) -> Family:
        twin = copy.copy(self)
        twin.totals = totals
        return twin

    def row_totals(self, eta: Predictors) -> Array:
        """The total of each row of `eta`."""
        if self.totals is None:
            raise ValueError(
                "This depends on each row's total count. Pass totals=, as a number, an "
                "array or a column's name."
            )
        # An average over groups takes the same rows once for each of its nodes.
        return np.resize(self.totals, eta[0].shape[-1])

    def free_values(self, data: Array) -> Array:
        return (self.n_parts - 1.0) * (add_parts(data) > 1)

    def concentration(self, eta: Predictors) -> Array:
        """Counts keep their own scatter, and are never fitted exactly."""
        return np.zeros(eta[0].shape[1:])

    def logpdf(self, shares: Array, eta: Predictors) -> Array:
        counts = shares * self.row_totals(eta)
        possible = ((shares >= 0) & (abs(counts - counts.round()) < 1e-6)).all(axis=0)
        logs = self.log_density(np.where(possible, counts.round(), 1), eta)
        return np.where(possible, logs, -np.inf)

    def simulate(self, eta: Predictors, rng: np.random.Generator) -> Array:
        return self.draw(eta, rng)

    def averaged(self, targets: Sequence[int]) -> Family:
        return AveragedCounts(self, targets)


class AveragedCounts(CountFamily, Averaged):
    """The law of counts in a new group. The totals stay with the inner family."""

    inner: CountFamily

    def with_totals(self, totals: Array | None) -> Family:
        return type(self)(self.inner.with_totals(totals), self._targets)

    def row_totals(self, eta: Predictors) -> Array:
        return self.inner.row_totals(eta)

    def _inner_on(self, rows: slice) -> Family:
        totals = self.inner.totals
        return self.inner.with_totals(None if totals is None else totals[rows])

    def quantile(self, eta: Predictors, q: Level, count: int) -> Array:
        """A search only comes near a jump, so its result is rounded to a count."""
        totals = self.row_totals(eta)
        return (super().quantile(eta, q, count) * totals).round() / totals
