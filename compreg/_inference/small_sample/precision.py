"""Allow for an estimated precision, as Kenward and Roger (1997) do for a variance."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from compreg._fit.likelihood import Likelihood
from compreg._inference.small_sample.correction import (
    Correction,
    Source,
    UnitVariations,
    Variations,
    Wishart,
    stretch,
)
from compreg._inference.small_sample.reweighted import Reweighted
from compreg._inference.small_sample.working import (
    free_values,
    gram,
    telling_rows,
    whitened_design,
    working_terms,
)
from compreg._numerics import Array
from compreg._terms.dense import ALL

_MOST_VALUES = 4_000_000


@dataclass(frozen=True)
class _Restricted:
    """In the mean's coefficients and then the precision's; see `Correction`."""

    stretch: Array
    working: Array
    source: Source
    shift: Array
    bias: Array
    excess: Array


def for_precision(likelihood: Likelihood, theta: Array, cov: Array) -> Correction:
    """The correction at the maximum `theta`, whose reported covariance is `cov`."""
    family, system, size = likelihood.family, likelihood.system, len(theta)
    root, none = _block_root(cov, system.slices), np.zeros((size, 0))
    plain = Correction(
        root, root, (), none, np.zeros(size), np.zeros(size), none, 0, ""
    )
    if family.precision_slot is None:
        return plain
    own = system.equations[family.precision_slot]
    is_constant = len(own.matrix) == 1 or len(own.basis) == 1 == len(
        np.unique(own.matrix)
    )
    if is_constant and family.precision_slot:
        turn = np.eye(size, system.slices[1].stop)
        found = _constant(likelihood, theta, root[system.slices[0], system.slices[0]])
    else:
        turn, found = _modelled(likelihood, theta)
    back, at = np.linalg.pinv(turn), slice(turn.shape[1] - len(found.shift), None)
    rest = np.eye(size) - turn @ back
    return replace(
        plain,
        root=(turn @ found.stretch @ back + rest) @ np.linalg.cholesky(cov),
        working=turn @ found.working @ back + rest @ root,
        sources=(replace(found.source, axes=turn[:, : at.start] @ found.source.axes),),
        shift=turn[:, at] @ found.shift,
        bias=turn[:, at] @ found.bias,
        excess=turn[:, at] @ found.excess,
        power=family.link_precision.power or 0,
        method="the estimated precision (Kenward–Roger)",
    )


def _block_root(cov: Array, slices: list[slice]) -> Array:
    """Each equation's root, and the identity for what follows them."""
    roots = [np.linalg.cholesky(cov[at, at]) for at in slices if at.stop > at.start]
    return block_diag(*roots, np.eye(len(cov) - slices[-1].stop))


def _constant(likelihood: Likelihood, theta: Array, root: Array) -> _Restricted:
    """In closed form: N values leave N - k degrees of freedom."""
    system, family, weights = likelihood.system, likelihood.family, likelihood.weights
    if family.has_point_masses:
        values = (free_values(likelihood) * (1 if weights is None else weights)).sum()
    else:
        values = (family.n_parts - 1) * (
            system.n_rows if weights is None else weights.sum()
        )
    df, column = max(values - len(root), 1), system.equations[1].columns(slice(1))[0]
    ratio = (df + len(root)) / df
    unit = 1 / (column * family.link_precision.slopes(column * theta[len(root)])[0])
    return _Restricted(
        np.sqrt(ratio) * np.eye(len(root) + 1),
        block_diag(root * np.sqrt(ratio), unit * np.sqrt(2 / df)),
        Wishart(root * np.sqrt(ratio), df),
        -unit * np.log(ratio),
        unit / df,
        unit[:, None] / df,
    )


def _modelled(likelihood: Likelihood, theta: Array) -> tuple[Array, _Restricted]:
    """The map from the mean's and the precision's coefficients to θ, and the result."""
    rows, counts = telling_rows(likelihood)
    taken = (
        likelihood if len(rows) == likelihood.system.n_rows else likelihood.take(rows)
    )
    family, system = taken.family, taken.system
    counts = counts * (1 if taken.weights is None else taken.weights)
    eta, columns = system.row_predictors(theta, ALL), system.columns(ALL)
    width, x = system.equations[0].width, columns[0]
    information = working_terms(taken, eta).matrix([0])[:, :width]
    if family.precision_slot:
        turn = np.eye(len(theta), system.slices[1].stop)
        z = columns[1] * family.link_precision.slopes(eta[1])[0]
    else:
        # Raising every log α alike is the precision; their differences are the mean.
        common, width, z = information.sum(axis=1), width - 1, x
        information = (
            information - common * common[:, None] / (common.sum(axis=0) + 1e-12)
        )[:-1, :-1]
        shares = np.average(family.mean(eta), axis=1, weights=counts)
        split = np.column_stack(
            [(np.eye(width + 1) - shares)[:, :-1], np.ones(width + 1)]
        )
        turn = np.eye(len(theta), system.slices[0].stop) @ np.kron(
            split, np.eye(len(x))
        )
    design = whitened_design(information, [x], [width])
    z = np.broadcast_to(z, (len(z), len(counts)))
    values = free_values(taken)
    found = Reweighted.solve(design, z, values, counts)
    source: Source
    if len(z) * design.shape[1] ** 2 <= _MOST_VALUES:
        spread, changes, unbiased = found.kenward_roger()
        source = Variations(found.root, changes)
    else:
        # With so many variances, each row is all but a sandwich's own unit.
        spread, unbiased = found.rough_spread, found.root @ found.root.T
        scale = (
            2 * counts * values / np.maximum(found.left, values / 2 + 1e-9)
        ) ** 0.25
        source = UnitVariations(found.root, (found.white * scale).transpose(2, 0, 1))
    pulls = spread @ (spread.T @ z) / 2
    weights = counts * found.left * (pulls * z).sum(axis=0)
    by_ml = 2 * np.linalg.inv(gram(z[None], counts * values))
    return turn, _Restricted(
        block_diag(stretch(found.plain, unbiased), stretch(by_ml, spread @ spread.T)),
        block_diag(found.root, spread),
        source,
        found.shift,
        pulls @ weights,
        np.linalg.cholesky(gram(pulls[None], weights)),
    )
