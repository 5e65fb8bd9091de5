"""A Dirichlet family averaged over a normal shift of its mean's predictors."""

import numpy as np
from scipy.special import logsumexp

from compreg._families.base import Family, Predictors, Slot, numerical_jacobian
from compreg._families.dirichlet import Dirichlet
from compreg._families.logistic_normal import MEAN_NODES
from compreg._families.mixtures import BetaMixture, Mixture
from compreg._numerics import Array
from compreg._numerics.logratios import sum_of_others
from compreg._numerics.quadrature import normal_rule

_MARGINAL_NODES = 256


def lower_triangle(entries: Array, size: int) -> Array:
    root = np.zeros((size, size))
    root[np.tril_indices(size)] = entries
    return root


class Averaged(Family):
    """The law of a row from a new group.

    A last equation holds the lower triangle of a root of the shift's covariance.
    """

    name = "population-averaged"
    mean_slots = (0, 2)
    precision_slot = 1
    components = _MARGINAL_NODES
    cost = 10

    def __init__(self, within: Dirichlet) -> None:
        self.within, self.link = within, within.link
        self.link_precision = within.link_precision
        size = within.n_parts - 1
        self.slots = (*within.slots, Slot("constant", size * (size + 1) // 2, 1.0))

    def _root(self, eta: Predictors) -> Array:
        return lower_triangle(eta[2][:, 0], self.n_parts - 1)

    def _moment(self, eta: Predictors, power: int) -> Array:
        nodes, weights = normal_rule(self.n_parts - 1, MEAN_NODES)
        return self.link.average(eta[0], self._root(eta) @ nodes, weights, power)

    def mean(self, eta: Predictors) -> Array:
        return self._moment(eta, 1)

    def mean_jacobian(self, eta: Predictors) -> tuple[Array, Array]:
        return numerical_jacobian(self, eta)

    def precision(self, eta: Predictors) -> Array:
        return self.within.precision(eta)

    def variance(self, eta: Predictors) -> Array:
        first, second = self._moment(eta, 1), self._moment(eta, 2)
        return (first - second) / (1 + self.precision(eta)) + second - first**2

    def _at_nodes(self, eta: Predictors) -> tuple[Array, Array]:
        nodes, weights = normal_rule(self.n_parts - 1, _MARGINAL_NODES)
        return eta[0][:, None] + (self._root(eta) @ nodes)[:, :, None], weights[:, None]

    def marginal(self, eta: Predictors, part: int) -> Mixture:
        shifted, weights = self._at_nodes(eta)
        alpha = np.maximum(self.within.alpha([shifted, eta[1]]), 1e-300)
        return BetaMixture(weights, alpha[part], sum_of_others(alpha)[part])

    def log_density(self, data: Array, eta: Predictors) -> Array:
        shifted, weights = self._at_nodes(eta)
        each = self.within.log_density(data[:, None], [shifted, eta[1][:, None]])
        return logsumexp(each, axis=0, b=weights)

    def draw(self, eta: Predictors, rng: np.random.Generator) -> Array:
        shifted = eta[0] + self._root(eta) @ rng.standard_normal(eta[0].shape)
        return self.within.draw([shifted, eta[1]], rng)
