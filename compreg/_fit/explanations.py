"""Say, in the data's own names, why a search found no maximum."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from compreg._checks.messages import listing
from compreg._fit.identification import concerning
from compreg._fit.least_squares import SingularCovarianceError
from compreg._fit.regression import Regression
from compreg._fit.runaway import LinkBoundError, NoMaximumError


@contextmanager
def explained(regression: Regression, own_start: bool = False) -> Iterator[None]:
    """Turn the likelihood's complaints into messages that use the data's names."""
    try:
        yield
    except NoMaximumError as error:
        raise ValueError(_no_maximum(regression, error, own_start)) from None
    except LinkBoundError as error:
        where = concerning(regression.spec, regression.rows, error.rows)
        raise ValueError(
            f"Under the log link the mean reaches 1, and can go no further.{where} "
            "Use a link that stays below 1, such as the logit."
        ) from None
    except SingularCovarianceError as error:
        big = np.flatnonzero(abs(error.weights) > 1e-4)[: len(regression.spec.parts)]
        raise ValueError(
            "The terms give a perfect fit to a log-ratio of "
            f"{listing(regression.spec.parts[j] for j in big)}, so its variance is 0. "
            "Merge parts that are proportional, or drop the term that was computed "
            "from the response."
        ) from None


def _no_maximum(regression: Regression, error: NoMaximumError, own_start: bool) -> str:
    if own_start and (error.direction is None or error.exact):
        return "No finite maximum is reached from start_params. Leave them out."
    if error.direction is None:
        return (
            "No starting point gives every row a possible mean and precision. Use the "
            "default links, give the design an intercept, or pass start_params."
        )
    spec, sample, layout = regression.spec, regression.rows, regression.layout
    direction = np.pad(error.direction, (0, len(layout.names) - len(error.direction)))
    sizes = np.linalg.norm(layout.from_coefficients, axis=0)
    moves = abs(layout.to_coefficients @ direction) * sizes
    moving = moves > 0.01 * moves.max()
    names = listing(np.array(layout.names)[moving])
    for e, slot in enumerate(regression.family.slots):
        if slot.runaway and moving.sum() == moving[layout.positions(e)].sum():
            return f"The estimate of {names} runs off to infinity: {slot.runaway}"
    groups = " and the groups" * bool(spec.random)
    if error.exact and error.rows is not None and (error.rows.all() or groups):
        return (
            f"The terms{groups} give a perfect fit to {listing(spec.parts)}, so "
            f"{names} runs off to infinity. Look for a term that was computed from the "
            "response, or use fewer."
        )
    where = "" if error.rows is None else concerning(spec, sample, error.rows)
    if error.exact:
        cause = "Some rows have a perfect fit and a precision of their own"
    elif spec.parts_with_zeros:
        cause = (
            "This is separation: some level or range has only exact zeros or ones, or "
            "none of them"
        )
    else:
        cause = "The data hold no information that would stop it"
    has_cure = regression.family.adjusts_bias_of == "mean"
    if has_cure and regression.can_reduce_bias and moving[layout.positions(0)].any():
        cause = "This is separation: in some level or range, a part is never seen"
        where += " fit(bias='reduced') gives finite estimates and valid tests."
    return (
        f"The estimate of {names} runs off to infinity. {cause}.{where} "
        "Merge levels, or take the term out of that section of the formula."
    )
