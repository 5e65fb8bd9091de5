"""Nakagawa and Schielzeth's split of the variance on the link's scale."""

import numpy as np

from compreg._fit.record import Fit, lasting
from compreg._numerics import Array
from compreg._numerics.blocks import ALL


@lasting
def variance_shares(fit: Fit) -> Array | None:
    """The shares of the mean's fixed terms, of its random terms, and of the rows.

    For parts, each is a total over the centred log-ratios, which no reference affects.
    A random slope's variance is averaged over the rows (Johnson 2014).
    """
    regression, family = fit.regression, fit.family
    if not regression.random:
        return None
    weights, to_logs = regression.rows.weights, family.embedding
    to_logs = np.eye(1) if to_logs is None else to_logs - to_logs.mean(axis=0)

    def average(values: Array) -> Array:
        by_row = weights if values.shape[-1] > 1 else None
        return np.average(values, axis=-1, weights=by_row, keepdims=True)

    eta = regression.system.row_predictors(fit.theta, ALL)
    centre, random = list(map(average, eta)), 0.0
    for block, component in zip(regression.random, fit.layout.components, strict=True):
        if block.equation == 0:
            root = block.root(fit.theta[component.at])
            by_part = np.tensordot(to_logs, root.reshape(len(eta[0]), -1, block.q), 1)
            for loadings in by_part:
                random += average((loadings.T @ block.design.columns(ALL)) ** 2).sum()
    fixed = average((to_logs @ (eta[0] - centre[0])) ** 2).sum()
    variances = np.array([fixed, random, family.link_variance(centre)])
    return variances / variances.sum()
