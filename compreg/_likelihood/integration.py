"""Integrate a normal intercept out of each of some groups of rows.

A group's intercept is L v with v standard normal, so a variance of zero is an ordinary
point. With f(v) the log of the integrand, H its curvature at the mode and R R' = H⁻¹,

    ℓ = ln |R| + ln Σ_k w_k exp(f(v̂ + R z_k) + |z_k|² / 2),

which for the single node z = 0 is Laplace's approximation. The gradient is exact: it
follows the mode and the nodes as they move with the parameters.
"""

from dataclasses import dataclass

import numpy as np

from compreg._families.averaged import lower_triangle
from compreg._families.base import Want
from compreg._families.dirichlet import Dirichlet
from compreg._likelihood.equations import ALL, System, pick
from compreg._numerics import Array
from compreg._numerics.blocks import row_blocks
from compreg._numerics.lowrank import dense
from compreg._numerics.newton import CONVERGED, maximize
from compreg._numerics.quadrature import hermite_grid


@dataclass(frozen=True)
class Integral:
    """By group: ℓ, the mode, the intercept's covariance, and ∂ℓ/∂L. By row: ∂ℓ/∂η."""

    loglike: Array
    modes: Array
    cov: Array
    root_scores: Array
    row_scores: list[Array]


class GroupBlock:
    """Whole groups, with their rows together and in order."""

    def __init__(
        self,
        family: Dirichlet,
        data: Array,
        system: System,
        weights: Array | None,
        sizes: Array,
    ) -> None:
        self.family, self.data, self.system, self.sizes = family, data, system, sizes
        self.weights = np.ones(1) if weights is None else weights
        self.starts = np.cumsum(sizes) - sizes
        self.d = family.n_parts - 1

    def group_sums(self, values: Array) -> Array:
        """Weighted sums within groups, with the groups on the first axis."""
        return _sums(values * self.weights, self.starts)

    def _by_row(self, values: Array) -> Array:
        return np.repeat(np.moveaxis(values, 0, -1), self.sizes, axis=-1)

    def _unpack(self, theta: Array) -> tuple[Array, Array, Array]:
        etas = self.system.predictors(theta[None], self.system.columns(ALL), ALL)
        return etas[0][:, 0], etas[1][:, 0], lower_triangle(etas[2][:, 0, 0], self.d)

    def modes(self, theta: Array, start: Array) -> Array:
        """Each group's v̂, or NaN where it was not found."""
        mean, precision, root = self._unpack(theta)
        identity = np.eye(self.d)

        def objective(v: Array, members: Array, exact: bool) -> tuple[Array, ...]:
            sizes = self.sizes[members]
            starts, rows = np.cumsum(sizes) - sizes, ALL
            if len(members) < len(self.sizes):
                first = np.repeat(self.starts[members] - starts, sizes)
                rows = first + np.arange(len(first))
            shifted = pick(mean, rows) + np.repeat(root @ v.T, sizes, axis=1)
            want = Want.OBSERVED if exact else Want.EXPECTED
            eta = [shifted, pick(precision, rows)]
            value, scores, blocks = self.family.terms(self.data[:, rows], eta, want)
            assert blocks
            value, score, curvature = (
                _sums(term * pick(self.weights, rows), starts)
                for term in (value, scores[0], dense(blocks[0, 0]))
            )
            return (
                value - (v * v).sum(axis=1) / 2,
                score @ root - v,
                root.T @ curvature @ root + identity,
            )

        limit = self.family.link.max_step
        found = maximize(
            objective,
            start,
            tolerance=1e-11,
            overreach=lambda steps: abs(steps @ root.T).max(axis=1) / limit,
        )
        return np.where((found.status == CONVERGED)[:, None], found.point, np.nan)

    def integrate(self, theta: Array, start: Array, points: int) -> Integral:
        mean, precision, root = self._unpack(theta)
        modes = self.modes(theta, start)
        eta = [mean + self._by_row(modes @ root.T), precision]
        terms, slopes = self.family.terms_with_slope(self.data, eta)
        assert terms.information
        own, cross = (
            dense(terms.information[0, 0]),
            dense(terms.information[0, 1])[:, 0],
        )
        score, curvature = self.group_sums(terms.scores[0]), self.group_sums(own)
        hessian = np.nan_to_num(root.T @ curvature @ root, nan=0) + np.eye(self.d)
        spread = np.linalg.inv(np.linalg.cholesky(hessian)).mT

        nodes, node_weights = hermite_grid(self.d, points)
        v = modes[:, :, None] + spread @ nodes
        if points == 1:
            values, scores = terms.loglike[None], [s[:, None] for s in terms.scores]
        else:
            values, scores = self._at_nodes(mean, precision, root @ v)
        joint = self.group_sums(values) - (v * v).sum(axis=1) / 2
        joint += np.log(node_weights) + (nodes * nodes).sum(axis=0) / 2
        top = joint.max(axis=1, keepdims=True)
        posterior = np.exp(joint - top)
        total = posterior.sum(axis=1, keepdims=True)
        posterior /= total
        loglike = (top + np.log(total))[:, 0] + np.log(
            np.einsum("gaa->ga", spread)
        ).sum(1)

        # With the nodes held still.
        by_row = self._by_row(posterior)
        row_scores = [np.einsum("akn,kn->an", s, by_row) for s in scores]
        node_scores = self.group_sums(scores[0]) * posterior[:, None]
        root_scores = node_scores @ v.mT
        slope_f = root.T @ node_scores - v * posterior[:, None]

        # Through H, which enters as -tr(weight dH) / 2.
        moved = np.tril(nodes @ slope_f.mT @ spread)
        weight = spread @ (np.eye(self.d) + moved + np.tril(moved, -1).mT) @ spread.mT
        by_mean, by_precision = slopes(self._by_row(root @ weight @ root.T))
        by_shift = self.group_sums(by_mean)[:, :, None] / 2

        # Through the mode.
        inverse = spread @ spread.mT
        pull = inverse @ (slope_f.sum(axis=2, keepdims=True) - root.T @ by_shift)
        shift = self._by_row((root @ pull)[:, :, 0])
        row_scores[0] -= by_mean / 2 + np.einsum("abn,bn->an", own, shift)
        row_scores[1] -= by_precision / 2 + (cross * shift).sum(axis=0)
        root_scores += score[:, :, None] @ pull.mT - curvature @ root @ weight
        root_scores -= (by_shift + curvature @ root @ pull) * modes[:, None]
        lower = np.tril_indices(self.d)
        cov = root @ inverse @ root.T
        return Integral(loglike, modes, cov, root_scores[:, *lower], row_scores)

    def _at_nodes(
        self, mean: Array, precision: Array, shifts: Array
    ) -> tuple[Array, list[Array]]:
        """Log-likelihoods and scores, with the nodes on the axis before the rows."""
        parts = [
            self.family.terms(
                self.data[:, None],
                [mean[:, None] + self._by_row(shifts[:, :, nodes]), precision[:, None]],
                Want.SCORE,
            )
            for nodes in row_blocks(shifts.shape[2], self.data.size)
        ]
        values = np.concatenate([part.loglike for part in parts])
        scores = [np.concatenate([p.scores[e] for p in parts], axis=1) for e in (0, 1)]
        # A node so far out that it overflows has no weight.
        lost = ~np.isfinite(values + scores[1][0])
        if lost.any():
            values[lost], scores[0][:, lost], scores[1][:, lost] = -np.inf, 0, 0
        return values, scores


def _sums(values: Array, starts: Array) -> Array:
    return np.moveaxis(np.add.reduceat(values, starts, axis=-1), -1, 0)
