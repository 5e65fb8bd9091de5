"""Shares as a function of linear predictors, with the chain rule through them.

Parts or predictors are on the first axis of every array, and rows on the last.
Write g_j and G_j for the gradient and the Hessian of ln μ_j in the predictors.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from compreg._numerics import Array
from compreg._numerics.lowrank import Block, LowRank


class Shares(ABC):
    """The shares' `value` and `log`, as parts × rows, and their derivatives."""

    log: Array
    value: Array

    @abstractmethod
    def gradients(self) -> Array:
        """The gradients g, as parts × predictors × rows."""

    @abstractmethod
    def vjp(self, v: Array) -> Array:
        """The vector-Jacobian product Σ_j v_j g_j, from parts to predictors."""

    @abstractmethod
    def jvp(self, change: Array) -> Array:
        """The Jacobian-vector product g_j' change, from predictors to parts."""

    @abstractmethod
    def curvature(self, w: Array | None, u: Array | None) -> Block:
        """Σ_j w_j g_j g_j' - u_j G_j, as predictors × predictors; None is zeros."""

    @abstractmethod
    def delta_terms(self, cov: Array) -> tuple[Array, Array]:
        """The delta method's variance of ln μ_j, g_j' C g_j, and twice its bias.

        The latter is tr(C G_j), for C the predictors' covariance in each row.
        """

    @abstractmethod
    def curvature_slope(self, cov: Array, w: Array, u: Array) -> Array:
        """The gradient of tr(C curvature(w, u)), at fixed C, w and u."""


class TwoShares(Shares):
    """F(η) and 1 - F(η). `density` gives ln F′ and that log's first two derivatives."""

    def __init__(
        self, log: Array, density: Callable[[], tuple[Array, Array, Array]]
    ) -> None:
        self.log, self.value, self._density = log, np.exp(log), density

    @cached_property
    def _log_density(self) -> tuple[Array, Array, Array]:
        return self._density()

    @cached_property
    def _first(self) -> Array:
        first = np.exp(self._log_density[0] - self.log)
        first[1] *= -1
        return first

    @cached_property
    def _second(self) -> Array:
        return self._first * (self._log_density[1] - self._first)

    def _third(self) -> Array:
        _, first, second = self._log_density
        return self._second * (first - 2 * self._first) + self._first * second

    def gradients(self) -> Array:
        return self._first[:, None]

    def vjp(self, v: Array) -> Array:
        terms = v * self._first
        return terms[:1] + terms[1:]

    def jvp(self, change: Array) -> Array:
        return self._first * change

    def curvature(self, w: Array | None, u: Array | None) -> Block:
        if w is None:
            terms = -self._second * u
        else:
            terms = w * self._first * self._first
            terms = terms if u is None else terms - u * self._second
        return (terms[0] + terms[1])[None, None]

    def delta_terms(self, cov: Array) -> tuple[Array, Array]:
        return cov[0] * self._first**2, cov[0] * self._second

    def curvature_slope(self, cov: Array, w: Array, u: Array) -> Array:
        terms = 2 * w * self._first * self._second - u * self._third()
        return cov[0] * (terms[0] + terms[1])


class LogitShares(TwoShares):
    """The logit's derivatives are polynomials in the shares, which saves the exps."""

    def __init__(self, eta: Array) -> None:
        self.log = np.minimum(np.concatenate([eta, -eta]), 0)
        self.value = np.exp(self.log)
        total = self.value[0] + self.value[1]
        self.value /= total
        self.log -= np.log(total)
        self._first = np.concatenate([self.value[1:], -self.value[:1]])

    @cached_property
    def _second(self) -> Array:
        return self._first[:1] * self._first[1:]

    def _third(self) -> Array:
        return self._second * (self._first[0] + self._first[1])


class SoftmaxShares(Shares):
    """Shares in proportion to exp(η), with 0 for the reference part's predictor."""

    def __init__(self, eta: Array, reference: int) -> None:
        self._reference = reference
        self.log = self._padded(eta)
        self.log -= self.log.max(axis=0)
        self.value = np.exp(self.log)
        total = self.value.sum(axis=0)
        self.value /= total
        self.log -= np.log(total)

    def _padded(self, v: Array) -> Array:
        at = self._reference
        return np.concatenate([v[:at], np.zeros_like(v[:1]), v[at:]])

    def _free(self, v: Array) -> Array:
        at = self._reference
        return v[:-1] if at == len(v) - 1 else np.concatenate([v[:at], v[at + 1 :]])

    @cached_property
    def _mu(self) -> Array:
        return self._free(self.value)

    def gradients(self) -> Array:
        units = self._padded(np.eye(len(self._mu)))
        return units.reshape(units.shape + (1,) * (self._mu.ndim - 1)) - self._mu

    def vjp(self, v: Array) -> Array:
        return self._free(v) - self._mu * v.sum(axis=0)

    def jvp(self, change: Array) -> Array:
        return self._padded(change) - (self._mu * change).sum(axis=0)

    def curvature(self, w: Array | None, u: Array | None) -> Block:
        free_w, total_w = (0, 0) if w is None else (self._free(w), w.sum(axis=0))
        total_u = 0 if u is None else u.sum(axis=0)
        partner = self._mu * ((total_w - total_u) / 2) - free_w
        return LowRank(free_w + self._mu * total_u, ((self._mu, partner),))

    def delta_terms(self, cov: Array) -> tuple[Array, Array]:
        cov_mu = _times(cov, self._mu)
        shared = (self._mu * cov_mu).sum(axis=0)
        variance = self._padded(_diagonal(cov) - 2 * cov_mu) + shared
        return variance, -(self.value * variance).sum(axis=0, keepdims=True)

    def curvature_slope(self, cov: Array, w: Array, u: Array) -> Array:
        total_w, total_u = w.sum(axis=0), u.sum(axis=0)
        slope = 2 * _times(cov, (total_w - total_u) * self._mu - self._free(w))
        slope += total_u * _diagonal(cov)
        return self.vjp(self._padded(self._mu * slope))


def _times(matrix: Array, vector: Array) -> Array:
    return np.einsum("ab...,b...->a...", matrix, vector)


def _diagonal(matrix: Array) -> Array:
    return np.einsum("aa...->a...", matrix)
