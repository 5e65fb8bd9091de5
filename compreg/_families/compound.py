"""The base of the families that are built around another."""

from functools import cached_property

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

    @property
    def _keeps_mean(self) -> bool:
        return type(self).mean is Compound.mean

    @property
    def has_link_mean(self) -> bool:
        return self._keeps_mean and self.inner.has_link_mean

    @cached_property
    def mean_slots(self) -> tuple[int, ...]:
        return self.inner.mean_slots if self._keeps_mean else super().mean_slots

    @property
    def is_softmax(self) -> bool:
        return self._keeps_mean and self.inner.is_softmax

    def mean(self, eta: Predictors) -> Array:
        return self.inner.mean(eta)

    def mean_jacobian(self, eta: Predictors) -> tuple[Array, Array]:
        if self._keeps_mean:
            return self.inner.mean_jacobian(eta)
        return super().mean_jacobian(eta)

    def precision(self, eta: Predictors) -> Array:
        return self.inner.precision(eta)

    def alpha(self, eta: Predictors) -> Array:
        return self.inner.alpha(eta)

    def precision_predictor(self, eta: Predictors) -> tuple[Array, dict[int, Array]]:
        return self.inner.precision_predictor(eta)

    def concentration(self, eta: Predictors) -> Array:
        return self.inner.concentration(eta)

    def link_variance(self, eta: Predictors) -> float:
        return self.inner.link_variance(eta)
