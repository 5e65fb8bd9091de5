"""Find a regression's maximum: by its own search, or by a method of statsmodels'."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from statsmodels.base.model import LikelihoodModel

from compreg._checks.messages import check_option, listing
from compreg._families.terms import Want
from compreg._fit.likelihood import Estimate, Likelihood
from compreg._fit.regression import Regression
from compreg._fit.runaway import NoMaximumError
from compreg._fit.smoothing import choose_smoothness
from compreg._numerics import Array
from compreg._numerics.newton import TOLERANCE, invert_definite

# Each method's options, with defaults that suit steps measured in standard errors.
OPTIONS: dict[str, dict[str, Any]] = {
    "newton": {"tol": None},
    "bfgs": {"gtol": 1e-7, "norm": None, "epsilon": None},
    "lbfgs": {"pgtol": 1e-7, "factr": 10.0, "m": None, "maxfun": None},
    "nm": {"xtol": 1e-6, "ftol": 1e-11, "maxfun": None},
    "powell": {"xtol": 1e-7, "ftol": 1e-14, "maxfun": None, "start_direc": None},
    "cg": {"gtol": 1e-7, "norm": None, "epsilon": None},
    "ncg": {"avextol": 1e-8, "epsilon": None},
    "basinhopping": dict.fromkeys(
        ("niter", "niter_success", "T", "stepsize", "interval", "minimizer", "seed")
    ),
    "minimize": dict.fromkeys(("min_method", "tol", "gtol")),
}
_FIRST_STEPS = 30
# Steps in squared standard errors: not worth a finer rule, and as good as converged.
_NEGLIGIBLE_MOVE, _CONVERGED_BELOW = 0.1, 1e-4


def checked_options(
    method: str, given: dict[str, Any], callback: Any
) -> dict[str, Any]:
    """A method's options; `tol` and `gtol` stand for its first tolerance."""
    check_option("method", method, OPTIONS)
    known, options = OPTIONS[method], dict(given)
    for key in {"tol", "gtol"} & given.keys() - known.keys():
        tolerance = options.pop(key)
        options |= {name: tolerance for name in list(known)[:1] if name.endswith("tol")}
    if unknown := options.keys() - known.keys():
        raise TypeError(
            f"fit() got an unexpected keyword argument {min(unknown)!r}. The options "
            f"of method={method!r} are {listing(known)}."
        )
    if callback and method == "newton":
        raise TypeError("callback= is for statsmodels' methods, such as 'bfgs'.")
    return options


def _maximize_own(
    regression: Regression, start: Array | None, maxiter: int, tol: float | None
) -> tuple[Regression, Estimate]:
    """The maximum, with any smoothness chosen and any quadrature refined."""
    tolerance = tol**2 if tol else TOLERANCE
    if not regression.smooths:
        return _refined(regression, start, maxiter, tolerance)
    while True:
        smoothness, estimate = choose_smoothness(
            regression.own_likelihood, regression.smooths, start, maxiter, tolerance
        )
        options = regression.options | {"smoothness": smoothness.tolist()}
        regression = replace(regression, options=options)
        if not regression.family.refinements():
            return regression, estimate
        points = regression.family.points
        regression, estimate = _refined(regression, estimate.theta, maxiter, tolerance)
        if regression.family.points == points or start is not None:
            return regression, estimate
        start = estimate.theta


def _refined(
    regression: Regression, start: Array | None, maxiter: int, tolerance: float
) -> tuple[Regression, Estimate]:
    """The maximum, with the family's quadrature refined while that moves it."""
    finer = regression.family.refinements()
    if not finer:
        return regression, regression.likelihood.estimate(start, maxiter, tolerance)
    estimate = None
    with contextlib.suppress(NoMaximumError):
        first_steps = maxiter if regression.random else min(maxiter, _FIRST_STEPS)
        estimate = regression.likelihood.estimate(start, first_steps, tolerance)
    if estimate is None or not estimate.converged:
        # Too coarse a rule can itself lead the search astray.
        regression = regression.with_family(finer.pop(0))
        estimate = regression.likelihood.estimate(start, maxiter, tolerance)
    for family in finer:
        refined = regression.with_family(family)
        if not estimate.converged or regression.override:
            break
        if _distance(refined.likelihood, estimate) < _NEGLIGIBLE_MOVE:
            break
        regression = refined
        estimate = refined.likelihood.estimate(estimate.theta, maxiter, tolerance)
    return regression, estimate


def _distance(likelihood: Likelihood, estimate: Estimate) -> float:
    """The squared length, in standard errors, of Newton's step from an estimate."""
    score = likelihood.at(estimate.theta, Want.SCORE)[1]
    inverse = invert_definite(estimate.information)
    return np.inf if inverse is None else float(score @ inverse @ score)


def estimate_at(likelihood: Likelihood, theta: Array, iterations: int) -> Estimate:
    """The estimate where another optimiser stopped; converged, if that is a maximum."""
    value, _, information = likelihood.at(theta, Want.OBSERVED)
    family = likelihood.family
    found = Estimate(theta, float(value), information, False, iterations, family)
    # A gradient that has vanished may only mean that an estimate is running away.
    likelihood.estimate(theta)
    converged = _distance(likelihood, found) < _CONVERGED_BELOW
    return likelihood.unpenalized(replace(found, converged=converged))


class _Whitened(LikelihoodModel):
    """A likelihood in coordinates x, with θ = start + root x, of unit curvature."""

    def __init__(self, likelihood: Likelihood, start: Array) -> None:
        self.likelihood, self.start = likelihood, start
        # statsmodels divides its objective by the length of this.
        self.endog = np.zeros(1)
        self._first, _, information = likelihood.at(start, Want.EXPECTED)
        if not np.isfinite(self._first):
            raise NoMaximumError(None)
        sizes, axes = np.linalg.eigh(information)
        self.root = axes / np.sqrt(np.maximum(abs(sizes), 1))

    def theta(self, x: Array) -> Array:
        return self.start + self.root @ x

    def loglike(self, x: Array) -> float:
        value = self.likelihood.value(self.theta(x)) - self._first
        return float(value) if np.isfinite(value) else -1e10

    def score(self, x: Array) -> Array:
        gradient = self.likelihood.at(self.theta(x), Want.SCORE)[1] @ self.root
        return np.nan_to_num(gradient, posinf=0, neginf=0)

    def hessian(self, x: Array) -> Array:
        information = self.likelihood.at(self.theta(x), Want.OBSERVED)[2]
        return -self.root.T @ information @ self.root


def maximize(
    method: str,
    regression: Regression,
    start: Array | None,
    maxiter: int,
    options: dict[str, Any],
    callback: Callable[[Array], Any] | None,
) -> tuple[Regression, Estimate]:
    """Run our own search, or one of statsmodels'. `callback` gets the parameters."""
    if method == "newton":
        return _maximize_own(regression, start, maxiter, options.get("tol"))
    if regression.family.refinements() or regression.smooths:
        regression = _maximize_own(regression, start, 100, None)[0]
    likelihood = regression.likelihood
    whitened = _Whitened(likelihood, likelihood.start() if start is None else start)
    steps = 0

    def count_step(x: Array, *_: Any) -> None:
        nonlocal steps
        steps += 1
        if callback:
            callback(regression.layout.to_params(whitened.theta(x)))

    given = {k: v for k, v in (OPTIONS[method] | options).items() if v is not None}
    found = whitened.fit(
        0 * whitened.start,
        method,
        maxiter,
        disp=False,
        callback=count_step,
        skip_hessian=True,
        warn_convergence=False,
        **given,
    )
    return regression, estimate_at(likelihood, whitened.theta(found.params), steps)
