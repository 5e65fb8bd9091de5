"""Allow for variances that are estimated from few groups (Kenward and Roger 1997).

The working model of an equation has the covariance V = R + Z Σ Z', where R holds the
rows' own scatter and the groupings that have ample levels. V is linear in ψ: a factor
on the whole, and the entries of the other groupings' Σ. One scoring step of restricted
maximum likelihood gives ψ without bias, which in a balanced design is the analysis of
variance. As there, it may pass below a variance of 0.
"""

from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.sparse.linalg import splu

from compreg._fit.integrated import IntegratedLikelihood
from compreg._inference.small_sample.clusters import Factors, information_factors
from compreg._inference.small_sample.correction import Correction, Variations, stretch
from compreg._inference.small_sample.working import total, working_terms
from compreg._numerics import Array
from compreg._numerics.blocks import ALL, consecutive
from compreg._numerics.lowrank import semidefinite_root
from compreg._numerics.roots import cov_of
from compreg._terms.dense import row_kron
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
        terms, block = working_terms(likelihood, eta), system.equations[equation]
        weights = 1 if likelihood.weights is None else likelihood.weights
        first = sum(e.width for e in system.equations[:equation])
        information = terms.matrix([equation])[:, first : first + block.width] * weights
        self._root = semidefinite_root(information).swapaxes(0, 1)
        self.x = self._flat(row_kron(self._root, block.columns(ALL)))
        self._scores = terms.scores[equation] * weights
        self._effects = eta[equation] - system.row_predictors(theta, ALL)[equation]
        each = zip(likelihood.random, likelihood.split(theta), strict=True)
        self.terms = [(b, b.root(v)) for b, v in each if b.equation == equation]
        penalty, at = likelihood.penalty, system.slices[equation]
        self.prior = 0 if penalty is None else cov_of(penalty[at])
        # Normal errors have a whole covariance of their own, of this size.
        self.error_size = block.width if likelihood.family.has_normal_errors else 1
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
        levels, q = np.repeat(block.codes, len(self._root)), block.q
        places = levels[:, None] * q + np.arange(q)
        entries = values.ravel(), places.ravel(), np.arange(0, values.size + 1, q)
        return sparse.csr_array(entries)

    def explained(
        self, terms: list[Term], values: Array | sparse.csr_array
    ) -> tuple[sparse.csr_array, Array, Array]:
        """The terms' Z Λ; its product with `values`; and the effects that fit those."""
        z = sparse.hstack([self.z(*term) for term in reversed(terms)], format="csr")
        sums = z.T @ values
        sums = sums.toarray() if sparse.issparse(sums) else sums
        curvature = (z.T @ z + sparse.eye_array(z.shape[1])).tocsc()
        return z, sums, splu(curvature, "NATURAL", diag_pivot_thresh=0).solve(sums)


class _Unbiased(NamedTuple):
    """The coefficients' `cov`, a `root` of the plain one, and the `changes` in that.

    For each term with few levels, `levels` has about how many of those tell of its
    variance: in all, and once the coefficients are fitted.
    """

    cov: Array
    root: Array
    changes: Array
    levels: list[tuple[RandomBlock, float, float]]


def for_groups(
    base: Correction, likelihood: IntegratedLikelihood, theta: Array, cov: Array
) -> Correction:
    """`base`, with each equation that has random effects corrected for those."""
    root, working, shift, bias = (
        v.copy() for v in (base.root, base.working, base.shift, base.bias)
    )
    sources, excess, plain = list(base.sources), [base.excess], np.linalg.cholesky(cov)
    each = zip(likelihood.random, likelihood.split(np.arange(len(theta))), strict=True)
    places = {id(block): at for block, at in each}
    for e in sorted({block.equation for block in likelihood.random}):
        at, values = likelihood.system.slices[e], None
        if e == 0:
            values = total(likelihood, likelihood.family.free_values(likelihood.data))
            sources = []
        found = _kenward_roger(WorkingModel(likelihood, theta, e), values)
        root[at] = stretch(cov_of(found.root), found.cov, _LEAST_RATIO) @ plain[at]
        working[at], axes = 0, np.zeros((len(theta), len(found.root)))
        working[at, at] = axes[at] = found.root
        sources.append(Variations(axes, found.changes))
        for block, before, after in found.levels:
            # A variance is too small by after / before, and has χ²'s law on `after`.
            entries = places[id(block)]
            ratio = np.clip(before / max(after, 1e-300), 1, 4)
            root[entries] *= np.sqrt(ratio)
            square = np.ix_(entries, entries)
            working[square] = np.linalg.cholesky(cov[square] * ratio)
            shift[entries] = theta[entries] * np.log(ratio) / 2
            bias[entries] = -theta[entries] / (2 * max(after, 1))
            excess.append(np.where(np.isin(np.arange(len(theta)), entries), bias, 0))
    return replace(
        base,
        root=root,
        working=working,
        sources=tuple(sources),
        shift=shift,
        bias=bias,
        excess=np.column_stack(excess),
        method="variances estimated from few groups (Kenward–Roger)",
    )


def _units(block: RandomBlock) -> Array:
    """The changes in a level's Σ that the block's ψ make, as ψ × q × q."""
    if block.shape is not None:
        return np.array([r @ r.T for r in map(block.root, np.eye(block.size))])
    each = np.array([block.root(unit) for unit in np.eye(block.size)])
    return np.maximum(each, each.mT)


def _products(model: WorkingModel) -> tuple[list[Term], Array, Array]:
    """The terms with few levels; their Λ; and the products of [y X Z] under V⁻¹."""
    few, effects = list[Term](), 0
    for block, root in model.terms:
        levels = block.codes.max() + 1
        effects += levels * block.q
        enough = max(150, 30 * model.x.shape[1] // block.design.width)
        if levels > enough or effects > _MOST_EFFECTS:
            break
        few.append((block, root))
    dense = sparse.csr_array(np.column_stack([model.residual, model.x]))
    columns = sparse.hstack([dense, *(model.z(b) for b, _ in few)], format="csr")
    products, z = (columns.T @ columns).toarray(), slice(dense.shape[1], None)
    if ample := model.terms[len(few) :]:
        _, sums, solved = model.explained(ample, columns)
        products -= sums.T @ solved
    each = (np.kron(np.eye(block.codes.max() + 1), root) for block, root in few)
    roots = block_diag(np.eye(0), *each)
    half = products[:, z] @ roots
    solved = np.linalg.solve(np.eye(len(roots)) + roots.T @ half[z], half.T)
    return few, roots, products - half @ solved


def _kenward_roger(model: WorkingModel, values: float | None) -> _Unbiased:
    """One equation's coefficients' covariance, at the restricted estimate of ψ.

    `values` counts the free values, if the rows' own scatter was estimated.
    """
    (few, roots, products), k = _products(model), model.x.shape[1]
    x, z = slice(1, 1 + k), slice(1 + k, None)
    cov_root = np.linalg.cholesky(np.linalg.inv(products[x, x] + model.prior))
    xz, full = cov_root.T @ products[x, z], products[z, z]
    restricted, units = full - xz.T @ xz, [_units(block) for block, _ in few]
    places = consecutive((b.codes.max() + 1) * b.q for b, _ in few)
    # Where the rows' scatter is known, it is as if they were without number.
    used = k - (model.prior * (cov_root @ cov_root.T)).sum()
    count = 1e9 if values is None else max(values, used + 1)

    traces = [[count - used]]
    wanted = [[count]]
    moved = [np.zeros((1, *xz.shape))]
    levels = []
    for (block, root), at, unit in zip(few, places, units, strict=True):
        moved.append(np.zeros((len(unit), *xz.shape)))
        by_level = xz[:, at].reshape(k, -1, block.q) @ unit[:, None]
        moved[-1][:, :, at] = by_level.reshape(len(unit), k, -1)
        within, free = (_level_sum(m[at, at], block.q) for m in (full, restricted))
        traces.append(np.tensordot(unit, free).tolist())
        slope = _slope_at_boundary(products[0, z][at], within, root)
        wanted.append(np.tensordot(unit, within + slope).tolist())
        before, after = ((m * (root @ root.T)).sum() / block.q for m in (within, free))
        levels.append((block, before, after))

    information = np.zeros((sum(map(len, traces)),) * 2)
    information[0] = information[:, 0] = np.concatenate(traces)
    spots = consecutive(map(len, units), 1)
    for s, t in product(range(len(few)), repeat=2):
        cross = restricted[places[s], places[t]]
        information[spots[s], spots[t]] = _traces(cross, units[s], units[t])
    scale = np.sqrt(information.diagonal().clip(1e-300))
    sizes, axes = np.linalg.eigh(information / scale / scale[:, None])
    kept = sizes > 1e-10
    psi_root = (axes / scale[:, None])[:, kept] * np.sqrt(2 / sizes[kept])

    psi = psi_root @ (psi_root.T @ np.concatenate(wanted)) / 2
    slopes = np.concatenate(moved) @ xz.T
    slopes[0], by_error = np.eye(k), np.tensordot(psi_root.T, np.concatenate(moved), 1)
    inflation = 2 * (by_error @ restricted @ by_error.mT).sum(axis=0)
    unbiased = np.tensordot(psi, slopes, 1) + inflation
    changes = np.tensordot(psi_root.T, slopes, 1)
    if few:
        left = max(count - used - len(full), 1)
        unbiased, changes = _bounded(unbiased, changes, xz, full, count, left)
    if (d := model.error_size) > 1:
        left = count - used - np.trace(roots.T @ restricted @ roots)
        errors = np.linalg.cholesky(np.eye(k) * (1 + 1e-9) - cov_of(xz @ roots))
        shapes = np.kron(_shapes(d), np.eye(k // d)) / np.sqrt(max(left / d, 1))
        changes = np.concatenate([changes, errors @ shapes @ errors.T])
    return _Unbiased(cov_root @ unbiased @ cov_root.T, cov_root, changes, levels)


def _bounded(
    unbiased: Array, changes: Array, xz: Array, full: Array, count: float, df: float
) -> tuple[Array, Array]:
    """Cap each variance at that with the groups as fixed, which has its own `df`.

    A linear expansion in ψ does not know of this cap, and near ψ = 0 goes far past it.
    """
    ridge = np.diag(1e-9 * full.diagonal() + 1e-300)
    between, axes = np.linalg.eigh(xz @ np.linalg.solve(full + ridge, xz.T))
    most = 1 / (1 - between).clip(1e-9)

    def within(matrices: Array, sizes: Array, limits: Array) -> Array:
        shrink = axes * np.sqrt(limits / np.maximum(sizes, limits)) @ axes.T
        return shrink @ matrices @ shrink

    variances = ((unbiased @ axes) * axes).sum(axis=0).clip(_LEAST_RATIO)
    errors = np.sqrt((((changes @ axes) * axes).sum(axis=1) ** 2).sum(axis=0))
    # On k df, a 95% interval widens as if the variance were e^(3/k) times as large.
    room = np.log(np.maximum(most / variances, 1))
    return (
        within(unbiased, variances, most * count / df),
        within(changes, errors, np.sqrt(2 / df + 2 * room / 3)),
    )


def _slope_at_boundary(sums: Array, within: Array, root: Array) -> Array:
    """Twice the likelihood's slope in Σ: at the maximum, 0 but where Σ is singular."""
    sums, (sizes, axes) = sums.reshape(-1, len(root)), np.linalg.eigh(root @ root.T)
    null = axes[:, sizes * np.diag(axes.T @ within @ axes) < _AT_BOUNDARY * len(sums)]
    return null @ null.T @ (sums.T @ sums - within) @ null @ null.T


def _traces(matrix: Array, first: Array, second: Array) -> Array:
    """tr(K' E K F), for each E of `first` and F of `second` repeated level by level."""
    q, r = first.shape[1], second.shape[1]
    cells = matrix.reshape(-1, q, matrix.shape[1] // r, r).transpose(1, 3, 0, 2)
    products = cov_of(cells.reshape(q * r, -1)).reshape(q, r, q, r)
    paired = np.tensordot(first, products, ((1, 2), (0, 2)))
    return np.tensordot(paired, second, ((1, 2), (1, 2)))


def _shapes(d: int) -> Array:
    """The `Variations` of a d × d Wishart matrix on 1 df, but for its overall size."""
    a, b = np.tril_indices(d)
    each = np.eye(d)[a, :, None] * np.eye(d)[b, None]
    on_diagonal = np.sqrt(2) * (each - np.eye(d) / d)
    return np.where((a == b)[:, None, None], on_diagonal, each + each.mT)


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
        sizes = np.diff(starts, append=len(members))
        cluster = np.full(likelihood.n_units, len(starts))
        cluster[members] = np.repeat(np.arange(len(starts)), sizes)
        order = np.argsort(cluster[units], kind="stable")
        rows = np.split(order, np.cumsum(np.bincount(cluster[units]))[: len(starts)])
        each = zip(rows, sizes / likelihood.n_units, strict=False)
        blocks = [block_diag(x[r].T @ weighted[r], s * rest) for r, s in each]
        return information_factors(np.array(blocks))

    return block_diag(x.T @ weighted + model.prior, rest), factors
