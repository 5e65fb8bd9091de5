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
from compreg._report import Facts, Grid, Pairs, Summary, number
from compreg.results.estimates import coefficient_table
from compreg.results.random_effects import icc, sd_tables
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

_UNCONVERGED = "WARNING: the fit has not converged. Do not rely on these figures."
_OVERSTATED = " Maximum likelihood overstates it, and the interval allows for that."
_EXTRAS = {
    "freq_weights": "Frequency weights",
    "prob_weights": "Probability weights",
    "offset": "Offset",
}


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
    names = list(map(str, names if xname is None else xname))
    table, infinite = coefficient_table(fit, alpha)
    response = str(yname or response_name(fit.regression.spec))
    left = [("Dep. Variable", response), *_facts_of_model(fit)]
    right, on_overall_test = _facts_of_fit(self)
    facts = Facts(title or f"{fit.regression.name} Results", left, right)
    table[infinite, 0] = np.copysign(np.inf, table[infinite, 0])
    table[infinite, 1:3] = np.nan
    coefficients = _coefficients(fit, names, xname is not None, table, alpha)
    terms, on_terms = term_tables(self)
    sds, on_boundary = sd_tables(fit, alpha)
    if (cov := getattr(self, "cov_resid", None)) is not None:
        rows = [[str(label), number(np.sqrt(cov.loc[label, label]))] for label in cov]
        sds.append(Grid([["errors of the log-ratios", "std dev"], *rows]))
    notes = [] if self.converged else [_UNCONVERGED]
    notes += _notes_on_scales(fit, table, infinite, alpha)
    notes += notes_on_errors(fit, names, np.where(infinite, 0, table[:, 3]))
    notes += on_overall_test + notes_on_coefficients(fit) + on_terms
    notes += _notes_on_data(fit) + on_boundary
    if fit.regression.random:
        notes.append(
            "The pseudo R-squared and the LLR are against a null model of intercepts "
            "and the same random terms. The marginal R-squared is the fixed terms' "
            "share of the variance on the scale of the mean's link, and the "
            "conditional one adds the groups'."
        )
    return Summary([facts, coefficients, *terms, *sds], notes)


def _coefficients(
    fit: Fit, names: list[str], are_renamed: bool, table: Array, alpha: float
) -> Grid:
    """The table of all parameters, which prints a block for each linear predictor.

    The blocks leave out the smooths' columns and the random terms' parameters.
    """
    hidden = {j for smooth in fit.regression.smooths for j in smooth.at.flat}
    blocks, shown = dict[str, list[str]](), list[int]()
    for p in fit.layout.predictors:
        for j, column in enumerate(p.columns, p.at.start):
            if p.heading and j not in hidden:
                label = names[j] if are_renamed else column
                blocks.setdefault(p.heading, []).append(label)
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
    if regression.random and regression.points == 1:
        return "ML, Laplace"
    if regression.points:
        return f"ML, {regression.points}-point quadrature"
    return f"Bias-{fit.bias} ML" if fit.bias else "Maximum Likelihood"


def _facts_of_model(fit: Fit) -> Pairs:
    """The left column at the top of the summary: what was fitted, and to what."""
    spec = fit.regression.spec
    facts = [("Link", fit.family.link_name), ("Method", _method(fit))]
    if not spec.one_share:
        reference = str(spec.parts[reference_part(fit)])
        if fit.layout.predictors[0].heading.endswith(f" / {reference}"):
            facts.append(("Reference part", reference))
    if fit.family.takes_counts or not spec.one_share:
        low, high = (f"{value:.6g}" for value in spec.sum_range)
        name = "Totals" if fit.family.takes_counts else "Row sums"
        facts.append((name, low if low == high else f"{low} to {high}"))
    facts += [
        ("No. Observations", f"{spec.nobs:.10g}"),
        ("Rows dropped", str(spec.n_dropped)),
        ("Covariance Type", fit.errors.kind),
    ]
    groupings = group_sizes(fit)
    if len(groupings) != 1:
        return facts + [(f"Groups, {k}", str(len(v))) for k, v in groupings.items()]
    (sizes,) = groupings.values()
    span = f"{sizes.min():g}"
    if sizes.min() < sizes.max():
        span += f" to {sizes.max():g}, mean {sizes.mean():.1f}"
    return [*facts, ("No. Groups", str(len(sizes))), ("Group sizes", span)]


def _facts_of_fit(results: "ShareResults") -> tuple[Pairs, list[str]]:
    """The measures of fit, and a note if the overall test cannot be made."""
    fit, regression = results._fit, results._fit.regression
    facts, notes = {}, []
    if fit.regression.has_likelihood:
        facts["Log-Likelihood"] = f"{results.llf:.3f}"
        facts["AIC"], facts["BIC"] = f"{results.aic:.3f}", f"{results.bic:.3f}"
        if not np.isnan(results.llnull):
            facts["Pseudo R-squ. (CS)"] = f"{results.prsquared:z.4f}"
    else:
        facts["Quasi-Log-Lik."] = f"{results.llf:.3f}"
    with contextlib.suppress(NotAvailableError):
        for kind in ("marginal", "conditional"):
            facts[f"{kind.title()} R-squ."] = f"{results.pseudo_rsquared(kind):.4f}"
        facts["ICC"] = f"{icc(results):.4f}"
    spec, errors = regression.spec, fit.errors
    if errors.is_sandwich or fit.bias or regression.override or spec.absorbed:
        if (at := fit.layout.slopes) and not regression.smooths:
            test = joint_test(fit, fit.params[at], fit.slopes[at])
            facts["Wald p-value"] = f"{test.pvalue:.3g}"
            notes = [f"There is no overall test: {test.reason}."] if test.reason else []
    elif not np.isnan(pvalue := results.llr_pvalue):
        facts["LLR p-value"] = f"{pvalue:.3g}"
    facts["Df Model"] = f"{round(results.df_model, 2):.10g}"
    facts["Df Residuals"] = f"{round(results.df_resid, 2):.10g}"
    facts["Converged"] = str(results.converged)
    return list(facts.items()), notes


def _notes_on_scales(
    fit: Fit, table: Array, infinite: Array, alpha: float
) -> list[str]:
    """Give each constant equation, such as a precision's, on its own scale."""
    notes = []
    if infinite.any():
        is_constant = fit.regression.spec.designs["precision"].is_constant
        everywhere = is_constant and fit.family.has_precision_equation
        where, which = (
            ("", "") if everywhere else (" in some or all rows", " for those")
        )
        return [
            f"Precision φ = ∞{where}: there is no overdispersion, and the estimates "
            f"and errors{which} are the {fit.family.limit_name} ones."
        ]
    for predictor in fit.layout.predictors:
        scale, design = fit.family.slots[predictor.equation].scale, predictor.design
        if scale is None or (design and not design.is_constant):
            continue
        (name, link), size = scale, design.constant if design else 1.0
        value, se, _, _, *ends = size * table[predictor.at.start]
        with np.errstate(all="ignore"):
            middle, low, high = link.inverse(np.array([value, *sorted(ends)]))
        error = middle * abs(se * link.slopes(value)[0])
        note = (
            f"{name} = {number(middle)} (std err {number(error)}; "
            f"{100 * (1 - alpha):g}% interval {number(low)} to {number(high)})."
        )
        if middle > high:
            note += _OVERSTATED
        notes.append(note)
    return notes


def _notes_on_data(fit: Fit) -> list[str]:
    """Say how the rows were closed, dropped, weighted and offset."""
    spec, notes = fit.regression.spec, []
    if "inflation" in spec.designs and not spec.parts_with_zeros:
        notes.append(
            "There are no exact zeros or ones, so there is no inflation equation."
        )
    if not spec.one_share:
        if response_name(spec).endswith(" parts"):
            notes.append(f"The parts are {listing(spec.parts, 50)}.")
        were_closed = np.allclose(spec.sum_range, 1, rtol=1e-9)
        if not (were_closed or fit.family.takes_counts):
            notes.append("Each row was divided by its sum.")
    dropped = {"missing values": spec.n_missing, "a weight of 0": spec.n_weightless}
    for why, n in (dropped | spec.left_out).items():
        if n:
            notes.append(f"{count(n, 'row')} dropped for {why}.")
    for key, label in _EXTRAS.items():
        if key in spec.extras:
            column = spec.extras[key] or "as given"
            notes.append(f"{label}: {column}, on {count(spec.n_rows, 'row')}.")
    return notes
