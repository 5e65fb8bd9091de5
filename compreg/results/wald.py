"""Tests of hypotheses about the parameters."""

import re
from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from patsy import DesignInfo, PatsyError
from statsmodels.stats.contrast import ContrastResults, MultiCompResult, WaldTestResults
from statsmodels.stats.multitest import multipletests

from compreg._checks.messages import listing, show, suggestion
from compreg._fit.record import Fit
from compreg._inference.reference import (
    contrast_table,
    df_inference,
    joint_test,
    law_of,
    wald_table,
)
from compreg._inference.small_sample.laws import Law
from compreg._numerics import Array
from compreg._numerics.roots import cov_of, root_of, se_of
from compreg.results.estimates import ordered_cov

if TYPE_CHECKING:
    from compreg.results.results import ShareResults


def _read_constraints(fit: Fit, r_matrix: Any) -> tuple[Array, Array]:
    """R and q of the hypotheses R b = q."""
    names, is_pair = (
        fit.layout.names,
        isinstance(r_matrix, tuple) and len(r_matrix) == 2,
    )
    matrix = r_matrix[0] if is_pair else r_matrix
    if isinstance(matrix, pd.DataFrame | pd.Series):
        matrix = _by_name(pd.DataFrame(matrix.T).T, names)
        r_matrix = (matrix, r_matrix[1]) if is_pair else matrix
    if isinstance(r_matrix, str):
        # A term may be typed as in the formula, with other spaces than its name.
        for name in (name for name in names if " " in name):
            typed = r"\s*".join(map(re.escape, name.replace(" ", "")))
            r_matrix = re.sub(typed, name.replace("\\", r"\\"), r_matrix)
    try:
        parsed = DesignInfo(names).linear_constraint(r_matrix)
    except (PatsyError, ValueError) as error:
        raise ValueError(
            f"The constraint cannot be read: {error}\nThe parameters are "
            f"{listing(names, 20)}."
        ) from None
    return parsed.coefs, parsed.constants[:, 0]


def _by_name(matrix: pd.DataFrame, names: list[str]) -> Array:
    """Labelled weights in the parameters' order; a parameter left out has none."""
    if matrix.columns.equals(pd.RangeIndex(len(names))):
        return matrix.to_numpy(float)
    for name in matrix.columns.difference(names):
        raise ValueError(
            f"r_matrix names {show(name)}, which is not a parameter. "
            f"{suggestion(name, names)}"
        )
    return matrix.reindex(columns=names, fill_value=0).to_numpy(float)


def _as_asked(fit: Fit, cov_p: Any, use_t: bool | None) -> Fit:
    """The fit with the covariance and the law that a test's own keywords choose."""
    if cov_p is not None:
        root = fit.layout.theta_slopes(fit.theta) @ root_of(ordered_cov(fit, cov_p))
        fit = replace(fit, cov=cov_of(root), small_sample=False)
    return fit if use_t is None else replace(fit, use_t=use_t, small_sample=False)


class Contrasts(ContrastResults):
    """statsmodels' table of contrasts, whose tests and intervals follow a `Law`."""

    def __init__(self, law: Law, **given: Any) -> None:
        super().__init__(**given)
        self._law, self.pvalue = law, np.squeeze(law.pvalue(self.statistic))

    def conf_int(self, alpha: float = 0.05) -> Array:
        """The two limits of each contrast."""
        return wald_table(self.effect, self.sd, self._law, alpha)[:, 4:]


def t_test(
    self: "ShareResults", r_matrix: Any, cov_p: Any = None, use_t: bool | None = None
) -> ContrastResults:
    """Test linear hypotheses one at a time.

    Parameters
    ----------
    r_matrix : str, array_like or tuple
        Equations in the parameters' names, such as ``"sand:depth = silt:depth"``;
        a matrix R, for R b = 0; or (R, q).
    cov_p : array_like, optional
        Another covariance for the parameters.
    use_t : bool, optional
        If given, the test is uncorrected, and uses Student's t or the normal. So is
        one with `cov_p`.

    Returns
    -------
    statsmodels.stats.contrast.ContrastResults

    Examples
    --------
    >>> from compreg import DirichletModel, datasets
    >>> lake = datasets.arctic_lake()
    >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
    >>> round(float(fit.t_test("sand:depth = silt:depth").pvalue), 6)
    0.0
    """
    fit = _as_asked(self._fit, cov_p, use_t)
    matrix, target = _read_constraints(fit, r_matrix)
    effect, sd = matrix @ fit.params, se_of(matrix @ fit.slopes @ fit.root)
    with np.errstate(all="ignore"):
        statistic = (effect - target) / sd
    given = (
        {"t": statistic}
        if fit.use_t
        else {"statistic": statistic, "distribution": "norm"}
    )
    law = law_of(fit, matrix @ fit.slopes)
    return Contrasts(law, effect=effect, sd=sd, df_denom=df_inference(fit), **given)


def wald_test(
    self: "ShareResults",
    r_matrix: Any,
    cov_p: Any = None,
    invcov: Any = None,
    use_f: bool | None = None,
    df_constraints: int | None = None,
    scalar: bool = True,
) -> ContrastResults:
    """Test linear hypotheses jointly.

    Parameters
    ----------
    r_matrix, cov_p
        As for `t_test`.
    invcov : array_like, optional
        The inverse covariance of R b, if it is known.
    use_f : bool, optional
        Whether the statistic is F in place of chi-squared; by default, if the fit uses
        t. The corrected p-value is the same either way.
    df_constraints : int, optional
        The degrees of freedom; by default, the rank of the constraints.
    scalar : bool
        Accepted for statsmodels' sake; the statistic is always a number.

    Returns
    -------
    statsmodels.stats.contrast.ContrastResults

    Examples
    --------
    >>> from compreg import DirichletModel, datasets
    >>> lake = datasets.arctic_lake()
    >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
    >>> round(fit.wald_test("sand:depth = 0, silt:depth = 0").statistic, 1)
    93.1
    """
    fit = _as_asked(self._fit, cov_p, None)
    matrix, target = _read_constraints(fit, r_matrix)
    gaps = matrix @ fit.params - target
    test = joint_test(fit, gaps, matrix @ fit.slopes)
    statistic = (
        test.statistic if invcov is None else float(gaps @ np.asarray(invcov) @ gaps)
    )
    df = df_constraints or test.df
    if fit.use_t if use_f is None else use_f:
        found = ContrastResults(F=statistic / df, df_denom=df_inference(fit), df_num=df)
    else:
        found = ContrastResults(statistic=statistic, distribution="chi2", df_denom=df)
    if fit.small_sample and invcov is None and df == test.df:
        found.pvalue = np.squeeze(test.pvalue)
    return found


def wald_test_terms(
    self: "ShareResults",
    skip_single: bool = False,
    extra_constraints: list[tuple[str, Any]] | None = None,
    combine_terms: list[str] | None = None,
    scalar: bool = True,
) -> WaldTestResults:
    """Test each term, jointly over its columns and over all the parts.

    Parameters
    ----------
    skip_single : bool
        Whether to leave out terms with a single parameter.
    extra_constraints : list of (name, constraint), optional
        More joint tests for the table.
    combine_terms : list of str, optional
        For each text, a joint test of all the terms whose name holds it.
    scalar : bool
        Accepted for statsmodels' sake.

    Returns
    -------
    statsmodels.stats.contrast.WaldTestResults
        With the tests in ``table``.

    Examples
    --------
    >>> from compreg import DirichletModel, datasets
    >>> lake = datasets.arctic_lake()
    >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
    >>> fit.wald_test_terms().table["df_constraint"].to_dict()
    {'Intercept': 2, 'depth': 2, 'precision:Intercept': 1}
    """
    fit, terms = self._fit, self._fit.layout.terms
    chosen = [
        (name, at) for name, at in terms.items() if len(at) > 1 or not skip_single
    ]
    for text in combine_terms or ():
        chosen.append(
            (text, [i for name, at in terms.items() if text in name for i in at])
        )
        if not chosen[-1][1]:
            raise ValueError(f"No term holds {text!r}. {suggestion(text, terms)}")
    tests = [
        (name, joint_test(fit, fit.params[at], fit.slopes[at])) for name, at in chosen
    ]
    for name, constraint in extra_constraints or ():
        matrix, target = _read_constraints(fit, constraint)
        tests.append(
            (name, joint_test(fit, matrix @ fit.params - target, matrix @ fit.slopes))
        )
    table = pd.DataFrame(
        [
            (t.statistic / t.df if fit.use_t else t.statistic, t.pvalue, t.df)
            for _, t in tests
        ],
        index=[name for name, _ in tests],
        columns=["statistic", "pvalue", "df_constraint"],
    )
    if fit.use_t:
        table["df_denom"] = df_inference(fit)
    return WaldTestResults(None, "F" if fit.use_t else "chi2", None, table=table)


def t_test_pairwise(
    self: "ShareResults",
    term_name: str,
    method: str | list[str] = "hs",
    alpha: float = 0.05,
    factor_labels: list[str] | None = None,
) -> MultiCompResult:
    """Compare a factor's levels in pairs, in the equation of every part.

    For a numeric term of a model for parts, compare the parts in pairs instead.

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
    at = terms[term_name]
    levels, coding, prefixes = _levels_of(fit, term_name)
    levels = factor_labels or levels
    if len(levels) != len(coding):
        raise ValueError(
            f"factor_labels needs {len(coding)} names, and has {len(levels)}."
        )
    pairs = list(combinations(range(len(levels)), 2))
    differences = np.array([coding[j].astype(float) - coding[i] for i, j in pairs])
    contrasts = np.zeros((len(prefixes) * len(pairs), len(fit.params)))
    contrasts[:, at] = np.kron(np.eye(len(prefixes)), differences)
    labels = [f"{p}{levels[j]}-{levels[i]}" for p in prefixes for i, j in pairs]
    letter = "t" if fit.use_t else "z"
    frame = pd.DataFrame(
        contrast_table(fit, contrasts @ fit.params, contrasts @ fit.slopes, alpha),
        labels,
        [
            "coef",
            "std err",
            letter,
            f"P>|{letter}|",
            "Conf. Int. Low",
            "Conf. Int. Upp.",
        ],
    )
    known = frame.iloc[:, 3].notna().to_numpy()
    for one in [method] if isinstance(method, str) else method:
        adjusted = np.full(len(frame), np.nan)
        if known.any():
            adjusted[known] = multipletests(frame.iloc[known, 3], alpha, one)[1]
        frame[f"pvalue-{one}"], frame[f"reject-{one}"] = adjusted, adjusted <= alpha
    return MultiCompResult(frame, contrasts, term_name, labels, coding)


def _levels_of(fit: Fit, term: str) -> tuple[list[Any], Array, list[str]]:
    """What a term has in pairs, their coding, and a prefix for each set of pairs."""
    at = fit.layout.terms[term]
    own = [
        p for p in fit.layout.predictors if p.at.start <= at[-1] and at[0] < p.at.stop
    ]
    design, section = own[0].design, own[0].section
    assert design
    name = term.removeprefix(f"{section}:")
    members = next(members for product, members in design.products if product == name)
    factor = design.factors[members[0][0]] if len(members) == 1 else None
    if factor is not None and factor.levels is not None:
        prefixes = [f"{p.label}:" if len(own) > 1 else "" for p in own]
        return factor.levels, factor.codings[members[0][1]][1], prefixes
    embedding = fit.family.embedding
    if section == "mean" and len(at) == len(own) and not fit.family.one_share:
        assert embedding is not None
        return fit.family.parts, embedding, [""]
    raise ValueError(
        f"{term} is not a factor on its own, so it has no pairs to compare. Use t_test."
    )
