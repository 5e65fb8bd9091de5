"""Log odds ratios: what a step in a column does to a part against the reference."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import NotAvailableError, show, suggestion
from compreg._data.design import Design
from compreg._fit.record import Fit
from compreg._inference.reference import contrast_table
from compreg._numerics import Array

Steps = Mapping[str, float] | float | None


def reference_part(fit: Fit, chosen: Any = None) -> int:
    fitted = fit.regression.options.get("reference")
    return fit.regression.spec.reference(fitted if chosen is None else chosen)


def column_steps(design: Design, per: Steps) -> Array:
    """The step in each column; one number stands for every numeric main effect."""
    steps = np.ones(len(design.columns))
    if per is not None and not isinstance(per, Mapping | pd.Series):
        names = (name for f in design.factors if f.levels is None for name in f.names)
        per = {name: per for name in names if name in design.columns}
    by_name = {name.replace(" ", ""): j for j, name in enumerate(design.columns)}
    for name, step in dict({} if per is None else per).items():
        if str(name).replace(" ", "") not in by_name:
            raise ValueError(
                f"per names {show(name)}, which is not a column of the mean. "
                f"{suggestion(name, design.columns)}"
            )
        if not np.isfinite(step) or step == 0:
            raise ValueError(f"per[{show(name)}] must be a finite step other than 0.")
        steps[by_name[str(name).replace(" ", "")]] = step
    return steps


def log_odds_ratios(
    fit: Fit, steps: Array, base: int, alpha: float
) -> tuple[list[tuple[int, int]], Array]:
    """The part and the column of each ratio, and their `wald_table`."""
    spec, embedding = fit.regression.spec, fit.family.embedding
    if embedding is None:
        raise NotAvailableError(
            f"Odds ratios need the logit link, and this model has the "
            f"{fit.family.link.name} link. Use get_margeff, or refit."
        )
    design = spec.designs["mean"]
    skipped = {design.intercept, *(j for at in design.smooths.values() for j in at)}
    columns = [j for j in range(len(steps)) if j not in skipped]
    parts = [j for j in range(spec.n_parts) if j != base]
    contrasts = np.kron(embedding[parts] - embedding[base], np.diag(steps)[columns])
    mean = fit.layout.positions(0)
    values, gradients = contrasts @ fit.params[mean], contrasts @ fit.slopes[mean]
    table = contrast_table(fit, values, gradients, alpha)
    return [(j, c) for j in parts for c in columns], table
