"""Refuse, by name, data for which a model has no estimate."""

import math
import re
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import count, first_at, listing, show
from compreg._data.design import Design
from compreg._data.sample import Sample, Specification
from compreg._families.base import Family
from compreg._fit.random_checks import check_random_terms
from compreg._numerics import Array
from compreg._numerics.basis import DependentColumnError, orthonormalizer
from compreg._numerics.blocks import fill_rows
from compreg._terms.dense import DenseBlock

# What parts add up to: shares, percentages, parts per million, hours and minutes.
_WHOLES = np.array([1, 100, 1000, 1e6, 24, 168, 1440])
_SCALED = re.compile(r"(scale|center|standardize)\((\w+)\)")


class RedundantColumnsError(ValueError):
    """A `section`'s design has redundant columns; these `columns` can be dropped."""

    def __init__(
        self, message: str, section: str = "", columns: Sequence[int] = ()
    ) -> None:
        super().__init__(message)
        self.section, self.columns = section, list(columns)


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
    if family.precision_slot is not None and not family.takes_counts:
        section = family.slots[family.precision_slot].section
        _check_lone_rows(spec, sample, section, bases[section], rows)
    return bases


def design_bases(
    spec: Specification, sample: Sample, family: Family
) -> dict[str, Array]:
    """The basis of each design that the family's equations use."""
    designs, matrices = spec.designs, sample.matrices
    sections = [slot.section for slot in family.slots if slot.section in designs]
    if spec.absorbed:
        matrices = matrices | {"mean": matrices["mean"] - matrices["mean"].mean(axis=0)}
    bases = {s: design_basis(designs[s], matrices[s], s, True) for s in sections}
    for section in sections:
        _refuse_scaled_closure(spec, sample, section)
    for term in spec.random:
        design, matrix = designs[term.key], matrices[term.key]
        design_basis(design, matrix, f"term {term.text}")
        if term.correlated:
            # In reverse, so that a triangular Λ stays so for the design's own columns.
            bases[term.key] = orthonormalizer(matrix[:, ::-1])[::-1, ::-1]
        else:
            bases[term.key] = np.diag(np.mean(matrix**2, axis=0) ** -0.5)
    return bases


def _between(sample: Sample) -> Array:
    """Flag, as parts × rows, the shares that are neither 0 nor 1."""
    present = sample.shares() > 0
    return present & (present.sum(axis=0) > 1)


def _check_rows_between(
    spec: Specification, sample: Sample, bases: dict[str, Array]
) -> Array:
    """Exact values say nothing of the mean and precision; other rows must."""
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
        if spec.designs[section].is_constant:
            continue
        free = np.delete(
            sample.matrices[section], spec.designs[section].penalized, axis=1
        )
        columns = free @ (orthonormalizer(free) if spec.has_smooths else bases[section])
        sizes, axes = np.linalg.eigh(columns[rows].T @ columns[rows] / spec.n_rows)
        if sizes[0] < 1e-12:
            reach = abs(columns @ axes[:, 0])
            raise ValueError(
                f"{name} is exactly 0 or 1 wherever some term of the {section} "
                "applies, so that term has no estimate "
                f"(separation).{concerning(spec, sample, reach > 1e-4 * reach.max())} "
                f"Merge levels, or take the term out of the {section}."
            )
    return np.flatnonzero(informative)


def _all_alike(shares: Array) -> bool:
    return bool((abs(shares - shares[:, :1]) <= 1e-14 * shares).all())


def _check_response(spec: Specification, sample: Sample, family: Family) -> None:
    name = listing(spec.parts)
    few = sample.shares(slice(0, 2))
    if (
        not family.takes_counts
        and math.isclose(*few[0, [0, -1]])
        and _all_alike(sample.shares())
    ):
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
    if family.has_point_masses and not shared.all():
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


def with_penalty(design: Design, matrix: Array) -> Array:
    """A design, with rows below it that keep its penalised columns apart."""
    if not (at := design.penalized):
        return matrix
    sizes = np.linalg.norm(matrix[:, at], axis=0)
    return np.vstack(
        [
            matrix,
            np.eye(matrix.shape[1])[at] * (1e-3 * sizes + 1e-6 * sizes.max())[:, None],
        ]
    )


def design_basis(
    design: Design, matrix: Array, section: str, can_drop: bool = False
) -> Array:
    """The design's orthonormalizer, or an error that names its dependent columns."""
    if design.is_constant:
        return 1 / matrix
    try:
        basis = orthonormalizer(with_penalty(design, matrix))
    except DependentColumnError as error:
        _refuse_closure(design, matrix, [*error.partners, error.column], section)
        name = design.columns[error.column]
        if not error.partners:
            cause = "is 0 in every row, as for a level or a pair of levels with no rows"
        elif error.partners == [design.intercept]:
            cause = "is constant, and so collinear with the intercept"
        else:
            cause = "is collinear with " + listing(
                design.columns[j] for j in error.partners
            )
        columns = [error.column]
        if not error.partners:
            columns = np.flatnonzero(~matrix.any(axis=0)).tolist()
        advice = "Drop it, merge levels, or pass collinear='drop'"
        if design.in_smooth(columns):
            columns = []
            advice = "A smooth has its own line, so take the plain term out"
        elif not can_drop:
            columns, advice = [], "Drop it or merge levels"
        raise RedundantColumnsError(
            f"In the {section}, {name} {cause}, so its effect cannot be told apart. "
            f"{advice}; if it is a raw power, centre the variable first.",
            section,
            columns,
        ) from None
    # Column j of the basis regresses column j of the design on those before it.
    slopes = basis / basis.diagonal()
    in_step = abs(slopes - 1) < 0.5
    for j in np.flatnonzero(in_step.sum(axis=0) > 1):
        if 1 / basis[j, j] < 0.02 * abs(matrix[0, in_step[:, j]]).sum():
            _refuse_closure(design, matrix, np.flatnonzero(in_step[:, j]), section)
    return basis


def _refuse_closure(design: Design, matrix: Array, columns: Any, section: str) -> None:
    """Refuse covariates that are all the parts of a whole, beside an intercept."""
    numbers = {factor.text for factor in design.factors if factor.levels is None}
    columns = [j for j in columns if design.columns[j] in numbers]
    parts = matrix[:, columns]
    if len(columns) < 2 or parts.min() < 0:
        return
    sums = parts.sum(axis=1)
    whole = _WHOLES[np.argmin(abs(sums.mean() / _WHOLES - 1))]
    off = np.sqrt(np.mean((sums - whole) ** 2))
    if off < min(0.015 * whole, 0.2 * np.sort(parts.std(axis=0))[-2]):
        names = [design.columns[j] for j in columns]
        raise ValueError(
            f"In the {section}, {listing(names)} add up to {whole:g} in every row, but "
            "for any rounding. As the parts of a whole they are collinear with the "
            f"intercept. Leave one out, or use log-ratios such as "
            f"np.log({names[0]} / {names[-1]})."
        )


def _refuse_scaled_closure(spec: Specification, sample: Sample, section: str) -> None:
    """The same for variables that enter centred or scaled."""
    design = spec.designs[section]
    names = [found[2] for name in design.columns if (found := _SCALED.fullmatch(name))]
    if (
        len(names) > 1
        and design.intercept is not None
        and set(names) <= design.variables.keys()
    ):
        variables = sample.variables(spec.designs)
        raw = np.column_stack(
            [np.ones(spec.n_rows), *(variables[name] for name in names)]
        )
        design_basis(
            Design.of_columns(["Intercept", *names], [None, *names]),
            raw,
            f"{section}'s variables",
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
        row = np.arange(spec.n_rows) == (
            among[np.argmax(lone)] if among.size else np.argmax(lone)
        )
        raise ValueError(
            "The precision is free to fit a single "
            f"row{' between 0 and 1' * bool(among.size)}"
            f"{_level_of(spec, sample, row, section)} "
            f"(index {show(sample.index[np.argmax(row)])}), so the likelihood grows "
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
    if rows.all():
        return ""
    return (
        f" It concerns {count(rows.sum(), 'row')}{_level_of(spec, sample, rows)} "
        f"({first_at(rows, sample.index)})."
    )
