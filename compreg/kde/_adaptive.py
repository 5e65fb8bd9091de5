"""An estimate whose smoothing follows the shape of each cluster."""

from typing import Any

import numpy as np

from compreg._numerics import Array, Seed
from compreg._numerics.logratios import ilr_contrasts
from compreg._numerics.progress import progress
from compreg._report import Grid, number
from compreg.kde._density import from_ilr, ilr_projection, to_ilr
from compreg.kde._estimator import KernelEstimator
from compreg.kde._lattice import MOST_DIMENSIONS
from compreg.kde._logratio import NO_ZEROS
from compreg.kde._normals import Normals, draw
from compreg.kde._selectors import refuse_singular
from compreg.kde._stacking import held_out, stack
from compreg.kde._ties import distinct_rows, row_numbers

_MOST_PARTS, _MOST_ROWS_OF_MANY_PARTS = 40, 100_000


def adapt(
    points: Array, parts: list[Any], rng: Seed
) -> tuple[list[Normals], Array, dict[str, float], Array]:
    """Stack estimates for ilr `points`, giving `stack`'s results and the rows' numbers.

    The folds and kernels refer to rows by those numbers, which copies share.
    """
    # An order that depends on neither the rows' nor the parts'.
    order = np.argsort(np.square(points - points.mean(axis=0)).sum(axis=1))
    points = points[order]
    numbers = np.empty_like(order)
    numbers[order] = row_numbers(points)
    rows, counts = distinct_rows(numbers[order])
    n, d = len(counts), points.shape[1]
    if n < d + 2:
        raise ValueError(
            f"Too few rows: AdaptiveKDE needs at least {d + 2} distinct rows for "
            f"{d + 1} parts, and the data has {n}. Use fewer parts, or LogRatioKDE "
            "with bw= a matrix."
        )
    if d >= _MOST_PARTS or (d > MOST_DIMENSIONS and n > _MOST_ROWS_OF_MANY_PARTS):
        raise ValueError(
            f"AdaptiveKDE takes at most {_MOST_PARTS} parts, and beyond four parts at "
            f"most {_MOST_ROWS_OF_MANY_PARTS:,} distinct rows; the data has {d + 1} "
            f"and {n:,}. Use fewer, or LogRatioKDE."
        )
    centre = points.mean(axis=0)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(points.T)))
    refuse_singular(variances, axes, parts)
    sds = np.sqrt(variances)
    z = (points[rows] - centre) @ (axes / sds)
    back = (axes * sds).T
    to_logs = back @ ilr_contrasts(d + 1).T
    terms, left_out, kinds = stack(z, to_logs, counts, np.random.default_rng(rng))
    # In place, since the kernels of many rows are large.
    for at, term in enumerate(terms):
        terms[at] = term.mapped(back, centre)
    return terms, left_out, kinds, numbers


class AdaptiveKDE(KernelEstimator):
    """A density estimate that suits clusters of different sizes and shapes.

    It averages normal mixtures of the log-ratios, and kernels that take the shape of
    each mixture's components, with the weights that best predict held-out rows.

    Parameters
    ----------
    data : array_like or DataFrame
        Positive parts in any unit, one composition a row.
    rng : int or Generator, optional
        The source of the folds and of the mixtures' starts; fixed by default, so that
        calls agree. The parts' order does not matter; the rows' matters only to the
        search for replicates.
    groups : array_like, optional
        Each row's specimen. Its rows are held out together, and their mean stands for
        them in choosing the smoothing. By default, replicates are looked for.

    Attributes
    ----------
    parts, nobs, selector
        What it was estimated from, and how.

    References
    ----------
    Smyth and Wolpert (1999), on stacked density estimation.

    Examples
    --------
    >>> from compreg.datasets import arctic_lake
    >>> kde = AdaptiveKDE(arctic_lake()[["sand", "silt", "clay"]])
    >>> kde.pdf([10, 50, 40]) > kde.hdr_levels(0.9)
    np.True_
    """

    _most_parts_at_any_size = MOST_DIMENSIONS + 1

    @progress("Fitting")
    def __init__(self, data: Any, rng: Seed = 0, *, groups: Any = None) -> None:
        super().__init__(data, groups, NO_ZEROS)
        points = to_ilr(np.log(self._specimen_means()))
        if self._groups is not None:
            points = points[self._groups]
        terms, left_out, kinds, numbers = adapt(points, self.parts, rng)
        self._state.update(
            terms=[term._asdict() for term in terms],
            left_out=left_out,
            row_numbers=numbers,
            copies=numbers,
            kinds=kinds,
            selector="adaptive",
            warning="",
        )

    def _terms(self) -> list[Normals]:
        return [Normals(**term) for term in self._state["terms"]]

    def _log_density(self, logs: Array, rough: bool, without: Array | None) -> Array:
        points, terms = to_ilr(logs), self._terms()
        if without is not None:
            rows = self._state["row_numbers"][without]
            return held_out(terms, self._state["left_out"], points, rows, rough)
        values = np.full(len(points), -np.inf)
        for term in terms:
            np.logaddexp(values, term.log_density(points, rough), out=values)
        return values

    def _draw(self, size: int, rng: np.random.Generator) -> Array:
        return from_ilr(draw(self._terms(), size, rng))

    def _marginal(self, columns: list[int]) -> dict[str, Any]:
        projection = ilr_projection(len(self.parts), columns)
        return {"terms": [term.mapped(projection)._asdict() for term in self._terms()]}

    def _describe(self) -> tuple[list[tuple[str, str]], list[Grid], list[str]]:
        kinds = sorted(self._state["kinds"].items(), key=lambda kind: -kind[1])
        weights = [["Estimate", "weight"], *([name, number(w)] for name, w in kinds)]
        facts = [("Kernel", "Normal, on the ilr"), ("Bandwidth", "Adaptive")]
        return facts, [Grid(weights)], []
