"""P-values and critical values that allow for a family of contrasts."""

from collections.abc import Callable

import numpy as np
from scipy import special
from scipy.optimize.elementwise import find_root
from scipy.stats import qmc

from compreg._numerics import Array

# |t| and degrees of freedom in; the chance that the family's largest |t| is more, out.
Tail = Callable[[Array, Array], Array]

_DIRECTIONS = 2**14


def range_tail(n_means: int) -> Tail:
    """Tukey's, for all the pairs of some means: the studentized range."""
    z = np.linspace(-9, 9, 145)[:, None, None]
    below = special.ndtr(z)
    density = (
        n_means * np.exp(-z * z / 2) / np.sqrt(2 * np.pi) * below ** (n_means - 1) / 8
    )
    scores = np.linspace(-8, 8, 129)
    weights = np.exp(-(scores**2) / 2) / np.exp(-(scores**2) / 2).sum()

    def tail(t: Array, df: Array) -> Array:
        # Given the largest mean z, all the others must lie within the range below it.
        half = np.minimum(df, 1e9).reshape(-1, 1) / 2
        sd = np.sqrt(special.gammaincinv(half, special.ndtr(scores)) / half)
        outside = special.ndtr(z - np.sqrt(2) * t.reshape(-1, 1) * sd) / below
        with np.errstate(divide="ignore"):
            found = -np.expm1((n_means - 1) * np.log1p(-outside))
        return ((density * found).sum(axis=0) @ weights).reshape(t.shape)

    return tail


def largest_tail(root: Array) -> Tail:
    """For contrasts with this root of their covariance; with a control, Dunnett's.

    Their errors are a length, whose law is F, times a direction, which is averaged
    over.
    """
    axes, sizes, _ = np.linalg.svd(
        root / np.linalg.norm(root, axis=1, keepdims=True), full_matrices=False
    )
    loadings = (axes * sizes)[:, sizes > 1e-8]
    rank = loadings.shape[1]
    directions = special.ndtri(qmc.Sobol(rank, seed=0).random(_DIRECTIONS)).T
    largest = abs(loadings @ directions).max(axis=0) / np.linalg.norm(
        directions, axis=0
    )
    # Only the law of that largest loading matters, and some of its quantiles give it.
    counts, edges = np.histogram(largest, 256)
    nodes = (
        np.histogram(largest, edges, weights=largest)[0][counts > 0]
        / counts[counts > 0]
    )

    def tail(t: Array, df: Array) -> Array:
        each = special.fdtrc(
            rank, np.minimum(df, 1e9)[..., None], (t[..., None] / nodes) ** 2 / rank
        )
        return each @ counts[counts > 0] / _DIRECTIONS

    return tail


def adjusted(tail: Tail, pvalues: Array, df: Array) -> Array:
    """Single p-values, adjusted. Far out, the bounds are surer than the integral."""
    found = tail(-special.stdtrit(df, pvalues.clip(1e-300) / 2), df)
    return found.clip(pvalues, np.minimum(len(pvalues) * pvalues, 1))


def single_level(tail: Tail, alpha: float, df: Array) -> Array:
    """The level at which single intervals hold together with chance 1 - `alpha`."""
    each, back = np.unique(df.round(6), return_inverse=True)
    ends = [
        -special.stdtrit(each, level / 2)
        for level in (1.01 * alpha, alpha / len(df) / 2)
    ]
    found = find_root(
        lambda t, own: tail(t, own) - alpha,
        ends,
        args=(each,),
        tolerances={"xrtol": 1e-7},
    )
    return 2 * special.stdtr(each, -found.x)[back]
