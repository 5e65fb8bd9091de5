"""Normal mixtures by EM, for all the folds of sphered rows at once.

Shapes: n rows, d coordinates, b folds and k components.
"""

import numpy as np

from compreg._numerics import Array
from compreg.kde._normals import Normals, log_scales

# Counted steps, where a tolerance would let rounding error change the result.
_STEPS, _KMEANS_STEPS = 25, 4
_PRIOR_ROWS, _POOLED_SHARE = 3, 0.03


def _kmeans(points: Array, weights: Array, k: int, rng: np.random.Generator) -> Array:
    """Weighted memberships, b × k × n, from k-means++ seeds and Lloyd's steps."""
    norms, b = np.square(points).sum(axis=2)[:, None], len(weights)

    def squared_distances(centres: Array) -> Array:
        own = np.square(centres).sum(axis=2, keepdims=True)
        return np.abs(norms - 2 * centres @ points.mT + own)

    centres = np.empty((b, k, points.shape[2]))
    nearest = np.ones_like(weights)
    for j in range(k):
        odds = np.cumsum(weights * nearest, axis=1)
        chosen = (odds < rng.random((b, 1)) * odds[:, -1:]).sum(axis=1)
        centres[:, j] = points[np.arange(b), chosen]
        distances = squared_distances(centres[:, j, None])[:, 0]
        nearest = np.minimum(nearest, distances) if j else distances
    for _ in range(_KMEANS_STEPS):
        distances = squared_distances(centres)
        # Rounded rows are often halfway, and rounding error must not decide.
        members = distances <= distances.min(1, keepdims=True) + 1e-9 * norms.mean()
        members = members * (weights / members.sum(axis=1))[:, None]
        centres = members @ points / (members.sum(axis=2, keepdims=True) + 1e-9)
    return members


def fit_mixtures(
    z: Array,
    weights: Array,
    k: int,
    starts: Array,
    blur: Array,
    rng: np.random.Generator,
) -> list[Normals]:
    """Fit a mixture to `z` for each fold, whose rows have these `weights`, b × n.

    EM begins from clusters of `starts`, the rows in b × n × d coordinates. Each
    covariance is shrunk towards the components' mean covariance and a little of the
    fold's, so that none can collapse on to a few rows; then `blur` is added.
    """
    d = z.shape[1]
    i, j = np.triu_indices(d)
    column_of = np.empty((d, d), int)
    column_of[i, j] = column_of[j, i] = np.arange(len(i))
    # Either step is one product with these sufficient statistics.
    statistics = np.column_stack([np.ones(len(z)), z, z[:, i] * z[:, j]])

    def moments(members: Array) -> tuple[Array, Array, Array]:
        """The components' sizes, means and scatter matrices."""
        sums = members.reshape(-1, len(z)) @ statistics
        sums = sums.reshape(*members.shape[:2], -1)
        sizes = sums[..., :1] + 1e-9
        means = sums[..., 1 : d + 1] / sizes
        outer = (sizes * means)[..., None] * means[..., None, :]
        return sizes[..., None], means, sums[..., d + 1 + column_of] - outer

    total, means, scatter = moments(weights[:, None])
    covariances = pooled = (scatter + np.eye(d)) / total
    shares = np.ones((len(weights), 1))
    members = _kmeans(starts, weights, k, rng)
    for _ in range(_STEPS if k > 1 else 0):
        sizes, means, scatter = moments(members)
        within = scatter.sum(axis=1, keepdims=True) / total
        prior = _PRIOR_ROWS * (within + _POOLED_SHARE * (pooled - within))
        covariances = (scatter + prior) / (sizes + _PRIOR_ROWS) + blur
        shares, precisions = (sizes / total)[..., 0, 0], np.linalg.inv(covariances)
        slopes = (precisions @ means[..., None])[..., 0]
        intercepts = np.log(shares) + log_scales(covariances)
        intercepts -= (slopes * means).sum(-1) / 2
        curvatures = precisions[..., i, j] * np.where(i == j, -0.5, -1)
        natural = np.concatenate([intercepts[..., None], slopes, curvatures], axis=-1)
        logs = natural.reshape(-1, natural.shape[-1]) @ statistics.T
        members = logs.reshape(members.shape)
        members -= members.max(axis=1, keepdims=True)
        np.exp(np.maximum(members, -60, out=members), out=members)
        members *= (weights / members.sum(axis=1))[:, None]
    return [
        Normals(shares[b], means[b], covariances[b], fold=b) for b in range(len(shares))
    ]
