"""The printed summary of a fit."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from compreg._checks.messages import NotAvailableError, count, listing
from compreg._fit.record import Fit, group_sizes
from compreg._inference.odds import reference_part
from compreg._inference.reference import joint_test
from compreg._numerics import Array
from compreg._report import Facts, Grid, Summary, number
from compreg.results.estimates import coefficient_table, unbounded
from compreg.results.spreads import icc, spread_tables
from compreg.results.tables import (
    in_blocks,
    notes_on_coefficients,
    notes_on_errors,
    response_name,
    wald_texts,
)
from compreg.results.terms import term_tables

if TYPE_CHECKING:
    from compreg.results.results import ShareResults

Pairs = list[tuple[str, str]]


def summary(
    self: "ShareResults",
    yname: str | None = None,
    xname: Sequence[str] | None = None,
    title: str | None = None,
    alpha: float = 0.05,
) -> Summary:
    """The fit as printed tables, with a block for each linear predictor.

    Parameters
    ----------
    yname : str, optional
        Another name for the response.
    xname : sequence of str, optional
        Other names for all the parameters.
    title : str, optional
        Another title.
    alpha : float
        The intervals have level 1 - `alpha`.

    Returns
    -------
    Summary
        With ``as_text``, ``as_html``, ``as_latex`` and ``as_csv``.

    Examples
    --------
    >>> from compreg import DirichletModel, datasets
    >>> lake = datasets.arctic_lake()
    >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
    >>> print(fit.summary())
    DirichletModel Results
    ...
    sand / clay        coef   std err         z     P>|z|    [0.025    0.975]
    ...
    """
    fit, names = self._fit, self._fit.layout.names
    if xname is not None and len(xname) != len(names):
        raise ValueError(f"xname needs {len(names)} names, and has {len(xname)}.")
    names, table = list(map(str, xname or names)), coefficient_table(fit, alpha)
    response = str(yname or response_name(fit.regression.spec))
    left = [("Dep. Variable", response), *_facts_of_model(fit)]
    right, untested = _facts_of_fit(self)
    facts = Facts(title or f"{fit.regression.name} Results", left, right)
    whole = _coefficients(fit, names, bool(xname), table, alpha)
    terms, of_terms = term_tables(self)
    spreads, on_boundary = spread_tables(fit, alpha)
    if hasattr(self, "cov_resid"):
        cov = self.cov_resid
        rows = [[str(label), number(np.sqrt(cov.loc[label, label]))] for label in cov]
        spreads.append(Grid([["errors of the log-ratios", "std dev"], *rows]))
    notes = (
        []
        if self.converged
        else ["WARNING: the fit has not converged. Do not rely on these figures."]
    )
    notes += [
        *_notes_on_scales(fit, table, alpha),
        *notes_on_errors(fit, names, np.where(unbounded(fit), 0, table[:, 3])),
        *untested,
    ]
    notes += [
        *notes_on_coefficients(fit),
        *of_terms,
        *_notes_on_data(fit),
        *on_boundary,
    ]
    if fit.regression.random:
        notes.append(
            "The pseudo R-squared and the LLR are against a null model of intercepts "
            "and the same random terms. The marginal R-squared is the fixed terms' "
            "share of the variance on the scale of the mean's link, and the "
            "conditional one adds the groups'."
        )
    return Summary([facts, whole, *terms, *spreads], notes)


def _coefficients(
    fit: Fit, names: list[str], are_given: bool, table: Array, alpha: float
) -> Grid:
    """A block for each heading, without the smooths' columns."""
    table, infinite = table.copy(), unbounded(fit)
    table[infinite, 0] = np.copysign(np.inf, table[infinite, 0])
    table[infinite, 1:3] = np.nan
    hidden = {j for smooth in fit.regression.smooths for j in smooth.at.flat}
    blocks, shown = dict[str, list[str]](), list[int]()
    for p in fit.layout.predictors:
        for j, column in enumerate(p.columns, p.at.start):
            if p.heading and j not in hidden:
                blocks.setdefault(p.heading, []).append(
                    names[j] if are_given else column
                )
                shown.append(j)
    (whole,) = in_blocks(wald_texts(table, alpha, fit.use_t), [("", names)])
    whole.blocks = in_blocks(wald_texts(table[shown], alpha, fit.use_t), blocks.items())
    return whole


def _method(fit: Fit) -> str:
    regression = fit.regression
    if regression.override:
        return "ML, own likelihood"
    if fit.family.is_least_squares:
        return "Least Squares"
    if not regression.has_likelihood:
        return "Pseudo-ML" if fit.family.has_likelihood else "Quasi-ML"
    if regression.smooths and not regression.points:
        return "Penalised ML"
    if points := regression.points:
        return (
            "ML, Laplace"
            if regression.random and points == 1
            else f"ML, {points}-point quadrature"
        )
    return f"Bias-{fit.bias} ML" if fit.bias else "Maximum Likelihood"


def _facts_of_model(fit: Fit) -> Pairs:
    spec = fit.regression.spec
    facts = [("Link", fit.family.link_name), ("Method", _method(fit))]
    if not spec.one_share:
        reference = str(spec.parts[reference_part(fit)])
        if fit.layout.predictors[0].heading.endswith(f" / {reference}"):
            facts.append(("Reference part", reference))
    if fit.family.takes_counts or not spec.one_share:
        low, high = (f"{value:.6g}" for value in spec.sum_range)
        facts.append(
            (
                "Totals" if fit.family.takes_counts else "Row sums",
                low if low == high else f"{low} to {high}",
            )
        )
    facts += [
        ("No. Observations", f"{spec.nobs:.10g}"),
        ("Rows dropped", str(spec.n_dropped)),
        ("Covariance Type", fit.errors.kind),
    ]
    for name, sizes in (every := group_sizes(fit)).items():
        spread = f"{sizes.min():g} to {sizes.max():g}, mean {sizes.mean():.1f}"
        spread = f"{sizes[0]:g}" if sizes.min() == sizes.max() else spread
        if len(every) == 1:
            facts += [("No. Groups", str(len(sizes))), ("Group sizes", spread)]
        else:
            facts.append((f"Groups, {name}", str(len(sizes))))
    return facts


def _facts_of_fit(results: "ShareResults") -> tuple[Pairs, list[str]]:
    """The measures of fit, and a note if the overall test cannot be made."""
    fit, notes = results._fit, []
    facts = [("Quasi-Log-Lik.", f"{results.llf:.3f}")]
    if fit.regression.has_likelihood:
        facts = [
            ("Log-Likelihood", facts[0][1]),
            ("AIC", f"{results.aic:.3f}"),
            ("BIC", f"{results.bic:.3f}"),
        ]
        if not np.isnan(results.llnull):
            facts.append(
                ("Pseudo R-squ. (CS)", f"{round(results.prsquared, 4) + 0:.4f}")
            )
    with contextlib.suppress(NotAvailableError):
        for kind in ("marginal", "conditional"):
            facts.append(
                (f"{kind.title()} R-squ.", f"{results.pseudo_rsquared(kind):.4f}")
            )
        facts.append(("ICC", f"{icc(results):.4f}"))
    regression = fit.regression
    if (
        fit.errors.is_sandwich
        or fit.bias
        or regression.override
        or regression.spec.absorbed
    ):
        if (at := fit.layout.slopes) and not regression.smooths:
            test = joint_test(fit, fit.params[at], fit.slopes[at])
            facts.append(("Wald p-value", f"{test.pvalue:.3g}"))
            notes = [f"There is no overall test: {test.reason}."] if test.reason else []
    elif not np.isnan(pvalue := results.llr_pvalue):
        facts.append(("LLR p-value", f"{pvalue:.3g}"))
    return [
        *facts,
        ("Df Model", f"{round(results.df_model, 2):.10g}"),
        ("Df Residuals", f"{round(results.df_resid, 2):.10g}"),
        ("Converged", str(results.converged)),
    ], notes


def _notes_on_scales(fit: Fit, table: Array, alpha: float) -> list[str]:
    """Equations with no terms, such as a constant precision, on their own scales."""
    notes = []
    if unbounded(fit).any():
        law = "binomial" if fit.family.n_parts == 2 else "multinomial"
        is_constant = (
            fit.regression.spec.designs["precision"].is_constant
            and fit.family.precision_slot
        )
        return [
            f"Precision φ = ∞{'' if is_constant else ' in some or all rows'}: there is "
            "no overdispersion, and the estimates and "
            f"errors{'' if is_constant else ' for those'} are the {law} ones."
        ]
    for predictor in fit.layout.predictors:
        scale, design = fit.family.slots[predictor.equation].scale, predictor.design
        if scale is None or (design and not design.is_constant):
            continue
        (name, link), size = scale, design.constant if design else 1.0
        value, se, _, _, *ends = size * table[predictor.at.start]
        with np.errstate(all="ignore"):
            middle, low, high = link.inverse(np.array([value, *sorted(ends)]))
        notes.append(
            f"{name} = {number(middle)} (std err "
            f"{number(middle * abs(se * link.slopes(value)[0]))}; "
            f"{100 * (1 - alpha):g}% interval {number(low)} to {number(high)})."
            + " Maximum likelihood overstates it, and the interval allows for that."
            * bool(middle > high)
        )
    return notes


def _notes_on_data(fit: Fit) -> list[str]:
    spec, notes = fit.regression.spec, []
    if "inflation" in spec.designs and not spec.parts_with_zeros:
        notes.append(
            "There are no exact zeros or ones, so there is no inflation equation."
        )
    if not spec.one_share:
        if response_name(spec).endswith(" parts"):
            notes.append(f"The parts are {listing(spec.parts, 50)}.")
        if not fit.family.takes_counts and not np.allclose(
            spec.sum_range, 1, rtol=1e-9
        ):
            notes.append("Each row was divided by its sum.")
    if spec.n_missing:
        notes.append(f"{count(spec.n_missing, 'row')} dropped for missing values.")
    if spec.n_weightless:
        notes.append(f"{count(spec.n_weightless, 'row')} dropped for a weight of 0.")
    notes += [
        f"{count(n, 'row')} dropped for {why}." for why, n in spec.left_out.items()
    ]
    words = {
        "freq_weights": "Frequency weights",
        "prob_weights": "Probability weights",
        "offset": "Offset",
    }
    return notes + [
        f"{words[key]}: {spec.extras[key] or 'as given'}, on "
        f"{count(spec.n_rows, 'row')}."
        for key in words
        if key in spec.extras
    ]
