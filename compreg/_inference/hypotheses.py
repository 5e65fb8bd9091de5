"""Nesting of designs, and the laws of likelihood ratios."""

import numpy as np
from scipy import special

from compreg._numerics import Array
from compreg._numerics.basis import tall_blocks
from compreg._terms.dense import DenseBlock


def spans(full: DenseBlock, restricted: DenseBlock, n_rows: int) -> bool:
    """Whether every predictor of `restricted`, with its offset, is one of `full`."""
    return restrictions(full, restricted, n_rows) is not None


def restrictions(full: DenseBlock, restricted: DenseBlock, n_rows: int) -> Array | None:
    """The contrasts of `full`'s θ that `restricted` fixes; None unless it is nested."""
    p = len(full.basis)
    offsets = [
        np.zeros(1) if e.offset is None else e.offset for e in (restricted, full)
    ]
    gap = np.broadcast_to(offsets[0] - offsets[1], n_rows)
    gram = np.zeros(())
    for rows in tall_blocks(n_rows, p):
        pieces = full.columns(rows), restricted.columns(rows), gap[None, rows]
        size = rows.stop - rows.start
        stacked = np.vstack([np.broadcast_to(v, (len(v), size)) for v in pieces])
        gram = gram + stacked @ stacked.T / n_rows
    inside, whole = np.linalg.solve(gram[:p, :p], gram[:p, p:]), gram.diagonal()[p:]
    if not np.all(whole - (gram[:p, p:] * inside).sum(axis=0) <= 1e-10 * whole):
        return None
    fixed = np.linalg.svd(inside[:, :-1])[0][:, len(restricted.basis) :]
    return np.kron(np.eye(full.width), fixed.T)


def boundary_pvalue(lr: float, dimensions: list[int], df: int) -> float:
    """The p-value of a likelihood ratio on `df` that sets some covariances to 0.

    The score for a covariance is a symmetric normal matrix, of which the estimate
    keeps the positive part. Its length is chi-squared, and the fraction kept depends
    only on its direction, which is averaged over; for one variance that is exact.
    """
    if lr < 1e-8:
        return 1.0
    df_regular = df - sum(d * (d + 1) // 2 for d in dimensions)
    if dimensions == [1]:
        without = special.chdtrc(df_regular, lr) if df_regular else 0
        return float(without + special.chdtrc(df, lr)) / 2
    rng = np.random.default_rng(0)
    draws = (rng.standard_normal((20_000, d, d)) for d in dimensions)
    sizes = np.hstack([np.linalg.eigvalsh((one + one.mT) / 2) for one in draws])
    regular = rng.chisquare(df_regular, len(sizes)) if df_regular else 0
    kept = np.array([(np.maximum(s, 0) ** 2).sum(axis=1) for s in (sizes, -sizes)])
    with np.errstate(divide="ignore"):
        stretched = lr * (kept.sum(axis=0) + regular) / (kept + regular)
    return float(special.chdtrc(df, stretched).mean())
