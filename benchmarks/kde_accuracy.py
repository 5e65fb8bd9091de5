"""Print the tables of docs/density.md: python -m benchmarks.kde_accuracy [table]."""

import sys
import warnings
from functools import partial
from unittest.mock import patch

import numpy as np
from scipy import stats
from scipy.linalg import eigvalsh

from compreg import datasets, simplex
from compreg.kde import (
    AdaptiveKDE,
    DirichletKDE,
    LogRatioKDE,
    NormalMixture,
    _pairs,
    ise_study,
)
from compreg.kde._selectors import SELECTORS

ROWS = {2: 5_000, 3: 5_000, 4: 5_500}


def samples(n_parts):
    """Two clusters; the same with three rows far away; and tails of t with 2 df."""
    rng, shape = np.random.default_rng(0), (ROWS[n_parts], n_parts - 1)
    clusters = 0.6 * rng.normal(size=shape)
    clusters[::3] = 0.4 * clusters[::3] + 1.5
    outliers = clusters.copy()
    outliers[:3] = rng.normal(size=(3, n_parts - 1)) * [[10], [30], [100]]
    heavy = np.clip(0.3 * rng.standard_t(2, shape), -200, 200)
    return [simplex.ilr_inv(points) for points in (clusters, outliers, heavy)]


def binning_error(data, bw):
    binned = LogRatioKDE(data, bw).bw
    with patch.object(_pairs, "_MOST_EXACT_ROWS", {}):
        return np.abs(eigvalsh(binned, LogRatioKDE(data, bw).bw) - 1).max()


def print_binning_errors():
    print("| `bw` | 2 parts | 3 parts | 4 parts |\n|---|--:|--:|--:|")
    for bw in ("plugin", "samse", "unconstrained", "scv", "lscv", "likelihood"):
        worst = [max(binning_error(x, bw) for x in samples(parts)) for parts in ROWS]
        cells = " | ".join(f"{100 * error:.4f}%" for error in worst)
        print(f'| `"{bw}"` | {cells} |', flush=True)


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def header(*names):
    row(*names)
    print("|---|" + "--:|" * (len(names) - 1))


def clusters(n_parts, gap, variance=1):
    unit = np.eye(n_parts - 1)
    means, name = [0 * unit[0], gap * unit[0]], f"{gap}, {variance}"
    return NormalMixture([0.5, 0.5], means, [unit, variance * unit], name)


def print_auto():
    shown = ["auto", "plugin", "normal", "likelihood"]
    header("Parts", *(f'`"{bw}"`' for bw in shown))
    for parts in (2, 3, 4, 5, 8, 15):
        more = ("scv", "unconstrained", "lscv")
        methods = shown + [bw for bw in more if SELECTORS[bw].takes(parts, 400)]
        truths = [clusters(parts, *shape) for shape in ([0], [3], [8], [3, 0.3])]
        study = ise_study(truths, methods, n=400, n_samples=20, rng=0, progress=False)
        errors = study.pivot_table("ise", "density", "method", "median")
        worst = errors.div(errors.drop(columns="auto").min(axis=1), axis=0).max()
        row(parts, *(f"{worst[bw]:.2f}" for bw in shown))


def print_regions():
    header("Parts", "Rows", "`LogRatioKDE`", "`AdaptiveKDE`", '`of="estimate"`')
    for parts, n in [(3, 400), (5, 400), (8, 400), (15, 400), (15, 100)]:
        truth, held = clusters(parts, 0), []
        for seed in range(20):
            data, new = np.split(truth.rvs(n + 2000, rng=seed), [n])
            plain, adaptive = LogRatioKDE(data), AdaptiveKDE(data)
            cases = (plain, None), (adaptive, None), (plain, "estimate")
            held.append([k.pdf(new) >= k.hdr_levels(0.9, of=of) for k, of in cases])
        row(parts, n, *(f"{share:.1%}" for share in np.mean(held, axis=(0, 2))))


def replicated_share(build, parts, noise, layout, seed):
    """The share of new specimens in the 95% region of 150, each analysed 1-6 times."""
    rng = np.random.default_rng(seed)
    logs = rng.normal(size=(1150, parts))
    groups = np.repeat(np.arange(150), rng.integers(1, 7, 150))
    groups = groups if layout == "adjacent" else rng.permutation(groups)
    data, new = (np.exp(0.4 * rng.normal(x, noise)) for x in (logs[groups], logs[150:]))
    kde = build(data, **({"groups": groups} if layout == "groups" else {}))
    return np.mean(kde.pdf(new) >= kde.hdr_levels(0.95))


def print_replicates(layouts=("adjacent", "shuffled", "groups")):
    header("Parts", "Noise", *layouts)
    for parts, noises in {3: (0.03, 0.1), 8: (0.25, 0.5), 15: (0.5, 0.75, 1.2)}.items():
        for noise in noises:
            cells = []
            for layout in layouts:
                shares = [
                    [replicated_share(build, parts, noise, layout, s) for s in range(5)]
                    for build in (AdaptiveKDE, LogRatioKDE, DirichletKDE)
                ]
                cells.append(", ".join(f"{100 * s:.0f}" for s in np.mean(shares, 1)))
            row(parts, noise, *cells)


def independent(law, bend=0.0, width=1.0):
    """Draws and density of two coordinates of one law; the second may bend."""

    def draw(n, rng):
        u, v = law.rvs((2, n), random_state=rng)
        return simplex.ilr_inv(np.c_[u, width * v + bend * u**2])

    def pdf(x):
        u, v = simplex.ilr(x).T
        return law.pdf(u) * law.pdf((v - bend * u**2) / width) / width

    return draw, pdf


def dirichlet(*alphas):
    def pdf(x):
        return stats.dirichlet.pdf(x.T, alphas) * np.sqrt(3) * x.prod(axis=1)

    return lambda n, rng: rng.dirichlet(alphas, n), pdf


NOT_MIXTURES = {
    "gamma(2) coordinates": independent(stats.gamma(2, scale=0.5)),
    "skew-normal(6) coordinates": independent(stats.skewnorm(6)),
    "log-normal(0.6) coordinates": independent(stats.lognorm(0.6)),
    "a parabola": independent(stats.norm(), bend=0.6, width=0.4),
    "Dirichlet(0.7, 1, 2)": dirichlet(0.7, 1, 2),
    "Dirichlet(5, 3, 2)": dirichlet(5, 3, 2),
}


def print_adaptive(n_samples=100):
    header("Density", "ISE over DH's")
    methods = ["adaptive", "plugin"]
    study = ise_study(None, methods, n_samples=n_samples, rng=0, progress=False)
    errors = study.pivot_table("ise", "density", "method", "median", sort=False)
    ratios = errors["adaptive"] / errors["plugin"]
    for name, ratio in ratios.items():
        row(name, f"{ratio:.2f}")
    row("geometric mean", f"{stats.gmean(ratios):.2f}")


def print_other_shapes(n_samples=60):
    header("Density", "ISE over DH's")
    rng = np.random.default_rng(0)
    for name, (draw, pdf) in NOT_MIXTURES.items():
        y = simplex.ilr(draw(20_000, rng))
        ends = np.quantile(y, [5e-4, 1 - 5e-4], axis=0) + np.outer([-1, 1], y.std(0))
        mesh = np.meshgrid(*np.linspace(*ends, 100).T)
        x = simplex.ilr_inv(np.reshape(mesh, (2, -1)).T)
        truth, errors = pdf(x), []
        for _ in range(n_samples):
            data = draw(100, rng)
            fits = AdaptiveKDE(data), LogRatioKDE(data)
            errors.append([np.sum((k.pdf(x, "aitchison") - truth) ** 2) for k in fits])
        row(name, f"{np.divide(*np.median(errors, axis=0)):.2f}")


def held_out_scores(data, seed):
    """Mean log densities in three folds: our best selector, BIC's mixture, ours."""
    from sklearn.mixture import GaussianMixture

    folds, scores = np.random.default_rng(seed).permutation(len(data)) % 3, []
    selectors = [bw for bw, s in SELECTORS.items() if s.takes(*data.shape[::-1])]
    builders = [*(partial(LogRatioKDE, bw=bw) for bw in selectors), AdaptiveKDE]
    for fold in range(3):
        fitted, new = data[folds != fold], data[folds == fold]
        y = simplex.ilr(fitted)
        mixtures = [GaussianMixture(k, random_state=0).fit(y) for k in range(1, 10)]
        peer = min(mixtures, key=lambda mixture: mixture.bic(y))
        ours = [build(fitted).logpdf(new, "aitchison").mean() for build in builders]
        scores.append([*ours, peer.score(simplex.ilr(new))])
    *plain, adaptive, peer = np.mean(scores, axis=0)
    return max(plain), peer, adaptive


def print_rivers():
    header("Parts", "Best `LogRatioKDE`", "`GaussianMixture`, by BIC", "`AdaptiveKDE`")
    for parts in (3, 8, 12):
        data = datasets.river_water().iloc[:, 1 : parts + 1].to_numpy()
        scores = np.mean([held_out_scores(data, seed) for seed in range(3)], axis=0)
        row(parts, *(f"{score:.2f}" for score in scores))


TABLES = {
    "regions": print_regions,
    "replicates": print_replicates,
    "adaptive": print_adaptive,
    "shapes": print_other_shapes,
    "rivers": print_rivers,
    "auto": print_auto,
    "binning": print_binning_errors,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for table in sys.argv[1:] or TABLES:
        TABLES[table]()
        print()
