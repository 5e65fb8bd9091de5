"""The base of the families that are built around another."""

from compreg._families.base import Family
from compreg._families.terms import Predictors
from compreg._numerics import Array


class Compound(Family):
    """A law built around an `inner` one, whose mean and precision it takes over."""

    def __init__(self, inner: Family) -> None:
        super().__init__(inner.parts, inner.link)
        self.inner = inner
        self.slots = inner.slots
        self.precision_slot = inner.precision_slot
        self.embedding, self.link_name = inner.embedding, inner.link_name
        if hasattr(inner, "link_precision"):
            self.link_precision = inner.link_precision

    def precision(self, eta: Predictors) -> Array:
        return self.inner.precision(eta)

    def alpha(self, eta: Predictors) -> Array:
        return self.inner.alpha(eta)

    def precision_predictor(self, eta: Predictors) -> tuple[Array, dict[int, Array]]:
        return self.inner.precision_predictor(eta)

    def concentration(self, eta: Predictors) -> Array:
        return self.inner.concentration(eta)

    def error_variance(self, eta: Predictors) -> float:
        return self.inner.error_variance(eta)
