"""Starting values for the random effects' covariances."""

from collections.abc import Iterator, Sequence

import numpy as np

from compreg._families.terms import Want
from compreg._fit.laplace import Integrand
from compreg._numerics import Array


def starting_roots(chunks: Sequence[Integrand], fixed: Array) -> list[Array]:
    """Each block's θ, from the scatter of its levels' first scoring steps."""
    blocks, found = chunks[0].groups.blocks, []
    by_block = zip(*(_scoring_steps(chunk, fixed) for chunk in chunks), strict=True)
    for block, each in zip(blocks, by_block, strict=True):
        steps: Array = np.concatenate(each)
        rivals = sum(other.equation == block.equation for other in blocks)
        cov = 0.6 * (steps.T @ steps) / len(steps) / rivals
        root = np.linalg.cholesky(cov + 0.05 * np.diag(cov.diagonal() + 1e-20))
        root /= max(1, abs(root).max() / (2 if block.equation else np.inf))
        found.append(block.free_entries(root))
    return found


def _scoring_steps(chunk: Integrand, fixed: Array) -> Iterator[Array]:
    """By block, each level's step from effects of 0, as levels × q."""
    groups = chunk.groups
    eta = chunk.shifted(chunk.fixed_predictors(fixed), groups.shift(groups.zeros()))
    _, scores, information = chunk.row_terms(eta, Want.EXPECTED)
    sums = groups.collect(scores[groups.active])
    grams = groups.gram(information[:, groups.active])
    for t, at in groups.places:
        gram = grams[t, t][:, at, at]
        ridge = 0.02 * np.diag(np.median(np.einsum("gaa->ga", gram), axis=0) + 1e-9)
        yield np.linalg.solve(gram + ridge, sums[t][:, at, None])[:, :, 0]
