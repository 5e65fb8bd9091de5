"""A log-ratio model's problem, whose covariance is estimated outside the parameters."""

from functools import cached_property

from compreg._families.base import Family
from compreg._families.logistic_normal import LogisticNormal
from compreg._likelihood.least_squares import LeastSquares
from compreg._likelihood.likelihood import Likelihood
from compreg._problem.identification import explained
from compreg._problem.problem import Problem


class LogRatioProblem(Problem):
    family: LogisticNormal

    @property
    def fitted_family(self) -> Family:
        return self.likelihood.family

    @property
    def n_estimated(self) -> int:
        d = self.spec.n_parts - 1
        return len(self.names) + d * (d + 1) // 2

    @property
    def df_resid(self) -> float:
        return self.spec.nobs - len(self.spec.designs["mean"].columns)

    @cached_property
    def likelihood(self) -> Likelihood:
        """The likelihood with the covariance at its estimate."""
        unsolved = LeastSquares(self.family, self.data, self.system, self.rows.weights)
        with explained(self):
            return unsolved.solved()
