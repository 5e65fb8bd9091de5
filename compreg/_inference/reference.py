"""The laws to which statistics are referred, for every p-value and interval."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from compreg._checks.messages import check_probability
from compreg._fit.record import Fit
from compreg._numerics import Array
from compreg._numerics.roots import cov_of, root_of, se_of


@dataclass(frozen=True)
class Law:
    """The law of (estimate - truth) / standard error: Student's, on `df`."""

    df: Array | float = np.inf

    def pvalue(self, statistic: Array) -> Array:
        return 2 * special.stdtr(self.df, -abs(statistic))

    def reach(self, alpha: float) -> tuple[Array, Array]:
        """How many standard errors an interval reaches below, and above."""
        check_probability("alpha", alpha)
        reach = -special.stdtrit(self.df, alpha / 2)
        return reach, reach


@dataclass(frozen=True)
class JointTest:
    """A Wald statistic on the χ² scale, its degrees of freedom and its p-value."""

    statistic: float
    df: int
    df_denom: float
    pvalue: float


def df_inference(fit: Fit) -> float:
    """The degrees of freedom of statsmodels' t and F."""
    clusters = [n for _, n in fit.errors.cluster_counts]
    return min(clusters) - 1 if clusters else fit.df_resid


def law_of(fit: Fit, gradients: Array) -> Law:
    """The law of each contrast's statistic, for gradients as contrasts × θ."""
    return Law(df_inference(fit) if fit.use_t else np.inf)


def wald_table(values: Array, se: Array, law: Law, alpha: float) -> Array:
    """Rows of estimate, error, statistic, p-value and the two limits."""
    below, above = law.reach(alpha)
    with np.errstate(all="ignore"):
        statistic = values / se
        limits = values - below * se, values + above * se
    return np.column_stack([values, se, statistic, law.pvalue(statistic), *limits])


def contrast_table(fit: Fit, values: Array, gradients: Array, alpha: float) -> Array:
    """`wald_table` for functions of θ with these values and gradients."""
    return wald_table(
        values, se_of(gradients @ fit.root), law_of(fit, gradients), alpha
    )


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


def plain_pvalue(statistic: float, df: int, df_denom: float) -> float:
    """Of a statistic on the χ² scale; by F, unless `df_denom` is infinite."""
    if np.isinf(df_denom):
        return float(special.chdtrc(df, statistic))
    return float(special.fdtrc(df, df_denom, statistic / df))


def joint_test(fit: Fit, gaps: Array, gradients: Array) -> JointTest:
    """Wald's test that some contrasts, which differ by `gaps`, are all as supposed."""
    statistic, df = wald_statistic(gaps, gradients @ fit.root)
    # G clusters span only G - 1 directions, so more cannot be tested at once.
    if fit.errors.cluster_counts and min(len(gaps), df + 1) > df_inference(fit):
        statistic, df = np.nan, len(gaps)
    df_denom = df_inference(fit) if fit.use_t else np.inf
    return JointTest(statistic, df, df_denom, plain_pvalue(statistic, df, df_denom))
