"""The logistic-normal likelihood, whose maximum has a closed form."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from compreg._fit.likelihood import Estimate
from compreg._fit.rows import RowLikelihood
from compreg._fit.runaway import NoEstimateError, NoMaximumError
from compreg._numerics import Array
from compreg._numerics.blocks import thread_sum
from compreg._numerics.newton import TOLERANCE


class SingularCovarianceError(NoEstimateError):
    """The log-contrast with these `weights` on the parts is fitted exactly."""

    def __init__(self, weights: Array) -> None:
        super().__init__(weights)
        self.weights = weights


@dataclass(frozen=True)
class LeastSquares(RowLikelihood):
    """`estimate` solves for the covariance too, and returns it in its family."""

    family: Any

    def solved(self) -> Self:
        solved = replace(self, family=self._solution.family)
        vars(solved)["_solution"] = self._solution
        return solved

    def start(self) -> Array:
        return self._solution.theta

    def estimate(
        self,
        start: Array | None = None,
        maxiter: int = 100,
        tolerance: float = TOLERANCE,
    ) -> Estimate:
        return self._solution

    @cached_property
    def _solution(self) -> Estimate:
        link, equation = self.family.link, self.system.equations[0]
        total = self.system.n_rows if self.weights is None else self.weights.sum()

        def weighted(values: Array, rows: slice) -> Array:
            return values if self.weights is None else values * self.weights[rows]

        def design(rows: slice) -> Array:
            shape = len(equation.basis), rows.stop - rows.start
            return np.ascontiguousarray(np.broadcast_to(equation.columns(rows), shape))

        def ratios(rows: slice) -> Array:
            found = link.predictors(self.data[:, rows])
            offset = equation.offset
            return found if offset is None else found - offset[:, 0, rows]

        def moments(rows: slice) -> tuple[Array, ...]:
            x, logs = design(rows), self.data[:, rows]
            wx = weighted(x, rows)
            return wx @ x.T, wx @ ratios(rows).T, weighted(logs, rows).sum()

        gram, cross, log_sum = thread_sum(moments, self.blocks)
        sizes, axes = np.linalg.eigh(gram)
        if sizes[0] < 1e-13 * sizes[-1]:
            raise NoMaximumError(np.tile(axes[:, 0], equation.width))
        coefficients = np.linalg.solve(gram, cross).T

        def scatter(rows: slice) -> tuple[Array]:
            errors = ratios(rows) - coefficients @ design(rows)
            return (weighted(errors, rows) @ errors.T,)

        cov = thread_sum(scatter, self.blocks)[0] / total
        sizes, axes = np.linalg.eigh(cov)
        if sizes[0] < max(1e-14 * sizes[-1], 1e-24):
            raise SingularCovarianceError(link.contrasts @ axes[:, 0])
        family = self.family.with_root(np.linalg.cholesky(cov))
        llf = total * (family.log_normalizer() - len(cov) / 2) - log_sum
        information = np.kron(np.linalg.inv(cov), gram)
        return Estimate(coefficients.ravel(), float(llf), information, True, 0, family)
