"""Closure, the log-ratio transforms and their inverses."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import check_count
from compreg._checks.numbers import Table, all_finite, as_pandas, by_label, in_order
from compreg._checks.parts import (
    alr_names,
    check_parts,
    find_part,
    ilr_names,
    part_names,
    plainly_parts,
    read_parts,
    row_sums,
)
from compreg._numerics import Array
from compreg._numerics.blocks import fill_rows
from compreg._numerics.logratios import (
    alr_contrasts,
    alr_embedding,
    ilr_contrasts,
    softmax,
)
from compreg.simplex._rows import close, is_single, read_compositions, shaped_like

_NO_ZEROS = (
    "a log-ratio needs positive parts. Replace them with "
    "compreg.simplex.replace_zeros, or model them with InflatedDirichletModel "
    "or FractionalModel."
)


def closure(x: Any) -> Any:
    """Divide each composition by its sum.

    Parameters
    ----------
    x : array_like or DataFrame
        Non-negative parts, in any unit.

    Returns
    -------
    ndarray, Series or DataFrame
        Shares that sum to 1.

    Examples
    --------
    >>> closure([20, 30, 50])
    array([0.2, 0.3, 0.5])
    """
    table = read_parts(x, "x")
    return shaped_like(x, table, _by_checked_block(close, table, None), table.columns)


def alr(x: Any, reference: Any = None) -> Any:
    """Additive log-ratios: ln(part / reference).

    Parameters
    ----------
    x : array_like or DataFrame
        Positive parts.
    reference : label or int, optional
        The divisor; the last part by default.

    Returns
    -------
    ndarray, Series or DataFrame
        D - 1 coordinates, labelled like ``sand/clay``.

    Examples
    --------
    >>> alr(pd.DataFrame({"sand": [20], "silt": [40], "clay": [40]})).round(3)
       sand/clay  silt/clay
    0     -0.693        0.0
    """
    table = read_parts(x, "x")
    parts, divisor = table.columns, find_part(reference, table.columns)
    names = alr_names(parts, divisor)
    return _log_contrasts(x, table, alr_contrasts(len(parts), divisor), names)


def alr_inv(y: Any, reference: Any = None, parts: Sequence[Any] | None = None) -> Any:
    """Shares from additive log-ratios.

    Parameters
    ----------
    y : array_like or DataFrame
        D - 1 coordinates. A frame from `alr` remembers its parts and reference.
    reference : label or int, optional
        The divisor among `parts`; the last by default.
    parts : sequence, optional
        Names for the D parts.

    Returns
    -------
    ndarray, Series or DataFrame
        Shares that sum to 1.

    Examples
    --------
    >>> alr_inv(alr([20, 30, 50], reference=0), reference=0)
    array([0.2, 0.3, 0.5])
    """
    table = _read_coordinates(y := as_pandas(y))
    if table.labelled and (named := _alr_parts(y, table.columns)):
        own, divisor = named
        if parts is None or set(map(str, parts)) == set(map(str, own)):
            parts = own if parts is None else parts
            at = find_part(divisor if reference is None else reference, parts)
            wanted, reference = alr_names(parts, at), parts[at]
            table = _read_coordinates(
                in_order(y, wanted, "y", "that reference's ratios")
            )
    parts = _checked_names(parts, len(table.columns) + 1)
    embedding = alr_embedding(len(parts), find_part(reference, parts))
    return _shares(y, table, embedding, parts)


def clr(x: Any) -> Any:
    """Centred log-ratios: ln(part / geometric mean of the parts).

    Parameters
    ----------
    x : array_like or DataFrame
        Positive parts.

    Returns
    -------
    ndarray, Series or DataFrame
        D coordinates that sum to 0.

    Examples
    --------
    >>> clr([1, 1, 8]).round(3)
    array([-0.693, -0.693,  1.386])
    """
    table = read_parts(x, "x")
    logs = _by_checked_block(_centred_logs, table, _NO_ZEROS)
    return shaped_like(x, table, logs, table.columns)


def clr_inv(y: Any) -> Any:
    """Shares from centred log-ratios.

    Parameters
    ----------
    y : array_like or DataFrame
        D coordinates.

    Returns
    -------
    ndarray, Series or DataFrame
        Shares that sum to 1.

    Examples
    --------
    >>> clr_inv(clr([20, 30, 50]))
    array([0.2, 0.3, 0.5])
    """
    table = _read_coordinates(y)
    shares = _by_block(lambda block: softmax(block.T.copy()).T, table)
    return shaped_like(y, table, shares, table.columns)


def ilr_basis(n_parts: int) -> Array:
    """The orthonormal basis of `ilr`, whose column k sets parts 1..k against part k+1.

    Parameters
    ----------
    n_parts : int
        The number of parts, D.

    Returns
    -------
    ndarray
        The D × (D - 1) matrix V for which ``ilr(x) == log(x) @ V``.

    Examples
    --------
    >>> ilr_basis(3).round(3)
    array([[ 0.707,  0.408],
           [-0.707,  0.408],
           [ 0.   , -0.816]])
    """
    check_count("n_parts", n_parts, least=2)
    return ilr_contrasts(n_parts).copy()


def ilr(x: Any, basis: Any = None) -> Any:
    """Isometric log-ratios, in which Aitchison distances are Euclidean.

    Parameters
    ----------
    x : array_like or DataFrame
        Positive parts.
    basis : array_like, optional
        D × (D - 1) orthonormal contrasts, as from `balance_basis`; `ilr_basis` by
        default. A frame's rows are matched to labelled parts by name, and its columns
        name the coordinates.

    Returns
    -------
    ndarray, Series or DataFrame
        D - 1 coordinates, labelled ``ilr1``, ``ilr2``, ...

    Examples
    --------
    >>> ilr([20, 30, 50]).round(3)
    array([-0.287, -0.583])
    """
    table = read_parts(x, "x")
    if table.labelled:
        basis = in_order(basis, table.columns, "basis", "the parts", axis=0)
    names = _labels(basis, 1) or ilr_names(len(table.columns))
    contrasts = _checked_basis(basis, len(table.columns))
    out = _log_contrasts(x, table, contrasts, names)
    if table.labelled and basis is not None:
        out.attrs["basis"] = dict(zip(names, contrasts.T.tolist(), strict=True))
    return out


def ilr_inv(y: Any, basis: Any = None, parts: Sequence[Any] | None = None) -> Any:
    """Shares from isometric log-ratios.

    Parameters
    ----------
    y : array_like or DataFrame
        D - 1 coordinates. A frame from `ilr` remembers its parts and its basis.
    basis : array_like, optional
        The basis that `ilr` was given.
    parts : sequence, optional
        Names for the D parts.

    Returns
    -------
    ndarray, Series or DataFrame
        Shares that sum to 1.

    Examples
    --------
    >>> ilr_inv(ilr([20, 30, 50]))
    array([0.2, 0.3, 0.5])
    """
    y = as_pandas(y)
    n_parts = np.shape(y)[-1] + 1
    if basis is None and "basis" in getattr(y, "attrs", {}):
        basis = pd.DataFrame(y.attrs["basis"])
    names = _labels(basis, 1) or ilr_names(n_parts)
    if _labels(basis, 1) or set(_labels(y, -1)) == set(names):
        y = in_order(y, names, "y", "the basis's coordinates")
    table = _read_coordinates(y)
    if parts is None and len(_remembered_parts(y)) == n_parts:
        parts = _remembered_parts(y)
    if parts is not None:
        basis = in_order(basis, parts, "basis", "the parts", axis=0)
    parts = _labels(basis, 0) or parts
    contrasts = _checked_basis(basis, n_parts)
    return _shares(y, table, contrasts, _checked_names(parts, n_parts))


def aitchison_distance(x: Any, y: Any) -> Any:
    """The Aitchison distance between compositions, row by row.

    Parameters
    ----------
    x, y : array_like or DataFrame
        Positive parts, with as many rows each, or one row for either.
        Labelled parts and rows are matched by label.

    Returns
    -------
    float, ndarray or Series
        The Euclidean distance between the centred log-ratios.

    Examples
    --------
    >>> round(aitchison_distance([1, 1, 1], [1, 1, 8]), 3)
    1.698
    """
    a, b = read_compositions(x, _NO_ZEROS), read_compositions(y, _NO_ZEROS)
    if len(a.index) == 1 < len(b.index):
        a, b = b, a
    left, right = a.values, b.values
    if a.labelled and b.labelled:
        right = right[:, by_label(b.columns, a.columns, "y", "the parts of x")]
        if len(right) > 1 and not a.index.equals(b.index):
            right = right[by_label(b.index, a.index, "y", "the rows of x")]
    if right.shape not in (left.shape, (1, left.shape[1])):
        raise ValueError(
            f"x and y have shapes {np.shape(x)} and {np.shape(y)}; they need the "
            "same parts, and either the same rows or one row."
        )
    right = np.broadcast_to(right, left.shape)

    def distance(rows: slice) -> Array:
        logs = _centred_logs(left[rows] / right[rows])
        return np.sqrt(row_sums(logs * logs))

    distances = fill_rows(distance, *left.shape)
    if is_single(x) and is_single(y):
        return float(distances[0])
    frames = [t for t in (a, b) if t.labelled and len(t.index) == len(distances)]
    return pd.Series(distances, frames[0].index) if frames else distances


def _read_coordinates(y: Any) -> Table:
    table = read_parts(y, "y")
    if not all_finite(table.values):
        table.refuse_infinite()
    return table


def _centred_logs(block: Array) -> Array:
    logs = np.log(block)
    logs -= (row_sums(logs) / logs.shape[1])[:, None]
    return logs


def _by_block(function: Callable[[Array], Array], table: Table) -> Array:
    return fill_rows(lambda rows: function(table.values[rows]), *table.values.shape)


def _by_checked_block(
    function: Callable[[Array], Array], table: Table, zero_advice: str | None
) -> Array:
    """Apply `function` to blocks of compositions, checking each while it is cached."""
    whole_is_checked = False

    def checked(block: Array) -> Array:
        nonlocal whole_is_checked
        if not whole_is_checked and not plainly_parts(block):
            check_parts(table, zero_advice)
            whole_is_checked = True
        return function(block)

    return _by_block(checked, table)


def _log_contrasts(x: Any, table: Table, contrasts: Array, names: list[str]) -> Any:
    """The coordinates log(x) @ contrasts; labelled ones remember their parts."""
    values = _by_checked_block(lambda rows: np.log(rows) @ contrasts, table, _NO_ZEROS)
    out = shaped_like(x, table, values, names)
    if table.labelled:
        out.attrs["parts"] = table.columns
    return out


def _shares(y: Any, table: Table, embedding: Array, parts: list[Any]) -> Any:
    """The shares whose logs are `embedding` @ coordinates, up to a constant."""
    shares = _by_block(lambda block: softmax(embedding @ block.T).T, table)
    return shaped_like(y, table, shares, parts)


def _remembered_parts(y: Any) -> list[Any]:
    return list(getattr(y, "attrs", {}).get("parts", []))


def _alr_parts(y: Any, names: list[Any]) -> tuple[list[Any], Any] | None:
    """Recover the parts and the divisor from labels such as ``sand/clay``."""
    ratios = [str(name).rpartition("/") for name in names]
    spelt = [top for top, _, _ in ratios] + [ratios[0][2]]
    for parts in (_remembered_parts(y), spelt):
        for divisor in parts:
            if {*names} == {f"{part}/{divisor}" for part in parts if part != divisor}:
                return parts, divisor
    return None


def _checked_names(parts: Sequence[Any] | None, n_parts: int) -> list[Any]:
    if parts is not None and len(parts) != n_parts:
        raise ValueError(f"parts needs {n_parts} names, and has {len(parts)}.")
    return list(part_names(n_parts) if parts is None else parts)


def _checked_basis(basis: Any, n_parts: int) -> Array:
    if basis is None:
        return ilr_contrasts(n_parts)
    basis = np.asarray(basis)
    if basis.shape != (n_parts, n_parts - 1) or not np.allclose(
        basis @ basis.T, np.eye(n_parts) - 1 / n_parts
    ):
        raise ValueError(
            f"basis must be a {n_parts} × {n_parts - 1} matrix of orthonormal columns "
            "that each sum to 0, like ilr_basis's. For a partition's signs, pass "
            "balance_basis(signs)."
        )
    return basis.astype(float)


def _labels(value: Any, axis: int) -> list[Any]:
    """The labels along an axis, unless pandas merely numbered it."""
    labels = value.axes[axis] if isinstance(value, pd.Series | pd.DataFrame) else []
    return [] if isinstance(labels, pd.RangeIndex) else list(labels)
