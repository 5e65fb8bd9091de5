"""The marginal law of one share in each row, as a finite mixture.

Components are on the first axis and rows on the last, where a length of 1 serves all.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.optimize.elementwise import find_root

from compreg._numerics import Array
from compreg._numerics.beta import beta_quantile
from compreg._numerics.betabinomial import tails

_LOGIT_RANGE = (-700.0, 37.0)

# A probability, or one for each row.
Level = float | Array


class Mixture(ABC):
    n_rows: int

    @abstractmethod
    def _cdf(self, logit: Array, rows: Array) -> Array:
        """P(Y ≤ y) in the given rows, for y inside (0, 1)."""

    def _bracket(self, q: Level) -> tuple[Array, Array]:
        """Logits that enclose the q-quantile, unless it is 0 or 1."""
        low, high = _LOGIT_RANGE
        return np.full(self.n_rows, low), np.full(self.n_rows, high)

    def cdf(self, y: Array) -> Array:
        logit = np.clip(special.logit(np.clip(y, 0, 1)), *_LOGIT_RANGE)
        inside = self._cdf(logit, np.arange(self.n_rows))
        return np.where(y < 0, 0, np.where(y >= 1, 1, inside))

    def ppf(self, q: Level) -> Array:
        target = np.broadcast_to(special.ndtri(q), self.n_rows)

        def gap(logit: Array, rows: Array) -> Array:
            # The normal scale makes the function nearly linear, which saves steps.
            cdf = np.clip(self._cdf(logit, rows.astype(int)), 1e-300, 1 - 1e-16)
            return special.ndtri(cdf) - target[rows.astype(int)]

        root = find_root(
            gap,
            self._bracket(q),
            args=(np.arange(self.n_rows),),
            tolerances={"xatol": 1e-12, "fatol": 1e-12},
        )
        on_boundary = np.where(root.f_bracket[0] >= 0, 0.0, 1.0)
        return np.where(root.status == -1, on_boundary, special.expit(root.x))


def _pick(values: Array, rows: Array) -> Array:
    return values if values.shape[-1] == 1 else values[..., rows]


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

    def _cdf(self, logit: Array, rows: Array) -> Array:
        y = special.expit(logit)
        if self.stretch is not None:
            u = _pick(self.stretch, rows)
            y = (y + u) / (1 + 2 * u)
        each = special.betainc(self.a[:, rows], self.b[:, rows], y)
        cdf = (_pick(self.weights, rows) * each).sum(axis=0)
        return cdf if self.at_zero is None else cdf + self.at_zero[rows]

    def ppf(self, q: Level) -> Array:
        if len(self.weights) > 1 or self.stretch is not None:
            return super().ppf(q)
        if self.at_zero is None:
            return beta_quantile(self.a[0], self.b[0], q)
        inner = np.clip((q - self.at_zero) / self.weights[0], 0, 1)
        return special.betaincinv(self.a[0], self.b[0], inner)


@dataclass(frozen=True)
class LogitNormalMixture(Mixture):
    """Shares whose logit is normal, with means `centres` and a common `sd`."""

    weights: Array
    centres: Array
    sd: float

    @property
    def n_rows(self) -> int:  # type: ignore[override]
        return self.centres.shape[-1]

    def _cdf(self, logit: Array, rows: Array) -> Array:
        return self.weights @ special.ndtr((logit - self.centres[:, rows]) / self.sd)

    def _bracket(self, q: Level) -> tuple[Array, Array]:
        shift = self.sd * special.ndtri(q)
        slack = 1e-6 * self.sd
        return self.centres.min(0) + shift - slack, self.centres.max(0) + shift + slack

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

    def _cdf(self, logit: Array, rows: Array) -> Array:
        flat = np.arange(len(self.weights))[:, None] * self.n_rows + rows
        logit = np.broadcast_to(logit, flat.shape)
        values = self.each._cdf(logit.ravel(), flat.ravel())
        return self.weights @ values.reshape(flat.shape)


@dataclass(frozen=True)
class CountMixture(Mixture):
    """The share of a count out of `totals`, which is a mixture of beta-binomials."""

    weights: Array
    totals: Array
    a: Array
    b: Array

    def _at_most(self, count: Array, rows: Array) -> Array:
        above = tails(count, self.totals[rows], self.a[:, rows], self.b[:, rows])[2]
        return 1 - self.weights @ above

    def _cdf(self, logit: Array, rows: Array) -> Array:
        return self._at_most(
            np.floor(special.expit(logit) * self.totals[rows] + 1e-9), rows
        )

    def cdf(self, y: Array) -> Array:
        known = np.flatnonzero(np.isfinite(self.totals * y))
        found = np.full(len(self.totals), np.nan)
        found[known] = self._cdf(special.logit(y[known].clip(0, 1)), known)
        return np.where(y < 0, 0, found)

    def ppf(self, q: Level) -> Array:
        """By bisection, the least share whose chance or less is at least `q`."""
        low, high = -np.ones(len(self.totals)), self.totals.copy()
        q = np.broadcast_to(q, high.shape)
        while (rows := np.flatnonzero(high - low > 1)).size:
            middle = (low + high)[rows] // 2
            reached = self._at_most(middle, rows) >= q[rows] - 1e-12
            high[rows[reached]], low[rows[~reached]] = middle[reached], middle[~reached]
        return high / self.totals
