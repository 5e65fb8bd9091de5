"""Weigh mixtures, and kernels that follow them, by their density at held-out rows.

This is the stacking of Smyth and Wolpert (1999). A candidate is one kind of estimate,
fitted once for each fold. The folds' fits are averaged, and not refitted.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import combinations

import numpy as np

from compreg._numerics import Array
from compreg._numerics.blocks import fill_rows
from compreg._numerics.logratios import softmax
from compreg.kde._em import fit_mixtures
from compreg.kde._normals import Normals, joined, log_normals
from compreg.kde._plugin import normal_factor

COMPONENTS = (1, 2, 3, 4, 6, 9, 14)
# For some numbers of components: kernels' variances over their centres', as multiples
# of the normal-scale rule's. Each kind of kernel takes two copies of the rows or more.
_WIDTHS = {1: (2.0, 0.6), 3: (2.0, 0.6), 6: (2.0, 0.6)}
_FEWER_WIDTHS, _MOST_FOR_ALL_WIDTHS = {1: (2.0, 0.6), 6: (2.0,)}, 100_000
_MOST_FOR_FIVE_FOLDS, _MOST_FITTED = 10_000, 20_000
_MOST_SCORED = {1: 50_000, 2: 50_000}
_LEAST_MEMBERSHIP, _LEAST_WEIGHT = 0.02, 0.005


def held_out(
    terms: Iterable[Normals], left_out: Array, points: Array, rows: Array, rough: bool
) -> Array:
    """The log density at the `points` of `rows`, from the terms that never saw them.

    `left_out` flags the rows of each fold, folds × rows.
    """
    logs, left_out = np.full(len(rows), -np.inf), left_out[:, rows]
    for term in terms:
        at = np.flatnonzero(left_out[term.fold])
        own = term.log_density(points[at], rough, without=rows[at])
        logs[at] = np.logaddexp(logs[at], own)
    # Only one fold of each split left a row out, so scale its terms up to full weight.
    return logs + np.log(len(left_out) / left_out.sum(axis=0))


def _mixtures(fits: list[Normals], weight: float, widen: float = 1) -> list[Normals]:
    """The mean of the folds' mixtures, at this weight and multiple of the variances."""
    return [
        Normals(weight / len(fits) * shares, means, widen * covariances, fold=fold)
        for shares, means, covariances, _, fold in fits
    ]


def _kernels(
    z: Array, counts: Array, fits: list[Normals], width: float, weight: float
) -> Iterator[Normals]:
    """A kernel for each row and component, which keeps that component's variance."""

    def memberships(fit: Normals, at: slice) -> Array:
        logs = log_normals(z, fit.means, fit.covariances)(at)
        shares = softmax((logs + np.log(fit.weights)).T)
        shares *= shares > _LEAST_MEMBERSHIP
        return shares * (counts[at] / shares.sum(axis=0))

    for fit in fits:
        members = fill_rows(partial(memberships, fit), len(z), fit.means.size, axis=1)
        for k, (own, mean) in enumerate(zip(members, fit.means, strict=True)):
            if len(rows := np.flatnonzero(own)):
                ratio = width * normal_factor(own.sum(), z.shape[1])
                means = mean + (z[rows] - mean) / np.sqrt(1 + ratio)
                weights = own[rows] * (weight / len(fits) / len(z))
                kernel = ratio / (1 + ratio) * fit.covariances[k, None]
                yield Normals(weights, means, kernel, rows, fit.fold)


def _rounding_blur(z: Array, counts: Array, to_logs: Array) -> Array:
    """A covariance that keeps components from becoming ridges along rounded ratios.

    If different rows, a share s of all, have one value of a ratio, its steps are about
    √(2π) s standard deviations, and half a step smooths them out.
    """
    blur = np.zeros((z.shape[1],) * 2)
    for first, second in combinations(to_logs.T, 2):
        direction = (first - second) / np.linalg.norm(first - second)
        order = np.argsort(ratios := z @ direction)
        runs = np.flatnonzero(np.diff(ratios[order], prepend=-np.inf) > 1e-9)
        totals = np.add.reduceat(counts[order], runs)
        commonest = np.maximum.reduceat(counts[order], runs)
        share = (totals - commonest).max() / counts.sum()
        blur += np.pi / 2 * share**2 * np.outer(direction, direction)
    return blur * 2 / to_logs.shape[1]


def _stacking_weights(logs: Array, counts: Array, start: Array) -> Array:
    """The weights of candidates with these held-out log densities, candidates × rows.

    They are found by EM. The first three candidates are the single normal, its wide
    kernels and its narrow ones.
    """
    densities = np.exp(logs - logs.max(axis=0))
    weights = start / start.sum()
    for _ in range(100):
        weights *= densities @ (counts / (weights @ densities)) / counts.sum()
    # The likelihood heeds tails more than peaks, and is noisy. So narrow kernels keep
    # a share, unless the rows are many, or normal, or clearly favour the stack.
    gain = -counts @ np.log(0.1 + 0.9 * densities[2] / (weights @ densities))
    share = 0.6 * (1 - weights[:2].sum()) * np.exp(-max(gain, 0) / 10)
    share *= min(1, 1000 / len(counts))
    weights *= 1 - share
    weights[2] += share
    weights *= weights > _LEAST_WEIGHT
    return weights / weights.sum()


def stack(
    z: Array, to_logs: Array, counts: Array, rng: np.random.Generator
) -> tuple[list[Normals], Array, dict[str, float]]:
    """The stacked terms, the flags of each fold's rows, and each kind's weight.

    `z` holds distinct sphered rows, n × d, which occur `counts` times; `z @ to_logs`
    are their centred log-ratios, less a constant.
    """
    (n, d), counts = z.shape, counts / counts.mean()
    n_folds = min(n, 5) if n <= _MOST_FOR_FIVE_FOLDS else 2
    splits = [rng.permutation(n) % n_folds for _ in range(np.clip(1000 // n, 1, 3))]
    left_out = np.array([split == fold for split in splits for fold in range(n_folds)])
    order = rng.permutation(n)
    fitted, scored = order[: 2 * _MOST_FITTED], order[-_MOST_SCORED.get(d, 4_000) :]
    sds = np.linalg.norm(to_logs, axis=1)
    blur = _rounding_blur(z[fitted], counts[fitted], to_logs)
    # With many parts, some clusters show only after sphering and others only before.
    starts = np.array(
        [z[fitted] * (1 if d > 2 and b % 2 else sds) for b in range(len(left_out))]
    )
    training = counts[fitted] * ~left_out[:, fitted]
    widths = _WIDTHS if n <= _MOST_FOR_ALL_WIDTHS else _FEWER_WIDTHS
    # Candidates make their terms, at a weight, on demand: kernels take much memory.
    candidates: list[tuple[str, Callable[[float], Iterable[Normals]]]] = []
    logs: list[Array] = []
    scores: list[float] = []

    def offer(name: str, terms: Callable[[float], Iterable[Normals]]) -> None:
        candidates.append((name, terms))
        logs.append(held_out(terms(1), left_out, z[scored], scored, rough=True))

    for k in COMPONENTS:
        is_past_best = k > max(widths) and max(scores) > max(scores[-2:])
        if is_past_best or k * max(k, d + 1) > n:
            break
        fits = fit_mixtures(z[fitted], training, k, starts, blur, rng)
        offer(f"{k}-component mixture", partial(_mixtures, fits))
        scores.append(counts[scored] @ logs[-1])
        one_split = fits[:n_folds]
        if k in widths:
            for width in widths[k]:
                kernels = partial(_kernels, z, counts, one_split, width)
                offer(f"{k}-component kernels", kernels)
            offer("Tails", partial(_mixtures, one_split, widen=2.5))
        if k == 1:
            far_tails = partial(_mixtures, one_split, widen=9)
    # Among many rows the scores cannot tell close rivals apart. The clusters' kernels
    # then lead, since they alone both adapt and use every row.
    lead = max(1, n / _MOST_FITTED)
    start = np.array([lead if "kernels" in name else 1.0 for name, _ in candidates])
    start[:3] = 1
    weights = _stacking_weights(np.array(logs), counts[scored], start)
    # The next row may be unlike all of these, which no held-out row can show.
    unseen = 0.5 / (n + 1)
    weights = np.append((1 - unseen) * weights, unseen)
    candidates.append(("Tails", far_tails))

    kinds: dict[str, float] = {}
    found: list[Normals] = []
    for weight, (name, terms) in zip(weights, candidates, strict=True):
        if weight:
            kinds[name] = kinds.get(name, 0) + float(weight)
            found += terms(weight)
    mixtures = [
        joined(own, fold)
        for fold in range(len(left_out))
        if (own := [t for t in found if t.fold == fold and t.rows is None])
    ]
    return mixtures + [t for t in found if t.rows is not None], left_out, kinds
