"""An ilr basis from a sequential binary partition of the parts."""

from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import count, listing, show
from compreg._checks.parts import ilr_names, read_parts
from compreg._numerics import Array


def balance_basis(signs: Any) -> pd.DataFrame:
    """The ilr basis whose coordinates are the balances of a partition.

    A balance of r parts against s is √(rs / (r + s)) times the log of the ratio of
    their geometric means.

    Parameters
    ----------
    signs : DataFrame or array_like
        D - 1 balances × D parts: +1 for a part in the numerator, -1 for one in the
        denominator, and 0 for the rest. One row splits all the parts in two, and each
        other splits one side of another row. The rows may come in any order.

    Returns
    -------
    DataFrame
        Parts × balances, for the ``basis`` of `ilr` and `ilr_inv`. Balances without
        names are ``ilr1``, ``ilr2``, ...; parts without names are matched by position.

    Examples
    --------
    >>> signs = pd.DataFrame(
    ...     [[1, -1, -1], [0, 1, -1]], ["coarse", "fine"], ["sand", "silt", "clay"]
    ... )
    >>> balance_basis(signs).round(3)
          coarse   fine
    sand   0.816  0.000
    silt  -0.408  0.707
    clay  -0.408 -0.707
    """
    table = read_parts(signs, "signs")
    values, n_parts = table.values, len(table.columns)
    table.refuse(
        ~np.isin(values, (-1, 0, 1)),
        "other than +1, -1 and 0",
        "give 0 to a part that a balance leaves out.",
    )
    if not 0 < len(values) == n_parts - 1:
        turn = " Transpose it." if len(values) == n_parts + 1 else ""
        raise ValueError(
            "signs needs a column for each of D parts and a row for each of D - 1 "
            f"balances, and has {count(n_parts, 'column')} and "
            f"{count(len(values), 'row')}.{turn}"
        )
    if table.index.has_duplicates:
        twice = show(table.index[table.index.duplicated()][0])
        raise ValueError(f"signs has several rows named {twice}; rename them.")
    _check_partition(values, table.index, np.array(table.columns, dtype=object))
    r, s = ((values == sign).sum(axis=1, keepdims=True) for sign in (1, -1))
    basis = values * np.sqrt(r * s / (r + s)) / np.where(values > 0, r, s)
    numbered = table.index.equals(pd.RangeIndex(len(values)))
    named = table.labelled and table.columns != list(range(n_parts))
    return pd.DataFrame(
        basis.T,
        table.columns if named else None,
        ilr_names(n_parts) if numbered else table.index,
    )


def _check_partition(signs: Array, balances: pd.Index, parts: Array) -> None:
    """Refuse signs unless each row, widest first, splits a group that is yet whole."""
    unsplit = [list(range(len(parts)))]
    for row in np.argsort(-np.abs(signs).sum(axis=1), kind="stable"):
        sides = [np.flatnonzero(signs[row] == sign).tolist() for sign in (1, -1)]
        name, group = f"Row {show(balances[row])} of signs", sorted(sides[0] + sides[1])
        if not all(sides):
            raise ValueError(f"{name} needs at least one +1 and one -1.")
        if group not in unsplit:
            groups = " or ".join(f"({listing(parts[left])})" for left in unsplit)
            raise ValueError(
                f"{name} splits ({listing(parts[group])}), so it is not a step of a "
                f"sequential binary partition. Make it split {groups}, with 0 for the "
                "other parts."
            )
        unsplit.remove(group)
        unsplit += [side for side in sides if len(side) > 1]
