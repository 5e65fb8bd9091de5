"""Choose each smooth's smoothness by the marginal likelihood (Wood 2011).

Wood and Fasiolo's (2017) update is run to its end on a quadratic model of the
likelihood, which costs no pass over the rows; then the model is refitted, and so on.
"""

from dataclasses import replace

import numpy as np

from compreg._families.terms import Want
from compreg._fit.likelihood import Estimate, Likelihood
from compreg._numerics import Array
from compreg._terms.smooth import Smooth, penalty_root

# A smoothness, in units of its smooth's mean information: the start, and the bounds.
_FIRST, _LEAST, _MOST = 0.02, 1e-12, 1e4
_MOST_REFITS, _MOST_UPDATES = 30, 100
# In degrees of freedom.
_SETTLED = 2e-3
# The update is slow but never overshoots, so it can be nearly doubled.
_OVERRELAXATION = 1.8


def choose_smoothness(
    likelihood: Likelihood,
    smooths: list[Smooth],
    start: Array | None,
    maxiter: int,
    tolerance: float,
) -> tuple[Array, Estimate]:
    """The smoothness of each, and the maximum under that penalty."""

    def penalized(smoothness: Array) -> Likelihood:
        return replace(likelihood, penalty=penalty_root(smooths, smoothness))

    theta = penalized(np.ones(len(smooths))).start() if start is None else start
    fixed = theta[: likelihood.system.size]
    diagonal = abs(likelihood.pooled.at(fixed, Want.EXPECTED)[2].diagonal())
    scale = np.array([diagonal[smooth.at].mean() for smooth in smooths])
    smoothness, steps = _FIRST * scale, 0
    for refit in range(1, _MOST_REFITS + 1):
        estimate = penalized(smoothness).estimate(theta, maxiter, tolerance)
        theta, steps = estimate.theta, steps + estimate.iterations
        if not estimate.converged or refit == _MOST_REFITS:
            break
        better, moved = _updated(smooths, smoothness, scale, estimate)
        if moved < _SETTLED:
            break
        # Later moves are damped, lest they go round in a circle.
        is_late = refit >= _MOST_REFITS // 3
        smoothness = np.sqrt(better * smoothness) if is_late else better
    return smoothness, replace(estimate, iterations=steps)


def _updated(
    smooths: list[Smooth], smoothness: Array, scale: Array, estimate: Estimate
) -> tuple[Array, float]:
    """The best smoothness for a quadratic likelihood, and how far it moves any edf."""
    root = penalty_root(smooths, smoothness)
    sizes, axes = np.linalg.eigh(estimate.information - root @ root.T)
    information = (axes * np.maximum(sizes, 1e-9 * np.median(abs(sizes)))) @ axes.T
    score_at_zero = (information + root @ root.T) @ estimate.theta
    widths = [smooth.root.shape[1] for smooth in smooths]
    owner = np.repeat(np.arange(len(smooths)), widths)
    history: list[Array] = []
    for _ in range(_MOST_UPDATES):
        root = penalty_root(smooths, smoothness)
        solved = np.linalg.solve(information + root @ root.T, root)
        history.append(edf := np.bincount(owner, 1 - (solved * root).sum(axis=0)))
        if len(history) > 1 and abs(edf - history[-2]).max() < _SETTLED / 20:
            break
        penalties = np.bincount(owner, (score_at_zero @ solved) ** 2)
        ratio = (edf.clip(1e-12) / penalties.clip(1e-100)).clip(0.05, 20)
        smoothness = smoothness * ratio**_OVERRELAXATION
        smoothness = smoothness.clip(_LEAST * scale, _MOST * scale)
    return smoothness, float(abs(history[-1] - history[0]).max())
