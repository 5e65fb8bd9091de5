"""Contrasts for a term that do not depend on how the other terms are coded."""

from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from compreg._checks.messages import NotAvailableError
from compreg._data.design import Design
from compreg._fit.layout import Predictor
from compreg._fit.record import Fit, lasting
from compreg._inference.reference import JointTest, joint_test
from compreg._inference.smooths import smooth_test
from compreg._numerics import Array
from compreg._numerics.roots import cov_of


def predictors_with(fit: Fit, term: str) -> list[Predictor]:
    """The linear predictors that have a term, as `Layout.terms` names it."""
    first, last = fit.layout.terms[term][0], fit.layout.terms[term][-1]
    return [
        p for p in fit.layout.predictors if p.at.start <= last and first < p.at.stop
    ]


def factors_of(fit: Fit, term: str) -> tuple[Design, list[int]]:
    """A term's design, and the positions of its factors in that."""
    first = predictors_with(fit, term)[0]
    assert first.design
    name = term.removeprefix(f"{first.section}:") if first.equation else term
    products = (members for label, members in first.design.products if label == name)
    factors = (at for members in products for at, _ in members)
    return first.design, list(dict.fromkeys(factors))


def term_test(fit: Fit, term: str) -> JointTest:
    """Wald's test of type II: given the other terms, but for those that contain it."""
    at, (design, factors) = fit.layout.terms[term], factors_of(fit, term)
    if smooths := [s for s in fit.regression.smooths if s.at[0, 0] in at]:
        return smooth_test(fit, *smooths)[1]
    higher = [
        j
        for name, others in fit.layout.terms.items()
        if factors
        and factors_of(fit, name)[0] is design
        and set(factors) < set(factors_of(fit, name)[1])
        for j in others
    ]
    weights = np.eye(len(fit.params))[at]
    if higher:
        # As if they were 0: take out all that their estimates say of this one's.
        root = fit.slopes @ fit.root
        scale = np.linalg.norm(root[higher], axis=1)
        if np.iscomplexobj(root):
            cov = cov_of(root)[higher]
            pair = cov[:, higher] / scale, cov[:, at]
        else:
            pair = root[higher].T / scale, root[at].T
        weights[:, higher] = -np.linalg.lstsq(*pair)[0].T / scale
    return joint_test(fit, weights @ fit.params, weights @ fit.slopes)


@lasting
def numeric_means(fit: Fit) -> dict[str, list[float]]:
    """The mean of each column of the numbers that are in an interaction."""
    sample, designs = fit.regression.rows, fit.regression.spec.designs
    each = (
        d.factors[at]
        for d in designs.values()
        for _, members in d.products
        if len(members) > 1
        for at, _ in members
    )
    numbers = {f.text: f for f in each if f.levels is None and f.rowwise}
    variables = sample.variables(designs) if numbers else {}
    values = {text: f.values(variables, sample.index) for text, f in numbers.items()}
    return {k: np.average(v, 1, sample.weights).tolist() for k, v in values.items()}


def cells_of(fit: Fit, term: str) -> tuple[list[tuple[Any, ...]], Array, Array]:
    """Each combination of a term's levels, and its weights on the design's columns.

    A number in the term counts as a step of 1. Of the other factors, levels have equal
    weight, and numbers are at their mean. Last come its weights on the aliases: two
    combinations can be compared only if those agree.
    """
    design, in_term = factors_of(fit, term)
    numbers = {at for at in in_term if design.factors[at].levels is None}
    if any(len(design.factors[at].names) > 1 for at in numbers) or not in_term:
        raise ValueError(
            f"{term} is not a factor on its own, so it has no pairs to compare. Use "
            "t_test."
        )
    levels = {
        at: design.factors[at].levels or [] for at in in_term if at not in numbers
    }

    def weights(at: int, reduced: bool, cell: dict[int, int]) -> Array:
        factor = design.factors[at]
        if factor.levels is not None:
            coding = factor.codings[reduced][1].astype(float)
            return coding[cell[at]] if at in cell else coding.mean(axis=0)
        if at in numbers:
            return np.ones(1)
        if factor.text not in numeric_means(fit):
            raise NotAvailableError(
                f"{factor.text} has no mean at which to compare {term}. Use t_test."
            )
        return np.array(numeric_means(fit)[factor.text])

    cells = [
        dict(zip(levels, codes, strict=True))
        for codes in product(*(range(len(v)) for v in levels.values()))
    ]
    rows = np.zeros((len(cells), len(design.columns) + len(design.dropped)))
    for (_, members), span in zip(design.products, design.whole.spans, strict=True):
        in_product = {at for at, _ in members}
        if in_product >= numbers and in_product & set(in_term):
            for row, cell in zip(rows, cells, strict=True):
                each = [weights(*one, cell) for one in members[::-1]]
                row[span] = reduce(np.kron, each)
    names = [tuple(levels[at][code] for at, code in cell.items()) for cell in cells]
    gaps = [rows[:, list(v)] @ list(v.values()) for v in design.aliases.values()]
    kept = np.delete(rows, list(design.dropped), axis=1)
    return names, kept, np.reshape(gaps, (-1, len(cells))).T
