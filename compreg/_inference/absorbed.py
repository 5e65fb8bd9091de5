"""The absorbed factors' effects, and their part in the error of what is predicted.

The effects of all the factors stand in one array, as levels × predictors.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy import sparse

from compreg._checks.messages import NotAvailableError
from compreg._families.terms import Want
from compreg._fit.absorbed import AbsorbedLikelihood
from compreg._fit.cov_types import CovarianceType
from compreg._fit.record import Fit, lasting
from compreg._inference.fitting import bread_of
from compreg._inference.sandwich import sandwich_of
from compreg._inference.small_sample.fits import correction_of
from compreg._numerics import Array
from compreg._numerics.blocks import Rows, consecutive

# The effects' whole covariance is kept up to this many, if it takes at most so many
# products. Otherwise each predicted value costs a pass, up to the same total.
_MOST_KEPT, _MOST_WORK = 1000, 2e10
_AT_ONCE = 256


def _by_factor(fit: Fit, by_grouping: list[Array]) -> Array:
    """Join arrays in the likelihood's order of groupings, in the order of `absorb`."""
    return np.concatenate([by_grouping[t] for t, _ in _profile_of(fit).groups.places])


def _profile_of(fit: Fit) -> AbsorbedLikelihood:
    return cast(AbsorbedLikelihood, fit.likelihood)


def level_places(fit: Fit) -> list[slice]:
    """Where each factor's levels stand among all the levels."""
    return consecutive(map(len, level_shares(fit)))


@lasting
def absorbed_effects(fit: Fit) -> Array | None:
    """The effects. Those of each factor but the first average 0 over the rows."""
    if not fit.regression.spec.absorbed:
        return None
    likelihood = _profile_of(fit)
    slopes = fit.params[fit.layout.positions(0)].reshape(fit.family.slots[0].width, -1)
    within, means = likelihood.profile(fit.theta).effects, likelihood.within.means
    effects = _by_factor(fit, within) - _by_factor(fit, means)[:, 0] @ slopes.T
    first, *others = level_places(fit)
    for at, shares in zip(others, level_shares(fit)[1:], strict=True):
        effects[first] += (centre := shares @ effects[at])
        effects[at] -= centre
    return effects


@lasting
def level_shares(fit: Fit) -> list[Array]:
    """For each factor, its levels' shares of the rows' weight."""
    regression = fit.regression
    each = (np.bincount(b.codes, regression.rows.weights) for b in regression.absorbed)
    return [sizes / sizes.sum() for sizes in each]


@lasting
def effects_error(fit: Fit) -> tuple[Array, Array] | None:
    """What `error_of` gives for the effects themselves, unless they are too many."""
    effects = absorbed_effects(fit)
    if effects is None or effects.size > _MOST_KEPT:
        return None
    work = fit.regression.spec.n_rows * effects.size**2
    if fit.errors.is_sandwich and work > _MOST_WORK:
        return None
    return _solved_error(fit, np.eye(effects.size))


def error_of(fit: Fit, weights: Array) -> tuple[Array, Array]:
    """The error of weighted sums of the effects, for `weights` as sums × effects.

    Returns their slopes in θ, as sums × θ, and their covariance given θ.
    """
    is_kept = fit.memo.get("effects_error") or not fit.regression.sample
    if (is_kept or len(weights) > _AT_ONCE // 8) and (kept := effects_error(fit)):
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
    """`error_of`, worked out from the rows."""
    likelihood, mean = _profile_of(fit), fit.regression.system.equations[0]
    find = likelihood.expected if fit.errors.kind == "eim" else likelihood.profile
    point, groups, m = find(fit.theta), likelihood.groups, len(weights)
    by_level = weights.reshape(m, -1, mean.width)
    by_factor = [by_level[:, at].transpose(1, 2, 0) for at in level_places(fit)]
    solved = point.levels.solve([by_factor[members[0]] for members in groups.members])
    of_effects = _by_factor(fit, point.effect_slopes).reshape(weights.shape[1], -1)
    slopes = -weights @ of_effects
    means = _by_factor(fit, likelihood.within.means)[:, 0] @ mean.basis
    slopes[:, : mean.size] -= (by_level.mT @ means).reshape(m, -1)
    if not fit.errors.is_sandwich:
        cov = weights @ _by_factor(fit, solved).reshape(-1, m)
        return slopes, fit.regression.unbiasing_factor * cov

    given, of_theta = likelihood.as_rows(fit.theta), likelihood.unit_scores(fit.theta)
    bread, k = bread_of(fit.regression, fit.estimate, fit.errors)[0], len(fit.theta)

    def influence(rows: Rows) -> Array:
        """Each row's influence on θ, then on the sums: (θ + sums) × rows."""
        pairs = zip(solved, groups.sums, strict=True)
        by_score = sum(u[sums.codes[rows]] for u, sums in pairs)
        scores = given.row_terms(fit.theta, rows, Want.SCORE).scores[0]
        on_sums = np.einsum("an,nar->rn", scores, by_score)
        return np.vstack([bread @ of_theta(rows), on_sums])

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
        places = level_places(fit)
        each = zip(fit.regression.spec.absorbed, places, strict=True)
        codes = np.column_stack([groups[name] + at.start for name, at in each]).ravel()
        entries = np.ones(len(codes)), codes, np.arange(n + 1) * len(places)
        return cls(fit, sparse.csr_array(entries, (n, places[-1].stop)), False)

    def take(self, rows: Rows) -> "GivenLevels":
        return self if self.is_average else replace(self, loadings=self.loadings[rows])

    def add_to(self, eta: Sequence[Array], rows: Rows) -> list[Array]:
        shift = self.take(rows).loadings @ absorbed_effects(self.fit)
        return [eta[0] + shift.T, *eta[1:]]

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
        n_rows, n_levels = self.loadings.shape
        cost = fit.regression.spec.n_rows if fit.errors.is_sandwich else n_levels
        if n_rows * cost * width**2 > _MOST_WORK / 20 and not effects_error(fit):
            raise NotAvailableError(
                "With so many absorbed levels, each row's error takes a pass of its "
                "own. Ask for fewer rows, or use predict or get_margeff."
            )
        loadings, slopes, cov = self.take(rows).loadings, [], []
        size = max(1, min(_AT_ONCE // width, int(2e7 // (n_levels * width**2))))
        for start in range(0, loadings.shape[0], size):
            some = loadings[start : start + size].toarray()
            by_theta, whole = error_of(fit, np.kron(some, np.eye(width)))
            slopes.append(by_theta.reshape(len(some), width, -1))
            whole = whole.reshape(len(some), width, -1, width)
            cov.append(np.einsum("nanb->nab", whole))
        by_row = by_eta[0].transpose(2, 0, 1)
        variance = ((by_row @ np.concatenate(cov)) * by_row).sum(axis=2)
        return (by_row @ np.concatenate(slopes)).swapaxes(0, 1), variance.T
