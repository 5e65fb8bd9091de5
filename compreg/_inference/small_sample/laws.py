"""The laws of test statistics, whose parameters a `Correction` gives."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from compreg._checks.messages import check_probability
from compreg._numerics import Array

# Below this 1 / df, ln F is normal; past so many deviations, it is continued as a line.
_NO_SKEW, _FARTHEST = 1e-7, 8.0

# A bias of so many standard errors costs an interval under 1% of its level.
HARMLESS = 0.25

Values = Array | float


@dataclass(frozen=True)
class Law:
    """The law of (estimate - truth) / standard error, for one or more contrasts.

    Once moved by `shift` and divided by `scale`, it is Student's on `df`. For a
    precision it also takes the shape of ln F(1 / `down`, 1 / `up`), and has a
    `curvature` if the link is a power. With `is_floored`, it is never tighter than
    normal. Fixed effects may inflate the coefficients by the share `inflation`.
    That moves the estimate by `overshoot`.
    """

    df: Values = np.inf
    scale: Values = 1.0
    shift: Values = 0.0
    up: Values = 0.0
    down: Values = 0.0
    curvature: Values = 0.0
    is_floored: bool = False
    inflation: float = 0.0
    overshoot: Values = 0.0

    def _skewed(self, values: Array) -> tuple[Array, ...]:
        """The values; which have the shape of ln F; and that law's two df and SD."""
        values, up, down = np.broadcast_arrays(values, self.up, self.down)
        at = up + down > _NO_SKEW
        up, down = (np.maximum(v[at], 1e-9) for v in (up, down))
        return values.copy(), at, 1 / down, 1 / up, np.sqrt(2 * (up + down))

    def pvalue(self, statistic: Array) -> Array:
        """Two-sided; NaN where there is no test."""
        with np.errstate(all="ignore"):
            c = self.curvature
            z = np.where(c, -np.log1p(np.maximum(-c * statistic, -1)) / c, statistic)
            z, at, above, below, sd = self._skewed((z + self.shift) / self.scale)
            ratio = np.exp(z[at] * sd)
            f = above, below, ratio
            tail = np.minimum(special.fdtr(*f), special.fdtrc(*f))
            z[at] = np.where(tail > 0, special.ndtri(tail), np.maximum(abs(z[at]), 38))
        least = 2 * special.ndtr(-abs(statistic)) * (self.is_floored & ~at)
        return np.maximum(2 * special.stdtr(self.df, -abs(z)), least)

    def critical_values(self, alpha: Values) -> tuple[Array, Array]:
        """How many standard errors an interval reaches below, and above."""
        check_probability("alpha", alpha)
        t, ends = student_critical(self.df, alpha), []
        for side in (-1, 1):
            z, at, above, below, sd = self._skewed(t)
            near = np.minimum(z[at], _FARTHEST)
            lower = special.fdtri(*(above, below)[::side], special.ndtr(-near))
            z[at] *= -np.log(lower) / sd / near
            end, c = z * self.scale + side * self.shift, self.curvature
            with np.errstate(all="ignore"):
                end = np.where(c, side * np.expm1(side * c * end) / c, end)
            least = np.where(self.is_floored & ~at, -special.ndtri(alpha / 2), -np.inf)
            ends.append(np.maximum(end, least))
        return ends[0], ends[1]

    def pvalue_of(self, values: Array, se: Array) -> Array:
        """The least level at which `limits` leave out 0."""
        with np.errstate(all="ignore"):
            if self.inflation:
                sign, deflated = np.sign(values), values - self.overshoot
                least = (sign * deflated + HARMLESS * se) * (1 + self.inflation)
                values = sign * np.minimum(abs(values), least.clip(0))
            return self.pvalue(values / se)

    def limits(self, values: Array, se: Array, alpha: Values) -> Array:
        """Each estimate's two limits, as contrasts × 2.

        They also cover those of the deflated estimate, but for a harmless bias.
        """
        below, above = self.critical_values(alpha)
        with np.errstate(all="ignore"):
            low, high = values - below * se, values + above * se
            if self.inflation:
                centre, less = values - self.overshoot, se / (1 + self.inflation)
                low = np.minimum(low, centre - below * less + HARMLESS * se)
                high = np.maximum(high, centre + above * less - HARMLESS * se)
        return np.column_stack([low, high])


def student_critical(df: Values, alpha: Values) -> Array:
    """Student's two-sided critical values; for many at once, by interpolation."""
    inverse = 1 / np.asarray(df, float)
    if np.ndim(alpha):
        return -special.stdtrit(df, alpha / 2)
    if inverse.size < 500 or not 0 < np.ptp(inverse) <= 1:
        few = inverse if inverse.size < 500 or np.ptp(inverse) else inverse.flat[0]
        with np.errstate(divide="ignore"):
            return -special.stdtrit(1 / few, alpha / 2) + 0 * inverse
    table = np.polynomial.Chebyshev.interpolate(
        lambda x: np.log(-special.stdtrit(1 / x, alpha / 2)),
        24,
        [inverse.min(), inverse.max()],
    )
    return np.exp(table(inverse))


@dataclass(frozen=True)
class JointLaw:
    """The law of a test of q contrasts, as in a multivariate analysis of variance.

    Their covariance is taken for Σ ⊗ I, with Σ of `size` estimated on `df`. A size of 1
    gives the F test, and one of q Hotelling's. `scale` is the mean ratio of the
    unbiased variances to the reported ones. Statistics are on the χ² scale.
    """

    q: int
    df: Values = np.inf
    size: Values = 1.0
    scale: Values = 1.0

    @classmethod
    def from_moments(
        cls, q: int, trace: Values, entries: Values, scale: Values
    ) -> "JointLaw":
        """Match the variances of the covariance's `trace` and of all its `entries`."""
        size = np.clip(np.sqrt(0.25 + 2 * q * entries / (trace + 1e-300)) - 0.5, 1, q)
        df = np.where(entries < 1e-13, np.inf, q * (size + 1) / (entries + 1e-300))
        return cls(q, np.maximum(df, 1), size, scale)

    @property
    def _df_left(self) -> Array:
        """What the last contrast has, given the others; NaN if too few for a test."""
        left = self.df - self.size + 1
        return np.where(left > 0.5, left, np.nan)

    def wald(self, statistic: float) -> float:
        """The p-value, by McKeon's (1974) F for the Lawley–Hotelling trace."""
        q, d, c, m = self.q, self.size, self.q / self.size, float(self._df_left)
        if np.isinf(m):
            return float(special.chdtrc(q, statistic))
        if not m > 4:
            return float(special.fdtrc(q, m, statistic * m / q / self.df))
        df = 4 + (q + 2) * (m - 4) * (m - 1) / (m * (c + d + 1) + (c - 2) * (d - 2) - 4)
        f = statistic * df * (m - 2) / (q * (df - 2) * self.df)
        return float(special.fdtrc(q, df, f))

    def ratio(self, statistic: Values) -> tuple[Array, Array]:
        """A likelihood ratio as F, and its p-value, by Rao's form of Wilks' Λ."""
        q, d, c = self.q, self.size, self.q / self.size
        power = np.sqrt((q**2 - 4) / (d**2 + c**2 - 5)) if q > 2 else 1.0
        df = power * (self._df_left + (d + c - 3) / 2) - (q - 2) / 2
        scaled = np.maximum(statistic, 0) / np.maximum(self.scale, 1)
        with np.errstate(all="ignore"):
            finite = np.expm1(scaled / self.df / power) * df
        f = np.where(np.isinf(df), scaled, finite) / q
        return f, f_pvalue(f, q, df)

    def score(self, statistic: float, is_observed: bool) -> float:
        """The p-value of a score statistic, by Pillai's trace.

        For normal errors, S by the observed information is S / (1 - 2 S / N).
        """
        if np.isinf(self.df):
            return float(self.ratio(statistic)[1])
        roots = np.minimum(self.size, self.q / self.size)
        total = self.df * np.maximum(self.scale, 1)
        share = statistic / (total * roots + 2 * statistic * is_observed)
        df = roots * (self._df_left - 1 + roots)
        return float(special.betaincc(self.q / 2, df / 2, np.minimum(share, 1)))


def f_pvalue(statistic: Values, q: float, df: Values) -> Array:
    """The upper tail of F, whose second `df` may be infinite."""
    if np.ndim(df) or not np.isinf(df):
        return special.fdtrc(q, df, statistic)
    return special.chdtrc(q, statistic * q)
