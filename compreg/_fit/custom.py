"""The likelihood of a subclass that overrides `loglike` or its derivatives."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np

from compreg._checks.messages import NotAvailableError
from compreg._families.terms import Want
from compreg._fit.layout import Layout
from compreg._fit.likelihood import Estimate, Likelihood, UnitScores
from compreg._fit.runaway import NoMaximumError
from compreg._numerics import Array
from compreg._numerics.newton import TOLERANCE, maximize

# Differences leave a gradient this far from exact, in squared standard errors.
_LEAST_TOLERANCE = 1e-11


@dataclass(frozen=True)
class CustomLikelihood(Likelihood):
    """Calls a `model`'s own methods, in place of the family's likelihood `base`."""

    model: Any = field(kw_only=True)
    base: Likelihood = field(kw_only=True)
    layout: Layout = field(kw_only=True)

    @classmethod
    def of(cls, model: Any, layout: Layout, base: Likelihood) -> "CustomLikelihood":
        pieces = base.family, base.data, base.system, base.weights
        return cls(*pieces, model=model, base=base, layout=layout)

    @property
    def units_are_rows(self) -> bool:  # type: ignore[override]
        return self.base.units_are_rows

    @property
    def n_units(self) -> int:
        return self.base.n_units

    def per_unit(self, values: Array) -> Array:
        return self.base.per_unit(values)

    def at(self, theta: Array, want: Want) -> tuple[Array, ...]:
        params, slopes = self.layout.to_params(theta), self.layout.params_slopes(theta)
        found = [np.asarray(self.model.loglike(params), dtype=float)]
        if want >= Want.SCORE:
            found.append(np.asarray(self.model.score(params)) @ slopes)
        if want == Want.EXPECTED:
            found.append(self.base.at(theta, want)[2])
        elif want == Want.OBSERVED:
            found.append(-slopes.T @ np.asarray(self.model.hessian(params)) @ slopes)
        return tuple(found)

    def _unweighted(self, values: Any) -> Array:
        weights = self.unit_weights
        return np.asarray(values).T / (1 if weights is None else weights)

    def unit_loglikes(self, theta: Array) -> Array:
        values = self.model.loglikeobs(self.layout.to_params(theta))
        if not np.isclose(np.sum(values), self.value(theta), 1e-10, 1e-10):
            raise NotAvailableError(
                f"{type(self.model).__name__}'s loglikeobs does not add up to its "
                "loglike, so the rows' own scores are unknown. Override loglikeobs too."
            )
        return self._unweighted(values)

    def unit_scores(self, theta: Array) -> UnitScores:
        self.unit_loglikes(theta)
        by_params = np.asarray(self.model.score_obs(self.layout.to_params(theta)))
        scores = self._unweighted(by_params @ self.layout.params_slopes(theta))
        return lambda units: scores[:, units]

    def start(self) -> Array:
        # With random effects the surface is not concave, so start near its top.
        return self.base.start() if self.units_are_rows else self.base.estimate().theta

    def rough_errors(self, theta: Array) -> Array:
        return self.base.rough_errors(theta)

    def estimate(
        self,
        start: Array | None = None,
        maxiter: int = 100,
        tolerance: float = TOLERANCE,
    ) -> Estimate:
        def objective(theta: Array, _: Array, exact: bool) -> tuple[Array, ...]:
            want = Want.OBSERVED if exact else Want.EXPECTED
            return tuple(part[None] for part in self.at(theta[0], want))

        def step_ratio(steps: Array) -> Array:
            return self.system.step_ratio(steps[:, : self.system.size])

        found = maximize(
            objective,
            (self.start() if start is None else start)[None],
            maxiter=maxiter,
            tolerance=max(tolerance, _LEAST_TOLERANCE),
            step_ratio=step_ratio,
        )
        if not np.isfinite(found.value[0]):
            raise NoMaximumError(None)
        return replace(self.concluded(found), llf=self.value(found.point[0]))

    def _refuse(self, *arguments: Any) -> NoReturn:
        raise NotAvailableError(
            f"{type(self.model).__name__} has a likelihood of its own, which cannot be "
            "evaluated on other rows or terms. Build that model, and fit it yourself."
        )

    take = repeated = simulate = _refuse  # type: ignore[assignment]
    pooled = property(_refuse)


def central_differences(
    function: Callable[[Array], Any], params: Array, directions: Array
) -> Array:
    """A function's derivatives in `params`, on a last axis, to the fourth order.

    They are taken along the columns of `directions`, each a small step.
    """

    def along(step: Array) -> Array:
        near, far = (
            np.subtract(function(params + h), function(params - h))
            for h in (step, 2 * step)
        )
        return (8 * near - far) / 12

    slopes = np.array([along(step) for step in directions.T])
    solved = np.linalg.solve(directions.T, slopes.reshape(len(params), -1))
    return solved.T.reshape(*slopes.shape[1:], -1)
