"""Whether two models were fitted to the same data."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from compreg._checks.messages import listing
from compreg._fit.integrated import IntegratedLikelihood
from compreg._fit.record import Fit
from compreg._fit.regression import Regression
from compreg._numerics import Array
from compreg._numerics.progress import progress


def part_order(first: Regression, second: Regression) -> Array:
    """Where the first's parts stand in the second: by name, if the names agree."""
    ours, theirs = first.spec.parts, second.spec.parts
    if len(ours) > 1 and set(ours) == set(theirs):
        return np.array([theirs.index(part) for part in ours])
    return np.arange(second.spec.n_parts)


def check_same_data(
    first: Regression, second: Regression, one: str, other: str
) -> None:
    """Refuse models, named `one` and `other`, if rows, weights or responses differ."""
    a, b = first.rows, second.rows
    both_labelled = first.spec.labelled and second.spec.labelled
    if len(a.index) != len(b.index) or (both_labelled and not a.index.equals(b.index)):
        raise ValueError(
            f"The models were fitted to different rows: {len(a.index):,} for {one} and "
            f"{len(b.index):,} for {other}. Missing values may have dropped some; fit "
            "both to the same complete rows, in the same order."
        )
    weights = [np.ones(1) if w is None else w for w in (a.weights, b.weights)]
    if not np.allclose(weights[0], weights[1], 1e-12, 0):
        raise ValueError(f"The weights differ between {one} and {other}; use the same.")
    ours, theirs = a.shares(), b.shares()[part_order(first, second)]
    if first.family.takes_counts and second.family.takes_counts:
        ours, theirs = a.response, b.response[part_order(first, second)]
    if ours.shape != theirs.shape or not np.allclose(ours, theirs, 1e-9, 1e-15):
        raise ValueError(
            f"The models have different responses: {listing(first.spec.parts)} for "
            f"{one} and {listing(second.spec.parts)} for {other} do not hold the same "
            "shares. Squeezed or replaced zeros make other data, whose likelihood "
            "cannot be compared with that of the original."
        )


@progress("Refitting")
def comparable_llfs(fits: Sequence[Fit]) -> list[float]:
    """The log-likelihoods; all by Laplace's approximation, if any fit has only that.

    Its error can far exceed what a term adds, but is much the same in each.
    """
    grouped = [fit.regression for fit in fits if fit.regression.random]
    needed = any(r.points == 1 and not r.family.has_normal_errors for r in grouped)

    def llf(fit: Fit) -> float:
        if not (needed and fit.regression.random and fit.regression.points != 1):
            return fit.estimate.llf
        likelihood = cast(IntegratedLikelihood, fit.regression.own_likelihood)
        laplace = replace(likelihood, penalty=fit.regression.penalty, points=1)
        return laplace.estimate(fit.theta).llf

    return list(map(llf, fits))
