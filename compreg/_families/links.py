"""Links from linear predictors to shares, and to a precision."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from compreg._families.shares import LogitShares, Shares, SoftmaxShares, TwoShares
from compreg._numerics import Array
from compreg._numerics.logratios import alr_embedding

LOG_SCALE_STEP = 5.0


class Coordinate(NamedTuple):
    """A predictor's prefix in `params`, its heading, and the part it shows."""

    label: str
    heading: str
    part: int = 0


class Link(ABC):
    """Maps D - 1 predictors to D shares.

    `max_step` bounds a predictor's change in one Newton step. `embedding`, for links
    that are linear in log-ratios, takes the predictors to logs of the shares. A
    predictor at `upper_bound` or above gives no valid share.
    """

    name: str
    n_parts: int = 2
    max_step: float = LOG_SCALE_STEP
    embedding: Array | None = None
    upper_bound: float = np.inf

    @abstractmethod
    def __call__(self, eta: Array) -> Shares: ...

    @abstractmethod
    def predictors(self, log_shares: Array) -> Array:
        """The predictors that give these shares."""

    def coordinates(self, parts: Sequence[Any]) -> list[Coordinate]:
        """How each predictor is named, for a response of these parts."""
        if len(parts) == 1:
            return [Coordinate("", f"mean ({self.name})", 0)]
        contrasts = self.predictors(np.eye(self.n_parts))
        base = parts[contrasts[0].argmin()]
        return [
            Coordinate(str(parts[j]), f"{parts[j]} / {base}", j)
            for j in contrasts.argmax(axis=1).tolist()
        ]


class Logit(Link):
    name = "logit"
    embedding = alr_embedding(2, 1)

    def __call__(self, eta: Array) -> Shares:
        return LogitShares(eta)

    def predictors(self, log_shares: Array) -> Array:
        return log_shares[:1] - log_shares[1:]


class MultinomialLogit(Link):
    name = "multinomial logit"

    def __init__(self, n_parts: int, reference: int) -> None:
        self.n_parts, self.reference = n_parts, reference
        self.embedding = alr_embedding(n_parts, reference)

    def __call__(self, eta: Array) -> Shares:
        return SoftmaxShares(eta, self.reference)

    def predictors(self, log_shares: Array) -> Array:
        ratios = log_shares - log_shares[self.reference]
        return np.delete(ratios, self.reference, axis=0)


@dataclass(frozen=True)
class DistributionLink(Link):
    """The share is F(η), for a function given by its logs, density and inverse."""

    name: str
    logs: Callable[[Array], tuple[Array, Array]]
    density: Callable[[Array], tuple[Array, Array, Array]]
    inverse: Callable[[Array, Array], Array]
    max_step: float = LOG_SCALE_STEP
    upper_bound: float = np.inf

    def __call__(self, eta: Array) -> Shares:
        return TwoShares(np.concatenate(self.logs(eta)), lambda: self.density(eta))

    def predictors(self, log_shares: Array) -> Array:
        return self.inverse(log_shares[:1], log_shares[1:])

    def __reduce__(self) -> tuple[object, ...]:
        return _share_link, (self.name,)


def _share_link(name: str) -> Link:
    return SHARE_LINKS[name]


def log_complement(log_p: Array) -> Array:
    """ln(1 - p), accurate for p near 0 and near 1."""
    with np.errstate(divide="ignore", invalid="ignore"):
        near_one, near_zero = np.log(-np.expm1(log_p)), np.log1p(-np.exp(log_p))
    return np.where(log_p > -0.7, near_one, near_zero)


def _gumbel_logs(eta: Array) -> tuple[Array, Array]:
    upper = -np.exp(eta)
    return np.where(eta < -40, eta, log_complement(upper)), upper


def _gumbel_density(eta: Array, sign: int) -> tuple[Array, Array, Array]:
    rate = np.exp(sign * eta)
    return sign * eta - rate, sign * (1 - rate), -rate


def _cauchy_density(eta: Array) -> tuple[Array, Array, Array]:
    r = 1 / (1 + eta * eta)
    return np.log(r / np.pi), -2 * eta * r, 2 * r * (1 - 2 * r)


SHARE_LINKS: dict[str, Link] = {
    link.name: link
    for link in (
        Logit(),
        DistributionLink(
            "probit",
            lambda eta: (special.log_ndtr(eta), special.log_ndtr(-eta)),
            lambda eta: (-(eta * eta + np.log(2 * np.pi)) / 2, -eta, -np.ones(1)),
            lambda p, q: np.sign(q - p) * special.ndtri_exp(np.minimum(p, q)),
        ),
        DistributionLink(
            "cloglog",
            _gumbel_logs,
            lambda eta: _gumbel_density(eta, 1),
            lambda p, q: np.where(p < -40, p, np.log(-q)),
        ),
        DistributionLink(
            "loglog",
            lambda eta: _gumbel_logs(-eta)[::-1],
            lambda eta: _gumbel_density(eta, -1),
            lambda p, q: -np.where(q < -40, q, np.log(-p)),
        ),
        DistributionLink(
            "cauchit",
            lambda eta: (
                np.log(np.arctan2(1, -eta) / np.pi),
                np.log(np.arctan2(1, eta) / np.pi),
            ),
            _cauchy_density,
            lambda p, q: np.sign(p - q) / np.tan(np.pi * np.exp(np.minimum(p, q))),
            max_step=np.inf,
        ),
        DistributionLink(
            "log",
            lambda eta: (eta, log_complement(eta)),
            lambda eta: (eta, np.ones(1), np.zeros(1)),
            lambda p, q: p,
            upper_bound=0,
        ),
    )
}


@dataclass(frozen=True)
class PrecisionLink:
    """φ = ζ ** power, or exp(ζ) when there is no power."""

    name: str
    power: int | None = None

    @property
    def max_step(self) -> float:
        return np.inf if self.power else LOG_SCALE_STEP

    def log(self, zeta: Array) -> Array:
        return self.power * np.log(zeta) if self.power else zeta

    def slopes(self, zeta: Array) -> tuple[Array | float, Array | float]:
        """The first two derivatives of ln φ."""
        return (self.power / zeta, -self.power / zeta**2) if self.power else (1.0, 0.0)

    def predictor(self, log_phi: Array) -> Array:
        return np.exp(log_phi / self.power) if self.power else log_phi

    def inverse(self, zeta: Array) -> Array:
        """φ; 0 where the predictor is out of range."""
        return np.maximum(zeta, 0) ** self.power if self.power else np.exp(zeta)


PRECISION_LINKS = {
    "log": PrecisionLink("log"),
    "identity": PrecisionLink("identity", 1),
    "sqrt": PrecisionLink("sqrt", 2),
}
