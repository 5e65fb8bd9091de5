"""Pieces that the printed tables share."""

from collections.abc import Iterable, Sequence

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
    """The names of the parts, or their number if the names are too long to print."""
    name = ", ".join(map(str, spec.parts))
    is_short = spec.one_share or len(name) <= _LONGEST_NAME
    return name if is_short else f"{len(spec.parts)} parts"


def limit_names(alpha: float) -> list[str]:
    """The headings of an interval's two columns."""
    return [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]


def wald_texts(
    table: Array, alpha: float, use_t: bool, heading: str = "coef"
) -> list[list[str]]:
    """Write a `wald_table` as rows of text, the first of which has the headings."""
    letter = "t" if use_t else "z"
    form = "{:.2e}" if (abs(table[:, 2]) >= 1e5).any() else "{:.3f}"
    rows = [[heading, "std err", letter, f"P>|{letter}|", *limit_names(alpha)]]
    texts = in_one_notation(table[:, [0, 1, 4, 5]], table[:, 1])
    for (value, se, *limits), (z, p) in zip(texts, table[:, 2:4].tolist(), strict=True):
        rows.append([value, se, form.format(z), f"{p:.3f}", *limits])
    return rows


def in_blocks(
    texts: list[list[str]], blocks: Iterable[tuple[str, Iterable[str]]], title: str = ""
) -> list[Grid]:
    """Deal rows of text out to `blocks`, each a name and the labels of its rows.

    The first row of `texts` has the headings, which every block repeats.
    """
    headings, rows = texts[0], iter(texts[1:])
    return [
        Grid([[name, *headings], *([label, *next(rows)] for label in labels)], title)
        for name, labels in blocks
    ]


def notes_on_errors(fit: Fit, names: Sequence[str], pvalues: Array) -> list[str]:
    """Say where errors and tests come from, and why any of `names` has no test."""
    notes = [f"Standard errors {fit.errors.describe()}."]
    correction = correction_of(fit)
    large_sample = "P-values and intervals are large-sample ones, since the"
    if not correction:
        if fit.regression.override:
            notes.append(f"{large_sample} likelihood is your own.")
        elif fit.small_sample:
            notes.append(f"{large_sample} information is singular.")
        return notes
    changed = "Joint tests" if fit.use_t else "P-values and intervals"
    aside = "" if fit.use_t else ", so they do not follow from z alone"
    notes.append(
        f"{changed} allow for {correction.method}{aside}; fit(small_sample=False) "
        "turns that off."
    )
    untested = {n: p for n, p in zip(names, pvalues, strict=True) if np.isnan(p)}
    if untested and correction.lost.size:
        notes.append(
            f"There is no robust test of {listing(untested)}: the estimate rests on "
            f"{lone_unit(fit)}, whose residual cannot show its error."
        )
    elif untested and correction.hides_levels:
        notes.append(
            f"There is no interval for {listing(untested)}: a cluster's absorbed "
            "effect hides the error of its level. Contrasts have intervals, and "
            "bootstrap(statistic=...) gives one over the population of clusters."
        )
    return notes


def notes_on_averages(fit: Fit) -> list[str]:
    """Say which rows an average over the fitted ones leaves out."""
    return [
        f"The average leaves out {count(n, 'row')}, dropped for {why}."
        for why, n in fit.regression.spec.left_out.items()
    ]


def notes_on_coefficients(fit: Fit) -> list[str]:
    """Say what the mean's coefficients describe, where that is not simply the mean."""
    notes = [fit.family.note] if fit.family.note else []
    if any(block.equation == 0 for block in fit.regression.random):
        notes.append(
            "Coefficients and odds ratios are within a group; get_margeff averages "
            "over groups."
        )
    return notes
