"""What a family provides, and what follows from that for all of them."""

from collections.abc import Callable, Collection, Iterator, Sequence
from enum import IntEnum
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from compreg._checks.messages import NotAvailableError
from compreg._checks.numbers import Table
from compreg._checks.parts import check_parts, check_share
from compreg._families.links import LOG_SCALE_STEP, Coordinate, Link, PrecisionLink
from compreg._families.mixtures import Level, Mixture
from compreg._numerics import Array
from compreg._numerics.logratios import close, ilr_contrasts
from compreg._numerics.lowrank import Block, dense

# By equation, its linear predictors, as predictors × rows.
Predictors = Sequence[Array]
# Least squares on the mean's design, or on another `equation`'s, with any further row
# `weights`; or the weighted mean over rows, with that axis kept.
RowOperator = Callable[..., Array]

# The section of an equation that takes no terms.
CONSTANT = "constant"


class Want(IntEnum):
    """How much `Family.terms` computes; the last two add an information matrix."""

    VALUE = 0
    SCORE = 1
    OBSERVED = 2
    EXPECTED = 3


class Slot(NamedTuple):
    """An equation that a family needs: some predictors on one section's terms.

    A search changes them by at most `max_step` at a time. With no terms, the equation
    is also reported on its own `scale`: a name, and the link from that scale. `runaway`
    says what it means if its estimate runs off to infinity.
    """

    section: str
    coordinates: tuple[Coordinate, ...]
    max_step: float = LOG_SCALE_STEP
    scale: tuple[str, PrecisionLink] | None = None
    runaway: str | None = None

    @classmethod
    def for_precision(cls, link: PrecisionLink) -> "Slot":
        name = Coordinate("precision", f"precision ({link.name})")
        return cls("precision", (name,), link.max_step, ("Precision φ", link))

    @property
    def width(self) -> int:
        return len(self.coordinates)


class Terms(NamedTuple):
    """Each row's log-likelihood, score by equation, and information by pair e ≤ f."""

    loglike: Array
    scores: Sequence[Array] = ()
    information: dict[tuple[int, int], Block] | None = None

    def times(self, weights: Array) -> "Terms":
        blocks = self.information and {
            k: v * weights for k, v in self.information.items()
        }
        return Terms(self.loglike * weights, [s * weights for s in self.scores], blocks)

    def matrix(self, slots: Sequence[int] | None = None) -> Array:
        """The information as the predictors of `slots` × all predictors × rows."""
        edges = [0, *accumulate(map(len, self.scores))]
        own = range(len(self.scores)) if slots is None else slots
        rows = []
        for e in own:
            rows.append(np.zeros((len(self.scores[e]), edges[-1], *self.loglike.shape)))
            for (a, b), block in (self.information or {}).items():
                if e == a:
                    rows[-1][:, edges[b] : edges[b + 1]] = dense(block)
                elif e == b:
                    rows[-1][:, edges[a] : edges[a + 1]] = dense(block).swapaxes(0, 1)
        return rows[0] if len(rows) == 1 else np.concatenate(rows)


class Family:
    """A law for rows of shares, given linear predictors.

    A family owns its response, its parameters' names, what it can do and what it
    refuses. It never sees designs or weights. Where a method takes `count`, only that
    many leading parts are wanted.
    """

    name: str
    link_precision: PrecisionLink

    # Which equations bear on the mean, the scatter and the chance of an exact value.
    mean_slots: tuple[int, ...] = (0,)
    precision_slot: int | None = None
    inflation_slot: int | None = None

    has_likelihood = True
    # Where False, Want.EXPECTED gives only a positive definite stand-in.
    has_expected_information = False
    takes_exact_values = False
    # Whether rows are counts, for which an infinite precision is a valid estimate.
    takes_counts = False
    has_point_masses = False
    can_reduce_bias = False
    known_to_scipy = False
    # Whether the maximum is that of least squares, with a covariance outside θ.
    is_least_squares = False
    # Whether the mean's predictors have normal errors, which makes Laplace exact.
    has_normal_errors = False
    default_prediction = "mean"
    coefficients_describe: str | None = None

    # A last, constant parameter that passes this is on its way to infinity.
    last_limit: float | None = None
    # If its own density is an integral, the points in use and the most allowed.
    points: int | None = None
    most_points = 0
    # Intermediate values for each part of a row, which size the blocks; and how many
    # times that the mean takes.
    cost = mean_cost = 1
    # Components in the mixture that is a part's marginal law, at most.
    components = 1

    def __init__(self, parts: Sequence[Any], link: Link) -> None:
        self.parts, self.link, self.link_name = list(parts), link, link.name
        self.n_parts, self.one_share = link.n_parts, len(parts) == 1
        # The map from the mean's predictors to logs of shares, if that is linear.
        self.embedding = link.embedding
        names = tuple(link.coordinates(parts))
        self.slots: tuple[Slot, ...] = (Slot("mean", names, link.max_step),)

    # The response

    @classmethod
    def law_name(cls, one_share: bool) -> str:
        return cls.name

    @classmethod
    def check_response(cls, table: Table) -> None:
        """Refuse values that the law cannot give."""
        if len(table.columns) == 1:
            advice = (
                f"a {cls.law_name(True)} response lies strictly between 0 and 1. Use "
                "InflatedBetaModel, ExtendedBetaModel or FractionalModel, or move them "
                "with compreg.simplex.squeeze."
            )
            return check_share(table, None if cls.takes_exact_values else advice)
        advice = (
            f"every part of a {cls.law_name(False)} response is positive. Use "
            "InflatedDirichletModel or FractionalModel, or replace them with "
            "compreg.simplex.replace_zeros."
        )
        if (
            not cls.takes_exact_values
            and not table.values.all()
            and not (table.values % 1).any()
        ):
            advice += " If they are counts, use DirichletMultinomialModel."
        return check_parts(table, None if cls.takes_exact_values else advice)

    def encode(self, response: Array) -> Array:
        """The response, columns × rows, as `terms` reads it: by default, log shares."""
        shares = close(response)
        with np.errstate(divide="ignore"):
            logs = np.log(shares)
            if len(shares) == 2:
                np.log1p(-shares[::-1], out=logs, where=shares > 0.999)
        return logs

    def decode(self, data: Array) -> Array:
        """The response again, as parts × rows."""
        return np.exp(data)

    def with_totals(self, totals: Array | None) -> "Family":
        """The law of rows that have these total counts, if it depends on them."""
        return self

    def row_totals(self, eta: Predictors) -> Array:
        raise self.lacks("total count")

    def like(self, data: Array) -> "Family":
        """The law of rows like these, whatever they have of their own."""
        return self

    # The likelihood

    def terms(self, data: Array, eta: Predictors, want: Want) -> Terms:
        raise NotImplementedError

    def terms_of(
        self, data: Array, eta: Predictors, want: Want, slots: tuple[int, ...]
    ) -> Terms:
        """The same, where only the information that involves `slots` is needed."""
        return self.terms(data, eta, want)

    def starts(
        self, data: Array, smooth: RowOperator, average: RowOperator
    ) -> Predictors:
        """Candidate predictors, the best of which starts the search.

        The second axis, of length 1 in `data`, is for the candidates.
        """
        raise NotImplementedError

    def working_terms(self, data: Array, eta: Predictors) -> Terms:
        """With an information that does not follow each row's own residual."""
        return self.terms(data, eta, Want.EXPECTED)

    def free_values(self, data: Array) -> Array:
        """For each row, the number of values that tell of its precision."""
        return np.isfinite(data).sum(axis=0) - 1.0

    def shortfall(self, data: Array, eta: Predictors) -> Array | None:
        """If φ is infinite, by how much each row's scatter is below its expectation."""
        return None

    def bounded(self, eta: Predictors) -> Array:
        """What must settle for the estimate to exist: as a rule, every predictor."""
        return np.concatenate(eta)

    def refinements(self) -> list["Family"]:
        """The same law by ever finer quadrature, to try while it moves the estimate."""
        return []

    def information_slope(
        self, data: Array, eta: Predictors, cov: Array, slots: tuple[int, ...]
    ) -> list[Array]:
        """By equation, the gradient of tr(C I), for I the information of `slots`.

        Third derivatives are symmetric, so differences along `slots` give them all.
        """
        total, along = np.zeros(()), [(e, k) for e in slots for k in range(len(eta[e]))]
        step = 1e-3 if self.points else 2e-5
        for weights, (e, k) in zip(cov, along, strict=True):
            up, down = (
                self.terms(data, shifted(eta, e, k, h), Want.OBSERVED).matrix(slots)
                for h in (step, -step)
            )
            total = total + np.einsum("an,apn->pn", weights, up - down) / (2 * step)
        return np.split(total, np.cumsum([len(one) for one in eta])[:-1])

    def bias_scores(self, data: Array, eta: Predictors, cov: Array) -> list[Array]:
        """Firth's adjustment to the scores, given all the predictors' covariance."""
        raise self.lacks("adjustment for bias")

    def nests(self, other: "Family", varies: bool) -> bool:
        """Whether it has `other`'s form; `varies` says that other's precision does."""
        linear = self.embedding is not None and other.embedding is not None
        ours, theirs = ([(s.section, s.width) for s in f.slots] for f in (self, other))
        return (
            (self.name, ours) == (other.name, theirs)
            and (linear or self.link.name == other.link.name)
            and (not varies or self.link_precision == other.link_precision)
        )

    def isotropic_root(self, slot: int) -> Array:
        """A root of the covariance of an equation's predictors that favours no part."""
        width = self.slots[slot].width
        if slot or self.one_share or width == self.n_parts:
            return np.eye(width)
        loadings = self.link.predictors(ilr_contrasts(self.n_parts))
        return np.linalg.cholesky(loadings @ loadings.T)

    # Where it is valid

    def limits(self) -> list[tuple[int, str, Callable[[Array], Array]]]:
        """The equations that can leave their range: what results, and a test of it."""
        found: list[tuple[int, str, Callable[[Array], Array]]] = []
        if (bound := self.link.upper_bound) < np.inf:
            found.append((0, "mean of 1 or more", lambda eta: eta >= bound))
        if self.precision_slot == 1 and self.link_precision.power:
            found.append((1, "precision of 0 or less", lambda eta: eta <= 0))
        return found

    def tightness(self, eta: Predictors) -> Array:
        """The inverse of a row's relative variance, where there is a precision."""
        raise self.lacks("precision")

    # What it predicts

    def slots_for(self, which: str | None) -> tuple[int, ...]:
        """The equations that a kind of prediction needs."""
        if which in ("mean", "center"):
            return self.mean_slots
        own = {
            "linear": 0,
            **dict.fromkeys(["precision", "linear-precision"], self.precision_slot),
            **dict.fromkeys(["zero", "one"], self.inflation_slot),
        }.get(which or "")
        return tuple(range(len(self.slots))) if own is None else (own,)

    @property
    def is_softmax(self) -> bool:
        """Whether the mean is softmax(embedding @ η)."""
        return self.embedding is not None and type(self).mean is Family.mean

    def mean(self, eta: Predictors) -> Array:
        return self.link(eta[0]).value

    def mean_jacobian(self, eta: Predictors) -> tuple[Array, Array]:
        """The mean, and its derivatives: parts × the predictors of `mean_slots`."""
        shares = self.link(eta[0])
        return shares.value, shares.value[:, None] * shares.gradients()

    def mean_variance(self, eta: Predictors, cov: Array) -> tuple[Array, Array]:
        """The mean, and its variance given that of the predictors of `mean_slots`."""
        if type(self).mean is Family.mean:
            shares = self.link(eta[0])
            return shares.value, shares.value**2 * shares.delta_terms(cov)[0]
        mean, jacobian = self.mean_jacobian(eta)
        half = np.einsum("jan,abn->jbn", jacobian, cov)
        return mean, np.einsum("jbn,jbn->jn", half, jacobian)

    def expectation(self, df: float) -> tuple["Family", Array]:
        """The family whose `mean` is the expected share, if this one's is a centre.

        It may add a constant equation, which is 0 with the variances returned.
        """
        return self, np.zeros(0)

    def averaged(self, targets: Sequence[int]) -> "Family":
        """The law in a new group, which shifts the equations `targets` at random."""
        from compreg._families.averaged import Averaged

        return Averaged(self, targets)

    def error_variance(self, eta: Predictors) -> float:
        """One row's variance: of its centred logs in all, or else of its link."""
        raise self.lacks("variance")

    def error_cov(self, eta: Predictors) -> Array:
        raise self.lacks("covariance of normal errors")

    def precision(self, eta: Predictors) -> Array:
        raise self.lacks("precision")

    def alpha(self, eta: Predictors) -> Array:
        raise self.lacks("Dirichlet parameters")

    def log_density(self, data: Array, eta: Predictors) -> Array:
        return self.terms(data, eta, Want.VALUE).loglike

    def variance(self, eta: Predictors) -> Array:
        raise self.lacks("variance")

    def residual_variance(self, eta: Predictors) -> Array:
        """What a Pearson residual is scaled by."""
        return self.variance(eta)

    def boundary(self, eta: Predictors) -> tuple[Array, Array]:
        """Each part's chance of being exactly 0, and of being exactly 1."""
        none = np.zeros((self.n_parts, eta[0].shape[-1]))
        return none, none

    def marginal(self, eta: Predictors, part: int) -> Mixture:
        raise self.lacks("quantiles")

    def marginals(self, eta: Predictors, parts: Collection[int]) -> Iterator[Mixture]:
        """Several parts' laws in order, which a family may work out together."""
        return (self.marginal(eta, j) for j in parts)

    def quantile(self, eta: Predictors, q: Level, count: int) -> Array:
        """Each part's own quantile, at one level or at one for each part and row."""
        levels = q if isinstance(q, np.ndarray) and q.ndim else [q] * count
        laws = self.marginals(eta, range(count))
        return np.array([law.ppf(levels[j]) for j, law in enumerate(laws)])

    def exact_limits(self, eta: Array, variance: Array, reach: Array) -> Array:
        """For least squares on two parts: limits × parts × rows, given η's variance."""
        raise self.lacks("exact interval")

    def normal_scores(
        self, data: Array, eta: Predictors, count: int, uniform: Array | None
    ) -> Array:
        """Pseudo-residuals; `uniform` places a row within the jump at a point mass."""
        raise self.lacks("pseudo-residuals")

    def draw(self, eta: Predictors, rng: np.random.Generator) -> Array:
        """A response for each row, encoded."""
        raise self.lacks("distribution to draw from")

    # What it says

    @property
    def note(self) -> str | None:
        """What the mean's coefficients describe, where that is not simply the mean."""
        return self.coefficients_describe and (
            f"The mean's coefficients describe the {self.coefficients_describe}; "
            "predict and get_margeff include the exact values."
        )

    def lacks(self, what: str) -> NotAvailableError:
        name = self.law_name(self.one_share)
        article = "An" if name[0] in "aeiou" else "A"
        return NotAvailableError(f"{article} {name} model has no {what}.")


def shifted(eta: Predictors, slot: int, k: int, step: Array | float) -> Predictors:
    """The predictors, with the k-th of one equation moved by `step`."""
    moved = eta[slot].copy()
    moved[k] += step
    return [*eta[:slot], moved, *eta[slot + 1 :]]
