"""A term's levels, compared in pairs."""

from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from statsmodels.stats.contrast import MultiCompResult
from statsmodels.stats.multitest import multipletests, multitest_alias

from compreg._checks.messages import keyword_names, suggestion
from compreg._fit.record import Fit
from compreg._inference.reference import contrast_table
from compreg._inference.terms import cells_of, predictors_with
from compreg._numerics import Array

if TYPE_CHECKING:
    from compreg.results.results import ShareResults


class Pairs(MultiCompResult):
    """statsmodels' result, which prints as its ``result_frame``."""

    def __repr__(self) -> str:
        return self.result_frame.to_string()

    def _repr_html_(self) -> str:
        return self.result_frame.to_html()


def t_test_pairwise(
    self: "ShareResults",
    term_name: str,
    method: str | list[str] = "hs",
    alpha: float = 0.05,
    factor_labels: list[str] | None = None,
) -> Pairs:
    """Compare a factor's levels in pairs, in the equation of every part.

    For a numeric term of a model for parts, compare the parts in pairs instead. Under
    an interaction, the other factors' levels have equal weight and numbers are at their
    means; a pair that needs an empty cell is NaN. For contrasts of the shares
    themselves, see `get_means`.

    Parameters
    ----------
    term_name : str
        A term, as `wald_test_terms` names it.
    method : str or list of str
        statsmodels' adjustments for multiple tests, over the whole table.
    alpha : float
        The level for intervals and rejections.
    factor_labels : list of str, optional
        Other names for the levels.

    Returns
    -------
    statsmodels.stats.contrast.MultiCompResult
        With the tests in ``result_frame``.

    Examples
    --------
    >>> from compreg import DirichletModel, datasets
    >>> lake = datasets.arctic_lake()
    >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
    >>> list(fit.t_test_pairwise("depth").result_frame.index)
    ['silt-sand', 'clay-sand', 'clay-silt']
    """
    fit, terms = self._fit, self._fit.layout.terms
    if term_name not in terms:
        raise ValueError(
            f"There is no term {term_name!r}. {suggestion(term_name, terms)}"
        )
    levels, weights, aliases, prefixes = _levels_of(fit, term_name)
    if factor_labels and len(factor_labels) != len(levels):
        raise ValueError(
            f"factor_labels needs {len(levels)} names, and has {len(factor_labels)}."
        )
    levels, pairs = factor_labels or levels, list(combinations(range(len(levels)), 2))
    contrasts = np.array([own[j] - own[i] for own in weights for i, j in pairs])
    labels = [f"{p}{levels[j]}-{levels[i]}" for p in prefixes for i, j in pairs]
    letter = "t" if fit.use_t else "z"
    columns = ["coef", "std err", letter, f"P>|{letter}|"]
    table = contrast_table(fit, contrasts @ fit.params, contrasts @ fit.slopes, alpha)
    frame = pd.DataFrame(table, labels, [*columns, "Conf. Int. Low", "Conf. Int. Upp."])
    needs_empty_cell = [not np.allclose(aliases[i], aliases[j]) for i, j in pairs]
    frame[needs_empty_cell * len(weights)] = np.nan
    known = frame.iloc[:, 3].notna().to_numpy()
    for one in keyword_names("method", method):
        if one.lower() not in multitest_alias:
            raise ValueError(
                f"method={one!r} is none of statsmodels', such as 'holm'. For Tukey's "
                f"or Dunnett's, use get_means({term_name!r}).contrast()."
            )
        adjusted = np.full(len(frame), np.nan)
        if known.any():
            adjusted[known] = multipletests(frame.iloc[known, 3], alpha, one)[1]
        frame[f"pvalue-{one}"], frame[f"reject-{one}"] = adjusted, adjusted <= alpha
    coding = weights[0][:, [j for j in terms[term_name] if weights[0][:, j].any()]]
    return Pairs(frame, contrasts, term_name, levels, coding)


def _levels_of(fit: Fit, term: str) -> tuple[list[Any], Array, Array, list[str]]:
    """The levels to pair: a factor's, or else the parts.

    With them come their weights, as predictors × levels × parameters; a row of aliases
    for each, which are equal for a pair that can be estimated; and a prefix for the
    labels of each predictor.
    """
    (cells, rows, aliases), own = cells_of(fit, term), predictors_with(fit, term)
    weights = np.array([rows @ np.eye(len(fit.params))[p.at] for p in own])
    if len(cells) > 1:
        levels = [c[0] if len(c) == 1 else ":".join(map(str, c)) for c in cells]
        prefixes = [f"{p.label}:" for p in own] if len(own) > 1 else [""]
        return levels, weights, aliases, prefixes
    if own[0].equation or fit.family.one_share:
        raise ValueError(
            f"{term} is not a factor on its own, so it has no pairs to compare. Use "
            "t_test."
        )
    by_part = (fit.family.embedding @ weights[:, 0])[None]
    return fit.family.parts, by_part, np.outer(range(fit.family.n_parts), aliases), [""]
