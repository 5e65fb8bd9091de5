"""Tests of hypotheses about the parameters."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from patsy import DesignInfo, PatsyError
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from compreg._checks.messages import listing, show, suggestion
from compreg._fit.record import Fit
from compreg._inference.coefficients import hypothesis_test
from compreg._inference.reference import (
    coefficient_law,
    df_inference,
    joint_test,
)
from compreg._inference.small_sample.laws import Law
from compreg._inference.terms import term_test
from compreg._numerics import Array
from compreg._numerics.roots import cov_of, root_of, se_of
from compreg.results.estimates import ordered_cov

if TYPE_CHECKING:
    from compreg.results.results import ShareResults


def _read_constraints(fit: Fit, r_matrix: Any) -> tuple[Array, Array]:
    """Read hypotheses in any of `t_test`'s forms, as the R and q of R b = q."""
    names = fit.layout.names
    is_pair = isinstance(r_matrix, tuple) and len(r_matrix) == 2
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


class _PrintsAsTable:
    """Makes a console or a notebook show one of statsmodels' results as its table."""

    summary_frame: Any

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.summary_frame().to_html()


class TermTests(_PrintsAsTable, WaldTestResults):
    """statsmodels' table of joint tests, a row for each term."""


class TTests(_PrintsAsTable, ContrastResults):
    """statsmodels' table of contrasts, whose tests and intervals follow a `Law`."""

    def __init__(self, law: Law, **given: Any) -> None:
        super().__init__(**given)
        self._law = law

    def conf_int(self, alpha: float = 0.05) -> Array:
        """The two limits of each contrast."""
        return self._law.limits(self.effect, self.sd, alpha)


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
    normal = {"statistic": statistic, "distribution": "norm"}
    given = {"t": statistic} if fit.use_t else normal
    law = coefficient_law(fit, matrix @ fit.slopes)
    found = TTests(law, effect=effect, sd=sd, df_denom=df_inference(fit), **given)
    found.pvalue = np.squeeze(law.pvalue_of(effect - target, sd))
    return found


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
    test = hypothesis_test(fit, gaps, matrix @ fit.slopes)
    statistic, df = test.statistic, df_constraints or test.df
    if invcov is not None:
        statistic = float(gaps @ np.asarray(invcov) @ gaps)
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

    The tests are of type II: a term is tested given all the others but those that
    contain it, so that no factor's coding matters.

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
    tests = [
        (name, term_test(fit, name))
        for name, at in terms.items()
        if len(at) > 1 or not skip_single
    ]
    for text in combine_terms or ():
        if not (at := [i for name, own in terms.items() if text in name for i in own]):
            raise ValueError(f"No term holds {text!r}. {suggestion(text, terms)}")
        tests.append((text, joint_test(fit, fit.params[at], fit.slopes[at])))
    for name, constraint in extra_constraints or ():
        matrix, target = _read_constraints(fit, constraint)
        gaps = matrix @ fit.params - target
        tests.append((name, hypothesis_test(fit, gaps, matrix @ fit.slopes)))
    rows = [
        (t.statistic / t.df if fit.use_t else t.statistic, t.pvalue, t.df)
        for _, t in tests
    ]
    names = [name for name, _ in tests]
    table = pd.DataFrame(rows, names, ["statistic", "pvalue", "df_constraint"])
    if fit.use_t:
        table["df_denom"] = df_inference(fit)
    return TermTests(None, "F" if fit.use_t else "chi2", None, table=table)
