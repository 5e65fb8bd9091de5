"""Density estimation."""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.stats import gaussian_kde

from benchmarks.harness import Case, R
from compreg import simplex
from compreg.kde import (
    AdaptiveKDE,
    DirichletKDE,
    LogRatioKDE,
    benchmark_densities,
    ise_study,
)
from compreg.kde._stacking import COMPONENTS

SELECTORS = ["plugin", "samse", "unconstrained", "lscv", "scv", "likelihood", "normal"]
AT_SCALE = "seconds, 1 GB"


def sample(n, n_parts=3, seed=0):
    """Draws from the trimodal density, or from two Dirichlets for more parts."""
    if n_parts == 3:
        return benchmark_densities()[8].rvs(n, rng=seed)
    rng, alphas = np.random.default_rng(seed), np.arange(2, n_parts + 2)
    return np.r_[rng.dirichlet(alphas, n // 2), rng.dirichlet(alphas[::-1], n // 2)]


def beside_ks(work, data, bw, call, target):
    frame = pd.DataFrame(simplex.ilr(data))
    peer = R("library(ks); y <- as.matrix(d)", call, frame)
    name = "ks, binned" if "TRUE" in call else "ks"
    return Case(work, partial(LogRatioKDE, data, bw), name, peer, target)


def draw(kde):
    figure = kde.plot()
    figure.canvas.draw()
    plt.close(figure)


def search_mixtures(points):
    """Five folds over the numbers of components that AdaptiveKDE always tries."""
    from sklearn.mixture import GaussianMixture
    from sklearn.model_selection import GridSearchCV

    grid = {"n_components": COMPONENTS[:5]}
    return GridSearchCV(GaussianMixture(random_state=0), grid, cv=5).fit(points)


def cases():
    exact, binned = "Hpi(y, binned = FALSE)", "Hpi(y, binned = TRUE)"
    for work, data, bw, call, target in [
        ("Plug-in, n = 100", sample(100), "plugin", exact, "10x"),
        ("Plug-in, n = 1,000", sample(1000), "plugin", exact, "10x"),
        ("Plug-in, n = 100,000", sample(100_000), "plugin", binned, "3x"),
        ("Plug-in, 4 parts, n = 5,000", sample(5000, 4), "plugin", binned, "10x"),
        ("LSCV, n = 1,000", sample(1000), "lscv", "Hlscv(y, binned = FALSE)", "20x"),
        (
            "SCV, n = 1,000",
            sample(1000),
            "scv",
            "Hscv(y, pilot = 'unconstr', binned = FALSE)",
            "10x",
        ),
    ]:
        yield beside_ks(work, data, bw, call, target)
    many = partial(LogRatioKDE, sample(5000, 15), "plugin")
    yield Case("Plug-in, 15 parts, n = 5,000", many)
    for parts in (8, 15):
        work = f"Automatic bandwidth, {parts} parts, n = 1e6"
        yield Case(work, partial(LogRatioKDE, sample(1_000_000, parts)), memory=True)

    data, points = sample(5000), sample(5000, seed=1)
    yield Case(
        "Density of 5,000 points at 5,000",
        partial(LogRatioKDE(data, "normal").pdf, points),
        "scipy",
        partial(gaussian_kde(simplex.ilr(data).T), simplex.ilr(points).T),
        "2x",
    )
    yield Case("Density plot, n = 100", partial(draw, LogRatioKDE(sample(100))))

    million = sample(1_000_000)
    for bw in SELECTORS:
        work = f"LogRatioKDE, {bw}, n = 1e6"
        yield Case(
            work, partial(LogRatioKDE, million, bw), target=AT_SCALE, memory=True
        )
    plot = partial(draw, LogRatioKDE(million))
    yield Case("Density plot, n = 1e6", plot, target=AT_SCALE, memory=True)

    work = "Outliers, n = 1e6"
    yield Case(work, LogRatioKDE(million).outliers, target=AT_SCALE, memory=True)

    yield Case(
        "AdaptiveKDE, n = 100", partial(AdaptiveKDE, sample(100)), target="0.2 s"
    )
    data = sample(2000, 12)
    yield Case(
        "AdaptiveKDE, 12 parts, n = 2,000",
        partial(AdaptiveKDE, data),
        "scikit-learn",
        partial(search_mixtures, simplex.ilr(data)),
        "1x",
    )
    work = "AdaptiveKDE, n = 1e6"
    yield Case(work, partial(AdaptiveKDE, million), target=AT_SCALE, memory=True)

    data = sample(1000)
    for bw in ("likelihood", "lscv"):
        yield Case(f"DirichletKDE, {bw}, n = 1,000", partial(DirichletKDE, data, bw))
    yield Case("DirichletKDE plot, n = 1,000", partial(draw, DirichletKDE(data, 0.01)))

    study = partial(ise_study, n_jobs=-1, rng=0, progress=False)
    yield Case("The full study, on all cores", study, target="2 min")
