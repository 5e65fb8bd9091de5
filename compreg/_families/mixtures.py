"""The marginal law of one share in each row, as a finite mixture.

Components are on the first axis and rows on the last, where a length of 1 serves all.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from compreg._numerics import Array
from compreg._numerics.beta import beta_quantile, logit_quantile_guess
from compreg._numerics.betabinomial import tails
from compreg._numerics.blocks import pick
from compreg._numerics.secant import increasing_root

_LOGIT_RANGE = (-700.0, 37.0)

# A probability, or one for each row.
Level = float | Array


class Mixture(ABC):
    """One share's law in each of `n_rows` rows.

    A subclass gives `cdf_at_logit`; `end_chances` if it has point masses; and
    `logit_cumulants`, from which a search for quantiles starts.
    """

    n_rows: int

    @abstractmethod
    def cdf_at_logit(self, logit: Array, rows: Array) -> Array:
        """P(Y ≤ y) in the given rows, for y inside (0, 1)."""

    def logit_cumulants(self) -> tuple[Array, Array, Array]:
        """Roughly, the first three cumulants of the logit inside (0, 1), by row."""
        raise NotImplementedError

    def end_chances(self) -> tuple[Array | float, Array | float]:
        """P(Y = 0) and P(Y < 1)."""
        return 0.0, 1.0

    def cdf(self, y: Array) -> Array:
        logit = np.clip(special.logit(np.clip(y, 0, 1)), *_LOGIT_RANGE)
        inside = self.cdf_at_logit(logit, np.arange(self.n_rows))
        return np.where(y < 0, 0, np.where(y >= 1, 1, inside))

    def ppf(self, q: Level) -> Array:
        """Each row's quantile, by a search on the nearly linear normal scale."""
        (zero, below_one), moments = self.end_chances(), self.logit_cumulants()
        with np.errstate(all="ignore"):
            inner = (q - zero) / np.subtract(below_one, zero) + np.zeros(self.n_rows)
        rows = np.flatnonzero((inner > 0) & (inner < 1))
        target = np.broadcast_to(special.ndtri(q), self.n_rows)[rows]

        def gap(logit: Array, at: Array) -> Array:
            cdf = np.clip(self.cdf_at_logit(logit, rows[at]), 1e-300, 1 - 1e-16)
            return special.ndtri(cdf) - target[at]

        mean, variance, third = (v[rows] for v in moments)
        z, sd = special.ndtri(inner[rows]), np.sqrt(variance)
        skew = np.clip(third / variance / sd / 6, -0.1, 0.1)
        start, slope = mean + sd * (z + skew * (z * z - 1)), sd * np.exp(2 * skew * z)
        found = np.where(np.isnan(inner + moments[0]), np.nan, inner >= 1)
        found[rows] = special.expit(increasing_root(gap, start, slope, *_LOGIT_RANGE))
        return found


def _mixed_moments(
    weights: Array, means: Array, variance: Array | float, third: Array | float
) -> tuple[Array, Array, Array]:
    """A mixture's cumulants, from its components' on the first axis."""

    def average(values: Any) -> Array:
        if weights.ndim == 1:
            return weights @ values if np.ndim(values) else values
        return (weights * values).sum(axis=0) / (weights.sum(axis=0) + 1e-300)

    gaps = means - (mean := average(means))
    squares = gaps * gaps
    second = average(squares) + average(variance)
    return mean, second, average(squares * gaps) + average(third)


@dataclass(frozen=True)
class BetaMixture(Mixture):
    """Beta(a, b) laws stretched to (-u, 1 + u) and censored, plus a mass at 0.

    Whatever weight is left over sits at 1.
    """

    weights: Array
    a: Array
    b: Array
    stretch: Array | None = None
    at_zero: Array | None = None

    @property
    def n_rows(self) -> int:  # type: ignore[override]
        return self.a.shape[-1]

    def cdf_at_logit(self, logit: Array, rows: Array) -> Array:
        y = special.expit(logit)
        if self.stretch is not None:
            u = pick(self.stretch, rows)
            y = (y + u) / (1 + 2 * u)
        each = special.betainc(self.a[:, rows], self.b[:, rows], y)
        cdf = (pick(self.weights, rows) * each).sum(axis=0)
        return cdf if self.at_zero is None else cdf + self.at_zero[rows]

    def end_chances(self) -> tuple[Array | float, Array | float]:
        if self.stretch is not None:
            rows = np.arange(self.n_rows)
            low, high = (self.cdf_at_logit(np.array(end), rows) for end in _LOGIT_RANGE)
            return low, high
        zero = 0.0 if self.at_zero is None else self.at_zero
        return zero, zero + self.weights.sum(axis=0)

    def logit_cumulants(self) -> tuple[Array, Array, Array]:
        first, second = (1 / np.maximum(v - 0.4, v / 2) for v in (self.a, self.b))
        means = np.log(second / first)
        return _mixed_moments(self.weights, means, first + second, second**2 - first**2)

    def ppf(self, q: Level) -> Array:
        if len(self.weights) > 1 or self.stretch is not None:
            return super().ppf(q)
        if self.at_zero is None:
            return beta_quantile(self.a[0], self.b[0], q)
        inner = np.clip((q - self.at_zero) / self.weights[0], 0, 1)
        return beta_quantile(self.a[0], self.b[0], inner)


@dataclass(frozen=True)
class LogitNormalMixture(Mixture):
    """Shares whose logit is normal, with means `centres` and a common `sd`."""

    weights: Array
    centres: Array
    sd: float

    @property
    def n_rows(self) -> int:  # type: ignore[override]
        return self.centres.shape[-1]

    def cdf_at_logit(self, logit: Array, rows: Array) -> Array:
        centres = self.centres if len(rows) == self.n_rows else self.centres[:, rows]
        return self.weights @ special.ndtr((logit - centres) / self.sd)

    def logit_cumulants(self) -> tuple[Array, Array, Array]:
        return _mixed_moments(self.weights, self.centres, self.sd**2, 0.0)

    def ppf(self, q: Level) -> Array:
        if len(self.weights) > 1:
            return super().ppf(q)
        return special.expit(self.centres[0] + self.sd * special.ndtri(q))


@dataclass(frozen=True)
class MixtureOverNodes(Mixture):
    """A mixture of laws that are given as one law, on rows that run node by node."""

    weights: Array
    each: Mixture

    @property
    def n_rows(self) -> int:  # type: ignore[override]
        return self.each.n_rows // len(self.weights)

    def cdf_at_logit(self, logit: Array, rows: Array) -> Array:
        flat = np.arange(len(self.weights))[:, None] * self.n_rows + rows
        logit = np.broadcast_to(logit, flat.shape)
        values = self.each.cdf_at_logit(logit.ravel(), flat.ravel())
        return self.weights @ values.reshape(flat.shape)

    def _by_node(self, values: Array | float) -> Array:
        return np.broadcast_to(values, self.each.n_rows).reshape(len(self.weights), -1)

    def end_chances(self) -> tuple[Array | float, Array | float]:
        zero, below_one = (
            self.weights @ self._by_node(v) for v in self.each.end_chances()
        )
        return zero, below_one

    def logit_cumulants(self) -> tuple[Array, Array, Array]:
        each = map(self._by_node, self.each.logit_cumulants())
        return _mixed_moments(self.weights, *each)


@dataclass(frozen=True)
class CountMixture(Mixture):
    """The share of a count out of `totals`, which is a mixture of beta-binomials."""

    weights: Array
    totals: Array
    a: Array
    b: Array

    def _tails(self, count: Array, rows: Array) -> Array:
        """The chances of less than `count`, of as many, and of more."""
        each = tails(count, self.totals[rows], self.a[:, rows], self.b[:, rows])
        return self.weights @ np.array(each)

    def cdf_at_logit(self, logit: Array, rows: Array) -> Array:
        count = np.floor(special.expit(logit) * self.totals[rows] + 1e-9)
        return 1 - self._tails(count, rows)[2]

    def _guess(self, q: Array) -> Array:
        """The quantile of a Beta law with the same mean and variance, as a count."""
        m, phi = self.totals, self.a + self.b
        mu, effective = self.a / phi, m * (1 + phi) / (m + phi)
        mean = self.weights @ mu
        variance = self.weights @ (mu * (1 - mu) / effective + (mu - mean) ** 2)
        size = np.maximum(mean * (1 - mean) / variance - 1, 0.1)
        logit = logit_quantile_guess(size * mean, size * (1 - mean), special.ndtri(q))
        return m * special.expit(logit)

    def cdf(self, y: Array) -> Array:
        known = np.flatnonzero(np.isfinite(self.totals * y))
        found = np.full(len(self.totals), np.nan)
        found[known] = self.cdf_at_logit(special.logit(y[known].clip(0, 1)), known)
        return np.where(y < 0, 0, found)

    def ppf(self, q: Level) -> Array:
        """The least share y with P(Y ≤ y) ≥ q: by Newton's steps, then bisection."""
        low, high = -np.ones(len(self.totals)), self.totals.copy()
        q = np.broadcast_to(q, high.shape) - 1e-12
        probe, newton_steps = self._guess(q), 5
        while (rows := np.flatnonzero(high - low > 1)).size:
            newton_steps -= 1
            is_useful = np.isfinite(probe[rows]) & (newton_steps >= 0)
            count = np.where(is_useful, probe[rows], (low + high)[rows] / 2).round()
            count = count.clip(low[rows] + 1, high[rows])
            _, equal, above = self._tails(count, rows)
            short = q[rows] - (1 - above)
            is_past = (short + equal <= 0) & (count > 0)
            high[rows] = np.where(short <= 0, count - is_past, high[rows])
            low[rows] = np.where(is_past, low[rows], count - (short <= 0))
            low[rows] = np.minimum(low[rows], high[rows] - 1)
            probe[rows] = count + np.ceil(short / (equal + 1e-300))
        return high / self.totals
