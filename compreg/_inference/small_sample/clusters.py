"""Sandwiches from few rows or clusters, after Bell and McCaffrey (2002).

In coordinates where the information is the identity, unit g holds a share A_g of it.
Its residual score is too small by (I - A_g)^½, which is undone. Where A_g has an
eigenvalue of 1, that unit alone decides a direction, and its residual there is 0.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from compreg._fit.likelihood import Likelihood
from compreg._inference.sandwich import Sandwich
from compreg._inference.small_sample.correction import (
    Correction,
    Source,
    UnitVariations,
    Variations,
    stretch,
)
from compreg._inference.small_sample.working import ALL_UP_TO, total, working_design
from compreg._numerics import Array
from compreg._numerics.blocks import fill_rows, row_blocks
from compreg._numerics.roots import cov_of

# Up to this many parameters, the sandwich's own error is found exactly.
_MOST_EXACT = 24
_ALONE = 1 - 1e-7
_STEADY_KURTOSIS = 100

# Some of a likelihood's units, in order of their cluster, and where each cluster
# starts; out come the clusters' F, as clusters × s × θ, with F' F their information.
Factors = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class _Units:
    """Clusters' shares of the information, as eigenvalues `sizes` along `axes`.

    Those are G × s and G × s × θ, and `scores` is G × θ. Each cluster stands for
    `counts` like it. Its score's variance is its share, times `scale` and its one of
    `weights`, whose mean is 1.
    """

    sizes: Array
    axes: Array
    scores: Array
    counts: Array
    weights: Array
    scale: float

    def each(self, values: Array) -> Array:
        """Each cluster's matrix with these eigenvalues."""
        return (self.axes.mT * values[:, None]) @ self.axes

    def total(self, values: Array) -> Array:
        """The sum of those matrices over all the clusters, as θ × θ."""
        flat = self.axes.reshape(-1, self.axes.shape[2])
        return (flat.T * (values * self.counts[:, None]).ravel()) @ flat

    @property
    def growth(self) -> Array:
        """The eigenvalues of (I - A)^-½, with 0 in place of infinity."""
        return np.where(self.sizes < _ALONE, 1 - self.sizes, np.inf) ** -0.5

    @property
    def gain(self) -> Array:
        """What undoing the residuals' shrinkage adds to the middle of the sandwich."""
        along = np.einsum("gsk,gk->gs", self.axes, self.scores) * (self.growth - 1)
        grown = self.scores + np.einsum("gs,gsk->gk", along, self.axes)
        after, before = ((v.T * self.counts) @ v for v in (grown, self.scores))
        return after - before


def for_sandwich(
    base: Correction,
    likelihood: Likelihood,
    theta: Array,
    sandwich: Sandwich,
    cov: Array,
    bread: Array,
    information: Array,
    factors: Factors,
) -> Correction:
    """The correction of the sandwich `cov`, which keeps the precision's shift."""
    root, size = np.linalg.cholesky(information), len(theta)
    whiten, scores = np.linalg.inv(root), likelihood.unit_scores(theta)
    run = 1 + (sandwich.maxlags or 0)
    ways = list(sandwich.clusters) or [np.arange(sandwich.n_units) // run]
    importance = _importance(likelihood, sandwich)
    columns = sum(len(equation.basis) for equation in likelihood.system.equations)
    most = max(256, min(30 * columns, 2000), 3 * columns)
    units = [
        _units_of(codes, importance, most, sandwich, scores, factors, whiten)
        for codes in ways
    ]
    outer = bread @ root
    if len(ways) == 1:
        inner = np.linalg.inv(outer)
        meat = inner @ cov @ inner.T / sandwich.factor + units[0].gain
    else:
        # Neither way may take from the variance, as in the plain sum it can.
        cells = ways[0] * (ways[1].max() + 1) + ways[1]
        plain = (
            replace(sandwich, clusters=(c,), n_params=None) for c in (cells, *ways)
        )
        both, *each = (whiten @ one.meat(scores, size) @ whiten.T for one in plain)
        added = (v + one.gain - both for v, one in zip(each, units, strict=True))
        meat = both + sum(cov_of(_root(matrix)) for matrix in added)

    true, expected, lost = _expectations(units[0])
    lost = lost + sum(_expectations(one)[2] for one in units[1:])
    grow, back = stretch(expected, true), whiten.T * np.sqrt(units[0].scale)
    # Absorbed levels that cut across the units shrink the residuals too.
    values = total(likelihood, np.ones(1)) * (likelihood.family.n_parts - 1)
    absorbed = total(likelihood, likelihood.absorbed_leverage(sandwich.clusters))
    meat = grow @ meat @ grow.T / (1 - absorbed / values)
    # A precision's robust variance is a kurtosis, which few units mostly understate.
    along = np.linalg.qr(root.T @ base.excess)[0]
    short = along @ _root(along.T @ (true * units[0].scale - meat) @ along)
    meat += short @ short.T / (1 + units[0].counts.sum() / _STEADY_KURTOSIS)
    # Bartlett's overlapping windows are half as steady again as separate blocks.
    steadiness = 1.5 if sandwich.maxlags else 1
    return replace(
        base,
        root=outer @ _root(meat),
        working=back @ np.linalg.cholesky(expected),
        sources=tuple(_error(one, back, true, steadiness) for one in units),
        lost=back @ _root(lost, 1e-6),
        method="the few rows or clusters behind each estimate (Bell–McCaffrey)",
    )


def _root(matrix: Array, least: float = -np.inf) -> Array:
    """A root of a matrix's positive part, without the columns below `least`."""
    sizes, axes = np.linalg.eigh(matrix)
    return (axes * np.sqrt(np.maximum(sizes, 0)))[:, sizes > least]


def _importance(likelihood: Likelihood, sandwich: Sandwich) -> Array:
    """About how much each unit bears on the estimates."""
    system = likelihood.system
    if not likelihood.units_are_rows:
        return np.ones(likelihood.n_units)

    def leverage(rows: slice) -> Array:
        each = (e.leverage(rows) / len(e.basis) for e in system.equations)
        return sum(each, np.zeros(rows.stop - rows.start))

    weights = (w for w in (sandwich.frequency, sandwich.probability) if w is not None)
    relative_weight = 1 + sum(w / w.mean() for w in weights)
    return fill_rows(leverage, system.n_rows, 2) * relative_weight


def _units_of(
    codes: Array,
    importance: Array,
    size: int,
    sandwich: Sandwich,
    scores: Callable[[Array], Array],
    factors: Factors,
    whiten: Array,
) -> _Units:
    """The clusters; or about `size` of them, with all that have much leverage."""
    by_cluster = np.bincount(codes, importance)
    chance, chosen = np.ones(len(by_cluster)), np.ones(len(by_cluster), bool)
    if len(by_cluster) > max(size, ALL_UP_TO):
        chance = np.minimum(by_cluster * (size / by_cluster.sum()), 1)
        chosen = np.random.default_rng(0).random(len(by_cluster)) < chance
    members = np.flatnonzero(chosen[codes])
    members = members[np.argsort(codes[members], kind="stable")]
    starts = np.flatnonzero(np.diff(codes[members], prepend=-1))

    counts, ones = 1 / chance[chosen], np.ones(len(members))
    frequency, probability = (
        ones if w is None else w[members]
        for w in (sandwich.frequency, sandwich.probability)
    )
    white, weights = factors(members, starts) @ whiten.T, frequency * probability
    if not sandwich.clusters and sandwich.frequency is not None:
        # A row's copies are units of their own.
        white = white / np.sqrt(frequency)[:, None, None]
        counts = counts * frequency
        weights = probability
    blocks = row_blocks(len(members), len(whiten) // 4 + 2)
    summed = np.zeros((len(starts), len(whiten)))
    for at in blocks:
        first = np.searchsorted(starts, at.start, "right") - 1
        inside = (starts[first : np.searchsorted(starts, at.stop)] - at.start).clip(0)
        each = scores(members[at]) * weights[at]
        summed[first : first + len(inside)] += np.add.reduceat(each, inside, axis=1).T
    sizes, rotation = np.linalg.eigh(white @ white.mT)
    lengths = np.sqrt(np.where(sizes > 1e-14, sizes, np.inf))
    axes, summed = rotation.mT @ white / lengths[:, :, None], summed @ whiten.T
    squares, sums = np.add.reduceat([weights * probability, weights], starts, axis=1)
    variance = squares / sums
    scale = np.average(variance, weights=counts * sizes.sum(axis=1))
    return _Units(sizes.clip(0), axes, summed, counts, variance / scale, scale)


def row_factors(likelihood: Likelihood, theta: Array) -> Factors:
    """`Factors` for a likelihood whose units are its rows."""
    widths = [equation.width for equation in likelihood.system.equations]

    def design(rows: Array) -> Array:
        return working_design(likelihood, theta, rows).transpose(2, 0, 1)

    def factors(rows: Array, starts: Array) -> Array:
        if len(starts) == len(rows):
            return design(rows)
        size, edges = len(theta), np.append(starts, len(rows))
        height = min(size, np.diff(edges).max() * sum(widths))
        out = np.zeros((len(starts), height, size))
        is_wide = out.shape[1] < size
        for at in row_blocks(len(rows), sum(widths) * size // 8 + 1):
            in_block, inside = design(rows[at]), np.clip(edges, at.start, at.stop)
            for g, (a, b) in enumerate(pairwise(inside.tolist())):
                if b > a:
                    flat = in_block[a - at.start : b - at.start].reshape(-1, size)
                    first = (a - edges[g]) * sum(widths)
                    if is_wide:
                        out[g, first : first + len(flat)] = flat
                    else:
                        out[g] += flat.T @ flat
        return out if is_wide else information_factors(out)

    return factors


def information_factors(informations: Array) -> Array:
    """F with F' F each cluster's information, for clusters × θ × θ."""
    scale = np.sqrt(np.einsum("gaa->a", informations)) + 1e-150
    sizes, axes = np.linalg.eigh(informations / scale / scale[:, None])
    return (axes * np.sqrt(np.maximum(sizes, 0))[:, None]).mT * scale


def _expectations(units: _Units) -> tuple[Array, Array, Array]:
    """The total score's variance; its estimate's expectation; and what that misses.

    The expectation has the missing part added, so that it is not singular.
    """
    weights, sizes = units.weights[:, None], units.sizes
    identity = np.eye(units.axes.shape[2])
    lost = units.total(weights * (sizes >= _ALONE))
    if np.ptp(weights) < 1e-12:
        return identity, identity, lost
    # What a sample of the clusters has too little of is taken to be of usual weight.
    unsampled, hat = identity - units.total(sizes), sizes * units.growth
    true = units.total(weights * sizes)
    expected = units.total(weights * sizes * (1 - 2 * sizes) * units.growth**2) + lost
    flat = (units.axes * hat[:, :, None]).reshape(-1, len(identity))
    inner = (units.axes @ true @ units.axes.mT) * hat[:, :, None] * hat[:, None]
    back = (inner @ units.axes * units.counts[:, None, None]).reshape(flat.shape)
    expected += units.axes.reshape(flat.shape).T @ back
    missing = _root(unsampled) @ _root(unsampled).T
    return true + missing, expected + missing, lost


def _error(units: _Units, axes: Array, true: Array, steadiness: float) -> Source:
    """The error of Σ t_g t_g', were the adjusted scores t normal.

    With B = A (I - A)^-½ and weights w, Cov(t_g, t_h) = δ_gh M_g - B_g (w_g + w_h -
    true) B_h.
    """
    size, weights, counts = len(true), units.weights[:, None], units.counts / steadiness
    if size > _MOST_EXACT:
        # Exact for a level's mean, whose residuals sum to 0; otherwise conservative.
        growth = np.minimum(units.growth, np.sqrt(2))
        scale = weights * units.sizes * growth * np.sqrt(2 * counts[:, None])
        return UnitVariations(axes, units.axes * np.sqrt(scale)[:, :, None])
    variances = units.each(weights * units.sizes * units.growth**2)
    left = hat = units.each(units.sizes * units.growth)
    right = hat
    if np.ptp(weights) >= 1e-12:
        weighted = hat * weights[:, :, None]
        left = np.concatenate([hat, weighted], axis=2)
        right = np.concatenate([weighted - hat @ true, hat], axis=2)

    def products(first: Array, second: Array) -> Array:
        """Σ_g first_g ⊗ second_g."""
        g = len(first)
        summed = (first.reshape(g, -1).T * units.counts) @ second.reshape(g, -1)
        split = summed.reshape(*first.shape[1:], *second.shape[1:])
        return split.swapaxes(1, 2).reshape(size**2, -1)

    cross = left @ right.mT
    tensor = products(variances, variances - cross) - products(cross, variances)
    tensor += products(left, left) @ products(right, right).T
    a, b = np.tril_indices(size)
    paired = tensor[a * size + b]
    symmetric = paired[:, a * size + b] + paired[:, b * size + a]
    root = _root(symmetric / steadiness, 1e-15)
    changes = np.zeros((root.shape[1], size, size))
    changes[:, a, b] = changes[:, b, a] = root.T
    return Variations(axes, changes)
