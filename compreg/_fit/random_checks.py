"""Refuse, by name, random terms that the data or the family cannot support."""

import numpy as np

from compreg._checks.messages import NotAvailableError
from compreg._data.sample import Sample, Specification
from compreg._families.base import Family

_MOST_PARTS = 20


def check_random_terms(spec: Specification, sample: Sample, family: Family) -> None:
    if not spec.random:
        return
    if "prob_weights" in spec.extras:
        raise NotAvailableError(
            "A mixed model takes no prob_weights, as it would need them for both rows "
            "and groups. Use a pooled model with cov_type='cluster'."
        )
    for name, grouping in spec.groupings.items():
        if len(grouping.levels) < 2:
            raise ValueError(
                f"{name} has only one group, {grouping.levels[0]!r}, so nothing shows "
                "how groups vary. Fit the model without it."
            )
    if family.link.upper_bound < np.inf:
        raise ValueError(
            "Under the log link a random effect gives shares above 1. Use the logit."
        )
    if spec.n_parts > _MOST_PARTS:
        raise ValueError(
            f"A mixed model takes at most {_MOST_PARTS} parts, and there are "
            f"{spec.n_parts}. Merge some, or use DirichletModel with cluster errors."
        )
