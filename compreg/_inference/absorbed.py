"""The absorbed factors' effects, and their part in the error of what is predicted.

The effects of all the factors stand in one array, as levels × predictors.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from compreg._checks.messages import NotAvailableError
from compreg._families.base import Want
from compreg._fit.cov_types import CovarianceType
from compreg._fit.record import Fit, lasting
from compreg._inference.fitting import bread_of
from compreg._inference.sandwich import sandwich_of
from compreg._inference.small_sample.fits import correction_of
from compreg._numerics import Array
from compreg._terms.dense import Rows

# The effects' whole covariance is kept up to this many, if it takes at most so many
# products. Otherwise each predicted value costs a pass, up to the same total.
_MOST_KEPT, _MOST_WORK = 1000, 2e10
_AT_ONCE = 256


def _by_factor(fit: Fit, by_grouping: list[Array]) -> Array:
    """Join arrays in the likelihood's order of groupings, in the order of `absorb`."""
    groups = fit.likelihood.groups  # type: ignore[attr-defined]
    return np.concatenate([by_grouping[t] for t, _ in groups.places])


@lasting
def absorbed_effects(fit: Fit) -> Array | None:
    """The effects. Those of each factor but the first average 0 over the rows."""
    if not fit.regression.spec.absorbed:
        return None
    likelihood: Any = fit.likelihood
    slopes = fit.params[fit.layout.positions(0)].reshape(fit.family.slots[0].width, -1)
    each = zip(likelihood.profile(fit.theta).effects, likelihood.within[1], strict=True)
    effects = _by_factor(fit, [own - means[:, 0] @ slopes.T for own, means in each])
    first, *others = np.split(
        effects, np.cumsum([len(v) for v in level_shares(fit)])[:-1]
    )
    for own, shares in zip(others, level_shares(fit)[1:], strict=True):
        first += (centre := shares @ own)
        own -= centre
    return effects


@lasting
def level_shares(fit: Fit) -> list[Array]:
    """For each factor, its levels' shares of the rows' weight."""
    each = (
        np.bincount(b.codes, fit.regression.rows.weights)
        for b in fit.regression.absorbed
    )
    return [sizes / sizes.sum() for sizes in each]


@lasting
def effects_error(fit: Fit) -> tuple[Array, Array] | None:
    """`_solved_error` for the effects themselves, unless they are too many."""
    effects = absorbed_effects(fit)
    if effects is None or effects.size > _MOST_KEPT:
        return None
    if (
        fit.errors.is_sandwich
        and fit.regression.spec.n_rows * effects.size**2 > _MOST_WORK
    ):
        return None
    return _solved_error(fit, np.eye(effects.size))


def error_of(fit: Fit, weights: Array) -> tuple[Array, Array]:
    """For sums of the effects, sums × effects: slopes in θ, and covariance given θ."""
    is_kept = (
        fit.memo.get("effects_error")
        or len(weights) > _AT_ONCE // 8
        or not fit.regression.sample
    )
    if is_kept and (kept := effects_error(fit)):
        return weights @ kept[0], weights @ kept[1] @ weights.T
    return _solved_error(fit, weights)


def hidden_root(fit: Fit, weights: Array) -> Array:
    """For sums of the effects, a root of the working covariance that clusters hide."""
    if not ((found := correction_of(fit)) and found.hides_levels):
        return weights[:, :0]
    plain = replace(fit, errors=CovarianceType())
    sizes, axes = np.linalg.eigh(_solved_error(plain, weights)[1])
    return axes * np.sqrt(sizes.clip(0))


def _solved_error(fit: Fit, weights: Array) -> tuple[Array, Array]:
    likelihood: Any = fit.likelihood
    point = likelihood.profile(fit.theta)
    groups = likelihood.groups
    mean = fit.regression.system.equations[0]
    if fit.errors.kind == "eim":
        point = likelihood.expected(fit.theta)
    edges = np.cumsum([len(v) for v in level_shares(fit)])[:-1]
    by_factor = np.split(weights.T.reshape(-1, mean.width, len(weights)), edges)
    right = [by_factor[own[0]] for own in groups.members]
    solved = point.levels.solve(right)
    slopes = -weights @ _by_factor(fit, point.drift).reshape(weights.shape[1], -1)
    means = _by_factor(fit, likelihood.within[1])[:, 0] @ mean.basis
    by_level = weights.reshape(len(weights), -1, mean.width)
    slopes[:, : mean.size] -= (by_level.mT @ means).reshape(len(weights), -1)
    if not fit.errors.is_sandwich:
        scale = (
            fit.regression.spec.nobs / fit.df_resid
            if fit.family.is_least_squares
            else 1
        )
        return slopes, scale * weights @ _by_factor(fit, solved).reshape(
            weights.T.shape
        )

    own, of_theta = likelihood.as_rows(fit.theta), likelihood.unit_scores(fit.theta)
    bread, k = bread_of(fit.regression, fit.estimate, fit.errors)[0], len(fit.theta)

    def influence(rows: Rows) -> Array:
        reach = sum(
            u[one.codes[rows]] for u, one in zip(solved, groups.sums, strict=True)
        )
        scores = own.row_terms(fit.theta, rows, Want.SCORE).scores[0]
        return np.vstack(
            [bread @ of_theta(rows), np.einsum("an,nar->rn", scores, reach)]
        )

    cov = sandwich_of(fit.regression, fit.errors).meat(influence, k + len(weights))
    shared = np.linalg.lstsq(cov[:k, :k], cov[:k, k:], 1e-12)[0].T
    return slopes + shared, cov[k:, k:] - shared @ cov[:k, k:]


@dataclass(frozen=True)
class GivenLevels:
    """The effects on some rows, whose `loadings` on the levels are rows × levels.

    `is_average` says that every row has the average effect, and not a level's own.
    """

    fit: Fit
    loadings: Any
    is_average: bool

    @classmethod
    def on(cls, fit: Fit, groups: Mapping[str, Array], n: int) -> "GivenLevels":
        """For rows with these codes; without any, at the average effect."""
        shares = level_shares(fit)
        if not groups:
            return cls(fit, sparse.csr_array(np.concatenate(shares)[None]), True)
        edges = np.cumsum([0, *map(len, shares)])
        codes = (
            np.column_stack([groups[name] for name in fit.regression.spec.absorbed])
            + edges[:-1]
        )
        entries = (
            np.ones(codes.size),
            codes.ravel(),
            np.arange(0, codes.size + 1, len(shares)),
        )
        return cls(fit, sparse.csr_array(entries, (n, edges[-1])), False)

    def take(self, rows: Rows) -> "GivenLevels":
        return self if self.is_average else replace(self, loadings=self.loadings[rows])

    def add_to(self, eta: Sequence[Array], rows: Rows) -> list[Array]:
        return [
            eta[0] + (self.take(rows).loadings @ absorbed_effects(self.fit)).T,
            *eta[1:],
        ]

    def collect(self, by_eta: Array, rows: Rows) -> Array:
        """Sum derivatives, m × predictors × rows, into m × effects."""
        by_row = by_eta.sum(axis=2, keepdims=True) if self.is_average else by_eta
        summed = by_row.reshape(-1, by_row.shape[2]) @ self.take(rows).loadings
        return summed.reshape(*by_eta.shape[:2], -1).mT.reshape(len(by_eta), -1)

    def error(self, by_eta: dict[int, Array], rows: Rows) -> tuple[Array, Array]:
        """For m quantities a row: their slopes in θ, and their variance given θ."""
        if 0 not in by_eta:
            return np.zeros(()), np.zeros(())
        fit, (_, width, _) = self.fit, by_eta[0].shape
        cost = (
            fit.regression.spec.n_rows
            if fit.errors.is_sandwich
            else self.loadings.shape[1]
        )
        work = self.loadings.shape[0] * cost * width**2
        if work > _MOST_WORK / 20 and not effects_error(fit):
            raise NotAvailableError(
                "With so many absorbed levels, each row's error takes a pass of its "
                "own. Ask for fewer rows, or use predict or get_margeff."
            )
        own, slopes, cov = self.take(rows).loadings, [], []
        size = max(1, min(_AT_ONCE // width, int(2e7 // (own.shape[1] * width**2))))
        for start in range(0, own.shape[0], size):
            some = own[start : start + size].toarray()
            found = error_of(fit, np.kron(some, np.eye(width)))
            slopes.append(found[0].reshape(len(some), width, -1))
            cov.append(
                np.einsum("nanb->nab", found[1].reshape(len(some), width, -1, width))
            )
        by_row = by_eta[0].transpose(2, 0, 1)
        variance = ((by_row @ np.concatenate(cov)) * by_row).sum(axis=2)
        return (by_row @ np.concatenate(slopes)).swapaxes(0, 1), variance.T
