"""Integrate random effects out of some whole units, with an exact gradient.

The effects are Λ v, with v standard normal. With f(v) the log of the integrand and
H = I + Λ' Z' W Z Λ its curvature at the mode, Laplace's approximation is

    ℓ = f(v̂) - ½ ln |H|.

For one grouping, adaptive Gauss–Hermite quadrature refines it: with R' R = H⁻¹,

    ℓ = ln Σ_k w_k exp(f(v̂ + R' z_k) + |z_k|² / 2) - ½ ln |H|.

The gradient follows W, the mode and the nodes as they move with the parameters.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, chain

import numpy as np

from compreg._families.base import Family
from compreg._families.terms import Predictors, Want
from compreg._fit.groupings import Groupings
from compreg._fit.system import System
from compreg._numerics import Array
from compreg._numerics.blocks import ALL, fill_rows, pick, row_blocks
from compreg._numerics.elimination import BlockCholesky, times
from compreg._numerics.quadrature import hermite_grid

_MOST_STEPS = 100
# Changes in a predictor: so small that a search has ended, or that a tangent serves.
_SETTLED_BELOW, _LINEAR_BELOW = 1e-8, 0.5


@dataclass(frozen=True)
class Mode:
    """The integrand at its mode. Lists run by grouping, with levels on the first axis.

    `values` is f by unit; `scores` and `information` are the rows', as in `row_terms`;
    `sums` is Z' scores; `curvature` is Z' W Z by cell; and `step` is the last bit of
    the way, which Newton's method would still go.
    """

    v: list[Array]
    eta: Predictors
    values: Array
    scores: Array
    information: Array
    sums: list[Array]
    curvature: dict[tuple[int, int], Array]
    factor: BlockCholesky
    step: list[Array]


@dataclass(frozen=True)
class Integral:
    """ℓ by unit; ∂ℓ/∂η as predictors × rows; and ∂ℓ/∂Λ by grouping and level."""

    loglike: Array
    row_scores: Array
    root_scores: list[Array]


@dataclass(frozen=True)
class Integrand:
    """The rows of some whole units."""

    family: Family
    data: Array
    system: System
    weights: Array | None
    groups: Groupings

    def shifted(self, eta: Predictors, shift: Array) -> Predictors:
        """Add shifts of the predictors that have random effects."""
        eta, slots = list(eta), self.groups.slots
        ends = accumulate(len(eta[e]) for e in slots)
        for e, end in zip(slots, ends, strict=True):
            eta[e] = eta[e] + shift[end - len(eta[e]) : end]
        return eta

    def _by_block(self, function: Callable[..., Array], eta: Predictors) -> Array:
        def block(rows: slice) -> Array:
            found = function(self.data[:, rows], [pick(v, rows) for v in eta], rows)
            return found if self.weights is None else found * self.weights[rows]

        width = 4 * self.family.n_parts * self.family.cost
        return fill_rows(block, self.system.n_rows, width, axis=-1)

    def row_terms(self, eta: Predictors, want: Want) -> tuple[Array, Array, Array]:
        """Weighted log-likelihoods; scores, as P × rows; information, as A × P × rows.

        P counts all the predictors, and A those that have random effects.
        """

        def stacked(data: Array, own: Predictors, _: slice) -> Array:
            terms = self.family.terms_of(data, own, want, self.groups.slots)
            rows = terms.matrix(self.groups.slots).reshape(-1, data.shape[-1])
            return np.concatenate([terms.loglike[None], *terms.scores, rows])

        found, size = self._by_block(stacked, eta), sum(map(len, eta))
        information = found[1 + size :].reshape(-1, size, found.shape[1])
        return found[0], found[1 : 1 + size], information

    def fixed_predictors(self, theta: Array) -> Predictors:
        etas = self.system.predictors(theta[None], self.system.columns(ALL), ALL)
        return [eta[:, 0] for eta in etas]

    def factor(
        self, information: Array, roots: list[Array]
    ) -> tuple[dict[tuple[int, int], Array], BlockCholesky]:
        """Z' W Z by cell, and the factor of H."""
        curvature = self.groups.gram(information[:, self.groups.active])
        scaled = _sandwiches([root.T for root in roots], curvature)
        return curvature, BlockCholesky(self.groups.pattern, scaled)

    def _guess(self, near: Mode, fixed: Predictors, roots: list[Array]) -> list[Array]:
        """The mode to first order, from one at other parameters, with no new pass."""
        groups = self.groups
        eta = self.shifted(fixed, groups.shift(near.v, roots))
        change = [new - old for new, old in zip(eta, near.eta, strict=True)]
        if not max(abs(one).max() for one in change) < _LINEAR_BELOW:
            return near.v
        scores = near.scores[groups.active]
        for p, one in enumerate(chain.from_iterable(change)):
            scores -= near.information[:, p] * one
        step = _newton_step(near.factor, groups.collect(scores), roots, near.v)
        return list(map(np.add, near.v, step))

    def mode(self, theta: Array, roots: list[Array], near: Mode | None) -> Mode | None:
        """Newton's method, halving each unit's step on its own; None if it fails."""
        groups, fixed = self.groups, self.fixed_predictors(theta)
        limit = min(self.family.slots[e].max_step for e in groups.slots)
        origin = groups.zeros()
        step = self._guess(near, fixed, roots) if near else origin
        best, length = np.full(groups.n_units, -np.inf), np.ones(groups.n_units)
        for attempt in range(_MOST_STEPS):
            moves = zip(origin, step, groups.unit_of_level, strict=True)
            v = [one + move * length[unit, None] for one, move, unit in moves]
            eta = self.shifted(fixed, groups.shift(v, roots))
            loglike, scores, information = self.row_terms(eta, Want.OBSERVED)
            values = groups.by_unit(loglike, [-(one**2).sum(axis=1) / 2 for one in v])
            worse = ~(values >= best - 1e-9 * (1 + abs(best))) | np.isinf(values)
            if worse.any():
                length[worse] /= 2 if attempt else np.inf
                if not length.any() and attempt:
                    return None
                continue
            try:
                curvature, factor = self.factor(information, roots)
                is_concave = True
            except np.linalg.LinAlgError:
                try:
                    stand_in = self.row_terms(eta, Want.EXPECTED)[2]
                    curvature, factor = self.factor(stand_in, roots)
                    is_concave = False
                except np.linalg.LinAlgError:
                    return None
            sums = groups.collect(scores[groups.active])
            step = _newton_step(factor, sums, roots, v)
            change = abs(groups.shift(step, roots)).max(axis=0)
            if is_concave and change.max() < (_SETTLED_BELOW if attempt else 1e-10):
                by_row = scores, information
                return Mode(v, eta, values, *by_row, sums, curvature, factor, step)
            origin, best, length = v, values, np.ones(groups.n_units)
            if not change.max() < limit:
                np.maximum.at(length, groups.units.codes, change / limit)
                length = 1 / length
        return None

    def integrate(self, mode: Mode, roots: list[Array], points: int) -> Integral:
        """The integrals and their gradients, with so many `points` a dimension."""
        groups, factor = self.groups, mode.factor
        if points == 1:
            values, scores, inverse = mode.values, mode.scores, factor.inverse()
            inverse = {k: v[groups.pattern.at_cells(*k)] for k, v in inverse.items()}
            pairs = zip(mode.sums, mode.v, strict=True)
            root_scores = [total[:, :, None] * v[:, None] for total, v in pairs]
            by_mode, rest = [np.zeros_like(v) for v in mode.v], mode.step
        else:
            found = self._nodes(mode, roots[0], points)
            values, scores, root_score, slope, weight = found
            root_scores, by_mode, inverse = [root_score], [slope], {(0, 0): weight}
            rest = [np.zeros_like(slope)]
        loglike = values - groups.by_unit(None, factor.half_log_determinant())

        # Through H, which enters as -tr(inverse dH) / 2: by way of W, then of Λ.
        cov = groups.row_cov(_sandwiches(roots, inverse))

        def slopes(data: Array, eta: Predictors, rows: slice) -> Array:
            given = data, eta, cov[..., rows], groups.slots
            return np.concatenate(self.family.information_slope(*given)) / -2

        by_eta = self._by_block(slopes, mode.eta)
        for (s, t), cells in mode.curvature.items():
            first, second = groups.level_sums[s, t]
            root_scores[s] -= first(times(_times(cells, roots[t]), inverse[s, t].mT))
            if s != t:
                weighted = _times(cells.mT, roots[s])
                root_scores[t] -= second(times(weighted, inverse[s, t]))

        # Through the mode, which moves by H⁻¹ times the change in f's gradient.
        sums = groups.collect(by_eta[groups.active])
        moves = _newton_step(factor, sums, roots, [-slope for slope in by_mode])
        moves = list(map(np.add, moves, rest))
        by_eta -= np.einsum("an,apn->pn", groups.shift(moves, roots), mode.information)
        for t, total in enumerate(groups.collect(by_eta[groups.active])):
            root_scores[t] += total[:, :, None] * mode.v[t][:, None]
            root_scores[t] += mode.sums[t][:, :, None] * moves[t][:, None]
        return Integral(loglike, scores + by_eta, root_scores)

    def _nodes(self, mode: Mode, root: Array, points: int) -> tuple[Array, ...]:
        """The log of the quadrature sum, and its derivatives with the nodes held.

        Those are in η, in Λ and in the mode. Last comes the matrix, levels × q × q,
        that takes H⁻¹'s place in the derivative through H.
        """
        groups, (centre,) = self.groups, mode.v
        posterior_root = mode.factor.roots[0].mT
        nodes, node_weights = hermite_grid(len(root), points)
        offsets = times(posterior_root, nodes[None])
        v = centre[:, :, None] + offsets  # levels × q × nodes
        loglikes, scores = self._at_nodes(mode.eta, root @ offsets)
        joint = groups.sums[0].last(loglikes) - (v * v).sum(axis=1) / 2
        joint += np.log(node_weights) + (nodes * nodes).sum(axis=0) / 2
        top = joint.max(axis=1, keepdims=True)
        posterior = np.exp(joint - top)
        total = posterior.sum(axis=1, keepdims=True)
        posterior /= total

        scores *= posterior.T.take(groups.sums[0].codes, axis=1)
        (sums,) = groups.collect(scores[groups.active])
        slope = root.T @ sums - v * posterior[:, None]
        moved = np.tril(nodes @ slope.mT @ posterior_root)
        moved += np.eye(len(root)) + np.tril(moved, -1).mT
        weight = times(times(posterior_root, moved), posterior_root.mT)
        values = (top + np.log(total))[:, 0]
        return values, scores.sum(axis=1), sums @ v.mT, slope.sum(axis=2), weight

    def _at_nodes(self, eta: Predictors, offsets: Array) -> tuple[Array, Array]:
        """Weighted log-likelihoods and scores, with the nodes before the rows."""
        parts = []
        for nodes in row_blocks(offsets.shape[2], self.data.size * self.family.cost):
            shift = self.groups.shift([offsets[:, :, nodes]])
            moved = self.shifted([one[:, None] for one in eta], shift)
            terms = self.family.terms(self.data[:, None], moved, Want.SCORE)
            shape = terms.loglike.shape
            each = [np.broadcast_to(s, (len(s), *shape)) for s in terms.scores]
            parts.append(np.concatenate([terms.loglike[None], *each]))
        found = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        # A node so far out that it overflows has no weight.
        lost = ~np.isfinite(found.sum(axis=0))
        if lost.any():
            found[0, lost], found[1:, lost] = -1e300, 0
        found *= 1 if self.weights is None else self.weights
        return found[0], found[1:]


def _newton_step(
    factor: BlockCholesky, sums: list[Array], roots: list[Array], v: list[Array]
) -> list[Array]:
    """H⁻¹ (Λ' sums - v), by grouping as levels × q."""
    each = zip(sums, roots, v, strict=True)
    gradients = [(total @ root - one)[:, :, None] for total, root, one in each]
    return [step[:, :, 0] for step in factor.solve(gradients)]


def _times(cells: Array, right: Array) -> Array:
    """Every cell times a matrix, as one large product in place of many."""
    return (cells.reshape(-1, len(right)) @ right).reshape(*cells.shape[:2], -1)


def _sandwiches(
    outer: list[Array], cells: dict[tuple[int, int], Array]
) -> dict[tuple[int, int], Array]:
    """`outer[s] @ cell @ outer[t].T`, for the cells of each pair of groupings."""
    return {
        (s, t): _times(_times(v, outer[t].T).mT, outer[s].T).mT
        for (s, t), v in cells.items()
    }
