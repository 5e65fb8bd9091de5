"""The logistic-normal family with its covariance among the parameters.

Least squares cannot give that covariance once there are random effects. A constant
equation holds it as a triangle, row by row: the slopes of each log-ratio's error on
the earlier ones', then the log of the standard deviation that is left.
"""

from collections.abc import Sequence

import numpy as np

from compreg._families.averaged import Averaged
from compreg._families.base import Family, RowOperator
from compreg._families.compound import Compound
from compreg._families.links import Coordinate
from compreg._families.logistic_normal import LogisticNormal
from compreg._families.mixtures import Mixture
from compreg._families.terms import CONSTANT, Predictors, Slot, Terms, Want
from compreg._numerics import Array
from compreg._numerics.lowrank import lower_triangle


class NormalErrors(Compound):
    """Equations for the log-ratios, and for the covariance of their errors."""

    name = LogisticNormal.name
    inner: LogisticNormal
    has_normal_errors = True
    default_prediction = LogisticNormal.default_prediction

    def __init__(self, inner: LogisticNormal) -> None:
        super().__init__(inner)
        labels = [c.label for c in inner.slots[0].coordinates]
        self.entries = i, j = np.tril_indices(len(labels))
        self.components, self.cost = inner.components, 1 + len(i) // 30
        names = (
            f"log_sd[{labels[a]}]" if a == b else f"slope[{labels[a]},{labels[b]}]"
            for a, b in zip(i, j, strict=True)
        )
        coordinates = (Coordinate(f"resid:{v}".removesuffix("[]"), "") for v in names)
        runaway = "the terms and the groups give a perfect fit. Use fewer terms."
        self.slots = (*self.slots, Slot(CONSTANT, tuple(coordinates), runaway=runaway))

    @property
    def note(self) -> str:
        return self.inner.note

    def nests(self, other: Family, varies: bool) -> bool:
        return self.name == other.name

    def whitener(self, entries: Array) -> tuple[Array, Array]:
        """W, d × d, for which W e is standard normal; and its slopes, entries × d.

        An entry moves only its own row of W, so only that row's slope is given.
        """
        (i, j), d = self.entries, self.n_parts - 1
        scale, unit = np.exp(-entries[i == j]), -lower_triangle(entries, d)
        unit[range(d), range(d)] = 1
        matrix, slopes = scale[:, None] * unit, np.zeros((len(i), *unit.shape[1:]))
        slopes[range(len(i)), j] = -scale[i]
        slopes[i == j] = -matrix
        return matrix, slopes

    def terms(self, data: Array, eta: Predictors, want: Want) -> Terms:
        return self.terms_of(data, eta, want, (0, 1))

    def terms_of(
        self, data: Array, eta: Predictors, want: Want, slots: tuple[int, ...]
    ) -> Terms:
        (i, j), errors = self.entries, self.link.predictors(data) - eta[0]
        matrix, slopes = self.whitener(eta[1])
        white = np.einsum("ab...,b...->a...", matrix, errors)
        value = self.inner.log_normalizer() - eta[1][i == j].sum(axis=0)
        value = value - (white * white).sum(axis=0) / 2 - data.sum(axis=0)
        if want == Want.VALUE:
            return Terms(value)
        over_rows = (..., *[None] * value.ndim)
        is_sd, same_row = (i == j)[over_rows], (i == i[:, None])[over_rows]
        changes = np.einsum("kb...,b...->k...", slopes, errors)
        by_entry = -white[i] * changes
        scores = [np.einsum("ab...,a...->b...", matrix, white), by_entry - is_sd]
        if want == Want.SCORE:
            return Terms(value, scores)
        mean = np.einsum("ab...,ac...->bc...", matrix, matrix) + 0 * value
        cross = -(slopes * white[i, None] + matrix[i] * changes[:, None]).swapaxes(0, 1)
        cross = 0 * cross if want == Want.EXPECTED else cross
        if 1 not in slots:
            return Terms(value, scores, {(0, 0): mean, (0, 1): cross})
        second = both = is_sd[:, None] * is_sd
        if want == Want.OBSERVED:
            second = is_sd[:, None] * by_entry + (is_sd & ~both) * by_entry[:, None]
        of_entries = (changes[:, None] * changes + second) * same_row
        return Terms(value, scores, {(0, 0): mean, (0, 1): cross, (1, 1): of_entries})

    def information_slope(
        self, data: Array, eta: Predictors, cov: Array, slots: tuple[int, ...]
    ) -> list[Array]:
        """The log-ratios' information is W' W, whatever their means."""
        matrix, slopes = self.whitener(eta[1])
        half = np.einsum("ac...,cb...->ab...", matrix, cov)[self.entries[0]]
        return [0 * cov[0], 2 * (slopes * half).sum(axis=1)]

    def starts(
        self, data: Array, regress: RowOperator, average: RowOperator
    ) -> Predictors:
        (i, j), ratios = self.entries, self.link.predictors(data)
        mean = regress(ratios)
        entries = np.zeros((len(i), *mean.shape[1:-1], 1))
        entries[i == j] = np.log(average((ratios - mean) ** 2) + 1e-40) / 2
        return [mean, entries]

    def concentration(self, eta: Predictors) -> Array:
        return np.exp(-2 * eta[1][np.equal(*self.entries)].min(axis=0))

    def error_root(self, eta: Predictors) -> Array:
        """A root of the errors' covariance, which all rows share."""
        return np.tril(np.linalg.inv(self.whitener(eta[1][:, 0])[0]))

    def _law(self, eta: Predictors) -> LogisticNormal:
        return self.inner.with_root(self.error_root(eta))

    def error_cov(self, eta: Predictors) -> Array:
        return self.error_root(eta) @ self.error_root(eta).T

    def link_variance(self, eta: Predictors) -> float:
        return float(((self.inner.link.embedding @ self.error_root(eta)) ** 2).sum())

    def expectation(self, df: float) -> tuple[Family, Array]:
        return ExpectedShares(self, []), np.zeros(0)

    def averaged(self, targets: Sequence[int]) -> Family:
        return _InNewGroup(self, targets)

    def variance(self, eta: Predictors) -> Array:
        return self._law(eta).variance(eta)

    def marginal(self, eta: Predictors, part: int) -> Mixture:
        return self._law(eta).marginal(eta, part)

    def normal_scores(
        self, data: Array, eta: Predictors, count: int, uniform: Array | None
    ) -> Array:
        return self._law(eta).normal_scores(data, eta, count, uniform)

    def draw(self, eta: Predictors, rng: np.random.Generator) -> Array:
        return self._law(eta).draw(eta, rng)


class _InNewGroup(Averaged):
    """The centre in a new group, whose variance is about the true mean."""

    inner: NormalErrors

    def variance(self, eta: Predictors) -> Array:
        return ExpectedShares(self.inner, self._targets).variance(eta)


class ExpectedShares(Averaged):
    """The centre, averaged over the errors as over one more normal shift."""

    def __init__(self, family: NormalErrors, targets: Sequence[int]) -> None:
        super().__init__(family.inner, [0, *targets])
        self._family = family

    def averaged(self, targets: Sequence[int]) -> Family:
        return ExpectedShares(self._family, targets)

    def _roots(self, eta: Predictors, slots: Sequence[int]) -> dict[int, Array]:
        cov = self._family.error_cov(eta)[self._family.entries]
        return super()._roots([eta[0], cov[:, None], *eta[2:]], slots)

    def mean_jacobian(self, eta: Predictors) -> tuple[Array, Array]:
        (mean, jacobian), family = super().mean_jacobian(eta), self._family
        (i, j), slopes = family.entries, family.whitener(eta[1][:, 0])[1]
        # With Σ = (W' W)⁻¹, a change in W makes -W⁻¹ dW Σ, and its transpose.
        root, cov = family.error_root(eta), family.error_cov(eta)
        half = -root.T[i, :, None] * (slopes @ cov)[:, None]
        at = slice(len(eta[0]), len(eta[0]) + len(i))
        jacobian[:, at] = (half + half.mT)[:, i, j] @ jacobian[:, at]
        return mean, jacobian

    def variance(self, eta: Predictors) -> Array:
        square = self._average(lambda law, node: law.mean(node) ** 2, eta, (0,))
        return np.maximum(square - self.mean(eta) ** 2, 0)
