"""Refuse, by name, data for which a model has no estimate."""

import math
from itertools import product

import numpy as np
import pandas as pd

from compreg._checks.messages import count, first_at, listing, show
from compreg._data.sample import Sample, Specification
from compreg._families.base import Family
from compreg._fit.bases import (
    design_bases,
)
from compreg._fit.random_checks import check_random_terms
from compreg._numerics import Array
from compreg._numerics.basis import orthonormalizer
from compreg._numerics.blocks import fill_rows
from compreg._terms.dense import DenseBlock


def checked_bases(
    spec: Specification, sample: Sample, family: Family
) -> dict[str, Array]:
    """Each design's orthonormal basis, once the data are known to allow a fit."""
    _check_response(spec, sample, family)
    _check_rows(spec, family)
    bases = design_bases(spec, sample, family)
    check_random_terms(spec, sample, family, bases)
    rows = np.arange(0)
    if family.inflation_slot is not None:
        rows = _check_rows_between(spec, sample, bases)
    if family.precision_slot is not None and not family.allows_infinite_precision:
        section = family.slots[family.precision_slot].section
        _check_lone_rows(spec, sample, section, bases[section], rows)
    return bases


def _between(sample: Sample) -> Array:
    """Flag, as parts × rows, the shares that are neither 0 nor 1."""
    present = sample.shares() > 0
    return present & (present.sum(axis=0) > 1)


def _check_rows_between(
    spec: Specification, sample: Sample, bases: dict[str, Array]
) -> Array:
    """Refuse terms that only exact values bear on; return the other rows' positions.

    An exact 0 or 1 says nothing of the mean or the precision.
    """
    between = _between(sample)
    informative = between.any(axis=0)
    for name, part in product(spec.absorbed, between):
        codes = sample.groups[name]
        if (lacking := np.bincount(codes, part)[codes] == 0).any():
            raise ValueError(
                f"In some levels of {name}, a part is exactly 0 or 1 in every row, so "
                f"their effects have no estimate.{concerning(spec, sample, lacking)} "
                "Drop those levels, or use a random term."
            )
    checks = [("mean", *pair) for pair in zip(spec.parts, between, strict=False)]
    checks.append(("precision", listing(spec.parts), informative))
    for section, name, rows in checks:
        if (design := spec.designs[section]).is_constant:
            continue
        free = np.delete(sample.matrices[section], design.penalized, axis=1)
        columns = free @ (orthonormalizer(free) if spec.has_smooths else bases[section])
        sizes, axes = np.linalg.eigh(columns[rows].T @ columns[rows] / spec.n_rows)
        if sizes[0] < 1e-12:
            used = abs(columns @ axes[:, 0])
            raise ValueError(
                f"{name} is exactly 0 or 1 wherever some term of the {section} "
                "applies, so that term has no estimate "
                f"(separation).{concerning(spec, sample, used > 1e-4 * used.max())} "
                f"Merge levels, or take the term out of the {section}."
            )
    return np.flatnonzero(informative)


def _all_alike(shares: Array) -> bool:
    return bool((abs(shares - shares[:, :1]) <= 1e-14 * shares).all())


def _check_response(spec: Specification, sample: Sample, family: Family) -> None:
    name = listing(spec.parts)
    few = sample.shares(slice(0, 2))
    is_constant = math.isclose(*few[0, [0, -1]]) and _all_alike(sample.shares())
    # Constant shares of counts still have the scatter of their totals.
    if is_constant and not family.takes_counts:
        raise ValueError(
            f"The response ({name}) is constant: every row has the shares "
            f"{listing(f'{v:.6g}' for v in few[: len(spec.parts), 0])}. There is no "
            "variation to model."
        )
    if not spec.parts_with_zeros:
        return
    present = sample.shares() > 0
    if not present.any(axis=1).all():
        empty = spec.parts[int(np.argmin(present.any(axis=1)))]
        raise ValueError(
            f"{empty} is always zero, so it has no share to model. Leave it out."
        )
    shared = _between(sample).any(axis=1)
    if family.precision_slot is not None and not shared.all():
        part = spec.parts[0 if spec.one_share else int(np.argmin(shared))]
        raise ValueError(
            f"The share of {part} is exactly 0 or 1 in every row, with no values "
            "between to describe. Use FractionalModel."
        )


def _check_rows(spec: Specification, family: Family) -> None:
    widths = {section: len(design.columns) for section, design in spec.designs.items()}
    k = sum(
        s.width * widths.get(s.section, 1)
        for e, s in enumerate(family.slots)
        if e != family.inflation_slot
    )
    rows, d = min(spec.n_rows, spec.nobs), spec.n_parts - 1
    spare = d if family.precision_slot is None and family.has_likelihood else 1
    if k > rows * d or widths["mean"] + spare > rows:
        raise ValueError(
            "The model has more parameters than the data can give: "
            f"{count(k, 'parameter')}, with {widths['mean']} columns in the mean, for "
            f"{count(rows, 'row')} of {count(len(spec.parts), 'share')}. Use fewer "
            "terms, or more rows."
        )


def lone_rows(matrix: Array, basis: Array) -> Array:
    """Flag the rows that a design can fit apart from all the others."""
    if len(matrix) == 1:
        return np.zeros(1, dtype=bool)
    equation, n = DenseBlock(matrix, basis, 1), len(matrix)
    return fill_rows(lambda rows: equation.leverage(rows) > (1 - 1e-9) * n, n, 2)


def _check_lone_rows(
    spec: Specification, sample: Sample, section: str, basis: Array, among: Array
) -> None:
    """Refuse a row, `among` some or else all, that has a precision to itself."""
    matrix = sample.matrices[section]
    if penalized := spec.designs[section].penalized:
        basis = orthonormalizer(matrix := np.delete(matrix, penalized, axis=1))
    if among.size and len(matrix) > 1:
        matrix, basis = matrix[among], orthonormalizer(matrix[among])
    lone = lone_rows(matrix, basis)
    if lone.any():
        first = among[np.argmax(lone)] if among.size else np.argmax(lone)
        row = np.arange(spec.n_rows) == first
        raise ValueError(
            "The precision is free to fit a single "
            f"row{' between 0 and 1' * bool(among.size)}"
            f"{_level_of(spec, sample, row, section)} "
            f"(index {show(sample.index[first])}), so the likelihood grows "
            "without limit. Merge that level with another, or take the term out of "
            f"the {'formula' if section == 'mean' else section}."
        )


def _level_of(
    spec: Specification, sample: Sample, rows: Array, section: str | None = None
) -> str:
    """Name the level that consists of just these rows, if there is one."""
    variables = sample.variables(spec.designs)
    for name in spec.designs[section].variables if section else variables:
        codes, levels = pd.factorize(variables[name])
        level = codes[np.argmax(rows)]
        if len(levels) < len(codes) and np.array_equal(codes == level, rows):
            return f", where {name} is {show(levels[level])}"
    return ""


def concerning(spec: Specification, sample: Sample, rows: Array) -> str:
    """A sentence that says which rows are flagged, unless all are."""
    if rows.all():
        return ""
    return (
        f" It concerns {count(rows.sum(), 'row')}{_level_of(spec, sample, rows)} "
        f"({first_at(rows, sample.index)})."
    )
