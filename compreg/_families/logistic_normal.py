"""The logistic-normal family: log-ratios are normal, with a known covariance."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special
from scipy.linalg import solve_triangular

from compreg._checks.parts import ilr_names, sides_of
from compreg._families.base import Family
from compreg._families.kernel import log_closure
from compreg._families.links import Coordinate, Link
from compreg._families.mixtures import LogitNormalMixture, Mixture
from compreg._families.shares import Shares, SoftmaxShares
from compreg._families.terms import CONSTANT, Predictors, Slot, Terms, Want
from compreg._numerics import Array
from compreg._numerics.logratios import softmax, softmax_moments
from compreg._numerics.quadrature import normal_rule

MEAN_NODES = 4096
_MARGINAL_NODES = 128


class LogRatioLink(Link):
    """Predictors are the log-ratios `contrasts.T @ ln(shares)`."""

    embedding: Array
    max_step = np.inf

    def __init__(self, name: str, contrasts: Array, labels: Sequence[Any] = ()) -> None:
        self.labels = list(map(str, labels)) or ilr_names(len(contrasts))
        self.name, self.contrasts, self.n_parts = name, contrasts, len(contrasts)
        self.embedding = contrasts @ np.linalg.inv(contrasts.T @ contrasts)

    def __call__(self, eta: Array) -> Shares:
        """The centre, whose derivatives are in the log-ratios against the last part."""
        to_alr = self.embedding[:-1] - self.embedding[-1]
        return SoftmaxShares(_apply(to_alr, eta), self.n_parts - 1)

    def coordinates(self, parts: Sequence[Any]) -> list[Coordinate]:
        if len(parts) == 1:
            name = "logit" if self.name == "alr" else self.name
            return [Coordinate("", f"center ({name})")]
        if self.name == "alr":
            return super().coordinates(parts)
        return [Coordinate(v, v, j) for j, v in enumerate(self.labels)]

    def predictors(self, log_shares: Array) -> Array:
        return _apply(self.contrasts.T, log_shares)


def _apply(matrix: Array, values: Array) -> Array:
    """Multiply along the first axis."""
    return (matrix @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])


class LogisticNormal(Family):
    """Log-ratios are N(η, root root'). Its `mean` is the centre; see `TrueMean`."""

    name = "log-ratio"
    link: LogRatioLink
    root: Array
    has_expected_information = has_normal_errors = is_least_squares = True
    default_prediction = "center"

    def __init__(
        self, parts: Sequence[Any], link: LogRatioLink, root: Array | None = None
    ) -> None:
        super().__init__(parts, link)
        self.root = np.eye(link.n_parts - 1) if root is None else root
        if self.one_share and link.name == "alr":
            self.link_name = "logit"
        effort = self._effort if link.n_parts > 4 else 1
        self._marginal_nodes = _MARGINAL_NODES * effort
        self.components = 1 if link.n_parts == 2 else self._marginal_nodes // 4

    @property
    def note(self) -> str:
        each = zip(self.link.labels, self.link.contrasts.T, strict=True)
        sides = (
            f"{name} sets {' against '.join(sides_of(contrast, self.parts))}. "
            for name, contrast in each
            if self.link.name == "ilr" and not self.one_share
        )
        return "".join(sides) + (
            "Fitted values are the center, the plain back-transform, which is not the "
            "mean share. For that, use predict(which='mean')."
        )

    def with_root(self, root: Array) -> "LogisticNormal":
        return LogisticNormal(self.parts, self.link, root)

    def unbiased(self, nobs: float, df_resid: float) -> Family:
        return self.with_root(self.root * np.sqrt(nobs / df_resid))

    def expectation(self, df: float) -> tuple[Family, Array]:
        family = TrueMean(self)
        return family, (1 + np.equal(*family.entries)) / df

    def error_cov(self, eta: Predictors) -> Array:
        return self.root @ self.root.T

    def exact_limits(self, eta: Array, variance: Array, critical: Array) -> Array:
        to_logit = np.subtract(*self.link.embedding[:, 0]) * np.array([[1], [-1]])
        margin = critical * abs(to_logit) * np.sqrt(variance + self.root**2)
        return special.expit(np.array([to_logit * eta + m for m in (-margin, margin)]))

    def log_normalizer(self) -> float:
        """The density is of the shares, as the Dirichlet's is, in any coordinates."""
        to_alr = self.link.embedding[:-1] - self.link.embedding[-1]
        return -np.linalg.slogdet(np.sqrt(2 * np.pi) * to_alr @ self.root)[1]

    def terms(self, data: Array, eta: Predictors, want: Want) -> Terms:
        d = len(self.root)
        whiten = solve_triangular(self.root, np.eye(d), lower=True)
        white = _apply(whiten, self.link.predictors(data) - eta[0])
        distance = (white * white).sum(axis=0)
        value = self.log_normalizer() - distance / 2 - data.sum(axis=0)
        if want == Want.VALUE:
            return Terms(value)
        inverse = (whiten.T @ whiten).reshape(d, d, *[1] * value.ndim)
        information = np.broadcast_to(inverse, (d, *white.shape))
        return Terms(value, [_apply(whiten.T, white)], {(0, 0): information})

    @property
    def is_softmax(self) -> bool:
        return type(self).mean is LogisticNormal.mean

    def mean(self, eta: Predictors) -> Array:
        return softmax(_apply(self.link.embedding, eta[0]))

    def mean_jacobian(self, eta: Predictors) -> tuple[Array, Array]:
        centre, embedding = self.mean(eta), self.link.embedding
        return centre, centre[:, None] * (embedding[:, :, None] - embedding.T @ centre)

    @cached_property
    def axes(self) -> Array:
        """A root along the principal axes, which is alike in all coordinates."""
        of_logs = self.link.embedding @ self.root
        loadings, _, rotation = np.linalg.svd(of_logs, full_matrices=False)
        return self.root @ rotation.T * np.where((loadings**3).sum(axis=0) < 0, -1, 1)

    @cached_property
    def _effort(self) -> int:
        """How many times more Sobol points the most variable part's long tail needs."""
        variance = ((self.link.embedding @ self.root) ** 2).sum(axis=1).max()
        return 2 ** int(np.clip(np.ceil(np.log2(4 * np.expm1(min(variance, 3)))), 0, 5))

    def moment(self, eta: Array, kind: str, root: Array) -> Array:
        """A `softmax_moments` of the shares, if the errors have this `root`."""
        size = MEAN_NODES * (self._effort if len(root) > 3 else 1)
        nodes, weights = normal_rule(len(root), size)
        logs, shifts = self.link.embedding @ eta, self.link.embedding @ root @ nodes
        return softmax_moments(logs, shifts, weights, kind)

    def variance(self, eta: Predictors) -> Array:
        first, second = (self.moment(eta[0], k, self.axes) for k in ("mean", "square"))
        return np.maximum(second - first**2, 0)

    def marginal(self, eta: Predictors, part: int) -> Mixture:
        # Given the ratios among the other parts, this part's logit is normal.
        embedding = self.link.embedding
        others = np.delete(embedding - embedding[part], part, axis=0)
        loadings = others @ self.axes
        axes = np.linalg.svd(loadings - loadings.mean(axis=0))[2]
        nodes, weights = normal_rule(len(axes) - 1, self._marginal_nodes)
        shifts, logs = loadings @ axes[:-1].T @ nodes, others @ eta[0]
        top = logs.max(axis=0)
        centres = -np.log(np.exp(shifts).T @ np.exp(logs - top)) - top
        return LogitNormalMixture(weights, centres, abs(loadings[0] @ axes[-1]))

    def normal_scores(
        self, data: Array, eta: Predictors, count: int, uniform: Array | None
    ) -> Array:
        to_clr = self.link.embedding[:count]
        sd = np.linalg.norm(to_clr @ self.root, axis=1, keepdims=True)
        return (to_clr / sd) @ (self.link.predictors(data) - eta[0])

    def draw(self, eta: Predictors, rng: np.random.Generator) -> Array:
        ratios = eta[0] + self.root @ rng.standard_normal(eta[0].shape)
        return log_closure(self.link.embedding @ ratios)


class TrueMean(LogisticNormal):
    """The expected shares, free of Jensen's bias.

    A last equation, which is 0 at the estimate, perturbs the covariance to
    axes (I + A) axes', so that the delta method can allow for its error.
    """

    def __init__(self, family: LogisticNormal) -> None:
        super().__init__(family.parts, family.link, family.root)
        self.entries = np.tril_indices(len(self.root))
        unnamed = (Coordinate("", ""),) * len(self.entries[0])
        self.slots = (*self.slots, Slot(CONSTANT, unnamed))

    def mean(self, eta: Predictors) -> Array:
        stretch = np.eye(len(self.root))
        stretch[self.entries] += eta[1][:, 0]
        return self.moment(eta[0], "mean", self.axes @ np.linalg.cholesky(stretch))

    mean_jacobian = Family.mean_jacobian
