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

from compreg._families.base import Family, Predictors, Want
from compreg._fit.groupings import Groupings
from compreg._fit.system import System
from compreg._numerics import Array
from compreg._numerics.blocks import fill_rows, row_blocks
from compreg._numerics.elimination import BlockCholesky, times
from compreg._numerics.quadrature import hermite_grid
from compreg._terms.dense import ALL, pick

_MOST_STEPS = 100
# Changes in a predictor: one that is arrival, and one that a tangent still follows.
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
        scaled = {
            (s, t): _sandwich(roots[s].T, q, roots[t])
            for (s, t), q in curvature.items()
        }
        return curvature, BlockCholesky(self.groups.pattern, scaled)

    def _guess(self, near: Mode, fixed: Predictors, roots: list[Array]) -> list[Array]:
        """The mode to first order, from one at other parameters, with no new pass."""
        groups = self.groups
        eta = self.shifted(fixed, groups.shift(near.v, roots))
        change = [new - old for new, old in zip(eta, near.eta, strict=True)]
        if not max(abs(own).max() for own in change) < _LINEAR_BELOW:
            return near.v
        scores = near.scores[groups.active]
        for p, own in enumerate(chain.from_iterable(change)):
            scores -= near.information[:, p] * own
        slopes = zip(groups.collect(scores), roots, near.v, strict=True)
        step = _solve(near.factor, [total @ root - v for total, root, v in slopes])
        return [v + own for v, own in zip(near.v, step, strict=True)]

    def mode(self, theta: Array, roots: list[Array], near: Mode | None) -> Mode | None:
        """Newton's method, halving each unit's step on its own; None if it fails."""
        groups, fixed = self.groups, self.fixed_predictors(theta)
        limit = min(self.family.slots[e].max_step for e in groups.slots)
        origin = groups.zeros()
        step = self._guess(near, fixed, roots) if near else origin
        best, length = np.full(groups.n_units, -np.inf), np.ones(groups.n_units)
        for attempt in range(_MOST_STEPS):
            moves = zip(origin, step, groups.unit_of_level, strict=True)
            v = [own + move * length[unit, None] for own, move, unit in moves]
            eta = self.shifted(fixed, groups.shift(v, roots))
            loglike, scores, information = self.row_terms(eta, Want.OBSERVED)
            values = groups.by_unit(loglike, [-(own**2).sum(axis=1) / 2 for own in v])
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
            slopes = zip(sums, roots, v, strict=True)
            step = _solve(factor, [total @ root - own for total, root, own in slopes])
            change = abs(groups.shift(step, roots)).max(axis=0)
            if is_concave and change.max() < (_SETTLED_BELOW if attempt else 1e-10):
                return Mode(
                    v, eta, values, scores, information, sums, curvature, factor, step
                )
            origin, best, length = v, values, np.ones(groups.n_units)
            if not change.max() < limit:
                np.maximum.at(length, groups.units.codes, change / limit)
                length = 1 / length
        return None

    def integrate(self, mode: Mode, roots: list[Array], points: int) -> Integral:
        groups, factor = self.groups, mode.factor
        if points == 1:
            values, scores, inverse = mode.values, mode.scores, factor.inverse()
            inverse = {k: v[groups.pattern.at_cells(*k)] for k, v in inverse.items()}
            pairs = zip(mode.sums, mode.v, strict=True)
            root_scores = [total[:, :, None] * v[:, None] for total, v in pairs]
            by_mode, rest = [np.zeros_like(v) for v in mode.v], mode.step
        else:
            values, scores, root_score, slope, weight = self._nodes(
                mode, roots[0], points
            )
            root_scores, by_mode, inverse = [root_score], [slope], {(0, 0): weight}
            rest = [np.zeros_like(slope)]
        loglike = values - groups.by_unit(None, factor.half_log_determinant())

        # Through H, which enters as -tr(inverse dH) / 2: by way of W, then of Λ.
        cov = groups.row_cov(
            {
                (s, t): _sandwich(roots[s], v, roots[t].T)
                for (s, t), v in inverse.items()
            }
        )

        def slopes(data: Array, eta: Predictors, rows: slice) -> Array:
            found = self.family.information_slope(
                data, eta, cov[..., rows], groups.slots
            )
            return np.concatenate(found) / -2

        by_eta = self._by_block(slopes, mode.eta)
        for (s, t), cells in mode.curvature.items():
            first, second = groups.level_sums[s, t]
            weighted = _sandwich(None, cells, roots[t])
            root_scores[s] -= first(times(weighted, inverse[s, t].mT))
            if s != t:
                weighted = _sandwich(None, cells.mT, roots[s])
                root_scores[t] -= second(times(weighted, inverse[s, t]))

        # Through the mode, which moves by H⁻¹ times the change in f's gradient.
        each = zip(groups.collect(by_eta[groups.active]), roots, by_mode, strict=True)
        moves = _solve(factor, [total @ root + own for total, root, own in each])
        moves = [move + own for move, own in zip(moves, rest, strict=True)]
        by_eta -= np.einsum("an,apn->pn", groups.shift(moves, roots), mode.information)
        for t, total in enumerate(groups.collect(by_eta[groups.active])):
            root_scores[t] += total[:, :, None] * mode.v[t][:, None]
            root_scores[t] += mode.sums[t][:, :, None] * moves[t][:, None]
        return Integral(loglike, scores + by_eta, root_scores)

    def _nodes(self, mode: Mode, root: Array, points: int) -> tuple[Array, ...]:
        """The quadrature sum's log, and its derivatives with the nodes held still.

        Those are in η, in Λ and in the mode. Last comes the weight on a change in H.
        """
        groups, (centre,), spread = self.groups, mode.v, mode.factor.roots[0].mT
        nodes, node_weights = hermite_grid(len(root), points)
        offsets = times(spread, nodes[None])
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
        moved = np.tril(nodes @ slope.mT @ spread)
        moved += np.eye(len(root)) + np.tril(moved, -1).mT
        weight = times(times(spread, moved), spread.mT)
        values = (top + np.log(total))[:, 0]
        return values, scores.sum(axis=1), sums @ v.mT, slope.sum(axis=2), weight

    def _at_nodes(self, eta: Predictors, offsets: Array) -> tuple[Array, Array]:
        """Weighted log-likelihoods and scores, with the nodes before the rows."""
        parts = []
        for nodes in row_blocks(offsets.shape[2], self.data.size * self.family.cost):
            shift = self.groups.shift([offsets[:, :, nodes]])
            own = self.shifted([one[:, None] for one in eta], shift)
            terms = self.family.terms(self.data[:, None], own, Want.SCORE)
            each = [
                np.broadcast_to(s, (len(s), *terms.loglike.shape)) for s in terms.scores
            ]
            parts.append(np.concatenate([terms.loglike[None], *each]))
        found = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        # A node so far out that it overflows has no weight.
        lost = ~np.isfinite(found.sum(axis=0))
        if lost.any():
            found[0, lost], found[1:, lost] = -1e300, 0
        found *= 1 if self.weights is None else self.weights
        return found[0], found[1:]


def _solve(factor: BlockCholesky, right: list[Array]) -> list[Array]:
    return [v[:, :, 0] for v in factor.solve([v[:, :, None] for v in right])]


def _sandwich(left: Array | None, cells: Array, right: Array) -> Array:
    """Left @ cell @ right for every cell, as two large products in place of many."""
    half = (cells.reshape(-1, len(right)) @ right).reshape(*cells.shape[:2], -1)
    return half if left is None else _sandwich(None, half.mT, left.T).mT
