"""How the designs change when one variable does."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from compreg._data.columns import tidy
from compreg._data.design import Design
from compreg._data.formulas.expressions import Variables
from compreg._data.formulas.factors import Factor
from compreg._numerics import Array

# A number that enters as so few steps is reported as a factor is.
_MOST_STEPS = 12


def _entered(name: str, designs: Mapping[str, Design]) -> dict[str, Factor]:
    factors = (factor for design in designs.values() for factor in design.factors)
    return {f.text: f for f in factors if name in f.expression.variables}


def is_discrete(name: str, column: pd.Series, designs: Mapping[str, Design]) -> bool:
    """Whether a variable has levels: it is no number, or is a factor just as it is."""
    return column.dtype.kind in "bO" or any(
        factor.levels is not None and column.iloc[:1000].isin(factor.levels).all()
        for factor in _entered(name, designs).values()
    )


def steps_of(
    name: str, column: pd.Series, designs: Mapping[str, Design], dummy: bool = False
) -> list[tuple[str, Any, Any]]:
    """Each level's label, the level, and a value that gives it; the base level first.

    That is for a discrete variable, or one that enters only through its bands or a
    comparison; or with `dummy`, one that is all 0 or 1. Any other has none.
    """
    factors = list(_entered(name, designs).values())
    if is_discrete(name, column, designs) or (dummy and column.isin([0, 1]).all()):
        text, levels = name, pd.factorize(column, sort=True)[1].tolist()
        values = levels
        bare = (
            all(f.levels is None or f.is_boolean for f in factors) and len(levels) == 2
        )
    elif (
        len(factors) == 1
        and factors[0].expression.variables == [name]
        and factors[0].levels is not None
    ):
        codes = factors[0].values({name: column}, column.index)
        first = np.unique(codes, return_index=True)[1]
        text, levels = factors[0].text, factors[0].levels
        values, bare = column.iloc[first].tolist(), factors[0].is_boolean
    elif (
        len(factors) == 1 and (stairs := _stairs(factors[0], name, column)) is not None
    ):
        if len(stairs) > _MOST_STEPS:
            return []
        text, levels = factors[0].text, [f"{height:g}" for height in stairs.index]
        values, bare = stairs.tolist(), levels == ["0", "1"]
    else:
        return []
    steps = [
        (text if bare else f"{text}[T.{level}]", level, v)
        for level, v in zip(levels, values, strict=True)
    ]
    for factor in factors:
        if factor.levels == levels and True in factor.codings:
            base = np.argmin(factor.codings[True][1].any(axis=1))
            return [steps.pop(base), *steps]
    return steps


def _stairs(factor: Factor, name: str, column: pd.Series) -> pd.Series | None:
    """If a number's term is flat but for jumps: by height, a value that gives it."""
    is_plain = not factor.expression.piece.is_code or len(factor.names) != 1
    if is_plain or factor.expression.variables != [name] or column.dtype.kind in "mM":
        return None
    some = column.iloc[:: len(column) // 1000 + 1].dropna().astype(float)
    nudge, index = 1e-6 * some.std() * np.sign(some.mean() - some), some.index
    with contextlib.suppress(ValueError):
        near, far = (factor.values({name: some + k * nudge}, index)[0] for k in (1, 2))
        if (near != far).any():
            return None
    heights, first = np.unique(
        factor.values({name: column}, column.index), return_index=True
    )
    return pd.Series(column.array[first], heights)


def giving_way(
    name: str, variables: Variables, designs: Mapping[str, Design]
) -> dict[str, Array]:
    """For a part of `ilr(...)`, how far each other falls as this one rises by 1."""
    terms = (f for f in _entered(name, designs).values() if f.text.startswith("ilr("))
    others = {
        n: variables[n].to_numpy(float)
        for f in terms
        for n in f.expression.variables
        if n != name and n in variables
    }
    return {n: own / sum(others.values()) for n, own in others.items()}


def filled(value: Any, index: pd.Index) -> pd.Series:
    """A column with the same value in every row of `index`."""
    return pd.Series(
        tidy(pd.Series([value])).array.repeat(len(index)), index, copy=False
    )


def typical(
    name: str, column: pd.Series, designs: Mapping[str, Design], weights: Array | None
) -> Any:
    """A number's mean, or the commonest level."""
    if column.dtype.kind in "mM":
        return column.mean()
    if not is_discrete(name, column, designs):
        return weighted_mean(column, weights)
    codes, levels = pd.factorize(column, sort=True)
    return levels[np.argmax(np.bincount(codes + 1, weights)[1:])]


def weighted_mean(column: pd.Series, weights: Array | None) -> float:
    """The mean of the values that are there; a term may have filled in the rest."""
    present = column.notna().to_numpy()
    weights = None if weights is None else weights[present]
    return float(np.average(column[present], weights=weights))


def slopes(
    design: Design, variables: Variables, name: str, observed: pd.Series
) -> Array:
    """The derivative in a variable of the columns that it enters, as rows × columns.

    Steps stay inside the `observed` range, beyond which a spline or a log may not
    exist.
    """
    column = variables[name]
    entered = [f for f in design.factors if name in f.expression.variables]
    if not any(factor.expression.piece.is_code for factor in entered):
        # The columns are linear in the variable, so they are their own slope at 1.
        index = (
            column.index[:1]
            if len(design.variables[name]) == 1 and name in design.terms
            else column.index
        )
        return design.build({**variables, name: filled(1.0, index)}, index, name)
    x, seen = column.to_numpy(float), observed.dropna().to_numpy(float)
    if all(_stairs(factor, name, observed) is not None for factor in entered):
        return _secants(design, variables, name, np.unique(seen))
    low, high = seen.min(), seen.max()
    step = np.full(len(x), 1e-5 * (seen.std() or 1))
    if low >= 0 or high <= 0:
        step = np.where(x == 0, step, np.minimum(step, 3e-5 * abs(x)))
    step = np.maximum(step, 1e-9 * abs(x))
    inside = (x >= low) & (x <= high) & (low < high)
    middle = np.where(inside, np.clip(x, low + step, high - step), x)
    points = [
        np.where(inside, np.clip(middle + h, low, high), x + h)
        for h in (-step, 0, step)
    ]
    moved = ({**variables, name: pd.Series(v, column.index)} for v in points)
    left, centre, right = (design.build(v, column.index, name).T for v in moved)
    before = (centre - left) / (points[1] - points[0])
    after = (right - centre) / (points[2] - points[1])
    slope = before + (after - before) * (2 * x - points[0] - points[1]) / (
        points[2] - points[0]
    )
    # A row on the edge of a step, as in I(age >= 18), takes the slope beside the jump.
    for one, other in ((before, after), (after, before)):
        slope = np.where(abs(other) > 100 * abs(one), one, slope)
    # One on the middle step of a sign has a jump on both sides.
    leaps = np.minimum(abs(centre - left), abs(right - centre))
    heights = np.ptp(centre, axis=1, keepdims=True)
    slope = np.where((leaps > 0.05 * heights) & (heights > 0), 0, slope)
    # At the end of the range, a slope that still steepens has no limit, as for √x at 0.
    near, far = np.where(x < middle, before, after), np.where(x < middle, after, before)
    unbounded = (
        (x != middle) & (abs(near) > 1.1 * abs(far)) & (abs(near) < 100 * abs(far))
    )
    return np.where(np.isnan(x), 0, np.where(unbounded, np.nan, slope)).T


def _secants(design: Design, variables: Variables, name: str, seen: Array) -> Array:
    """For a staircase of many steps, the slope between neighbouring values `seen`."""
    column = variables[name]
    x = column.to_numpy(float)
    below = (np.searchsorted(seen, x) - 1).clip(0, len(seen) - 2)
    above = np.searchsorted(seen, x, "right").clip(below + 1, len(seen) - 1)
    low, high = (
        design.build(
            {**variables, name: pd.Series(seen[at], column.index)}, column.index, name
        )
        for at in (below, above)
    )
    return (high - low) / (seen[above] - seen[below])[:, None]
