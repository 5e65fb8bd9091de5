"""Aitchison and Lauder's Dirichlet kernel, and the choice of its width."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from compreg._checks.messages import check_option, count, show
from compreg._checks.parts import row_sums
from compreg._numerics import Array
from compreg._numerics.blocks import row_blocks, thread_map
from compreg._numerics.logratios import sum_of_others
from compreg._numerics.progress import progress
from compreg._report import Grid, number
from compreg.kde._density import close_logs, log_shares
from compreg.kde._estimator import KernelEstimator
from compreg.kde._plugin import normal_factor
from compreg.kde._search import best_number
from compreg.kde._sums import leave_one_out, log_sums
from compreg.kde._ties import (
    NARROWEST_LIKELIHOOD,
    Choice,
    collapse_warning,
    composition_numbers,
    distinct_rows,
    resist_ties,
)

_TITLES = {"likelihood": "Pseudo-likelihood", "lscv": "Least-squares CV"}
_MOST_ROWS = {"likelihood": 20_000, "lscv": 5_000}
_MOST_PARTS_FOR_LSCV = 20
# Narrower kernels would lose their digits to the size of the log-gamma terms.
_BOUNDS = (1e-11, 1e3)
_NARROWEST_BESIDE_LIKELIHOOD = 1 / 20
# A finite log of 0 gives 0⁰ = 1 in a matrix product, where -inf would give NaN.
_LOG_OF_ZERO, _IMPOSSIBLE = -1e200, -1e30


def _log_beta(alphas: Array) -> Array:
    return row_sums(gammaln(alphas)) - gammaln(row_sums(alphas))


def _exponents(logs: Array, centres: Array, width: float) -> Callable[[slice], Array]:
    """A function that gives every kernel's log density at a block of points."""
    left = np.column_stack([np.maximum(logs, _LOG_OF_ZERO), np.ones(len(logs))])
    right = np.vstack([centres.T / width, -_log_beta(1 + centres / width)])
    return lambda rows: left[rows] @ right


def _log_peaks(centres: Array, width: float) -> Array:
    """Each kernel's log density at its own centre."""
    return row_sums(xlogy(centres / width, centres)) - _log_beta(1 + centres / width)


def _held_out_logs(centres: Array, counts: Array, width: float) -> Array:
    """The log density at each row, estimated from the other rows."""
    exponents = _exponents(log_shares(centres), centres, width)
    sums = leave_one_out(exponents, _log_peaks(centres, width), counts)
    return sums - np.log(counts.sum() - 1)


def _integral_of_square(centres: Array, counts: Array, width: float) -> float:
    """∫ f², from the multivariate beta function of each pair of kernels."""
    n, n_parts = centres.shape
    halves = 0.5 + centres.T / width
    log_weights = np.log(counts / counts.sum()) - _log_beta(1 + centres / width)
    constant = gammaln(n_parts + 2 / width)

    def strip(rows: slice) -> float:
        later = slice(rows.start, n)
        logs = np.add.outer(log_weights[rows] - constant, log_weights[later])
        for half in halves:
            logs += gammaln(np.add.outer(half[rows], half[later]))
        terms = np.exp(logs)
        return 2 * terms.sum() - terms[:, : len(terms)].sum()

    return sum(thread_map(strip, row_blocks(n, n)))


def _scorable(centres: Array, counts: Array) -> Array:
    """Flag the rows whose zeros some other row shares; the rest score 0 at any λ."""
    return _held_out_logs(centres, counts, 1.0) > _IMPOSSIBLE


def _normal_rules(centres: Array, counts: Array) -> Array:
    """Each part's λ at which the kernel's variance, λx(1 - x), is of normal scale."""
    n = counts.sum()
    mean = counts @ centres / n
    dispersions = counts @ (centres - mean) ** 2 / (n * mean * sum_of_others(mean))
    return np.maximum(normal_factor(n, len(mean) - 1) * dispersions, _BOUNDS[0])


def _cross_validate(name: str, centres: Array, counts: Array) -> Choice:
    """Choose λ for distinct rows that occur `counts` times, and warn of a collapse."""
    n, rules = counts.sum(), _normal_rules(centres, counts)
    start = np.median(rules)
    weights = counts * _scorable(centres, counts)

    def likelihood(width: float) -> float:
        logs = _held_out_logs(centres, counts, width)
        return -weights @ np.maximum(logs, _IMPOSSIBLE)

    def lscv(width: float) -> float:
        cross = counts @ np.exp(_held_out_logs(centres, counts, width)) / n
        return _integral_of_square(centres, counts, width) - 2 * cross

    likeliest = best_number(likelihood, start, _BOUNDS) if weights.any() else start
    collapsed = likeliest <= max(_BOUNDS[0], NARROWEST_LIKELIHOOD * rules.min())
    width, remedy = likeliest, "a number"
    if name == "lscv":
        reference = min(likeliest, start)
        floor = max(_BOUNDS[0], 1e-3 * reference)
        width = best_number(lscv, start, (floor, _BOUNDS[1]), patience=2)
        remedy = remedy if collapsed else "bw='likelihood'"
        collapsed |= width <= max(floor, _NARROWEST_BESIDE_LIKELIHOOD * reference)
    return Choice(width, collapse_warning(name, remedy) if collapsed else "")


def _select_width(name: str, data: Array, parts: list[Any]) -> Choice:
    rows, counts = distinct_rows(composition_numbers(data))
    centres, n = data[rows], len(counts)
    if n < 2:
        raise ValueError(
            "Too few rows: choosing a bandwidth needs at least 2 distinct rows, and "
            "the data has 1. Give bw= a number."
        )
    if not (present := centres.any(axis=0)).all():
        raise ValueError(
            f"{parts[present.argmin()]} is 0 in every row, which drives the bandwidth "
            "towards 0. Drop that part, or give bw= a number."
        )
    if name == "lscv" and len(parts) > _MOST_PARTS_FOR_LSCV:
        raise ValueError(
            f"bw='lscv' takes at most {_MOST_PARTS_FOR_LSCV} parts, and the data has "
            f"{len(parts)}. Use bw='likelihood', or give bw= a number."
        )
    if n > _MOST_ROWS[name]:
        able = "bw='likelihood'" if n <= _MOST_ROWS["likelihood"] else "LogRatioKDE"
        raise ValueError(
            f"bw={name!r} takes at most {_MOST_ROWS[name]:,} distinct rows, and the "
            f"data has {n:,}. Use {able}, or give bw= a number."
        )

    def tie_share(width: float) -> float:
        peaks = _log_peaks(centres, width)
        copies = counts * (counts - 1) @ np.exp(peaks - peaks.max())
        others = counts @ np.exp(_held_out_logs(centres, counts, width) - peaks.max())
        return copies / (others * (len(data) - 1))

    return resist_ties(
        lambda counts: _cross_validate(name, centres, counts),
        tie_share,
        counts,
        data.shape[1] - 1,
        np.median(_normal_rules(centres, counts)),
        cross_validated=True,
    )


class DirichletKDE(KernelEstimator):
    """A kernel density estimate with Dirichlet kernels, which allows zeros.

    The kernel of the row x is Dirichlet(1 + x / λ), whose mode is x.

    Parameters
    ----------
    data : array_like or DataFrame
        Non-negative parts in any unit, one composition a row.
    bw : {"likelihood", "lscv"} or float
        λ, or the way to choose it: by the leave-one-out likelihood, or by
        least-squares cross-validation.
    groups : array_like, optional
        Each row's specimen. Its rows are held out together, and their mean stands for
        them in choosing the smoothing. By default, replicates are looked for.

    Attributes
    ----------
    bw : float
        λ; the larger, the smoother.
    parts, nobs, selector
        What it was estimated from, and how.

    Warns
    -----
    UserWarning
        If ties or cross-validation collapse the bandwidth.

    References
    ----------
    Aitchison and Lauder (1985), "Kernel density estimation for compositional data",
    Applied Statistics 34, 129-137.

    Examples
    --------
    >>> from compreg.datasets import skye_lavas
    >>> round(DirichletKDE(skye_lavas()).bw, 4)
    0.0043
    """

    _own_measure = "lebesgue"

    @progress("Fitting")
    def __init__(
        self, data: Any, bw: str | float = "likelihood", *, groups: Any = None
    ) -> None:
        if isinstance(bw, str):
            check_option("bw", bw, _TITLES)
        elif not (isinstance(bw, Real) and _BOUNDS[0] <= bw < np.inf):
            raise ValueError(
                f"bw must be 'likelihood', 'lscv' or a positive number (at least "
                f"{_BOUNDS[0]}), not {show(bw)}."
            )
        super().__init__(data, groups, None)
        if isinstance(bw, str):
            width, warning = _select_width(bw, self._specimen_means(), self.parts)
            self._set_bandwidth(bw, float(width), warning)
        else:
            self._set_bandwidth("given", float(bw))

    @property
    def bw(self) -> float:
        """The kernel's width, λ."""
        return self._state["bw"]

    def _log_density(self, logs: Array, rough: bool, without: Array | None) -> Array:
        exponents = _exponents(logs, self._shares, self.bw)
        sets, n = None, np.array(self.nobs)
        if without is not None:
            sets, sizes = self._held_out_sets()
            n = self.nobs - sizes[without]
        values = log_sums(exponents, len(logs), np.ones(self.nobs), without, sets)
        values -= np.log(n)
        return np.where(values > _IMPOSSIBLE, values, -np.inf)

    def _draw(self, size: int, rng: np.random.Generator) -> Array:
        centres = self._shares[rng.integers(self.nobs, size=size)]
        return close_logs(np.log(rng.standard_gamma(1 + centres / self.bw)))

    def _describe(self) -> tuple[list[tuple[str, str]], list[Grid], list[str]]:
        data, notes = self._shares, []
        facts = [
            ("Kernel", "Dirichlet(1 + x/λ)"),
            ("Bandwidth", _TITLES.get(self.selector, "Given")),
            ("λ", number(self.bw)),
        ]
        if n_zero := (data == 0).any(axis=1).sum():
            notes.append(f"There are zeros in {count(n_zero, 'row')}.")
        if n_zero and self.selector == "likelihood":
            rows, counts = distinct_rows(composition_numbers(data))
            if alone := (~_scorable(data[rows], counts)).sum():
                notes.append(
                    f"The likelihood does not score {count(alone, 'row')} whose zeros "
                    "no other row shares. The estimate uses every row."
                )
        return facts, [], notes
