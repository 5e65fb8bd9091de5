"""Tests of one model against a larger one: likelihood ratio, score and link."""

from typing import TYPE_CHECKING, Any

import numpy as np

from compreg._checks.messages import check_count
from compreg._checks.numbers import read_table
from compreg._data.design import Design
from compreg._data.inputs import FormulaInput, caller_scope
from compreg._data.reading import read_covariates
from compreg._families.terms import CONSTANT
from compreg._fit.record import Fit
from compreg._inference import nested, score_tests
from compreg._inference.nested import Test
from compreg._numerics import Array

if TYPE_CHECKING:
    from compreg.results.results import ShareResults


def compare_lr_test(
    self: "ShareResults", restricted: "ShareResults", small_sample: bool | None = None
) -> Test:
    """Test a nested model against this one by the likelihood ratio.

    Parameters
    ----------
    restricted : results
        A fit of the same kind to the same rows, whose terms this model spans.
    small_sample : bool, optional
        Whether the p-value is corrected; by default, if this fit's are. True also
        turns the ratio into the F statistic from which that p-value comes.

    Returns
    -------
    statistic, pvalue, df

    Examples
    --------
    >>> from compreg import DirichletModel, datasets
    >>> lake = datasets.arctic_lake()
    >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
    >>> flat = DirichletModel.from_formula("sand + silt + clay ~ 1", lake).fit()
    >>> statistic, pvalue, df = fit.compare_lr_test(flat)
    >>> df, pvalue < 0.001
    (2, True)
    """
    if not hasattr(restricted, "_fit"):
        raise TypeError(
            f"restricted is a {type(restricted).__name__}; pass what a compreg model's "
            "fit returns."
        )
    return nested.likelihood_ratio_test(self._fit, restricted._fit, small_sample)


def score_test(
    self: "ShareResults",
    exog_extra: Any = None,
    params_constrained: Any = None,
    *,
    k_constraints: int | None = None,
    observed: bool = True,
) -> Test:
    """Test whether more terms are needed, without fitting them.

    The test is robust if the fit's errors are.

    Parameters
    ----------
    exog_extra : str, array_like or tuple
        The terms to add, as a right-hand side such as ``"I(x**2) | z"``; columns
        for the mean; or a tuple of columns, or None, for each section.
    params_constrained : array_like, optional
        In place of `exog_extra`: this model's parameters, estimated under
        `k_constraints` restrictions.
    k_constraints : int, optional
        The number of those restrictions.
    observed : bool
        Whether to use the observed information, where it is positive definite.

    Returns
    -------
    statistic, pvalue, df

    Examples
    --------
    >>> from compreg import DirichletModel, datasets
    >>> lake = datasets.arctic_lake()
    >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
    >>> fit.score_test("1 | depth").pvalue < 0.001
    True
    """
    fit = self._fit
    if exog_extra is not None and params_constrained is None:
        extra = _extra_columns(fit, exog_extra, caller_scope(0))
        return score_tests.score_test_of_columns(fit, extra, observed)
    if exog_extra is not None or params_constrained is None or not k_constraints:
        raise ValueError(
            "Give exog_extra, or else params_constrained with k_constraints."
        )
    return score_tests.score_test_at(fit, params_constrained, k_constraints, observed)


def _extra_columns(fit: Fit, extra: Any, scope: Any) -> dict[int, Array]:
    """Read `exog_extra` as the columns to add to each equation, as rows × columns."""
    sample = fit.regression.rows
    sections = [slot.section for slot in fit.family.slots if slot.section != CONSTANT]
    if isinstance(extra, str):
        if sample.source.frame is None:
            raise ValueError(
                "There is no frame to find these terms in; pass their columns."
            )
        given = FormulaInput(extra, sample.source, None, scope, has_response=False)
        _, designs, matrices = read_covariates(
            given, sections, False, sample.freq_weights
        )
        extra = tuple(_slope_columns(d, matrices[s]) for s, d in designs.items())
    found = {}
    for e, value in enumerate(extra if isinstance(extra, tuple) else (extra,)):
        if value is None:
            continue
        if e >= len(sections):
            raise ValueError(
                f"exog_extra has more sections than the model: {' | '.join(sections)}."
            )
        aligned = sample.source.align(value, "exog_extra", or_used=True)
        table = read_table(aligned, "exog_extra", lambda v: ["exog_extra"] * v.shape[1])
        table.refuse_infinite()
        table.refuse_missing("fit the model to the rows that have it.")
        found[e] = table.values
    if not found:
        raise ValueError("exog_extra adds no columns; name the terms to test.")
    return found


def _slope_columns(design: Design, matrix: Array) -> Array | None:
    if design.is_constant:
        return None
    return np.delete(matrix, [] if design.intercept is None else design.intercept, 1)


def test_link(self: "ShareResults", power: int = 2) -> Test:
    """Check the link and the mean's form, in the manner of Ramsey's RESET.

    It is a score test for powers of the fitted linear predictor; for parts, of the
    main direction in which the fitted log-ratios vary.

    Parameters
    ----------
    power : int
        The highest power to add.

    Returns
    -------
    statistic, pvalue, df

    Examples
    --------
    >>> from compreg import DirichletModel, datasets
    >>> lake = datasets.arctic_lake()
    >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
    >>> fit.test_link().df
    2
    """
    check_count("power", power, least=2)
    return score_tests.link_test(self._fit, power)
