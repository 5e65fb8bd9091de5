"""Logs of sums of kernels at given points, to rounding error and without underflow."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

from compreg._numerics import Array
from compreg._numerics.blocks import fill_rows, row_blocks, thread_sum

# Lower exponents add nothing to a sum, and subnormal numbers are slow.
LEAST_EXPONENT = -170.0

_LARGEST_FOR_PRODUCT = 300
_NODE_STEP, _NODE_MARGIN, _WIDEST_CORE = 0.37, 4.3, 200


def log_sums(
    exponents: Callable[[slice], Array],
    n_rows: int,
    weights: Array,
    without: Array | None = None,
    sets: Array | None = None,
) -> Array:
    """The log of exp(exponents(rows)) @ weights, a block of rows at a time.

    `without` gives each row a column to leave out, or -1 for none. If `sets` numbers
    the columns, that column's whole set is left out.
    """

    def block(rows: slice) -> Array:
        terms = exponents(rows)
        if without is not None and sets is not None:
            terms[sets[without[rows], None] == sets] = -np.inf
        elif without is not None:
            at = np.flatnonzero(without[rows] >= 0)
            terms[at, without[rows][at]] = -np.inf
        largest = terms.max(axis=1, initial=-1e300)
        terms -= largest[:, None]
        np.maximum(terms, LEAST_EXPONENT, out=terms)
        return largest + np.log(np.exp(terms, out=terms) @ weights)

    return fill_rows(block, n_rows, len(weights) // 2 + 1)


def leave_one_out(
    exponents: Callable[[slice], Array], own: Array, counts: Array
) -> Array:
    """The log sums at the centres of kernels that occur `counts` times.

    Each lacks one copy of its centre's own kernel, whose exponent there is `own`.
    """
    with np.errstate(divide="ignore"):
        diagonal = own + np.log1p(-1 / counts)

    def others(rows: slice) -> Array:
        terms = exponents(rows)
        np.fill_diagonal(terms[:, rows], diagonal[rows])
        return terms

    return log_sums(others, len(counts), counts)


def gaussian_factors(targets: Array, sources: Array) -> tuple[Array, Array]:
    """Two matrices whose product holds -|target - source|² / 2."""
    d = targets.shape[1]
    left, right = np.empty((len(targets), d + 2)), np.empty((d + 2, len(sources)))
    left[:, :d], right[:d] = targets, sources.T
    left[:, d + 1] = right[d] = 1
    left[:, d] = -0.5 * np.einsum("ij,ij->i", targets, targets)
    right[d + 1] = -0.5 * np.einsum("ij,ij->i", sources, sources)
    return left, right


def gaussian_exponents(targets: Array, sources: Array) -> Callable[[slice], Array]:
    """A function that gives -|target - source|² / 2 for a block of targets."""
    if np.abs(sources).max() > _LARGEST_FOR_PRODUCT:
        # So far from the origin, the product would cancel away digits.
        return lambda rows: -0.5 * cdist(targets[rows], sources, "sqeuclidean")
    left, right = gaussian_factors(targets, sources)
    return lambda rows: left[rows] @ right


def sums_within(points: Array, groups: Array) -> Array:
    """Σ_j exp(-|point - point_j|² / 2) over each row's group, itself included."""
    order, sums = np.argsort(groups), np.ones(len(points))
    for lag in range(1, np.bincount(groups).max()):
        same = groups[order[lag:]] == groups[order[:-lag]]
        i, j = order[lag:][same], order[:-lag][same]
        terms = np.exp(-np.square(points[i] - points[j]).sum(axis=1) / 2)
        sums[i] += terms
        sums[j] += terms
    return sums


def _pair_by_pair(targets: Array, sources: Array) -> Array:
    if not len(sources) or not len(targets):
        return np.full(len(targets), -np.inf)
    exponents = gaussian_exponents(targets, sources)
    return log_sums(exponents, len(targets), np.ones(len(sources)))


def _through_nodes(targets: Array, sources: Array, axes: list[Array]) -> Array:
    """Sum in one or two dimensions at a cost linear in the number of points.

    On each axis, exp(-(x - y)²/2) = √(2/π) ∫ exp(-(x - t)²) exp(-(t - y)²) dt. The
    integrand is a normal curve of fixed width, so the trapezoid rule has a relative
    error of 2 exp(-π² / (2 step²)), below 1e-15, whatever x and y are.
    """
    width = max(map(len, axes))

    def factors(points: Array) -> list[Array]:
        curves = [np.ones((len(points), 1))] * 2
        for axis, nodes in enumerate(axes):
            squares = np.subtract.outer(points[:, axis], nodes)
            np.minimum(np.square(squares, out=squares), -LEAST_EXPONENT, out=squares)
            curves[axis] = np.exp(np.negative(squares, out=squares), out=squares)
        return curves

    def onto_nodes(rows: slice) -> tuple[Array]:
        first, second = factors(sources[rows])
        return (first.T @ second,)

    def at_targets(rows: slice) -> Array:
        first, second = factors(targets[rows])
        return np.einsum("ij,ij->i", first @ grid, second)

    (grid,) = thread_sum(onto_nodes, row_blocks(len(sources), width))
    scale = (_NODE_STEP * np.sqrt(2 / np.pi)) ** len(axes)
    return np.log(scale * fill_rows(at_targets, len(targets), width))


def log_gaussian_sums(targets: Array, sources: Array) -> Array:
    """The log of Σ_j exp(-|target - source_j|² / 2), for each row of `targets`."""
    m, (n, d) = len(targets), sources.shape
    if d > 2 or min(m, n) < 200:
        return _pair_by_pair(targets, sources)
    centre = np.median(sources[:: n // 999 + 1], axis=0)
    asked = (np.abs(targets - centre) < _WIDEST_CORE / 2).all(axis=1)
    core = (np.abs(sources - centre) < _WIDEST_CORE / 2).all(axis=1)
    if not asked.any() or not core.any():
        return _pair_by_pair(targets, sources)
    x, y = targets[asked] - centre, sources[core] - centre
    low = np.minimum(x.min(axis=0), y.min(axis=0)) - _NODE_MARGIN
    high = np.maximum(x.max(axis=0), y.max(axis=0)) + _NODE_MARGIN
    axes = [
        start + _NODE_STEP * np.arange(length // _NODE_STEP + 2)
        for start, length in zip(low, high - low, strict=True)
    ]
    if 2 * (len(x) + len(y)) * sum(map(len, axes)) > len(x) * len(y):
        return _pair_by_pair(targets, sources)
    logs = np.full(m, -np.inf)
    logs[asked] = np.logaddexp(
        _through_nodes(x, y, axes), _pair_by_pair(targets[asked], sources[~core])
    )
    # The floor on the exponents shows in sums this small.
    remote = logs < LEAST_EXPONENT + 60
    logs[remote] = _pair_by_pair(targets[remote], sources)
    return logs
