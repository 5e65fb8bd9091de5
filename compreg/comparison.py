"""Set several fits of the same data side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from compreg._fit.matching import check_same_data, comparable_llfs, part_order
from compreg._inference.residuals import fitted_shares
from compreg._inference.validation import (
    deal_folds,
    fitted_errors,
    held_out,
    information_criteria,
)
from compreg._numerics import Seed
from compreg._numerics.progress import progress
from compreg.results.labels import noted
from compreg.results.results import ShareResults

_CRITERIA = "llf", "aic", "bic", "k", "aicc", "delta_aicc", "weight"


@progress("Comparing")
def compare(
    results: Mapping[str, ShareResults] | Sequence[ShareResults],
    cv: int | None = None,
    rng: Seed = None,
    *,
    groups: Any = None,
) -> pd.DataFrame:
    """Compare fits by their likelihood and by the errors of their fitted values.

    Parameters
    ----------
    results : mapping or sequence
        Fits of the same response on the same rows, by name.
    cv : int, optional
        A number of folds, to add the same measures on held-out rows.
    rng : int or Generator, optional
        The source of randomness for the folds, which all the fits share.
    groups : str or array_like, optional
        Groups to hold out whole, which measures prediction for new ones. `cv` is then
        10 by default, or their number if that is smaller.

    Returns
    -------
    DataFrame
        A row for each fit: ``llf``, ``aic``, ``bic``; the parameters ``k``; ``aicc``,
        for which a row of D parts is D - 1 values; its ``delta_aicc`` from the least,
        and Akaike's ``weight``; ``mse``, the mean over rows of
        the squared error summed over the parts; and the mean ``aitchison_distance``.
        With `cv`, also ``cv_llf``, ``cv_mse`` and ``cv_aitchison_distance``. What
        cannot be compared is NaN, and a note below the table says why.

    Examples
    --------
    >>> from compreg import DirichletModel, LogRatioModel, datasets
    >>> lake = datasets.arctic_lake()
    >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
    >>> alr = LogRatioModel.from_formula(fit.model.formula, lake).fit()
    >>> compare({"Dirichlet": fit, "alr": alr})["mse"].round(5).to_dict()
    {'Dirichlet': 0.03233, 'alr': 0.03901}
    """
    results = _named_fits(results)
    regressions = [fit._fit.regression for fit in results.values()]
    first, folds = regressions[0], None
    if cv is not None or groups is not None:
        folds = deal_folds(regressions, cv, groups, rng)
    rows, notes = {}, list[str]()
    kinds = {r.family.takes_counts for r in regressions if r.has_likelihood}
    llfs = comparable_llfs([fit._fit for fit in results.values()])
    for (name, fit), llf in zip(results.items(), llfs, strict=True):
        row = dict.fromkeys(_CRITERIA, np.nan)
        if len(kinds) > 1:
            notes[:1] = [
                "The chance of counts cannot be set against a density of shares, so "
                "those columns are blank."
            ]
        elif fit._fit.regression.has_likelihood:
            row |= information_criteria(fit._fit, llf)
            if llf != fit.llf:
                notes.append(f"{name} is refitted by Laplace, to match the others.")
        else:
            notes.append(f"{name} has no true likelihood, so those columns are blank.")
        if not fit.converged:
            notes.append(f"{name} has not converged.")
        record, order = fit._fit, part_order(first, fit._fit.regression)
        fitted = fitted_shares(record)
        row["mse"], row["aitchison_distance"] = fitted_errors(first, fitted[order])
        if folds is not None:
            fitted, llf = held_out(
                record.likelihood, record.estimate, fit.bias, folds, name
            )
            row["cv_llf"] = np.nan if np.isnan(row["llf"]) else llf
            row["cv_mse"], row["cv_aitchison_distance"] = fitted_errors(
                first, fitted[order]
            )
        rows[name] = row
    if first.spec.parts_with_zeros:
        notes.append("Aitchison distances are not defined with exact zeros.")
    table = pd.DataFrame.from_dict(rows, orient="index")
    table["delta_aicc"] = table["aicc"] - table["aicc"].min()
    table["weight"] = (support := np.exp(-table["delta_aicc"] / 2)) / support.sum()
    return noted(table, notes)


def _named_fits(results: Any) -> Mapping[str, ShareResults]:
    """Name the fits, and check that they are of the same data."""
    if not isinstance(results, Mapping):
        results = {
            f"{i}: {type(getattr(fit, 'model', fit)).__name__}": fit
            for i, fit in enumerate(results, 1)
        }
    for name, fit in results.items():
        if not isinstance(fit, ShareResults):
            raise TypeError(
                f"{name!r} is a {type(fit).__name__}; pass what a compreg model's fit "
                "returns."
            )
    if not results:
        raise ValueError("There are no fits to compare.")
    first = next(iter(results))
    regressions = {name: fit._fit.regression for name, fit in results.items()}
    for name, regression in regressions.items():
        check_same_data(regressions[first], regression, repr(first), repr(name))
    return results
