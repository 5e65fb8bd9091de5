"""Choose each smooth's smoothness by the marginal likelihood (Wood 2011).

Wood and Fasiolo's (2017) update is run to its end on a quadratic model of the
likelihood, which costs no pass over the rows; then the model is refitted, and so on.
"""

from dataclasses import replace

import numpy as np

from compreg._families.base import Want
from compreg._fit.likelihood import Estimate, Likelihood
from compreg._numerics import Array
from compreg._terms.smooth import Smooth, penalty_root

# Smoothness over the information of a smooth's first bend: the start, and the bounds.
_FIRST, _LEAST, _MOST = 0.02, 1e-12, 1e4
_MOST_REFITS, _MOST_UPDATES = 30, 100
# In degrees of freedom.
_SETTLED = 2e-3
# The update is slow but never overshoots, so it can be nearly doubled.
_HASTE = 1.8


def choose_smoothness(
    likelihood: Likelihood,
    smooths: list[Smooth],
    start: Array | None,
    maxiter: int,
    tolerance: float,
) -> tuple[Array, Estimate]:
    """The smoothness of each, and the maximum under that penalty."""
    rough = np.ones(len(smooths))
    theta = (
        replace(likelihood, penalty=penalty_root(smooths, rough)).start()
        if start is None
        else start
    )
    pooled = getattr(likelihood, "pooled", likelihood)
    _, _, information = pooled.at(theta[: likelihood.system.size], Want.EXPECTED)
    scale = np.array(
        [abs(information.diagonal()[smooth.at]).mean() for smooth in smooths]
    )
    smoothness, steps = _FIRST * scale, 0
    for refit in range(1, _MOST_REFITS + 1):
        root = penalty_root(smooths, smoothness)
        estimate = replace(likelihood, penalty=root).estimate(theta, maxiter, tolerance)
        theta, steps = estimate.theta, steps + estimate.iterations
        if not estimate.converged or refit == _MOST_REFITS:
            break
        better, moved = _updated(smooths, smoothness, scale, estimate)
        if moved < _SETTLED:
            break
        # Later moves are damped, lest they go round in a circle.
        smoothness = (
            better if refit < _MOST_REFITS // 3 else np.sqrt(better * smoothness)
        )
    return smoothness, replace(estimate, iterations=steps)


def _updated(
    smooths: list[Smooth], smoothness: Array, scale: Array, estimate: Estimate
) -> tuple[Array, float]:
    """The best smoothness for a quadratic likelihood, and how far it moves any edf."""
    root = penalty_root(smooths, smoothness)
    sizes, axes = np.linalg.eigh(estimate.information - root @ root.T)
    information = (axes * np.maximum(sizes, 1e-9 * np.median(abs(sizes)))) @ axes.T
    pull = (information + root @ root.T) @ estimate.theta
    owner = np.repeat(
        np.arange(len(smooths)), [smooth.root.shape[1] for smooth in smooths]
    )
    history: list[Array] = []
    for _ in range(_MOST_UPDATES):
        root = penalty_root(smooths, smoothness)
        solved = np.linalg.solve(information + root @ root.T, root)
        history.append(edf := np.bincount(owner, 1 - (solved * root).sum(axis=0)))
        if len(history) > 1 and abs(edf - history[-2]).max() < _SETTLED / 20:
            break
        ratio = edf.clip(1e-12) / np.bincount(owner, (pull @ solved) ** 2).clip(1e-100)
        smoothness = (smoothness * ratio.clip(0.05, 20) ** _HASTE).clip(
            _LEAST * scale, _MOST * scale
        )
    return smoothness, float(abs(history[-1] - history[0]).max())
