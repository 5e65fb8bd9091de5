"""Allow for an estimated precision, as Kenward and Roger (1997) do for a variance."""

from dataclasses import dataclass, replace
from typing import Any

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
    gram,
    telling_rows,
    total,
    whitened_design,
    working_terms,
)
from compreg._numerics import Array
from compreg._terms.dense import ALL, pick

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
        np.linalg.cholesky(cov),
        root,
        (),
        none,
        np.zeros(size),
        np.zeros(size),
        none,
        0,
        "",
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
    k = turn.shape[1]
    at = slice(k - len(found.shift), None)
    if family.precision_slot:
        unbiased = np.vstack([found.stretch @ plain.root[:k], plain.root[k:]])
        working = block_diag(found.working, root[k:, k:])
    else:
        back = np.linalg.pinv(turn)
        rest = np.eye(size) - turn @ back
        unbiased = (turn @ found.stretch @ back + rest) @ plain.root
        working = turn @ found.working @ back + rest @ root
    return replace(
        plain,
        root=unbiased,
        working=working,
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


def fitted_values(likelihood: Likelihood, root: Array) -> float:
    """How many values the mean uses up, given a root of its covariance."""
    used = len(root) + total(likelihood, likelihood.absorbed_leverage())
    penalty = likelihood.penalty
    return (
        used if penalty is None else used - ((root.T @ penalty[: len(root)]) ** 2).sum()
    )


def _constant(likelihood: Likelihood, theta: Array, root: Array) -> _Restricted:
    """In closed form: N values leave N - k degrees of freedom."""
    system, family, k = likelihood.system, likelihood.family, len(root)
    by_row = family.free_values(
        likelihood.data[:, : None if family.has_point_masses else 1]
    )
    values, used = total(likelihood, by_row), fitted_values(likelihood, root)
    df, column = max(values - used, 1), system.equations[1].columns(slice(1))[0]
    ratio = of_mean = (df + used) / df
    if family.takes_counts:
        # As a quasi-likelihood would, allow for less scatter than the model can have.
        shortfall = family.shortfall(
            likelihood.data, likelihood.conditional_predictors(theta)
        )
        of_mean *= (
            1
            if shortfall is None
            else np.clip(1 - total(likelihood, shortfall) / values, 0.05, 1)
        )
    unit = 1 / (column * family.link_precision.slopes(column * theta[k])[0])
    return _Restricted(
        np.diag(np.sqrt([of_mean] * k + [ratio])),
        block_diag(root * np.sqrt(ratio), unit * np.sqrt(2 / df)),
        Wishart(root * np.sqrt(ratio), df),
        -unit * np.log(ratio),
        unit / df,
        unit[:, None] / df,
    )


def _modelled(likelihood: Likelihood, theta: Array) -> tuple[Array, _Restricted]:
    """The map from the mean's and the precision's coefficients to θ, and the result."""
    rows, counts = telling_rows(whole := likelihood.as_rows(theta))
    taken = whole if len(rows) == whole.system.n_rows else whole.take(rows)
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
        common, z = information.sum(axis=1), x
        information = information - common * common[:, None] / (
            common.sum(axis=0) + 1e-12
        )
        shares = np.average(family.mean(eta), axis=1, weights=counts)
        split = np.column_stack([(np.eye(width) - shares)[:, :-1], np.ones(width)])
        turn = np.eye(len(theta), system.slices[0].stop) @ np.kron(
            split, np.eye(len(x))
        )
        if likelihood.absorbed_leverage().any():
            # The absorbed levels carry the precision's own intercept.
            z, turn = np.vstack([x, x[:1] ** 0]), np.column_stack([turn, 0 * theta])
    design = whitened_design(information, system, likelihood.drift(theta, rows))
    design = (
        design
        if family.precision_slot
        else turn[: design.shape[1], : -len(z)].T @ design
    )
    z = np.broadcast_to(z, (len(z), len(counts)))
    values = family.free_values(taken.data)
    priors: Any = 0, 0
    if likelihood.penalty is not None:
        priors = tuple(
            v @ v.T for v in np.split(turn.T @ likelihood.penalty, [-len(z)])
        )
    found = Reweighted.solve(
        design, z, values, counts, pick(likelihood.absorbed_leverage(), rows), priors
    )
    source: Source
    if len(z) * design.shape[1] ** 2 <= _MOST_VALUES:
        spread, changes, unbiased = found.kenward_roger()
        source = Variations(found.root, changes)
    else:
        # With so many variances, each row is all but a sandwich's own unit.
        spread, unbiased = found.rough_spread, found.root @ found.root.T
        left = np.maximum(found.left, values / 2 + 1e-9)
        scale = (2 * counts * values / left) ** 0.25
        source = UnitVariations(found.root, (found.white * scale).transpose(2, 0, 1))
    pulls = spread @ (spread.T @ z) / 2
    weights = counts * found.left * (pulls * z).sum(axis=0)
    by_ml = np.linalg.inv(gram(z[None], counts * values) / 2 + priors[1])
    return turn, _Restricted(
        block_diag(stretch(found.plain, unbiased), stretch(by_ml, spread @ spread.T)),
        block_diag(found.root, spread),
        source,
        found.shift,
        pulls @ weights,
        np.transpose(np.linalg.qr((pulls * np.sqrt(weights)).T, mode="r")),
    )
