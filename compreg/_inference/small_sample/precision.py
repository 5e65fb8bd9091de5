"""Allow for an estimated precision, as Kenward and Roger (1997) do for a variance.

Maximum likelihood overstates the precision. In the working model, restricted maximum
likelihood shifts its coefficients by the δ that solves Z'(d - h - d exp(Z δ)) = 0, for
rows of d free values and leverage h.
"""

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
# However well a row is fitted, it keeps this share of its values for the precision.
_LEAST_LEFT = 1e-3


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
    rows, counts = telling_rows(likelihood, 2000)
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
    return turn, _kenward_roger(design, z, free_values(taken), counts)


def _kenward_roger(
    design: Array, z: Array, values: Array, counts: Array
) -> _Restricted:
    """For a whitened `design`, values × k × rows, and the precision's, m × rows."""
    plain, shift = np.linalg.inv(gram(design, counts)), np.zeros(len(z))
    for _ in range(50):
        ratio = np.exp(shift @ z)
        root = np.linalg.cholesky(np.linalg.inv(gram(design, counts * ratio)))
        white = root.T @ design * np.sqrt(ratio)
        leverage = (white * white).sum(axis=(0, 1))
        left = np.maximum(values - leverage, _LEAST_LEFT * values)
        slope = (z * (counts * values * ratio)) @ z.T
        step = np.linalg.solve(slope, z @ (counts * (left - values * ratio)))
        if (largest := abs(step @ z).max()) < 1e-7:
            break
        shift += step / max(1, largest)

    information, inflation = (z * (counts * left)) @ z.T, np.eye(len(root))
    if is_exact := len(z) * len(root) ** 2 <= _MOST_VALUES:
        slopes = np.array([gram(white, counts * column) for column in z])
        flat, fitted = slopes.reshape(len(z), -1), values - left
        exact = information - (z * (counts * fitted)) @ z.T + flat @ flat.T
        information = exact if np.linalg.eigvalsh(exact)[0] > 0 else information
    spread = np.linalg.cholesky(2 * np.linalg.inv(information))
    by_row = ((spread.T @ z) ** 2).sum(axis=0)
    source: Source
    if is_exact:
        source = Variations(root, changes := np.tensordot(spread.T, slopes, 1))
        inflation += 2 * (
            gram(white, counts * by_row) - (changes @ changes).sum(axis=0)
        )
    else:
        scale = (2 * counts * values / np.maximum(left, values / 2 + 1e-9)) ** 0.25
        source = UnitVariations(root, (white * scale).transpose(2, 0, 1))

    pulls = spread @ (spread.T @ z) / 2
    weights = counts * left * by_row / 2
    by_ml = 2 * np.linalg.inv((z * (counts * values)) @ z.T)
    return _Restricted(
        block_diag(
            stretch(plain, root @ inflation @ root.T), stretch(by_ml, spread @ spread.T)
        ),
        block_diag(root, spread),
        source,
        shift,
        pulls @ weights,
        np.linalg.cholesky((pulls * weights) @ pulls.T),
    )
