"""Contrasts and ratios of marginal means.

`estimates` are some values, a root of their covariance and their gradients in θ, each
with a row for every mean.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from compreg._numerics import Array


def _combined(weights: Array, values: Array) -> Array:
    """`weights @ values`, which a NaN spoils only where it has some weight."""
    gaps = np.isnan(values)
    return np.where((weights != 0) @ gaps, np.nan, weights @ np.where(gaps, 0, values))


def _in_logs(estimates: Sequence[Array]) -> list[Array]:
    values, root, gradients = estimates
    return [np.log(values), root / values[:, None], gradients / values[:, None]]


def contrasts_of_means(
    matrix: Array, estimates: Sequence[Array], in_logs: bool
) -> list[Array]:
    """The estimates of some contrasts × means, within each block of so many means."""
    found = []
    for rows in _in_logs(estimates) if in_logs else estimates:
        blocks = rows.reshape(-1, matrix.shape[1], rows[0].size)
        found.append(_combined(matrix, blocks).reshape(-1, *rows.shape[1:]))
    return found


def ratio_of_means(
    weights: Array, estimates: Sequence[Array], are_logs: bool
) -> list[Array]:
    """The estimates of exp(Σ weight × log), with a weight for each block of means."""
    matrix = np.kron(weights, np.eye(len(estimates[0]) // len(weights)))
    logs, *errors = contrasts_of_means(matrix, estimates, not are_logs)
    ratios = np.exp(logs)
    return [ratios, *(rows * ratios[:, None] for rows in errors)]


def exponentiated(table: Array) -> Array:
    """A `wald_table` of logs as one of their ratios, with the same tests."""
    ratios, limits = np.exp(table[:, :1]), np.exp(table[:, 4:])
    return np.hstack([ratios, ratios * table[:, 1:2], table[:, 2:4], limits])


def pairs(labels: list[str]) -> tuple[list[str], Array]:
    """Each level less each later one."""
    return _differences(labels, list(combinations(range(len(labels)), 2)))


def against(labels: list[str], control: int) -> tuple[list[str], Array]:
    """Each level less the control."""
    others = (j for j in range(len(labels)) if j != control)
    return _differences(labels, [(j, control) for j in others])


def _differences(
    labels: list[str], chosen: list[tuple[int, int]]
) -> tuple[list[str], Array]:
    if not chosen:
        raise ValueError(
            "There is only one mean, and nothing to compare it with. Give a number "
            "several values with at=."
        )
    first, second = np.eye(len(labels))[np.transpose(chosen)]
    return [f"{labels[i]} - {labels[j]}" for i, j in chosen], first - second


def interactions(levels: list[list[str]]) -> tuple[list[str], Array]:
    """Differences of differences, over the cells of two or more variables."""
    names = [""]
    matrix: Array = np.ones((1, 1))
    for labels, weights in map(pairs, levels):
        names = [f"{a} × ({b})".removeprefix(" × ") for a in names for b in labels]
        matrix = np.kron(matrix, weights)
    return names, matrix
