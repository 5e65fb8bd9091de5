"""Random effects, by Laplace's approximation, with standard errors."""

import numpy as np
import pandas as pd
from scipy.special import expit

import compreg
from benchmarks.data import rows
from benchmarks.harness import Case, R


def survey(n, sites, years, terms):
    """Four plots to a site, crossed with years; only the `terms` have effects."""
    rng = np.random.default_rng(n)
    site, plot, year = (rng.integers(size, size=n) for size in (sites, 4, years))
    x, treated = rng.normal(size=n), site % 2
    eta = -0.5 + 0.3 * x + 0.4 * treated + rng.normal(0, 0.5, sites)[site]
    eta += rng.normal(0, 0.3, (sites, 4))[site, plot] * ("plot" in terms)
    eta += rng.normal(0, 0.4, years)[year] * ("year" in terms)
    eta += rng.normal(0, 0.3, sites)[site] * x * ("x" in terms)
    y = rng.beta(15 * expit(eta), 15 * expit(-eta)).clip(1e-12, 1 - 1e-12)
    absent = rng.random(n) < expit(-1.5 + 0.5 * x + rng.normal(size=sites)[site])
    columns = {"site": site, "plot": plot, "year": year, "x": x, "treated": treated}
    return pd.DataFrame(columns | {"y": y, "y0": y * ~absent})


def case(what, n, sites, years, terms, target="", zeros=False):
    frame, model = survey(n, sites, years, terms), compreg.BetaModel
    formula = f"{'y0' if zeros else 'y'} ~ treated + x + {terms}"
    call = f"glmmTMB({formula}, d, beta_family(), ~ {f'x + {terms}' if zeros else 0})"
    if zeros:
        model, formula = compreg.InflatedBetaModel, f"{formula} | 1 | x + {terms}"
    return Case(
        f"{what}, {rows(n)} rows",
        lambda: model.from_formula(formula, frame).fit(quadrature=1).bse,
        "glmmTMB",
        R("library(glmmTMB)", call, frame) if target else None,
        target,
        memory=not target,
    )


def cases():
    nested, crossed = "(1 | site/plot) + (1 | year)", "(1 | site) + (1 | year)"
    yield case("Plots in 20 sites, crossed with 6 years", 480, 20, 6, nested, "3x")
    yield case("Plots in 250 sites, with 20 years", 20_000, 250, 20, nested, "20x")
    yield case("Slopes in 500 groups", 20_000, 500, 1, "(1 + x | site)", "20x")
    yield case("1,000 × 200 crossed", 20_000, 1000, 200, crossed, "20x")
    yield case("Zero-inflated, 500 groups", 20_000, 500, 1, "(1 | site)", "20x", True)
    for n in (250_000, 10**6):
        yield case(f"{n // 20:,} × 500 crossed", n, n // 20, 500, crossed)
