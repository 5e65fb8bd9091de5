"""How the designs change when one variable does."""

import contextlib
from collections.abc import Callable, Mapping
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


def _entered(name: str, designs: Mapping[str, Design]) -> list[Factor]:
    """The distinct factors that a variable enters, in any design."""
    factors = (f for design in designs.values() for f in design.factors_with(name))
    return list({factor.text: factor for factor in factors}.values())


def is_discrete(name: str, column: pd.Series, designs: Mapping[str, Design]) -> bool:
    """Whether a variable has levels: it is no number, or is a factor just as it is."""
    return column.dtype.kind in "bO" or any(
        factor.levels is not None and column.iloc[:1000].isin(factor.levels).all()
        for factor in _entered(name, designs)
    )


def steps_of(
    name: str, column: pd.Series, designs: Mapping[str, Design], dummy: bool = False
) -> list[tuple[str, Any, Any]]:
    """Each level's label, the level, and a value that gives it; the base level first.

    That is for a discrete variable, or one that enters only through its bands or a
    comparison; or with `dummy`, one that is all 0 or 1. Any other has none.
    """
    factors = _entered(name, designs)
    if is_discrete(name, column, designs) or (dummy and column.isin([0, 1]).all()):
        text, levels = name, pd.factorize(column, sort=True)[1].tolist()
        values = levels
        is_flag = all(f.levels is None or f.is_boolean for f in factors)
        is_flag &= len(levels) == 2
    elif len(factors) != 1:
        return []
    elif (only := factors[0]).expression.variables == [name] and only.levels:
        codes = only.values({name: column}, column.index)
        first = np.unique(codes, return_index=True)[1]
        text, levels = only.text, only.levels
        values, is_flag = column.iloc[first].tolist(), only.is_boolean
    else:
        stairs = _stairs(only, name, column)
        if stairs is None or len(stairs) > _MOST_STEPS:
            return []
        text, levels = only.text, [f"{height:g}" for height in stairs.index]
        values, is_flag = stairs.tolist(), levels == ["0", "1"]
    steps = [
        (text if is_flag else f"{text}[T.{level}]", level, v)
        for level, v in zip(levels, values, strict=True)
    ]
    for factor in factors:
        if factor.levels == levels and True in factor.codings:
            base = np.argmin(factor.codings[True][1].any(axis=1))
            return [steps.pop(base), *steps]
    return steps


def _stairs(factor: Factor, name: str, column: pd.Series) -> pd.Series | None:
    """For a term that is flat but for jumps, a value of `name` for each height.

    The heights are the index. Any other term gives None.
    """
    is_plain = not factor.expression.piece.is_code or len(factor.names) != 1
    if is_plain or factor.expression.variables != [name] or column.dtype.kind in "mM":
        return None
    some = column.iloc[:: len(column) // 1000 + 1].dropna().astype(float)
    nudge, index = 1e-6 * some.std() * np.sign(some.mean() - some), some.index
    with contextlib.suppress(ValueError):
        near, far = (factor.values({name: some + k * nudge}, index)[0] for k in (1, 2))
        if (near != far).any():
            return None
    values = factor.values({name: column}, column.index)
    heights, first = np.unique(values, return_index=True)
    return pd.Series(column.array[first], heights)


def giving_way(
    name: str, variables: Variables, designs: Mapping[str, Design]
) -> dict[str, Array]:
    """For a part of `ilr(...)`, how far each other falls as this one rises by 1."""
    terms = (f for f in _entered(name, designs) if f.text.startswith("ilr("))
    others = {
        n: variables[n].to_numpy(float)
        for f in terms
        for n in f.expression.variables
        if n != name and n in variables
    }
    return {n: own / sum(others.values()) for n, own in others.items()}


def filled(value: Any, index: pd.Index) -> pd.Series:
    """A column with the same value in every row of `index`."""
    one = tidy(pd.Series([value]))
    return pd.Series(one.array.repeat(len(index)), index, copy=False)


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
    entered = design.factors_with(name)
    if not any(factor.expression.piece.is_code for factor in entered):
        # The columns are linear in the variable, so they are their own slope at 1.
        is_main_effect = len(design.variables[name]) == 1 and name in design.terms
        index = column.index[:1] if is_main_effect else column.index
        return design.build({**variables, name: filled(1.0, index)}, index, name)

    def columns_at(values: Array) -> Array:
        moved = {**variables, name: pd.Series(values, column.index)}
        return design.build(moved, column.index, name).T

    x, seen = column.to_numpy(float), observed.dropna().to_numpy(float)
    if all(_stairs(factor, name, observed) is not None for factor in entered):
        return _secants(columns_at, x, np.unique(seen)).T
    return _differences(columns_at, x, seen).T


def _differences(columns_at: Callable[[Array], Array], x: Array, seen: Array) -> Array:
    """Three-point differences at `x`, as columns × rows, within the range `seen`."""
    low, high = seen.min(), seen.max()
    step = np.full(len(x), 1e-5 * (seen.std() or 1))
    if low >= 0 or high <= 0:
        step = np.where(x == 0, step, np.minimum(step, 3e-5 * abs(x)))
    step = np.maximum(step, 1e-9 * abs(x))
    inside = (x >= low) & (x <= high) & (low < high)
    middle = np.where(inside, np.clip(x, low + step, high - step), x)
    x0, x1, x2 = (
        np.where(inside, np.clip(middle + h, low, high), x + h)
        for h in (-step, 0, step)
    )
    left, centre, right = map(columns_at, (x0, x1, x2))
    before, after = (centre - left) / (x1 - x0), (right - centre) / (x2 - x1)
    slope = before + (after - before) * (2 * x - x0 - x1) / (x2 - x0)
    # A row on the edge of a step, as in I(age >= 18), takes the slope beside the jump.
    for one, other in ((before, after), (after, before)):
        slope = np.where(abs(other) > 100 * abs(one), one, slope)
    # One on the middle step of a sign has a jump on both sides.
    leaps = np.minimum(abs(centre - left), abs(right - centre))
    heights = np.ptp(centre, axis=1, keepdims=True)
    slope = np.where((leaps > 0.05 * heights) & (heights > 0), 0, slope)
    # At the end of the range, a slope that still steepens has no limit, as for √x at 0.
    near, far = np.where(x < middle, before, after), np.where(x < middle, after, before)
    steepens = (abs(near) > 1.1 * abs(far)) & (abs(near) < 100 * abs(far))
    return np.where(np.isnan(x), 0, np.where(steepens & (x != middle), np.nan, slope))


def _secants(columns_at: Callable[[Array], Array], x: Array, seen: Array) -> Array:
    """For a staircase of many steps, the slope between neighbouring values `seen`."""
    below = (np.searchsorted(seen, x) - 1).clip(0, len(seen) - 2)
    above = np.searchsorted(seen, x, "right").clip(below + 1, len(seen) - 1)
    low, high = seen[below], seen[above]
    return (columns_at(high) - columns_at(low)) / (high - low)
