"""Refuse bad rows that dividing each row by its sum would hide."""

import numpy as np

from compreg._checks.messages import count, listing, show
from compreg._checks.numbers import Table
from compreg._checks.parts import row_sums
from compreg._numerics import Array

_IF_MEANT = (
    "If the rows are right, divide each by its sum with compreg.simplex.closure."
)
# Fewer rows than this may add up to the next one by chance.
_LEAST_SUMMED = 6


def check_sums(table: Table, sums: Array) -> None:
    """Refuse a row of totals, and a few rows far from the sum that the rest share."""
    if sums.max() > 1.1 * sums.min():
        refuse_totals(table)
        _refuse_stray_sums(table, sums)


def refuse_totals(table: Table, among: Array | None = None) -> None:
    """Refuse a row that is the sum of others.

    With `among`, only the rows at those positions are refused, and the table may have
    missing values.
    """
    values, n_missing = table.values, 0
    if len(values) <= 3:
        return
    if among is not None:
        values, n_missing = np.nan_to_num(values), np.isnan(values).sum(axis=0)
    rows = _total_rows(values) or _printed_totals(values, n_missing)
    if rows := [row for row in rows if among is None or row in among]:
        raise ValueError(
            f"At index {listing(map(show, table.index[rows]))}, each of "
            f"{listing(table.columns)} is the sum of other rows. That is a row of "
            f"totals, not an observation; drop it. {_IF_MEANT}"
        )


def _adds_up(total: Array, summed: Array) -> bool:
    """Whether a row equals the sum of some others, but for a table's rounding."""
    slack = 2e-3 * abs(total) + 1e-4 * abs(total).sum()
    return bool(total.any() and (abs(summed - total) <= slack).all())


def _total_rows(values: Array) -> list[int]:
    """The position of a grand total, or else of subtotals that each end a block."""
    sums = row_sums(values)
    top = int(np.argmax(sums))
    is_half = abs(2 * sums[top] - sums.sum()) < 0.01 * sums[top]
    if is_half and _adds_up(values[top], values.sum(axis=0) - values[top]):
        return [top]
    found, start = list[int](), 0
    while len(found) < 20:
        gaps = abs(2 * sums[start:] - np.cumsum(sums[start:]))
        near = start + 2 + np.flatnonzero(gaps[2:] < 0.01 * sums[start + 2 :])
        totals = (r for r in near if _adds_up(values[r], values[start:r].sum(axis=0)))
        if (row := next(totals, None)) is None:
            break
        found.append(int(row))
        start = found[-1] + 1
    return found if start - len(found) >= _LEAST_SUMMED else []


def _printed_totals(values: Array, n_missing: Array | int) -> list[int]:
    """The positions of totals at the foot or head of a rounded or incomplete table.

    A few rows there may be subtotals, which add up to the rest, or to twice the rest
    with their grand total. `n_missing` counts each column's missing values.
    """
    n, whole, some = len(values), values.sum(axis=0), values[:200]
    steps = (10.0**-d for d in range(5))
    unit = next((u for u in steps if np.allclose(some / u, np.round(some / u), 0)), 0)
    typical = np.median(row_sums(some))
    foot, head = np.arange(n - 1, n - 1 - min(20, n // 3), -1), [0]
    for order in (foot, head):
        ends = values[order]
        for size, total in enumerate(np.cumsum(ends, axis=0), start=1):
            if ends[size - 1].sum() < 3 * typical or n - size < _LEAST_SUMMED:
                break
            rest = whole - total
            slack = 1e-6 * rest + unit * np.sqrt(n)
            hidden = n_missing * rest * 10 / n
            is_telling = slack.sum() < 0.02 * rest.sum() and not np.all(n_missing)
            for times in (1, 2)[:size]:
                excess = total / times - rest
                if is_telling and ((excess > -slack) & (excess < slack + hidden)).all():
                    return sorted(map(int, order[:size]))
    return []


def _refuse_stray_sums(table: Table, sums: Array) -> None:
    """Where most rows have the same sum, refuse a few that are far from it."""
    n, some = len(sums), sums[:: max(1, len(sums) // 1000)]
    usual = np.partition(some, len(some) // 2)[len(some) // 2]
    if n < 6 or np.mean(abs(some / usual - 1) <= 0.03) < 0.5:
        return
    off = abs(sums / usual - 1)
    near = off <= 0.03
    far = np.flatnonzero(off > max(0.25, 10 * np.quantile(off[near], 0.9)))
    if not far.size:
        return
    # More rows may be far if they all hold one code, such as 999.
    largest = table.values[far].max(axis=1)
    coded = largest.min() > 1.1 * usual and len(np.unique(largest)) <= 2
    if n - near.sum() > (0.45 * n if coded else max(1 + (n >= 10), n // 10)):
        return
    # Counts of one or two a row share their sum by chance.
    if usual < 10 and sums.max() < 50 * usual and not (table.values % 1).any():
        return
    values = table.values[far[0]]
    j = abs(values - np.median(table.values[near], axis=0)).argmax()
    raise ValueError(
        f"The parts add up to about {usual:.4g} in {near.sum():,} of {n:,} rows, but "
        f"are far from it in {count(len(far), 'row')} (index "
        f"{listing(map(show, table.index[far]))}): the first sums to "
        f"{sums[far[0]]:.6g}, with {table.columns[j]} = "
        f"{values[j]:.6g}. Correct them, or set codes for missing values to NaN. "
        f"{_IF_MEANT}"
    )
