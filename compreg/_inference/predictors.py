"""A fit on some rows: their predictors, and whatever follows from those."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from compreg._data.new_rows import NewRows
from compreg._families.base import Family
from compreg._families.terms import Predictors
from compreg._fit.effects import GivenEffects
from compreg._fit.record import Fit, random_effects
from compreg._fit.system import System
from compreg._inference.absorbed import GivenLevels
from compreg._inference.quantities import Quantity, mean_shares
from compreg._inference.softmax import has_many_softmax_parts, share_variances
from compreg._numerics import Array
from compreg._numerics.blocks import ALL, Rows, fill_rows, thread_map
from compreg._terms.dense import ONE, DenseBlock
from compreg._terms.random import RandomBlock

# Blocks for draws have their own size, so that a seed always gives the same values.
_DRAWN_AT_ONCE = 16_384


@dataclass(frozen=True)
class Fitted:
    """A family on a system's rows, at `theta` with covariance `cov`.

    The system may have more equations than the fit, for what the family averages over.
    `to_fit` then holds the derivatives of `theta` in the fit's θ, and `squares` names
    the design whose products each added equation takes. `given` are the effects of the
    rows' own groups.
    """

    fit: Fit
    family: Family
    system: System
    theta: Array
    cov: Array
    to_fit: Array | None = None
    squares: dict[int, str] = field(default_factory=dict)
    given: GivenEffects | GivenLevels | None = None
    totals: Array | None = None

    def family_on(self, rows: Rows) -> Family:
        """The family, with these rows' total counts if they have any."""
        totals = None if self.totals is None else self.totals[rows]
        return self.family.with_totals(totals)

    def take(self, rows: Any) -> "Fitted":
        totals = None if self.totals is None else self.totals[rows]
        return replace(self, system=self.system.take(rows), totals=totals)

    def eta(self, rows: slice) -> Predictors:
        eta = self.system.row_predictors(self.theta, rows)
        return self.given.add_to(eta, rows) if self.given else eta

    @property
    def width(self) -> int:
        """About how many intermediate values a row takes."""
        return self.family.n_parts * self.family.cost * self.family.mean_cost

    def rows(
        self, function: Callable[[Predictors, slice], Array], width: float = 1
    ) -> Array:
        """Join `function(eta, rows)` over blocks; rows are on the last axis."""

        def block(rows: slice) -> Array:
            with np.errstate(all="ignore"):
                return function(self.eta(rows), rows)

        return fill_rows(block, self.system.n_rows, self.width * width, axis=-1)

    def each(self, function: Callable[[Family, Predictors], Array]) -> Array:
        """`function(family, eta)` over all the rows, with their totals."""
        return self.rows(lambda eta, rows: function(self.family_on(rows), eta))

    def mean(self) -> Array:
        return self.rows(lambda eta, _: self.family.mean(eta))

    def in_fit(self, gradients: Array) -> Array:
        """Gradients in `theta`, on the last axis, as gradients in the fit's θ."""
        return gradients if self.to_fit is None else gradients @ self.to_fit

    def gradients(self, by_eta: dict[int, Array], rows: slice) -> tuple[Array, Array]:
        """A quantity's gradients in the fit's θ, m × rows × θ, and its variance."""
        m, _, n = next(iter(by_eta.values())).shape
        by_theta = np.zeros((m, n, self.system.size))
        for e, slopes in by_eta.items():
            columns = self.system.equations[e].columns(rows).T
            product = slopes.swapaxes(1, 2)[..., None] * columns[:, None]
            by_theta[:, :, self.system.slices[e]] = product.reshape(m, n, -1)
        if not self.given:
            return self.in_fit(by_theta), _variances(by_theta, self.cov)
        slopes, variance = self.given.error(by_eta, rows)
        direct = self.in_fit(by_theta)
        total = direct + slopes
        # An added constant equation has an error of its own, beside that of θ.
        apart = _variances(by_theta, self.cov) - _variances(direct, self.fit.cov)
        return total, _variances(total, self.fit.cov) + variance + apart

    def with_se(self, quantity: Quantity) -> Array:
        """A quantity, and below it its standard errors by the delta method."""
        is_plain = quantity is mean_shares and not self.given and not self.squares
        is_compact = has_many_softmax_parts(self.family)
        embedding: Any = self.family.embedding

        def block(eta: Predictors, rows: slice) -> Array:
            if is_plain and is_compact:
                values, at = self.family.mean(eta), self.system.slices[0]
                columns = self.system.equations[0].columns(rows)
                variance = share_variances(embedding, values, columns, self.cov[at, at])
            elif is_plain:
                cov = self.system.predictor_cov(self.cov, rows, self.family.mean_slots)
                values, variance = self.family.mean_variance(eta, cov)
            else:
                values, by_eta = quantity(self.family_on(rows), eta)
                variance = self.gradients(by_eta, rows)[1]
            is_rounding = abs(variance) < 1e-16 * values**4
            se = np.sqrt(np.where(is_rounding, abs(variance), variance))
            return np.concatenate([values, se])

        width = 1 if is_compact else self.family.n_parts // 2
        return self.rows(block, width if is_plain else 1 + len(self.theta) // 8)

    def quantile(self, q: float | Array, count: int) -> Array:
        """The first `count` parts' quantiles, at one level or count × rows of them."""

        def block(rows: slice) -> Array:
            level = q[:, rows] if isinstance(q, np.ndarray) and q.ndim else q
            with np.errstate(all="ignore"):
                return self.family_on(rows).quantile(self.eta(rows), level, count)

        # A single law's quantiles come from a table, which pays best over many rows.
        family = self.family
        width = max(family.components * family.cost, family.n_parts / 4) / 4
        return fill_rows(block, self.system.n_rows, width, axis=-1)

    def draw(self, rng: np.random.Generator) -> Array:
        """Shares or counts for each row, as parts × rows."""
        n, seed = self.system.n_rows, int(rng.integers(2**63))

        def block(start: int) -> Array:
            rows = slice(start, min(n, start + _DRAWN_AT_ONCE))
            stream = np.random.default_rng([seed, start])
            with np.errstate(all="ignore"):
                return self.family_on(rows).simulate(self.eta(rows), stream)

        return np.hstack(list(thread_map(block, range(0, n, _DRAWN_AT_ONCE))))


def _variances(gradients: Array, cov: Array) -> Array:
    return ((gradients @ cov) * gradients).sum(axis=-1)


def fitted_on(
    fit: Fit, rows: NewRows | None, which: str | None = None, random: str = "given"
) -> list[tuple[Any, Fitted]]:
    """The fit on its own or new rows, in pieces, each with its rows' positions.

    Random effects are "given" for the groups that were fitted and averaged over for
    the rest; or they are all "averaged", or all "zero".
    """
    plain, blocks = _without_random(fit, rows, random)
    if not blocks:
        return [(ALL, _expected(plain) if which == "mean" else plain)]
    if random != "given":
        unknown = range(len(blocks) * (random == "averaged"))
        return [(ALL, _with_effects(plain, blocks, [], unknown, which))]
    patterns = sum((block.codes >= 0) << b for b, block in enumerate(blocks))
    pieces, found = [], np.flatnonzero(np.bincount(patterns))
    for pattern in found:
        at = ALL if len(found) == 1 else np.flatnonzero(patterns == pattern)
        piece = plain if at is ALL else plain.take(at)
        known = [b for b in range(len(blocks)) if pattern >> b & 1]
        others = [b for b in range(len(blocks)) if b not in known]
        taken = [block.take(at) for block in blocks]
        pieces.append((at, _with_effects(piece, taken, known, others, which)))
    return pieces


def _without_random(
    fit: Fit, rows: NewRows | None, random: str
) -> tuple[Fitted, tuple[RandomBlock, ...]]:
    """The fit with its absorbed effects and totals, and the random blocks to add."""
    regression, given = fit.regression, None
    if rows is None:
        sample, system, blocks = regression.rows, regression.system, regression.random
        groups = {} if random == "averaged" else sample.groups
        totals = fit.family.totals_of(sample.response)
    else:
        n, groups, totals = len(rows.source.used), rows.groups, rows.totals
        system = regression.system_for(rows.matrices, n, rows.offset)
        blocks = regression.random_for(rows.matrices, groups, n)
    if regression.spec.absorbed:
        given = GivenLevels.on(fit, groups, system.n_rows)
    theta = fit.theta[: system.size]
    plain = Fitted(fit, fit.family, system, theta, fit.cov, given=given, totals=totals)
    return plain, blocks


def _expected(fitted: Fitted) -> Fitted:
    """The fit on the same rows, with a family whose mean is the expected share."""
    family, variance = fitted.family.expectation(fitted.fit.df_resid)
    if not variance.size:
        return fitted
    system, extra = fitted.system, DenseBlock(ONE, ONE, len(variance))
    return replace(
        fitted,
        family=family,
        system=System([*system.equations, extra], system.n_rows),
        theta=np.concatenate([fitted.theta, 0 * variance]),
        cov=block_diag(fitted.cov, np.diag(variance)),
        to_fit=np.eye(system.size + len(variance), system.size),
    )


def _with_effects(
    plain: Fitted,
    blocks: Sequence[RandomBlock],
    known: Sequence[int],
    unknown: Sequence[int],
    which: str | None,
) -> Fitted:
    """Add the effects of the `known` blocks, and average over the `unknown` ones."""
    fit, family = plain.fit, plain.family
    equations, thetas = list(plain.system.equations), [plain.theta]
    to_fit, squares = [np.eye(plain.system.size, len(fit.theta))], {}
    if which == "mean":
        family = family.expectation(fit.df_resid)[0]
    # A centre averages log-ratios, to which a group of unknown effects adds nothing.
    for b in () if which == "center" else unknown:
        at = fit.layout.components[b].at
        block, theta, slopes = blocks[b].covariance_block(fit.theta[at])
        squares[len(equations)] = fit.regression.spec.random[b].key
        equations.append(block)
        thetas.append(theta)
        to_fit.append(np.zeros((len(theta), len(fit.theta))))
        to_fit[-1][:, at] = slopes
    if squares:
        family = family.averaged([blocks[b].equation for b in unknown])
    jacobian, effects = np.vstack(to_fit), random_effects(fit) if known else None
    return Fitted(
        fit,
        family,
        System(equations, plain.system.n_rows),
        np.concatenate(thetas),
        jacobian @ fit.cov @ jacobian.T,
        jacobian,
        squares,
        GivenEffects(effects, {b: blocks[b] for b in known}) if effects else None,
        plain.totals,
    )


def draw_shares(
    fit: Fit, rows: NewRows | None, rng: np.random.Generator, random: str
) -> Array:
    """Shares for each row. A group whose effects are not given gets one draw."""
    fitted, blocks = _without_random(fit, rows, random)
    if random == "zero" or not (effects := random_effects(fit)):
        return fitted.draw(rng)
    values, recoded = [], {}
    for b, block in enumerate(blocks):
        component = fit.layout.components[b]
        labels, codes = np.unique(block.codes, return_inverse=True)
        root = block.named_root(fit.theta[component.at])
        values.append(rng.standard_normal((len(labels), len(root))) @ root.T)
        if random == "given":
            values[b][labels >= 0] = effects.values[b][labels[labels >= 0]]
        recoded[b] = replace(block, codes=codes)
    given = GivenEffects(replace(effects, values=values), recoded)
    return replace(fitted, given=given).draw(rng)
