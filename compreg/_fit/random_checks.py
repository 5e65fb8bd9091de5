"""Refuse, by name, random terms that the data or the family cannot support."""

from itertools import combinations

import numpy as np

from compreg._checks.messages import NotAvailableError, count, show
from compreg._data.sample import RandomTerm, Sample, Specification
from compreg._families.base import Family
from compreg._fit.groupings import elimination_order
from compreg._numerics import Array
from compreg._numerics.elimination import CodeSum
from compreg._terms.random import is_nested

_MOST_PARTS = _MOST_CORRELATED = 20
# Crossed effects make a dense matrix, and another against the remaining effects.
_MOST_CROSSED, _MOST_PAIRS = 3_000, 100_000_000


def check_random_terms(
    spec: Specification, sample: Sample, family: Family, bases: dict[str, Array]
) -> None:
    if not spec.random:
        return
    _check_model(spec, family)
    widths = {slot.section: slot.width for slot in family.slots}
    effects = dict.fromkeys(spec.groupings, 0)
    for term in spec.random:
        if term.section not in widths:
            raise ValueError(
                f"The response gives this model no {term.section} equation, as it has "
                f"no exact zeros or ones. Take {term.text} out of that section."
            )
        q = widths[term.section] * len(spec.designs[term.key].columns)
        effects[term.grouping] += q
        _check_groups(spec, term, family)
        _check_slopes(spec, sample, term)
        fixed = sample.matrices[term.section] @ bases[term.section]
        _check_covariance(spec, term, q, _spent_groups(spec, sample, term, fixed))
    for a, b in combinations(spec.random, 2):
        _check_distinct(spec, sample, a, b)
    _check_crossed(spec, sample, effects)


def _check_model(spec: Specification, family: Family) -> None:
    if not family.has_likelihood:
        name = spec.groupings[spec.random[0].grouping].variables[0]
        raise NotAvailableError(
            f"A {family.name} model has no likelihood, so it takes no random effects. "
            f"Take {spec.random[0].text} out, and use cluster errors: "
            f"fit(cov_type='cluster', cov_kwds={{'groups': {name!r}}})."
        )
    if "prob_weights" in spec.extras:
        raise NotAvailableError(
            "A mixed model takes no prob_weights, as it would need them for both rows "
            "and groups. Use a pooled model with cov_type='cluster'."
        )
    sections = {term.section for term in spec.random}
    for e, what, _ in family.limits():
        if family.slots[e].section in sections:
            raise ValueError(
                f"Under this link a random effect gives some groups a {what}. Use the "
                f"{'log for the precision' if e else 'logit'}."
            )
    if spec.n_parts > _MOST_PARTS:
        raise ValueError(
            f"A mixed model takes at most {_MOST_PARTS} parts, and there are "
            f"{spec.n_parts}. Merge some, or use DirichletModel with cluster errors."
        )


def _check_groups(spec: Specification, term: RandomTerm, family: Family) -> None:
    levels = spec.groupings[term.grouping].levels
    if len(levels) < 2:
        raise ValueError(
            f"{term.grouping} has only one group, {show(levels[0])}, so nothing shows "
            "how groups vary. Fit the model without it."
        )
    if family.has_normal_errors and len(levels) == spec.nobs:
        raise ValueError(
            f"Each group of {term.grouping} has a single row, so its effect cannot be "
            f"told from that row's normal error. Take {term.text} out."
        )


def _check_slopes(spec: Specification, sample: Sample, term: RandomTerm) -> None:
    design, codes = spec.designs[term.key], sample.groups[term.grouping]
    for j, column in enumerate(sample.matrices[term.key].T):
        if j != design.intercept and is_nested(codes, column):
            raise ValueError(
                f"In {term.text}, {design.columns[j]} is constant within each group of "
                f"{term.grouping}, so no group has a slope in it. Keep it among the "
                "fixed terms, and take it out of this one."
            )


def _spent_groups(
    spec: Specification, sample: Sample, term: RandomTerm, fixed: Array
) -> int:
    """How many groups' worth of an effect the orthonormal `fixed` columns take up."""
    n, spent = spec.n_rows, 0
    sums = CodeSum(sample.groups[term.grouping], sample.groups[term.grouping].max() + 1)
    names, columns = spec.designs[term.key].columns, sample.matrices[term.key].T
    for name, z in zip(names, columns, strict=True):
        z = np.broadcast_to(z, n)
        sizes, totals = sums.first(z * z), sums.first(fixed * z[:, None])
        cosines = totals[sizes > 0] / np.sqrt(n * sizes[sizes > 0, None])
        shared = int((np.linalg.svd(cosines, compute_uv=False) > 1 - 1e-10).sum())
        if shared == len(cosines):
            raise ValueError(
                f"The {term.section}'s fixed terms already give each group of "
                f"{term.grouping} its own {name}, as when a grouping is also a fixed "
                f"factor, so nothing is left for {term.text}. Keep one or the other."
            )
        spent = max(spent, shared)
    return spent


def _check_covariance(
    spec: Specification, term: RandomTerm, q: int, spent: int
) -> None:
    groups = len(spec.groupings[term.grouping].levels)
    if not term.correlated or q == 1 or q <= min(groups - spent - 1, _MOST_CORRELATED):
        return
    cause = (
        f"and the limit is {_MOST_CORRELATED}"
        if q > _MOST_CORRELATED
        else f"whose covariance takes at least {q + 1 + spent} groups beside these "
        f"fixed terms; {term.grouping} has {groups}"
    )
    raise ValueError(
        f"{term.text} gives each group {q} correlated effects, {cause}. Write "
        f"{'||'.join(term.text.rsplit('|', 1))} for independent ones, or with "
        "groups=, pass correlated=False."
    )


def _check_distinct(
    spec: Specification, sample: Sample, a: RandomTerm, b: RandomTerm
) -> None:
    first, second = (sample.groups[term.grouping] for term in (a, b))
    ours, theirs = (spec.designs[term.key].columns for term in (a, b))
    shared = [column for column in ours if column in theirs]
    alike = a.section == b.section and first.max() == second.max()
    if shared and alike and is_nested(first, second):
        raise ValueError(
            f"{a.text} and {b.text} have the same groups and both hold {shared[0]}, so "
            "their variances cannot be told apart. Keep it in one of them; 0 + takes "
            "an intercept out."
        )


def _check_crossed(
    spec: Specification, sample: Sample, effects: dict[str, int]
) -> None:
    names, chain = elimination_order(sample.groups, effects)
    sizes = [effects[name] * len(spec.groupings[name].levels) for name in names]
    crossed, others = sum(sizes[chain:]), sum(sizes[:chain])
    if crossed > (most := min(_MOST_CROSSED, _MOST_PAIRS // others)):
        raise ValueError(
            f"The {count(others, 'effect')} of {names[0]} are crossed with {crossed:,} "
            f"of {', '.join(names[chain:])}, and the limit is {most:,}. Use coarser "
            "groups, or leave the random terms out and cluster the errors two ways."
        )
