"""What a family provides, and what follows from that for all of them."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from compreg._numerics import Array
from compreg._numerics.links import LOG_SCALE_STEP, Link, PrecisionLink
from compreg._numerics.lowrank import Block

if TYPE_CHECKING:
    from compreg._families.mixtures import Mixture

Predictors = Sequence[Array]
# Least squares on the mean's design, or on another `equation`'s, with any further row
# `weights`; or the weighted mean over rows, with that axis kept.
RowOperator = Callable[..., Array]


class NotAvailableError(ValueError, NotImplementedError):
    """What was asked for has no meaning for this model or this fit."""


class Want(IntEnum):
    """How much `Family.terms` computes; the last two add an information matrix."""

    VALUE = 0
    SCORE = 1
    OBSERVED = 2
    EXPECTED = 3


class Slot(NamedTuple):
    """An equation that a family needs: `width` predictors on one section's design."""

    section: str
    width: int
    max_step: float = LOG_SCALE_STEP


class Terms(NamedTuple):
    """A row's log-likelihood, score by equation, and information by pair e ≤ f."""

    loglike: Array
    scores: Sequence[Array] = ()
    information: dict[tuple[int, int], Block] | None = None

    def times(self, weights: Array) -> "Terms":
        blocks = self.information and {
            k: v * weights for k, v in self.information.items()
        }
        return Terms(self.loglike * weights, [s * weights for s in self.scores], blocks)


class Family:
    """A law for rows of shares, given linear predictors.

    Where a method takes `count`, only that many leading parts are wanted.
    """

    name: str
    link: Link
    link_precision: PrecisionLink
    slots: tuple[Slot, ...]
    # The equations on which the mean depends.
    mean_slots: tuple[int, ...] = (0,)
    # The equation whose predictors set how tightly a row is fitted, if any.
    precision_slot: int | None = None
    # A last, constant parameter that passes this is on its way to infinity.
    last_limit: float | None = None
    # Where False, Want.EXPECTED gives only a positive definite stand-in.
    has_expected_information = True
    has_likelihood = True
    has_point_masses = False
    # Intermediate values for each part of a row, which sizes the blocks.
    cost = 1
    # Components in the mixture that is a part's marginal law, at most.
    components = 1

    @property
    def n_parts(self) -> int:
        return self.link.n_parts

    @property
    def embedding(self) -> Array | None:
        """The map from the mean's predictors to logs of shares, if that is linear."""
        return self.link.embedding

    @property
    def always_in_range(self) -> bool:
        """Whether any predictors at all give a valid law."""
        return self.link.name != "log" and all(
            s.max_step < np.inf for s in self.slots[1:]
        )

    def encode(self, shares: Array) -> Array:
        """The response in the form that `terms` reads: by default, its logs."""
        with np.errstate(divide="ignore"):
            logs = np.log(shares)
            if len(shares) == 2:
                np.log1p(-shares[::-1], out=logs, where=shares > 0.999)
        return logs

    def decode(self, data: Array) -> Array:
        return np.exp(data)

    def terms(self, data: Array, eta: Predictors, want: Want) -> Terms:
        raise NotImplementedError

    def starts(
        self, data: Array, smooth: RowOperator, average: RowOperator
    ) -> Predictors:
        """Candidate predictors, the best of which starts the search.

        The second axis, of length 1 in `data`, is for the candidates.
        """
        raise NotImplementedError

    def mean(self, eta: Predictors) -> Array:
        return self.link(eta[0]).value

    def mean_jacobian(self, eta: Predictors) -> tuple[Array, Array]:
        """The mean, and its derivatives (parts × the predictors of `mean_slots`)."""
        shares = self.link(eta[0])
        return shares.value, shares.value[:, None] * shares.gradients()

    def mean_variance(self, eta: Predictors, cov: Array) -> tuple[Array, Array]:
        """The mean, and its variance given that of the predictors of `mean_slots`."""
        if type(self).mean is Family.mean:
            shares = self.link(eta[0])
            return shares.value, shares.value**2 * shares.spread(cov)[0]
        mean, jacobian = self.mean_jacobian(eta)
        half = np.einsum("jan,abn->jbn", jacobian, cov)
        return mean, np.einsum("jbn,jbn->jn", half, jacobian)

    def precision(self, eta: Predictors) -> Array:
        raise self.lacks("precision")

    def alpha(self, eta: Predictors) -> Array:
        raise self.lacks("Dirichlet parameters")

    def log_density(self, data: Array, eta: Predictors) -> Array:
        return self.terms(data, eta, Want.VALUE).loglike

    def tightness(self, eta: Predictors) -> Array:
        """The inverse of a row's relative variance, where there is a precision."""
        raise self.lacks("precision")

    def variance(self, eta: Predictors) -> Array:
        raise self.lacks("variance")

    def residual_variance(self, eta: Predictors) -> Array:
        """What a Pearson residual is scaled by."""
        return self.variance(eta)

    def boundary(self, eta: Predictors) -> tuple[Array, Array]:
        """Each part's chance of being exactly 0, and of being exactly 1."""
        none = np.zeros((self.n_parts, eta[0].shape[-1]))
        return none, none

    def marginal(self, eta: Predictors, part: int) -> "Mixture":
        raise self.lacks("quantiles")

    def quantile(self, eta: Predictors, q: float, count: int) -> Array:
        return np.array([self.marginal(eta, part).ppf(q) for part in range(count)])

    def normal_scores(
        self, data: Array, eta: Predictors, count: int, uniform: Array | None
    ) -> Array:
        """Pseudo-residuals; `uniform` places a row within the jump at a point mass."""
        raise self.lacks("pseudo-residuals")

    def draw(self, eta: Predictors, rng: np.random.Generator) -> Array:
        """A response for each row, encoded."""
        raise self.lacks("distribution to draw from")

    def lacks(self, what: str) -> NotAvailableError:
        return NotAvailableError(f"A {self.name} model has no {what}.")


def numerical_jacobian(family: Family, eta: Predictors) -> tuple[Array, Array]:
    """`mean_jacobian` by central differences, good to about 1e-10."""
    columns = []
    for slot in family.mean_slots:
        for k, row in enumerate(eta[slot]):
            step, means = 5e-6 * (1 + abs(row)), []
            for shift in (step, -step):
                moved = eta[slot].copy()
                moved[k] += shift
                means.append(family.mean([*eta[:slot], moved, *eta[slot + 1 :]]))
            columns.append((means[0] - means[1]) / (2 * step))
    return family.mean(eta), np.stack(columns, axis=1)


def safe_means(
    link: Link, shares: Array, smooth: RowOperator, average: RowOperator
) -> Array:
    """Two guesses that no extreme share can spoil: from shrunken shares, and flat."""
    centre = average(shares)
    shrunk = np.log(0.9 * shares + 0.1 * centre)
    flat = np.broadcast_to(np.log(centre), shrunk.shape)
    return smooth(link.predictors(np.concatenate([shrunk, flat], axis=1)))
