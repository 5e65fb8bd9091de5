"""P-values and critical values that allow for a family of contrasts."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline
from scipy.optimize.elementwise import find_root
from scipy.stats import qmc
from statsmodels.stats.multitest import multipletests

from compreg._inference.reference import wald_table
from compreg._inference.small_sample.laws import Law
from compreg._numerics import Array
from compreg._numerics.blocks import fill_rows
from compreg._numerics.roots import se_of

# |t| and degrees of freedom in; the chance that the family's largest |t| is more, out.
Tail = Callable[[Array, Array], Array]

_DIRECTIONS = 2**14
_WIDEST_RANGE = 20.0
# Past so many different degrees of freedom, the rest are interpolated.
_MOST_SOLVED = 24


@lru_cache(maxsize=8)
def range_tail(n_means: int) -> Tail:
    """Tukey's `Tail`, for all the pairs of some means: the studentized range."""
    # Given the largest mean z, all the others must lie within the range below it.
    z, ranges = np.linspace(-9, 16, 201)[:, None], np.linspace(0, _WIDEST_RANGE, 1001)
    below = special.ndtr(z)
    density = n_means * np.exp(-z * z / 2) / np.sqrt(2 * np.pi) * below ** (n_means - 1)
    with np.errstate(divide="ignore"):
        wider = -np.expm1((n_means - 1) * np.log1p(-special.ndtr(z - ranges) / below))
    log_tail = CubicSpline(ranges, np.log((density * wider).sum(axis=0) / 8))
    scores = np.arange(-30, 8, 1 / 8)

    def tail(t: Array, df: Array) -> Array:
        def block(rows: slice) -> Array:
            # The log of the estimated sd, over an even grid in its own standard errors.
            nu = np.minimum(df[rows, None], 1e9)
            logs = scores / np.sqrt(2 * nu)
            weights = np.exp(nu * (logs - np.expm1(2 * logs) / 2))
            sizes = np.sqrt(2) * t[rows, None] * np.exp(logs)
            found = np.exp(log_tail(np.minimum(sizes, _WIDEST_RANGE)))
            return (found * weights).sum(axis=1) / weights.sum(axis=1)

        return fill_rows(block, len(t), len(scores))

    return tail


@lru_cache(maxsize=1)
def _directions(rank: int) -> Array:
    """Unit vectors spread evenly over the sphere, as rank × many."""
    directions = special.ndtri(qmc.Sobol(rank, seed=0).random(_DIRECTIONS)).T
    return directions / np.linalg.norm(directions, axis=0)


def largest_tail(root: Array) -> Tail:
    """The `Tail` of contrasts with this root of their covariance, as Dunnett's.

    Their errors are a length, whose law is F, times a direction, which is averaged
    over.
    """
    unit = root / np.linalg.norm(root, axis=1, keepdims=True)
    axes, sizes, _ = np.linalg.svd(unit, full_matrices=False)
    loadings = (axes * sizes)[:, sizes > 1e-8]
    rank, directions = loadings.shape[1], _directions(loadings.shape[1])

    def block(at: slice) -> Array:
        return abs(loadings @ directions[:, at]).max(axis=0)

    # Only the law of the largest loading matters, and a histogram gives it.
    largest = fill_rows(block, _DIRECTIONS, len(loadings) / 8)
    counts, edges = np.histogram(largest, 256)
    sums = np.histogram(largest, edges, weights=largest)[0]
    nodes, weights = sums[counts > 0] / counts[counts > 0], counts[counts > 0]

    def tail(t: Array, df: Array) -> Array:
        f = (t[..., None] / nodes) ** 2 / rank
        each = special.fdtrc(rank, np.minimum(df, 1e9)[..., None], f)
        return each @ weights / _DIRECTIONS

    return tail


def single_level(tail: Tail, alpha: float, df: Array) -> Array:
    """The level at which single intervals hold together with chance 1 - `alpha`."""
    knots = np.unique(inverse := (1 / df).round(9))
    if len(knots) > _MOST_SOLVED:
        knots = np.linspace(knots[0], knots[-1], _MOST_SOLVED)
    with np.errstate(divide="ignore"):
        nu = 1 / knots
    bracket = [-special.stdtrit(nu, p / 2) for p in (1.01 * alpha, alpha / len(df) / 2)]
    found = find_root(
        lambda t, nu: tail(t, nu) - alpha,
        bracket,
        args=(nu,),
        tolerances={"xrtol": 1e-7},
    )
    logs = np.log(2 * special.stdtr(nu, -found.x))
    logs = CubicSpline(knots, logs)(inverse) if len(logs) > 1 else logs + 0 * inverse
    return np.exp(logs)


def adjusted_table(
    values: Array, root: Array, law: Law, size: int, method: str, alpha: float
) -> Array:
    """A `wald_table` whose tests and limits hold for each block of `size` contrasts."""
    table = wald_table(values, se := se_of(root), law, alpha)
    df, alphas = np.broadcast_to(law.df, len(values)), np.full(len(values), alpha)
    for block in np.arange(len(values)).reshape(-1, size):
        at = block[np.isfinite(table[block, 3])]
        if len(at) > 1 and method != "none":
            table[at, 3], alphas[at] = _adjusted_block(
                method, table[at, 3], root[at], df[at], alpha
            )
    table[:, 4:] = law.limits(values, se, alphas)
    return table


def _adjusted_block(
    method: str, pvalues: Array, root: Array, df: Array, alpha: float
) -> tuple[Array, Array | float]:
    """One block's adjusted p-values, and the level of each of its intervals."""
    if method in ("bonferroni", "sidak", "holm", "fdr"):
        name = "fdr_bh" if method == "fdr" else method
        _, pvalues, sidak, bonferroni = multipletests(pvalues, alpha, name)
        return pvalues, sidak if method == "sidak" else bonferroni
    if method == "tukey":
        # k means have k (k - 1) / 2 pairs.
        tail = range_tail(round(np.sqrt(2 * len(pvalues) + 0.25) + 0.5))
    else:
        tail = largest_tail(root.real)
    # Far out, the bounds are surer than the integral.
    found = tail(-special.stdtrit(df, pvalues.clip(1e-300) / 2), df)
    bound = np.minimum(len(pvalues) * pvalues, 1)
    return found.clip(pvalues, bound), single_level(tail, alpha, df)
