"""Wald, score and likelihood-ratio statistics."""

from dataclasses import replace

import numpy as np
from scipy import special

from compreg._families.base import Want
from compreg._inference.covariance import Sandwich, cov_of, root_of
from compreg._likelihood.equations import ALL, Equation, System
from compreg._likelihood.likelihood import Likelihood
from compreg._numerics import Array
from compreg._numerics.basis import orthonormalizer, tall_blocks
from compreg._numerics.newton import invert_definite


def wald_statistic(gaps: Array, root: Array) -> tuple[float, int]:
    """Gaps' (root root')⁻¹ gaps, and its degrees of freedom.

    Working from the root keeps the digits that raw-scale covariates would cost.
    """
    if np.iscomplexobj(root):
        root = root_of(cov_of(root))
    if np.iscomplexobj(root) or not np.isfinite(root).all():
        return np.nan, len(gaps)
    lengths = np.linalg.norm(root, axis=1) + 1e-300
    axes, sizes, _ = np.linalg.svd(root / lengths[:, None], full_matrices=False)
    kept = sizes > 1e-12 * sizes[0]
    whitened = axes[:, kept].T @ (gaps / lengths) / sizes[kept]
    return float(whitened @ whitened), int(kept.sum())


def widen(
    likelihood: Likelihood, theta: Array, extra: dict[int, Array]
) -> tuple[Likelihood, Array, Array]:
    """Add columns to some equations; return the same point, and flag the new θ."""
    system, n = likelihood.system, likelihood.system.n_rows
    equations, padded, added = [], [], []
    for e, equation in enumerate(system.equations):
        old = theta[system.slices[e]].reshape(equation.width, -1)
        if e in extra:
            own = np.broadcast_to(equation.columns(ALL).T, (n, len(equation.basis)))
            matrix = np.hstack([own, extra[e]])
            equation = replace(equation, matrix=matrix, basis=orthonormalizer(matrix))
            # The basis is triangular, so the old columns keep their coefficients.
            old = np.linalg.solve(
                equation.basis[: old.shape[1], : old.shape[1]], old.T
            ).T
        more = [(0, 0), (0, len(equation.basis) - old.shape[1])]
        equations.append(equation)
        padded.append(np.pad(old, more).ravel())
        added.append(
            np.pad(np.zeros(old.shape, bool), more, constant_values=True).ravel()
        )
    wider = replace(likelihood, system=System(equations, n))
    return wider, np.concatenate(padded), np.concatenate(added)


def score_statistic(
    likelihood: Likelihood,
    theta: Array,
    tested: Array,
    sandwich: Sandwich | None,
    observed: bool,
) -> float:
    """Rao's statistic at a restricted θ; robust, if there is a sandwich."""
    _, score, information = likelihood.at(theta, Want.OBSERVED)
    inverse = invert_definite(information) if observed else None
    if inverse is None and likelihood.has_expected_information:
        inverse = invert_definite(likelihood.at(theta, Want.EXPECTED)[2])
    if inverse is None:
        # Far from the maximum, only the scores' own scatter is sure to be definite.
        units = likelihood.n_units
        scatter = Sandwich(units, units, likelihood.unit_weights)
        inverse = np.linalg.pinv(
            scatter.meat(likelihood.unit_scores(theta), len(theta))
        )
    if sandwich is None:
        return float(score @ inverse @ score)
    cov = inverse @ sandwich.meat(likelihood.unit_scores(theta), len(theta)) @ inverse
    step = (inverse @ score)[tested]
    return wald_statistic(step, root_of(cov[np.ix_(tested, tested)]))[0]


def spans(full: Equation, restricted: Equation, n_rows: int) -> bool:
    """Whether every predictor of `restricted`, with its offset, is one of `full`."""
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
    inside = (gram[:p, p:] * np.linalg.solve(gram[:p, :p], gram[:p, p:])).sum(axis=0)
    return bool(np.all(gram.diagonal()[p:] - inside <= 1e-10 * gram.diagonal()[p:]))


def small_sample_lr(
    lr: Array | float, df: int, n_values: Array | float, n_mean_params: int
) -> tuple[Array, Array]:
    """The F statistic that a likelihood ratio is under normal errors, and its p."""
    df_resid = np.asarray(n_values - n_mean_params)
    with np.errstate(over="ignore"):
        statistic = df_resid / df * np.expm1(np.maximum(lr, 0) / n_values)
    return statistic, special.fdtrc(df, df_resid, statistic)


def wilks_lr(
    lr: float, n: float, responses: int, columns: int, df_resid: float
) -> tuple[float, float]:
    """Rao's F for Wilks' Λ = exp(-lr / n), which is exact for up to three parts."""
    df, denominator = responses * columns, responses**2 + columns**2 - 5
    power = np.sqrt((df**2 - 4) / denominator) if denominator > 0 else 1.0
    df_below = power * (df_resid - (responses - columns + 1) / 2) - (df - 2) / 2
    statistic = np.expm1(lr / n / power) * df_below / df
    return float(statistic), float(special.fdtrc(df, df_below, statistic))


def boundary_pvalue(lr: float, dimension: int, df_regular: int) -> float:
    """The p-value of a likelihood ratio for a covariance of 0, and `df_regular` more.

    The score for the covariance is a symmetric normal matrix, of which the estimate
    keeps the positive part. Its length is chi-squared, and the fraction kept depends
    only on its direction, which is averaged over; for one variance that is exact.
    """
    if lr < 1e-8:
        return 1.0
    if dimension == 1:
        without = special.chdtrc(df_regular, lr) if df_regular else 0
        return float(without + special.chdtrc(df_regular + 1, lr)) / 2
    rng = np.random.default_rng(0)
    draws = rng.standard_normal((20_000, dimension, dimension))
    sizes = np.linalg.eigvalsh((draws + draws.mT) / 2)
    regular = rng.chisquare(df_regular, len(sizes)) if df_regular else 0
    kept = np.array([(np.maximum(s, 0) ** 2).sum(axis=1) for s in (sizes, -sizes)])
    with np.errstate(divide="ignore"):
        stretched = lr * (kept.sum(axis=0) + regular) / (kept + regular)
    return float(
        special.chdtrc(df_regular + dimension * (dimension + 1) // 2, stretched).mean()
    )
