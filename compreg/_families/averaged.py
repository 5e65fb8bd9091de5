"""A family averaged over normal shifts of its predictors: the law in a new group."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.special import logsumexp

from compreg._families.base import Family
from compreg._families.compound import Compound
from compreg._families.links import Coordinate
from compreg._families.mixtures import Mixture, MixtureOverNodes
from compreg._families.terms import CONSTANT, Predictors, Slot
from compreg._numerics import Array
from compreg._numerics.blocks import consecutive, pick, row_blocks
from compreg._numerics.logratios import softmax_moments
from compreg._numerics.lowrank import lower_triangle, semidefinite_root
from compreg._numerics.quadrature import normal_rule

_MEAN_NODES, _MARGINAL_NODES = 4096, 256


class Averaged(Compound):
    """An `inner` family whose equations `targets` get normal shifts.

    Each target has a further equation, after the inner ones. Its predictors are the
    lower triangle of the shift's covariance in each row.
    """

    name = "population-averaged"
    cost = 10

    def __init__(self, inner: Family, targets: Sequence[int]) -> None:
        super().__init__(inner)
        self._n_inner, self._targets = len(inner.slots), list(targets)
        self.components = _MARGINAL_NODES * inner.components
        self.has_point_masses = inner.has_point_masses
        self.inflation_slot, self.cost = inner.inflation_slot, 10 * inner.cost
        is_integral = len(inner.mean_slots) > 1 and inner.cost * inner.components > 1
        self._mean_nodes = _MARGINAL_NODES if is_integral else _MEAN_NODES
        for e in targets:
            entries = inner.slots[e].width * (inner.slots[e].width + 1) // 2
            self.slots = (*self.slots, Slot(CONSTANT, (Coordinate("", ""),) * entries))
        numbered = enumerate(targets, self._n_inner)
        added = (f for f, e in numbered if e in inner.mean_slots)
        self.mean_slots = (*inner.mean_slots, *added)

    def encode(self, response: Array) -> Array:
        return self.inner.encode(response)

    def decode(self, data: Array) -> Array:
        return self.inner.decode(data)

    def _roots(self, eta: Predictors, slots: Sequence[int]) -> dict[int, Array]:
        """By equation, a root of its shift's covariance: a × a × rows, or × 1."""
        covs: dict[int, Array] = {}
        for e, entries in zip(self._targets, eta[self._n_inner :], strict=True):
            if e in slots:
                alike = (entries == entries[:, :1]).all()
                entries = entries[:, :1] if alike else entries
                covs[e] = covs.get(e, 0) + lower_triangle(entries, len(eta[e]))
        return {e: semidefinite_root(cov) for e, cov in covs.items()}

    def _shifts(
        self, eta: Predictors, slots: Sequence[int], size: int
    ) -> tuple[dict[int, Array], Array]:
        """By equation, predictors × nodes × rows of shifts; and the nodes' weights."""
        roots = self._roots(eta, slots)
        sizes = [len(root) for root in roots.values()]
        nodes, weights = normal_rule(sum(sizes), size)
        pairs = zip(roots.items(), consecutive(sizes), strict=True)
        shifts = {
            e: np.einsum("abn,bk->akn", root, nodes[at]) for (e, root), at in pairs
        }
        return shifts, weights

    def _at_nodes(
        self, eta: Predictors, shifts: dict[int, Array], n_nodes: int, rows: slice
    ) -> Predictors:
        """The inner predictors, on rows that run node by node."""
        flat = []
        for e, centre in enumerate(eta[: self._n_inner]):
            moved = centre[:, None, rows]
            if e in shifts:
                moved = moved + pick(shifts[e], rows)
            shape = len(moved), n_nodes, moved.shape[-1]
            flat.append(np.broadcast_to(moved, shape).reshape(len(moved), -1))
        return flat

    def _inner_on(self, rows: slice) -> Family:
        """The inner family, for just these rows."""
        return self.inner

    def _average(
        self,
        function: Callable[[Family, Predictors], Array],
        eta: Predictors,
        slots: Sequence[int],
        times_shifts: bool = False,
    ) -> Array:
        """The average of an inner function that depends on the equations `slots`.

        With `times_shifts`, a first axis is for its product with 1 and with each shift.
        """
        shifts, weights = self._shifts(eta, slots, self._mean_nodes)
        found = []
        for rows in row_blocks(eta[0].shape[1], len(weights) * self.inner.cost):
            at_nodes = self._at_nodes(eta, shifts, len(weights), rows)
            values = function(self._inner_on(rows), at_nodes)
            values = values.reshape(*values.shape[:-1], len(weights), -1)
            average = weights @ values
            if times_shifts:
                each = (pick(s, rows) for shift in shifts.values() for s in shift)
                average = np.array([average, *(weights @ (values * s) for s in each)])
            found.append(average)
        return np.concatenate(found, axis=-1)

    def _shifts_alike(self, eta: Predictors) -> bool:
        """Whether the mean is a softmax, and every row shifts alike."""
        if not self.inner.is_softmax:
            return False
        return [root.shape[-1] for root in self._roots(eta, (0,)).values()] == [1]

    def _moments(self, eta: Predictors, kind: str) -> Array:
        shifts, weights = self._shifts(eta, (0,), _MEAN_NODES)
        logs = self.embedding @ eta[0], self.embedding @ shifts[0][:, :, 0]
        return softmax_moments(*logs, weights, kind)

    def mean(self, eta: Predictors) -> Array:
        if self._shifts_alike(eta):
            return self._moments(eta, "mean")
        return self._average(lambda law, v: law.mean(v), eta, self.inner.mean_slots)

    def _softmax_derivatives(self, eta: Predictors) -> tuple[Array, Array]:
        """The mean's average first and second derivatives: parts × a (× a) × rows."""
        embedding: Any = self.embedding
        triples, unit = self._moments(eta, "triples"), np.eye(len(embedding))[..., None]
        pairs = triples.sum(axis=2)
        first = unit * pairs.sum(axis=1) - pairs
        # In the logs of the parts, for the share j and the logs a and b.
        second = 2 * triples + unit[:, :, None] * first[:, None]
        second -= (unit[:, None] + unit) * pairs[:, :, None]
        second = np.einsum("jabn,ac,bd->jcdn", second, *[embedding] * 2, optimize=True)
        return embedding.T @ first, second

    def _stein_derivatives(self, eta: Predictors) -> tuple[Array, Array]:
        """Those derivatives for any mean, by Stein's lemma: E[f′ s'] = E[f″] Σ.

        That leaves E[f″] unknown where the shifts' covariance Σ is singular, but no
        parameter moves Σ there.
        """
        slots = self.inner.mean_slots
        found = self._average(lambda law, v: law.mean_jacobian(v)[1], eta, slots, True)
        first, moments = found[0], iter(found[1:])
        second = np.zeros((len(first), first.shape[1], *first.shape[1:]))
        for e, root in self._roots(eta, slots).items():
            at = self._place(e)
            cov = np.einsum("abn,cbn->nac", root, root)
            inverse = np.linalg.pinv(cov, 1e-12, hermitian=True)
            # As parts × rows × predictors × shifts.
            cross = np.array([next(moments)[:, at] for _ in root]).transpose(1, 3, 2, 0)
            half = cross @ inverse - cov @ inverse @ cross @ inverse / 2
            second[:, at, at] = (half + half.mT).transpose(0, 2, 3, 1)
        return first, second

    def _place(self, e: int) -> slice:
        """Where an equation stands among the predictors of the inner mean."""
        start = sum(self.slots[f].width for f in self.inner.mean_slots if f < e)
        return slice(start, start + self.slots[e].width)

    def mean_jacobian(self, eta: Predictors) -> tuple[Array, Array]:
        """The slope in a covariance is half the second derivative (Price's theorem)."""
        if self._shifts_alike(eta):
            first, second = self._softmax_derivatives(eta)
        else:
            first, second = self._stein_derivatives(eta)
        columns = [first]
        for e in self._targets:
            if e in self.inner.mean_slots:
                entries = np.tril_indices(self.slots[e].width)
                i, j = np.add(entries, self._place(e).start)
                columns.append(second[:, i, j] / (1 + (i == j))[:, None])
        return self.mean(eta), np.concatenate(columns, axis=1)

    def precision(self, eta: Predictors) -> Array:
        if self.precision_slot not in self._targets:
            return self.inner.precision(eta[: self._n_inner])
        slots = self.slots_for("precision")
        return self._average(lambda law, v: law.precision(v), eta, slots)

    def alpha(self, eta: Predictors) -> Array:
        raise self.lacks("Dirichlet parameters; pass each row's group")

    def variance(self, eta: Predictors) -> Array:
        def square(law: Family, node: Predictors) -> Array:
            return law.variance(node) + law.mean(node) ** 2

        return self._average(square, eta, self._targets) - self.mean(eta) ** 2

    def zero_one_chances(self, eta: Predictors) -> tuple[Array, Array]:
        if not self.has_point_masses:
            return self.inner.zero_one_chances(eta)
        slots = self.inner.slots_for("zero")
        zero, one = self._average(
            lambda law, v: np.array(law.zero_one_chances(v)), eta, slots
        )
        return zero, one

    def marginal(self, eta: Predictors, part: int) -> Mixture:
        shifts, weights = self._shifts(eta, self._targets, _MARGINAL_NODES)
        each = self._at_nodes(eta, shifts, len(weights), slice(None))
        return MixtureOverNodes(weights, self.inner.marginal(each, part))

    def log_density(self, data: Array, eta: Predictors) -> Array:
        shifts, weights = self._shifts(eta, self._targets, _MARGINAL_NODES)
        at_nodes = self._at_nodes(eta, shifts, len(weights), slice(None))
        each = self.inner.log_density(np.tile(data, len(weights)), at_nodes)
        return logsumexp(each.reshape(len(weights), -1), axis=0, b=weights[:, None])
