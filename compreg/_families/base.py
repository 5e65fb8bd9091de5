"""What a family provides, and what follows from that for all of them."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np

from compreg._checks.messages import NotAvailableError
from compreg._checks.numbers import Table
from compreg._checks.parts import check_parts, check_share
from compreg._families.links import Link, PrecisionLink
from compreg._families.mixtures import Level, Mixture
from compreg._families.terms import (
    Predictors,
    Slot,
    Terms,
    Want,
    shifted,
    slopes_in,
)
from compreg._numerics import Array
from compreg._numerics.logratios import close, ilr_contrasts

# `regress(target, equation=0, weights=None)`, the least-squares fit on an equation's
# design; or `average(values)`, the weighted mean over rows, with that axis kept.
RowOperator = Callable[..., Array]

# Applies a function of the family and the predictors to all the rows in hand.
OverRows = Callable[[Callable[[Any, Predictors], Array]], Array]


class Family:
    """A law for rows of shares, given linear predictors.

    A family owns its response, its parameters' names, what it can do and what it
    refuses. It never sees designs or weights. `data` is the response as `encode` gives
    it, parts × rows. Results are parts × rows unless they say otherwise, and where a
    method takes `count`, only that many leading parts are wanted.
    """

    name: str
    link_precision: PrecisionLink

    # The equations that bear on the scatter, and on the chance of an exact value.
    precision_slot: int | None = None
    inflation_slot: int | None = None

    # The response: whether it may be 0 or 1, has a chance of being so, and has a total.
    takes_exact_values = False
    has_point_masses = False
    takes_counts = False

    has_likelihood = True
    # Where False, Want.EXPECTED gives a positive definite stand-in. Small-sample
    # corrections use it too, so it should be near the truth; else see `working_terms`.
    has_expected_information = False
    # Whether an infinite precision is a valid estimate; and the law that it gives.
    allows_infinite_precision = False
    limit_name = ""
    # Which parameters `bias_scores` adjusts. The mean's alone need no maximum to exist.
    adjusts_bias_of: Literal["all", "mean"] | None = None
    # Whether the mean's predictors have normal errors, which makes Laplace exact; and
    # whether their covariance is kept outside θ, which makes the fit least squares.
    has_normal_errors = False
    is_least_squares = False
    # For least squares, a root of that covariance.
    root: Array | None = None
    # Whether each part's marginal law is one Beta, and so has quick quantiles.
    has_beta_margins = False
    default_prediction = "mean"
    coefficients_describe: str | None = None

    # A last, constant parameter that passes this is on its way to infinity.
    last_limit: float | None = None
    # If its own density is an integral, the points in use and the most allowed.
    points: int | None = None
    most_points = 0
    # Sizes for blocks of rows: the intermediate values for each part of a row; how many
    # times that the mean takes; and the most components in a part's marginal mixture.
    cost = mean_cost = components = 1

    def __init__(self, parts: Sequence[Any], link: Link) -> None:
        self.parts, self.link, self.link_name = list(parts), link, link.name
        self.n_parts, self.one_share = link.n_parts, len(parts) == 1
        # The map from the mean's predictors to logs of shares, if that is linear.
        self.embedding = link.embedding
        names = tuple(link.coordinates(parts))
        self.slots: tuple[Slot, ...] = (Slot("mean", names, link.max_step),)

    @property
    def has_precision_equation(self) -> bool:
        """Whether a precision has the second equation to itself."""
        return self.precision_slot == 1

    @property
    def n_errors_outside(self) -> int:
        """The size of the errors' covariance that is estimated outside θ."""
        return self.slots[0].width * self.is_least_squares

    # The response

    @classmethod
    def law_name(cls, one_share: bool) -> str:
        return cls.name

    @classmethod
    def check_response(cls, table: Table) -> None:
        """Refuse values that the law cannot give."""
        one_share = len(table.columns) == 1
        advice = None if cls.takes_exact_values else cls._advice_on_zeros(table)
        (check_share if one_share else check_parts)(table, advice)

    @classmethod
    def _advice_on_zeros(cls, table: Table) -> str:
        if len(table.columns) == 1:
            return (
                f"a {cls.law_name(True)} response lies strictly between 0 and 1. Use "
                "InflatedBetaModel, ExtendedBetaModel or FractionalModel, or move them "
                "with compreg.simplex.squeeze."
            )
        advice = (
            f"every part of a {cls.law_name(False)} response is positive. Use "
            "InflatedDirichletModel or FractionalModel, or replace them with "
            "compreg.simplex.replace_zeros."
        )
        if not table.values.all() and not (table.values % 1).any():
            advice += " If they are counts, use DirichletMultinomialModel."
        return advice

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

    def totals_of(self, response: Array) -> Array | None:
        """Each row's total count, if the law depends on it."""
        return None

    def with_totals(self, totals: Array | None) -> "Family":
        """The law of rows that have these total counts."""
        return self

    def like(self, data: Array) -> "Family":
        """The law of rows that have the same totals as `data`."""
        return self.with_totals(self.totals_of(data))

    # The likelihood

    def terms(self, data: Array, eta: Predictors, want: Want) -> Terms:
        """Each row's log-likelihood, and its derivatives as far as wanted."""
        raise NotImplementedError

    def terms_of(
        self, data: Array, eta: Predictors, want: Want, slots: tuple[int, ...]
    ) -> Terms:
        """`terms`, which may leave out the information that has none of `slots`."""
        return self.terms(data, eta, want)

    def starts(
        self, data: Array, regress: RowOperator, average: RowOperator
    ) -> Predictors:
        """Guesses at the predictors, the best of which starts the search.

        `data` is parts × 1 × batch × rows. Each equation's guesses are predictors ×
        candidates × batch × rows, where an axis of length 1 serves all.
        """
        raise NotImplementedError

    def working_terms(self, data: Array, eta: Predictors) -> Terms:
        """`terms`, with an information that does not follow a row's own residual."""
        return self.terms(data, eta, Want.EXPECTED)

    def free_values(self, data: Array) -> Array:
        """How many of a row's values tell of its precision; by row, or one for all."""
        if self.has_point_masses:
            return np.isfinite(data).sum(axis=0) - 1.0
        return np.full(1, self.n_parts - 1.0)

    def refinements(self) -> list["Family"]:
        """The same law by ever finer quadrature, to try while it moves the estimate."""
        return []

    def information_slope(
        self, data: Array, eta: Predictors, cov: Array, slots: tuple[int, ...]
    ) -> list[Array]:
        """By equation, the gradient of tr(C I) in its predictors, as predictors × rows.

        I is the information of the A predictors of `slots`; C is `cov`, A × A × rows.
        Third derivatives are symmetric, so differences along those A give them all.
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
        """Firth's adjustment to each equation's scores, for `cov` as P × P × rows."""
        raise self.lacks("adjustment for bias")

    def nests(self, other: "Family", varies: bool) -> bool:
        """Whether `other` has the same form; its precision `varies` or is constant."""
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
        if self.has_precision_equation and self.link_precision.power:
            found.append((1, "precision of 0 or less", lambda eta: eta <= 0))
        return found

    def concentration(self, eta: Predictors) -> Array:
        """By row, about 1 / relative variance. A perfect fit makes it infinite."""
        if self.has_precision_equation:
            return self.precision(eta)
        return np.zeros(eta[0].shape[1:])

    def must_settle(self, eta: Predictors) -> Array:
        """The values, anything × rows, that stop moving if the estimate exists."""
        return np.concatenate(eta)

    @property
    def takes_warm_starts(self) -> bool:
        """Whether a search may start from another fit's estimate.

        From an infinite precision it could not find its way back.
        """
        return not self.allows_infinite_precision

    def precision_limit(self, data: Array, eta: Predictors) -> Array | None:
        """A predictor that stands for an infinite precision, if all rows near it."""
        return None

    def underdispersion(self, data: Array, eta: Predictors) -> Array | None:
        """If φ is infinite, by how much each row's scatter is below its expectation."""
        return None

    # What it predicts

    def slots_for(self, which: str | None) -> tuple[int, ...]:
        """The equations that a kind of prediction needs."""
        if which in ("mean", "center"):
            return self.mean_slots
        slot = {
            "linear": 0,
            **dict.fromkeys(["precision", "linear-precision"], self.precision_slot),
            **dict.fromkeys(["zero", "one"], self.inflation_slot),
        }.get(which or "")
        return tuple(range(len(self.slots))) if slot is None else (slot,)

    @property
    def has_link_mean(self) -> bool:
        """Whether the mean is the link's value."""
        return type(self).mean is Family.mean

    @cached_property
    def mean_slots(self) -> tuple[int, ...]:
        """The equations that bear on the mean."""
        return (0,) if self.has_link_mean else tuple(range(len(self.slots)))

    @property
    def is_softmax(self) -> bool:
        """Whether the mean is softmax(embedding @ η)."""
        return self.embedding is not None and self.has_link_mean

    def mean(self, eta: Predictors) -> Array:
        return self.link(eta[0]).value

    def mean_jacobian(self, eta: Predictors) -> tuple[Array, Array]:
        """The mean, and its derivatives: parts × `mean_slots`' predictors × rows."""
        if self.has_link_mean:
            shares = self.link(eta[0])
            return shares.value, shares.value[:, None] * shares.gradients()
        # With these steps, differences are good to about 1e-10.
        steps = {e: 5e-6 * (1 + abs(eta[e])) for e in self.mean_slots}
        slopes = [slopes_in(self.mean, eta, e, step) for e, step in steps.items()]
        return self.mean(eta), np.concatenate(slopes, axis=1)

    def mean_variance(self, eta: Predictors, cov: Array) -> tuple[Array, Array]:
        """The mean, and its variance given that of the predictors of `mean_slots`."""
        if self.has_link_mean:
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

    def link_variance(self, eta: Predictors) -> float:
        """One row's variance: of its centred logs in all, or else of its link."""
        raise self.lacks("variance on the link's scale")

    def error_cov(self, eta: Predictors) -> Array:
        raise self.lacks("covariance of normal errors")

    def with_root(self, root: Array) -> "Family":
        """The law whose errors have a covariance of this `root`."""
        raise self.lacks("covariance of normal errors")

    def unbiased(self, nobs: float, df_resid: float) -> "Family":
        """The law for predictions, without the bias of what is estimated outside θ."""
        return self

    def log_precision(self, eta: Predictors) -> Array:
        if not self.has_precision_equation:
            raise self.lacks("precision")
        return self.link_precision.log(eta[1][0])

    def precision(self, eta: Predictors) -> Array:
        """φ, by row."""
        return np.exp(self.log_precision(eta))

    def precision_predictor(self, eta: Predictors) -> tuple[Array, dict[int, Array]]:
        """φ on its link's scale, 1 × rows; and by equation, its slopes in η."""
        return eta[1], {1: np.ones((1, *eta[1].shape))}

    def alpha(self, eta: Predictors) -> Array:
        raise self.lacks("Dirichlet parameters")

    def log_density(self, data: Array, eta: Predictors) -> Array:
        return self.terms(data, eta, Want.VALUE).loglike

    def logpdf(self, shares: Array, eta: Predictors) -> Array:
        """`log_density` for any closed shares, which is -inf for impossible ones."""
        possible = (shares >= 0 if self.has_point_masses else shares > 0).all(axis=0)
        data = self.encode(np.where(possible, shares, 1 / len(shares)))
        return np.where(possible, self.log_density(data, eta), -np.inf)

    def variance(self, eta: Predictors) -> Array:
        raise self.lacks("variance")

    def residual_variance(self, eta: Predictors) -> Array:
        """What a Pearson residual is scaled by."""
        return self.variance(eta)

    def zero_one_chances(self, eta: Predictors) -> tuple[Array, Array]:
        """Each part's chance of being exactly 0, and of being exactly 1."""
        if self.has_point_masses:
            raise self.lacks("chance of a zero or a one")
        none = np.zeros((self.n_parts, eta[0].shape[-1]))
        return none, none

    def marginal(self, eta: Predictors, part: int) -> Mixture:
        """The law of one part's share, in each row."""
        raise self.lacks("quantiles")

    def marginals(self, eta: Predictors, parts: Collection[int]) -> Iterator[Mixture]:
        """Several parts' laws in order, which a family may work out together."""
        return (self.marginal(eta, j) for j in parts)

    def to_scipy(self, over_rows: OverRows) -> Any:
        """For one share, SciPy's frozen distribution of every row, if it has one."""
        return None

    def quantile(self, eta: Predictors, q: Level, count: int) -> Array:
        """Each part's own quantile, at one level or at one for each part and row."""
        levels = q if isinstance(q, np.ndarray) and q.ndim else [q] * count
        laws = self.marginals(eta, range(count))
        return np.array([law.ppf(levels[j]) for j, law in enumerate(laws)])

    def exact_limits(self, eta: Array, variance: Array, critical: Array) -> Array:
        """For least squares on two parts, a new row's limits: 2 × parts × rows."""
        raise self.lacks("exact interval")

    def normal_scores(
        self, data: Array, eta: Predictors, count: int, uniform: Array | None
    ) -> Array:
        """Pseudo-residuals; `uniform` places a row within the jump at a point mass."""
        raise self.lacks("pseudo-residuals")

    def draw(self, eta: Predictors, rng: np.random.Generator) -> Array:
        """A response for each row, as `encode` gives it: log shares, or counts."""
        raise self.lacks("distribution to draw from")

    def simulate(self, eta: Predictors, rng: np.random.Generator) -> Array:
        """A response for each row. Rounding puts no density's draw on 0 or 1."""
        logs = self.draw(eta, rng)
        inside = np.exp(logs).clip(np.finfo(float).tiny, 1 - np.finfo(float).epsneg)
        if not self.has_point_masses:
            return inside
        present = np.isfinite(logs)
        return np.where(present & (present.sum(axis=0) > 1), inside, present)

    # What it says

    @property
    def note(self) -> str | None:
        """What the mean's coefficients describe, where that is not simply the mean."""
        if self.coefficients_describe is None:
            return None
        note = f"The mean's coefficients describe the {self.coefficients_describe}; "
        if self.has_point_masses:
            return note + "predict and get_margeff include the exact values."
        return note + "predict and get_margeff give the mean."

    def lacks(self, what: str) -> NotAvailableError:
        name = self.law_name(self.one_share)
        article = "An" if name[0] in "aeiou" else "A"
        return NotAvailableError(f"{article} {name} model has no {what}.")
