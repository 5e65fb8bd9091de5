"""Allow for variances that are estimated from few groups (Kenward and Roger 1997).

The working model of an equation has the covariance V = R + Z Σ Z', where R holds the
rows' own scatter and the groupings that have ample levels. V is linear in ψ: a factor
on the whole, and the entries of the other groupings' Σ. One scoring step of restricted
maximum likelihood gives ψ without bias, which in a balanced design is the analysis of
variance. As there, it may pass below a variance of 0.
"""

from dataclasses import replace
from functools import cached_property
from itertools import accumulate, pairwise, product

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.sparse.linalg import splu

from compreg._fit.integrated import IntegratedLikelihood
from compreg._inference.small_sample.clusters import Factors, information_factors
from compreg._inference.small_sample.correction import Correction, Variations, stretch
from compreg._inference.small_sample.working import total, working_terms
from compreg._numerics import Array
from compreg._numerics.lowrank import semidefinite_root
from compreg._terms.dense import ALL, row_kron
from compreg._terms.random import RandomBlock

_MOST_EFFECTS = 1200
# Where a level's own rows would show less of an effect than this, its variance is 0.
_AT_BOUNDARY = 1e-3
_LEAST_RATIO = 0.05

Term = tuple[RandomBlock, Array]


class WorkingModel:
    """One equation's working model, whitened so that the rows' own scatter is I.

    Its matrices have a row for each predictor of each row of the data.
    """

    def __init__(
        self, likelihood: IntegratedLikelihood, theta: Array, equation: int
    ) -> None:
        system, eta = likelihood.system, likelihood.conditional_predictors(theta)
        terms, own = working_terms(likelihood, eta), system.equations[equation]
        weights = 1 if likelihood.weights is None else likelihood.weights
        first = sum(e.width for e in system.equations[:equation])
        information = terms.matrix([equation])[:, first : first + own.width] * weights
        self._root = semidefinite_root(information).swapaxes(0, 1)
        self.x = self._flat(row_kron(self._root, own.columns(ALL)))
        self._scores = terms.scores[equation] * weights
        self._effects = eta[equation] - system.row_predictors(theta, ALL)[equation]
        each = zip(likelihood.random, likelihood.split(theta), strict=True)
        self.terms = [(b, b.root(v)) for b, v in each if b.equation == equation]
        penalty = likelihood.penalty
        self.prior = (
            0
            if penalty is None
            else penalty[system.slices[equation]] @ penalty[system.slices[equation]].T
        )
        # Normal errors have a whole covariance of their own, of this size.
        self.error_size = own.width if likelihood.family.has_normal_errors else 1
        self.terms.sort(key=lambda term: term[0].codes.max())

    @staticmethod
    def _flat(values: Array) -> Array:
        return values.transpose(2, 0, 1).reshape(-1, values.shape[1])

    @cached_property
    def residual(self) -> Array:
        """The working response, less its fixed part."""
        white = np.zeros_like(self._effects)
        for j, row in enumerate(self._root.swapaxes(0, 1)):
            gap = self._scores[j] - (row * white).sum(axis=0)
            white[j] = gap / np.where(row[j] > 0, row[j], np.inf)
        return (white + (self._root * self._effects).sum(axis=1)).T.ravel()

    def z(self, block: RandomBlock, root: Array | None = None) -> sparse.csr_array:
        """A block's design, times its `root` if that is given."""
        values = self._flat(row_kron(self._root, block.design.columns(ALL)))
        values = values if root is None else values @ root
        places = np.repeat(block.codes, len(self._root))[:, None] * block.q + np.arange(
            block.q
        )
        return sparse.csr_array(
            (values.ravel(), places.ravel(), np.arange(0, values.size + 1, block.q))
        )

    def explained(
        self, terms: list[Term], values: Array | sparse.csr_array
    ) -> tuple[sparse.csr_array, Array, Array]:
        """For the terms' Z Λ: that, its product with `values`, and their effects."""
        z = sparse.hstack([self.z(*term) for term in reversed(terms)], format="csr")
        sums = z.T @ values
        sums = sums.toarray() if sparse.issparse(sums) else sums
        curvature = (z.T @ z + sparse.eye_array(z.shape[1])).tocsc()
        return z, sums, splu(curvature, "NATURAL", diag_pivot_thresh=0).solve(sums)


def for_groups(
    base: Correction, likelihood: IntegratedLikelihood, theta: Array, cov: Array
) -> Correction:
    """`base`, with each equation that has random effects corrected for those."""
    root, working, sources = base.root.copy(), base.working.copy(), list(base.sources)
    system, plain = likelihood.system, np.linalg.cholesky(cov)
    for e in sorted({block.equation for block in likelihood.random}):
        at, values = system.slices[e], None
        if e == 0:
            values, sources = (
                total(likelihood, likelihood.family.free_values(likelihood.data)),
                [],
            )
        unbiased, own, changes = _kenward_roger(
            WorkingModel(likelihood, theta, e), values
        )
        root[at] = stretch(own @ own.T, unbiased, _LEAST_RATIO) @ plain[at]
        working[at], axes = 0, np.zeros((len(theta), len(own)))
        working[at, at] = axes[at] = own
        sources.append(Variations(axes, changes))
    method = "variances estimated from few groups (Kenward–Roger)"
    return replace(
        base, root=root, working=working, sources=tuple(sources), method=method
    )


def _units(block: RandomBlock) -> Array:
    """The changes in a level's Σ that the block's ψ make, as ψ × q × q."""
    if block.shape is not None:
        return np.array([r @ r.T for r in map(block.root, np.eye(block.size))])
    each = np.array([block.root(unit) for unit in np.eye(block.size)])
    return np.maximum(each, each.mT)


def _kenward_roger(
    model: WorkingModel, values: float | None
) -> tuple[Array, Array, Array]:
    """The coefficients' unbiased covariance; a root of the plain one; its variations.

    `values` counts the free values, if the rows' own scatter was estimated from them.
    """
    k, few = model.x.shape[1], list[Term]()
    for block, root in model.terms:
        levels, taken = (
            block.codes.max() + 1,
            sum((b.codes.max() + 1) * b.q for b, _ in few),
        )
        if (
            levels > max(150, 30 * k // block.design.width)
            or taken + levels * block.q > _MOST_EFFECTS
        ):
            break
        few.append((block, root))
    designs = [model.z(block) for block, _ in few]
    dense = np.column_stack([model.residual, model.x])
    columns = (
        sparse.hstack([sparse.csr_array(dense), *designs], format="csr")
        if few
        else dense
    )
    products = columns.T @ columns
    products = products.toarray() if few else products
    if ample := model.terms[len(few) :]:
        _, sums, effects = model.explained(ample, columns)
        products -= sums.T @ effects

    # From products under R⁻¹ to those under V⁻¹, and then with the coefficients free.
    x, z = slice(1, 1 + k), slice(1 + k, None)
    edges = [0, *accumulate(design.shape[1] for design in designs)]
    places = [slice(a, b) for a, b in pairwise(edges)]
    if few:
        roots = block_diag(
            *(np.kron(np.eye(b.codes.max() + 1), root) for b, root in few)
        )
        half = products[:, z] @ roots
        products -= half @ np.linalg.solve(
            np.eye(len(roots)) + roots.T @ half[z], half.T
        )
    own = np.linalg.cholesky(np.linalg.inv(products[x, x] + model.prior))
    pulls, full = own.T @ products[x, z], products[z, z]
    restricted, units = full - pulls.T @ pulls, [_units(block) for block, _ in few]

    traces, slopes, wanted = [np.zeros(0)], [np.eye(k)[None]], [np.zeros(1)]
    moved = [np.zeros((1, *pulls.shape))]
    for (block, root), at, unit in zip(few, places, units, strict=True):
        by_level = pulls[:, at].reshape(k, -1, block.q)
        moved.append(np.zeros((len(unit), *pulls.shape)))
        moved[-1][:, :, at] = (by_level @ unit[:, None]).reshape(len(unit), k, -1)
        slopes.append(moved[-1] @ pulls.T)
        within, free = (_level_sum(m[at, at], block.q) for m in (full, restricted))
        traces.append(np.tensordot(unit, free))
        # At the maximum, the likelihood's slope in Σ is 0 but where Σ is singular.
        sums = products[0, z][at].reshape(-1, block.q)
        sizes, axes = np.linalg.eigh(root @ root.T)
        null = axes[
            :, sizes * np.diag(axes.T @ within @ axes) < _AT_BOUNDARY * len(sums)
        ]
        slope = null @ null.T @ (sums.T @ sums - within) @ null @ null.T
        wanted.append(np.tensordot(unit, within + slope))

    information = np.zeros((1 + sum(map(len, units)),) * 2)
    information[0, 1:] = information[1:, 0] = np.concatenate(traces)
    spots = [
        slice(a, b)
        for a, b in pairwise([1, *(1 + s for s in accumulate(map(len, units)))])
    ]
    for s, t in product(range(len(few)), repeat=2):
        q, r = few[s][0].q, few[t][0].q
        cells = restricted[places[s], places[t]]
        cells = (
            cells.reshape(-1, q, cells.shape[1] // r, r)
            .transpose(1, 3, 0, 2)
            .reshape(q * r, -1)
        )
        paired = (cells @ cells.T).reshape(q, r, q, r)
        information[spots[s], spots[t]] = np.tensordot(
            np.tensordot(units[s], paired, ((1, 2), (0, 2))), units[t], ((1, 2), (1, 2))
        )
    # Where the rows' scatter is known, it is as if they were without number.
    used = k - (model.prior * (own @ own.T)).sum()
    count = 1e9 if values is None else max(values, used + 1)
    information[0, 0], wanted[0][0] = count - used, count
    scale = np.sqrt(information.diagonal().clip(1e-300))
    sizes, axes = np.linalg.eigh(information / scale / scale[:, None])
    spread = (axes / scale[:, None])[:, sizes > 1e-10] * np.sqrt(
        2 / sizes[sizes > 1e-10]
    )
    psi = spread @ (spread.T @ np.concatenate(wanted)) / 2
    slope, turned = (
        np.concatenate(slopes),
        np.tensordot(spread.T, np.concatenate(moved), 1),
    )
    unbiased = np.tensordot(psi, slope, 1) + 2 * (turned @ restricted @ turned.mT).sum(
        axis=0
    )
    changes = np.tensordot(spread.T, slope, 1)
    if (d := model.error_size) > 1:
        of_groups = pulls @ roots if few else np.zeros((k, 0))
        left = count - used - (np.trace(roots.T @ restricted @ roots) if few else 0)
        errors = np.linalg.cholesky(np.eye(k) * (1 + 1e-9) - of_groups @ of_groups.T)
        shapes = np.kron(_shapes(d), np.eye(k // d)) / np.sqrt(max(left / d, 1))
        changes = np.concatenate([changes, errors @ shapes @ errors.T])
    return own @ unbiased @ own.T, own, changes


def _shapes(d: int) -> Array:
    """The `Variations` of a d × d Wishart matrix on 1 df, but for its overall size."""
    a, b = np.tril_indices(d)
    each = np.eye(d)[a, :, None] * np.eye(d)[b, None]
    return np.where(
        (a == b)[:, None, None], np.sqrt(2) * (each - np.eye(d) / d), each + each.mT
    )


def _level_sum(matrix: Array, q: int) -> Array:
    """The sum of the q × q blocks along the diagonal."""
    return np.einsum("gagb->ab", matrix.reshape(len(matrix) // q, q, -1, q))


def group_factors(
    likelihood: IntegratedLikelihood, theta: Array, cov: Array
) -> tuple[Array, Factors]:
    """The working information and its `Factors`, for a sandwich over whole groups.

    Units share the information on the variances and the other equations equally.
    """
    model, at = WorkingModel(likelihood, theta, 0), likelihood.system.slices[0]
    x = weighted = model.x
    if model.terms:
        z, _, effects = model.explained(model.terms, x)
        weighted = x - z @ effects
    rest = np.linalg.inv(cov[at.stop :, at.stop :])
    units = np.repeat(likelihood.units, likelihood.system.equations[0].width)

    def factors(members: Array, starts: Array) -> Array:
        sizes, cluster = (
            np.diff(starts, append=len(members)),
            np.full(likelihood.n_units, len(starts)),
        )
        cluster[members] = np.repeat(np.arange(len(starts)), sizes)
        order = np.argsort(cluster[units], kind="stable")
        rows = np.split(order, np.cumsum(np.bincount(cluster[units]))[: len(starts)])
        each = zip(rows, sizes / likelihood.n_units, strict=False)
        return information_factors(
            np.array([block_diag(x[r].T @ weighted[r], s * rest) for r, s in each])
        )

    return block_diag(x.T @ weighted + model.prior, rest), factors
