"""Put a family and its data together, once they are known to allow a fit."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from compreg._checks.messages import check_option, count, listing
from compreg._data.sample import Sample, Specification, without_columns
from compreg._families.base import Family
from compreg._fit.absorbed import AbsorbedLikelihood
from compreg._fit.bases import RedundantColumnsError
from compreg._fit.identification import checked_bases
from compreg._fit.regression import Regression
from compreg._numerics.basis import DependentColumnError, orthonormalizer

# Beside the largest absorbed factor: the others' effects, and their pairs with its.
MOST_CROSSED, MOST_PAIRS = 5_000, 200_000_000


def build_regression(
    name: str,
    spec: Specification,
    sample: Sample,
    options: dict[str, Any],
    family: Family,
    collinear: str,
) -> Regression:
    """With `collinear` as "drop", a column that repeats earlier ones is left out."""
    check_option("collinear", collinear, ("raise", "drop"))
    _check_terms(spec, family)
    while True:
        try:
            bases = checked_bases(spec, sample, family)
            found = Regression(name, spec, sample, options, family, bases)
            return _with_absorbed(found) if spec.absorbed else found
        except RedundantColumnsError as error:
            if collinear == "raise" or not error.columns:
                raise ValueError(str(error)) from None
            spec, sample = without_columns(spec, sample, error.section, error.columns)


def _check_terms(spec: Specification, family: Family) -> None:
    if spec.has_smooths and not family.has_likelihood:
        raise ValueError(
            "A smooth's smoothness is chosen by a likelihood, and a fractional model "
            "has none. Write a spline of fixed size, as in cr(x, df=4, "
            "constraints='center')."
        )
    if any(spec.designs[term.key].smooths for term in spec.random):
        raise ValueError(
            "A smooth cannot vary at random. For one in each group, write s(x, by=g)."
        )
    for design in spec.designs.values():
        products = (members for _, members in design.products)
        if any(sum(design.factors[at].is_smooth for at, _ in m) > 1 for m in products):
            raise ValueError(
                "Two smooths cannot be multiplied. Add them, or write s(x):z."
            )
    if spec.absorbed and spec.random:
        raise ValueError(
            "absorb= cannot be combined with a random term. Write "
            f"{listing(spec.absorbed)} in the formula, as a random term or as C(...); "
            "or absorb both, and cluster the errors."
        )


def _with_absorbed(regression: Regression) -> Regression:
    """Count the levels, and name any column that they absorb."""
    likelihood = cast(AbsorbedLikelihood, regression.unsolved_likelihood)
    names, chain = likelihood.order
    sizes = {b.grouping: (int(b.codes.max()) + 1) * b.q for b in regression.absorbed}
    crossed = sum(sizes[name] for name in names[chain:])
    if crossed > MOST_CROSSED or crossed * sizes[names[0]] > MOST_PAIRS:
        raise ValueError(
            f"Beside {names[0]} ({sizes[names[0]]:,} effects), "
            f"{listing(names[chain:])} would have {crossed:,}. The limits are "
            f"{MOST_CROSSED:,}, and {MOST_PAIRS:,} for the product. Absorb a coarser "
            "factor."
        )
    (within, _, rank), design = likelihood.within, regression.spec.designs["mean"]
    free = np.delete(np.arange(len(design.columns)), design.penalized)
    left = np.sqrt(np.einsum("np,np->p", within, within) / len(within))
    whole = regression.rows.matrices["mean"].std(axis=0)
    gone = free[left[free] < 1e-8 * whole[free]].tolist()
    try:
        gone or orthonormalizer(within[:, free] if design.penalized else within)
    except DependentColumnError as error:
        gone = [int(free[error.column])]
    if gone:
        can_drop = not design.in_smooth(gone)
        raise RedundantColumnsError(
            f"The effects of {listing(names)} absorb "
            f"{listing(design.columns[j] for j in gone)}: it does not vary within "
            "their levels, or only as other terms do. Take it out"
            + (", or pass collinear='drop'." if can_drop else "."),
            "mean",
            gone if can_drop else [],
        )
    found = replace(regression, options=regression.options | {"absorbed_levels": rank})
    spare = found.spec.nobs - found.n_columns
    if spare <= 0 or spare < found.family.n_errors_outside:
        raise ValueError(
            f"With {count(rank, 'absorbed level')}, the model has more parameters than "
            f"its {count(found.spec.n_rows, 'row')} can give. Absorb fewer factors."
        )
    # The sums by level are the same, and costly.
    vars(found)["unsolved_likelihood"] = likelihood
    return found
