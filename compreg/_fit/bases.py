"""Each design's orthonormal basis, or an error that names its redundant columns."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from compreg._checks.messages import listing
from compreg._data.design import Design
from compreg._data.sample import Sample, Specification
from compreg._families.base import Family
from compreg._numerics import Array
from compreg._numerics.basis import DependentColumnError, orthonormalizer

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


def _with_penalty(design: Design, matrix: Array) -> Array:
    """A design, with rows below it that keep its penalised columns apart."""
    if not (at := design.penalized):
        return matrix
    lengths = np.linalg.norm(matrix[:, at], axis=0)
    ridge = 1e-3 * lengths + 1e-6 * lengths.max()
    return np.vstack([matrix, np.eye(matrix.shape[1])[at] * ridge[:, None]])


def design_basis(
    design: Design, matrix: Array, section: str, can_drop: bool = False
) -> Array:
    """The design's orthonormalizer, or an error that names its dependent columns."""
    if design.is_constant:
        return 1 / matrix
    try:
        basis = orthonormalizer(_with_penalty(design, matrix))
    except DependentColumnError as error:
        _refuse_closure(design, matrix, [*error.partners, error.column], section)
        name = design.columns[error.column]
        if not error.partners:
            cause = "is 0 in every row, as for a level or a pair of levels with no rows"
        elif error.partners == [design.intercept]:
            cause = "is constant, and so collinear with the intercept"
        else:
            partners = (design.columns[j] for j in error.partners)
            cause = f"is collinear with {listing(partners)}"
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
    """Refuse the parts of a whole where they enter centred or scaled."""
    design = spec.designs[section]
    names = [found[2] for name in design.columns if (found := _SCALED.fullmatch(name))]
    if len(names) < 2 or design.intercept is None or set(names) - set(design.variables):
        return
    variables = sample.variables(spec.designs)
    raw = np.column_stack([np.ones(spec.n_rows), *(variables[name] for name in names)])
    plain = Design.of_columns(["Intercept", *names], [None, *names])
    design_basis(plain, raw, f"{section}'s variables")
