"""The Dirichlet family with a log-linear α for each part."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from compreg._families.base import RowOperator
from compreg._families.dirichlet import Dirichlet, log_alpha_bias
from compreg._families.links import Coordinate, MultinomialLogit
from compreg._families.shares import Shares
from compreg._families.terms import Predictors, Slot, Terms, Want
from compreg._numerics import Array
from compreg._numerics.logratios import softmax
from compreg._numerics.lowrank import LowRank, plus_outer


class DirichletAlpha(Dirichlet):
    """Y ~ Dirichlet(exp(η)): one equation, with a predictor for every part."""

    precision_slot: int | None = 0

    def __init__(self, parts: Sequence[Any]) -> None:
        super().__init__(parts, MultinomialLogit(len(parts), len(parts) - 1))
        names = [Coordinate(str(p), f"{p} (log alpha)", j) for j, p in enumerate(parts)]
        self.slots = (Slot("mean", tuple(names)),)
        self.embedding, self.link_name = np.eye(len(parts)), "log"

    def log_precision(self, eta: Predictors) -> Array:
        top = eta[0].max(axis=0)
        return top + np.log(np.exp(eta[0] - top).sum(axis=0))

    def precision_predictor(self, eta: Predictors) -> tuple[Array, dict[int, Array]]:
        return self.log_precision(eta)[None], {0: softmax(eta[0])[None]}

    def shares(self, eta: Predictors) -> Shares:
        return self.link(eta[0][:-1] - eta[0][-1])

    @property
    def is_softmax(self) -> bool:
        return type(self).mean is DirichletAlpha.mean

    def mean(self, eta: Predictors) -> Array:
        return softmax(eta[0])

    def log_gradients(self, shares: Shares) -> Array:
        return np.eye(self.n_parts)[:, :, None] - shares.value

    def mean_jacobian(self, eta: Predictors) -> tuple[Array, Array]:
        shares = self.shares(eta)
        return shares.value, shares.value[:, None] * self.log_gradients(shares)

    def chain(self, shares: Shares, kernel: Any, eta: Predictors, want: Want) -> Terms:
        if want < Want.OBSERVED:
            return Terms(kernel.loglike, [kernel.score] if want else ())
        diagonal = kernel.alpha + kernel.of_alpha[2]
        if want == Want.OBSERVED:
            diagonal = diagonal - kernel.score
        of_total = kernel.phi + kernel.of_phi[2]
        block = plus_outer(LowRank(diagonal), kernel.mu, -of_total)
        return Terms(kernel.loglike, [kernel.score], {(0, 0): block})

    def bias_scores(self, data: Array, eta: Predictors, cov: Array) -> list[Array]:
        kernel = self._kernel(data, eta, 3)[1]
        variance = np.einsum("aan->an", cov)
        of_phi = np.einsum("an,abn,bn->n", kernel.mu, cov, kernel.mu)
        bias = (kernel.mu * variance).sum(axis=0) - of_phi
        return [log_alpha_bias(kernel, (variance, np.zeros(1)), (of_phi, bias))]

    def starts(
        self, data: Array, regress: RowOperator, average: RowOperator
    ) -> Predictors:
        mean, log_phi = super().starts(data, regress, average)
        return [self.link(mean).log + log_phi]
