"""Find out whether a term's value in one row depends on the other rows."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from compreg._data.formulas.expressions import Variables
from compreg._numerics import Array

# Beside so many copies of another row, a row lies 45 standard deviations from the mean
# and beyond the 99.9th percentile, so that even a rare threshold is crossed.
_CROWD = 2_000
_MOST_ROWS = 2_000

# Variables and an index in; columns × rows of numbers, or each row's level code, out.
Evaluate = Callable[[Variables, pd.Index], Array]


def is_rowwise(
    evaluate: Evaluate, variables: Variables, index: pd.Index, values: Array
) -> bool:
    """Whether rows keep their fitted `values`, whichever other rows are with them."""
    for rows in _trial_rows(variables, values):
        # Code may read the index, or may be unable to bear repeats in it.
        labels = index[rows], pd.RangeIndex(len(rows))
        if not any(_agree(evaluate, variables, rows, at, values) for at in labels):
            return False
    return True


def extremes(variables: Variables) -> dict[str, pd.Series]:
    """Two made-up rows, with each variable's least and greatest value."""
    ends = {}
    for name, column in variables.items():
        codes = pd.factorize(column, sort=column.dtype.kind != "O")[0]
        ends[name] = pd.Series(column.array[[np.argmax(codes == 0), codes.argmax()]])
    return ends


def stay_apart(
    evaluate: Evaluate, variables: Variables, values: Array, ends: Variables
) -> bool:
    """Whether new rows and the fit's `extremes` keep their values side by side.

    New rows may hold what the fitted ones never did, such as a 0 or a missing value.
    """
    try:
        expected = np.concatenate([evaluate(ends, pd.RangeIndex(2)), values], -1)
    except ValueError:
        return True
    both = {n: pd.concat([ends[n], v], ignore_index=True) for n, v in variables.items()}
    gaps = np.flatnonzero(np.any([v.isna() for v in both.values()], axis=0))
    return all(
        _agree(evaluate, both, rows, pd.RangeIndex(len(rows)), expected)
        for rows in (np.arange(expected.shape[-1]), gaps)
        if len(rows)
    )


def depends_on_order(
    evaluate: Evaluate, variables: Variables, index: pd.Index, values: Array
) -> bool:
    """Whether the values change when the rows are reversed, as a lag's do."""
    rows = np.arange(len(index))[::-1]
    return not _agree(evaluate, variables, rows, index[rows], values)


def _trial_rows(variables: Variables, values: Array) -> Iterator[Array]:
    """Sets of rows to try: extreme ones alone and in a crowd; halves of the range."""
    n = values.shape[-1]
    some = np.linspace(0, n - 1, min(n, _MOST_ROWS)).astype(int)
    yield some[::-1]
    numbers = [
        pd.factorize(v)[0] if v.dtype.kind == "O" else v.to_numpy()
        for v in variables.values()
    ]
    tried = set()
    for ranked in (*numbers, np.atleast_2d(values)[0]):
        low, high = int(np.argmin(ranked)), int(np.argmax(ranked))
        if (low, high) in tried:
            continue
        tried.add((low, high))
        order = some[np.argsort(ranked[some], kind="stable")]
        yield from np.array([[low], [high], [order[len(order) // 2]]])
        yield from (half for half in np.array_split(order, 2) if len(half))
        yield np.r_[np.full(_CROWD, low), high]
        yield np.r_[np.full(_CROWD, high), low]


def _agree(
    evaluate: Evaluate, variables: Variables, rows: Array, at: pd.Index, values: Array
) -> bool:
    """Whether some `rows`, evaluated alone with the index `at`, keep their values."""
    chosen = {name: pd.Series(v.array[rows], at) for name, v in variables.items()}
    try:
        found = evaluate(chosen, at)
    except ValueError:
        return False
    expected = values[..., rows]
    slack = 1e-12 * abs(expected).max()
    return found.shape == expected.shape and np.allclose(found, expected, 1e-9, slack)
