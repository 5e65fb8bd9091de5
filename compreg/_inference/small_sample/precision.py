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
    gram,
    representative_rows,
    total,
    whitened_design,
    working_terms,
)
from compreg._numerics import Array
from compreg._numerics.blocks import ALL, pick
from compreg._numerics.roots import cov_of

_MOST_VALUES = 4_000_000


@dataclass(frozen=True)
class _Restricted:
    """The pieces of a `Correction`, in the mean's coefficients and the precision's.

    `stretch` takes a root of the reported covariance to one of the unbiased.
    """

    stretch: Array
    working: Array
    source: Source
    shift: Array
    bias: Array
    excess: Array


def for_precision(likelihood: Likelihood, theta: Array, cov: Array) -> Correction:
    """The correction at the maximum `theta`, whose reported covariance is `cov`."""
    family, system, size = likelihood.family, likelihood.system, len(theta)
    root, working = np.linalg.cholesky(cov), _block_root(cov, system.slices)
    none, zeros = np.zeros((size, 0)), np.zeros(size)
    if family.precision_slot is None:
        return Correction(root, working, (), none, zeros, zeros, none, 0, "")
    if family.has_precision_equation:
        mean, k = system.slices[0], system.slices[1].stop
        to_theta, matrix = np.eye(size, k), system.equations[1].matrix
        if len(matrix) == 1 or matrix.shape[1] == 1 == len(np.unique(matrix)):
            found = _constant(likelihood, theta, working[mean, mean])
        else:
            found = _modelled(likelihood, theta)[1]
        root = np.vstack([found.stretch @ root[:k], root[k:]])
        working = block_diag(found.working, working[k:, k:])
    else:
        to_theta, found = _modelled(likelihood, theta)
        back = np.linalg.pinv(to_theta)
        rest = np.eye(size) - to_theta @ back
        root = (to_theta @ found.stretch @ back + rest) @ root
        working = to_theta @ found.working @ back + rest @ working
    of_mean, of_precision = np.hsplit(to_theta, [-len(found.shift)])
    source = replace(found.source, axes=of_mean @ found.source.axes)
    return Correction(
        root,
        working,
        (source,),
        lost=none,
        shift=of_precision @ found.shift,
        bias=of_precision @ found.bias,
        excess=of_precision @ found.excess,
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
    if likelihood.penalty is None:
        return used
    return used - ((root.T @ likelihood.penalty[: len(root)]) ** 2).sum()


def _constant(likelihood: Likelihood, theta: Array, root: Array) -> _Restricted:
    """For a constant precision, in closed form: N values leave N - k of freedom."""
    system, family, k = likelihood.system, likelihood.family, len(root)
    values = total(likelihood, family.free_values(likelihood.data))
    used = fitted_values(likelihood, root)
    df, column = max(values - used, 1), system.equations[1].columns(slice(1))[0]
    ratio = of_mean = (df + used) / df
    if family.allows_infinite_precision:
        # As a quasi-likelihood would, allow for less scatter than the model can have.
        eta = likelihood.conditional_predictors(theta)
        if (shortfall := family.underdispersion(likelihood.data, eta)) is not None:
            of_mean *= np.clip(1 - total(likelihood, shortfall) / values, 0.05, 1)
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
    rows, counts = representative_rows(whole := likelihood.as_rows(theta))
    taken = whole if len(rows) == whole.system.n_rows else whole.take(rows)
    family, system = taken.family, taken.system
    counts = counts * (1 if taken.weights is None else taken.weights)
    eta, columns = system.row_predictors(theta, ALL), system.columns(ALL)
    width, slopes = system.equations[0].width, likelihood.effect_slopes(theta, rows)
    information = working_terms(taken, eta).matrix([0])[:, :width]
    if family.has_precision_equation:
        to_theta = np.eye(len(theta), system.slices[1].stop)
        z = columns[1] * family.link_precision.slopes(eta[1])[0]
        design = whitened_design(information, system, slopes)
    else:
        # Raising every predictor alike is the precision; the differences are the mean.
        common, z = information.sum(axis=1), columns[0]
        shared = common * common[:, None] / (common.sum(axis=0) + 1e-12)
        shares = np.average(family.mean(eta), axis=1, weights=counts)
        split = np.column_stack([(np.eye(width) - shares)[:, :-1], np.ones(width)])
        to_theta = np.eye(len(theta), width * len(z)) @ np.kron(split, np.eye(len(z)))
        if likelihood.absorbed_leverage().any():
            # The absorbed levels carry the precision's own intercept.
            z = np.vstack([z, z[:1] ** 0])
            to_theta = np.column_stack([to_theta, 0 * theta])
        design = whitened_design(information - shared, system, slopes)
        design = to_theta[: design.shape[1], : -len(z)].T @ design
    z, priors = np.broadcast_to(z, (len(z), len(counts))), (np.zeros(()),) * 2
    if likelihood.penalty is not None:
        roots = np.split(to_theta.T @ likelihood.penalty, [-len(z)])
        priors = roots[0] @ roots[0].T, roots[1] @ roots[1].T
    values = family.free_values(taken.data)
    absorbed = pick(likelihood.absorbed_leverage(), rows)
    found = Reweighted.solve(design, z, values, counts, absorbed, priors)
    return to_theta, _restricted(found)


def _restricted(found: Reweighted) -> _Restricted:
    z, counts, values = found.z, found.counts, found.values
    source: Source
    if len(z) * len(found.root) ** 2 <= _MOST_VALUES:
        precision_root, changes, unbiased = found.kenward_roger()
        source = Variations(found.root, changes)
    else:
        # With so many variances, each row is all but a sandwich's own unit.
        precision_root, unbiased = found.rough_precision_root, cov_of(found.root)
        left = np.maximum(found.left, values / 2 + 1e-9)
        scale = (2 * counts * values / left) ** 0.25
        source = UnitVariations(found.root, (found.white * scale).transpose(2, 0, 1))
    # How each row's scatter moves the precision's coefficients, as m × rows.
    influence = precision_root @ (precision_root.T @ z) / 2
    weights = counts * found.left * (influence * z).sum(axis=0)
    by_ml = np.linalg.inv(gram(z[None], counts * values) / 2 + found.prior)
    stretches = stretch(found.plain, unbiased), stretch(by_ml, cov_of(precision_root))
    return _Restricted(
        block_diag(*stretches),
        block_diag(found.root, precision_root),
        source,
        found.shift,
        influence @ weights,
        np.transpose(np.linalg.qr((influence * np.sqrt(weights)).T, mode="r")),
    )
