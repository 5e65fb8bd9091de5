"""The law to which each statistic is referred, for every p-value and interval."""

from dataclasses import dataclass, replace

import numpy as np

from compreg._fit.record import Fit
from compreg._inference.small_sample.correction import Correction
from compreg._inference.small_sample.fits import correction_of
from compreg._inference.small_sample.laws import JointLaw, Law, f_pvalue
from compreg._numerics import Array
from compreg._numerics.roots import cov_of, root_of, se_of

# A contrast has no robust test if more of its variance rests on units that stand alone.
_MOST_LOST = 1 / 3


@dataclass(frozen=True)
class JointTest:
    """A Wald statistic on the χ² scale, and its p-value or the `reason` for none."""

    statistic: float
    df: int
    pvalue: float
    reason: str | None = None


def df_inference(fit: Fit) -> float:
    """The degrees of freedom of statsmodels' t and F."""
    clusters = [n for _, n in fit.errors.cluster_counts]
    return min(clusters) - 1 if clusters else fit.df_resid


def _variances(gradients: Array, root: Array) -> Array:
    """Each contrast's variance, under the covariance that has this root."""
    loadings = gradients @ root
    return (loadings * loadings).sum(axis=1).real


def law_of(fit: Fit, gradients: Array, extra: Array | float = 0.0) -> Law:
    """The law of each contrast's statistic, for gradients as contrasts × θ.

    `extra` is any variance that the contrasts have for a given θ. Any further columns
    of the gradients are a root of the working variance that the clusters hide.
    """
    hidden = (gradients[..., len(fit.theta) :] ** 2).sum(axis=-1)
    gradients = gradients[..., : len(fit.theta)]
    if (found := correction_of(fit)) is None:
        return Law(df_inference(fit) if fit.use_t else np.inf)
    with np.errstate(all="ignore"):
        plain = _variances(gradients, fit.root) + extra + 1e-300
        working = _variances(gradients, found.working) + extra + 1e-300
        unit = gradients / np.sqrt(working)[:, None]
        errors = (source.variance(unit) for source in found.sources)
        error = np.max([np.zeros(len(unit)), *errors], axis=0)
        ratio = (_variances(gradients, found.root) + extra + 1e-300) / plain

        # The law s ln F has the variance 2 s² (up + down) and the bias s (up - down).
        bias = unit @ found.bias
        excess = _variances(unit, found.excess)
        both = np.sqrt(np.maximum(2 * excess - bias**2, bias**2))
        up, down = both * (both + bias), both * (both - bias)
        curvature = found.power and 2 * bias * np.sqrt(plain / working) / found.power
        lost = (_variances(gradients, found.lost) + hidden) / (working + hidden)
        law = student_law(fit, ratio, lost, error)
        shift = gradients @ found.shift / np.sqrt(plain)
        return replace(law, shift=shift, up=up, down=down, curvature=curvature)


def student_law(fit: Fit, ratio: Array, lost: Array, error: Array) -> Law:
    """Student's law, from the unbiased variances' `ratio` to the reported ones.

    `error` is the relative variance of each estimated variance, and `lost` is the share
    of it that no residual shows.
    """
    seen = np.where(lost < _MOST_LOST, 1 - lost, np.nan)
    df, scale = np.maximum(2 * seen**2 / error, 1), np.sqrt(ratio / seen)
    return Law(df, scale, is_floored=not fit.errors.is_sandwich)


def inflation_of(fit: Fit) -> float:
    """The share by which fixed effects may inflate the mean's coefficients."""
    found = correction_of(fit)
    return found.inflation if found else 0.0


def overshoot_of(fit: Fit, gradients: Array) -> Array:
    """By how much that inflation moves each contrast."""
    mean, inflation = fit.layout.positions(0), inflation_of(fit)
    return gradients[:, mean] @ fit.theta[mean] * inflation / (1 + inflation)


def coefficient_law(fit: Fit, gradients: Array) -> Law:
    """`law_of` for functions of the coefficients, which unlike shares are inflated."""
    law = law_of(fit, gradients)
    if not (inflation := inflation_of(fit)):
        return law
    return replace(law, inflation=inflation, overshoot=overshoot_of(fit, gradients))


def wald_table(values: Array, se: Array, law: Law, alpha: float) -> Array:
    """Rows of estimate, error, statistic, p-value and the two limits."""
    with np.errstate(all="ignore"):
        statistic = values / se
    tests = statistic, law.pvalue_of(values, se), law.limits(values, se, alpha)
    return np.column_stack([values, se, *tests])


def contrast_table(fit: Fit, values: Array, gradients: Array, alpha: float) -> Array:
    """`wald_table` for sums of the coefficients, with these values and gradients."""
    se, law = se_of(gradients @ fit.root), coefficient_law(fit, gradients)
    return wald_table(values, se, law, alpha)


def wald_statistic(gaps: Array, root: Array) -> tuple[float, int]:
    """The statistic g' (root root')⁻¹ g for the `gaps` g, and its degrees of freedom.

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


def joint_law(found: Correction, gradients: Array, root: Array) -> JointLaw:
    """The law for some contrasts at once, whose reported covariance has this `root`."""
    unit = found.whitened(gradients)
    moments = [(0.0, 0.0), *(source.moments(unit) for source in found.sources)]
    # A precision's excess of variance counts as that of Student's t.
    excess = 2 * _variances(unit, found.excess).sum()
    trace, entries = np.add(max(moments, key=lambda pair: pair[1]), excess)
    plain, moved = unit @ root, unit @ (found.shift + found.bias)
    unbiased = np.column_stack([unit @ found.root, moved])
    scale = np.trace(np.linalg.lstsq(cov_of(plain), cov_of(unbiased))[0]) / len(unit)
    return JointLaw.from_moments(len(unit), trace, entries, scale)


def joint_test(fit: Fit, gaps: Array, gradients: Array) -> JointTest:
    """Wald's test that some contrasts, which differ by `gaps`, are all as supposed."""
    statistic, df = wald_statistic(gaps, gradients @ fit.root)
    df_denom, found = df_inference(fit) if fit.use_t else np.inf, correction_of(fit)
    if reason := _why_no_test(fit, gradients, statistic, df):
        return JointTest(np.nan, len(gaps), np.nan, reason)
    pvalue = float(f_pvalue(statistic / df, df, df_denom)) if df else np.nan
    if found is None or not df or np.isnan(statistic):
        return JointTest(statistic, df, pvalue)
    if df == 1:
        j = np.argmax(se := se_of(gradients @ fit.root))
        pvalue = law_of(fit, gradients[[j]]).pvalue(gaps[[j]] / se[j])[0]
        return JointTest(statistic, df, float(pvalue))
    law = joint_law(found, gradients, fit.root)
    moved = gaps + gradients @ (found.shift - found.bias)
    corrected = law.wald(wald_statistic(moved, gradients @ found.root)[0])
    if not fit.errors.is_sandwich and not (gradients @ found.excess).any():
        corrected = max(corrected, float(f_pvalue(statistic / df, df, np.inf)))
    reason = f"the data are too few to test {df} restrictions at once"
    return JointTest(statistic, df, corrected, reason if np.isnan(corrected) else None)


def lone_unit(fit: Fit) -> str:
    """What a contrast rests on, if a sandwich cannot test it."""
    if fit.errors.kind == "HAC":
        return "a single stretch of maxlags rows"
    return f"a single {'cluster' if fit.errors.cluster_counts else 'row'}"


def _why_no_test(fit: Fit, gradients: Array, statistic: float, df: int) -> str | None:
    """What keeps a sandwich from testing these contrasts together."""
    if not fit.errors.is_sandwich:
        return None
    lengths = np.linalg.norm(gradients, axis=1, keepdims=True) + 1e-300
    rank = np.linalg.matrix_rank(gradients / lengths)
    # G clusters span only G - 1 directions.
    if fit.errors.cluster_counts and rank > df_inference(fit):
        clusters = df_inference(fit) + 1
        return f"{clusters:g} clusters cannot test {rank} restrictions at once"
    if (found := correction_of(fit)) and found.lost.size:
        lost = np.linalg.norm(found.whitened(gradients) @ found.lost, 2) ** 2
        df *= bool(lost < _MOST_LOST)
    if df < rank:
        return f"it rests on {lone_unit(fit)}"
    if np.isnan(statistic):
        return "two-way clustering gives a negative variance"
    return None
