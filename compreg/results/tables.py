"""Pieces that the printed tables share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from compreg._checks.messages import count, listing
from compreg._data.sample import Specification
from compreg._fit.record import Fit
from compreg._inference.reference import lone_unit
from compreg._inference.small_sample.fits import correction_of
from compreg._numerics import Array
from compreg._report import Grid, in_one_notation

_LONGEST_NAME = 28


def response_name(spec: Specification) -> str:
    """The share or the parts, or their number if that is too long to print."""
    name = ", ".join(map(str, spec.parts))
    return (
        name
        if spec.one_share or len(name) <= _LONGEST_NAME
        else f"{len(spec.parts)} parts"
    )


def limit_names(alpha: float) -> list[str]:
    """The headings of an interval's two columns."""
    return [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]


def coefficient_grids(
    blocks: Sequence[tuple[str, Sequence[str]]],
    table: Array,
    alpha: float,
    use_t: bool,
    heading: str = "coef",
) -> list[Grid]:
    """A `wald_table` in `blocks`, each a label and the names of its rows."""
    letter = "t" if use_t else "z"
    texts = in_one_notation(table[:, [0, 1, 4, 5]], table[:, 1])
    form = "{:.2e}" if (abs(table[:, 2]) >= 1e5).any() else "{:.3f}"
    rows = (
        [*own[:2], form.format(z), f"{p:.3f}", *own[2:]]
        for own, (z, p) in zip(texts, table[:, 2:4].tolist(), strict=True)
    )
    header = [heading, "std err", letter, f"P>|{letter}|", *limit_names(alpha)]
    return [
        Grid([[label, *header], *([name, *next(rows)] for name in names)])
        for label, names in blocks
    ]


def notes_on_errors(
    fit: Fit, names: Sequence[str] = (), pvalues: Any = ()
) -> list[str]:
    """Where the errors and the tests come from, and why any of `names` has no test."""
    notes, found = [f"Standard errors {fit.errors.describe()}."], correction_of(fit)
    if found:
        letter = "t" if fit.use_t else "z"
        way_out = "fit(small_sample=False) turns that off."
        changed = "Joint tests" if fit.use_t else "P-values and intervals"
        aside = "" if fit.use_t else f", so they do not follow from {letter} alone"
        notes.append(f"{changed} allow for {found.method}{aside}; {way_out}")
    elif fit.small_sample or fit.regression.override:
        why = (
            "likelihood is your own"
            if fit.regression.override
            else "information is singular"
        )
        notes.append(f"P-values and intervals are large-sample ones, since the {why}.")
    untested = [n for n, p in zip(names, pvalues, strict=True) if np.isnan(p)]
    if untested and found and found.hides_levels and not found.lost.size:
        notes.append(
            f"There is no interval for {listing(dict.fromkeys(untested))}: a cluster's "
            "absorbed effect hides the error of its level. Contrasts have intervals, "
            "and bootstrap(statistic=...) gives one over the population of clusters."
        )
    elif untested and found and found.lost.size:
        notes.append(
            f"There is no robust test of {listing(dict.fromkeys(untested))}: the "
            f"estimate rests on {lone_unit(fit)}, whose residual cannot show its error."
        )
    return notes


def notes_on_averages(fit: Fit) -> list[str]:
    """The rows that an average over the fitted ones leaves out."""
    each = fit.regression.spec.left_out.items()
    return [
        f"The average leaves out {count(n, 'row')}, dropped for {why}."
        for why, n in each
    ]


def notes_on_coefficients(fit: Fit) -> list[str]:
    """What the mean's coefficients describe, where that is not simply the mean."""
    notes = [fit.family.note] if fit.family.note else []
    if any(block.equation == 0 for block in fit.regression.random):
        notes.append(
            "Coefficients and odds ratios are within a group; get_margeff averages "
            "over groups."
        )
    return notes
