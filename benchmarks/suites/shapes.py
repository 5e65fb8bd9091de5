"""Many levels and many parts, after the fit."""

import contextlib

import numpy as np
import pandas as pd
from scipy.special import expit

import compreg
from benchmarks.harness import Case
from benchmarks.suites.results import uncached


def parts(n, count, groups=0):
    rng = np.random.default_rng(count)
    x, g = rng.normal(size=(n, 2)), np.arange(n) % (groups or 1)
    logs = (
        x @ rng.normal(0, 0.2, (2, count)) + rng.normal(0, 0.3, (groups or 1, count))[g]
    )
    frame = pd.DataFrame(rng.gamma(8 * np.exp(logs))).add_prefix("p")
    formula = " + ".join(frame) + " ~ x + z" + " + (1 | g)" * bool(groups)
    return formula, frame.assign(x=x[:, 0], z=x[:, 1], g=g)


def levels(n, count):
    rng = np.random.default_rng(count)
    g, x = np.arange(n) % count, rng.normal(size=n)
    mean = expit(0.3 * x + rng.normal(0, 0.4, count)[g])
    return "y ~ x + C(g)", pd.DataFrame(
        {"y": rng.beta(20 * mean, 20 * (1 - mean)), "x": x, "g": g}
    )


def after(what, model, data, method, target):
    def fit():
        return model.from_formula(*data).fit()

    fresh = uncached(fit())
    return Case(what, lambda: method(fresh()), "one fit", fit, target)


def refused(data):
    with contextlib.suppress(ValueError):
        compreg.BetaModel.from_formula(*data)


def cases():
    def margins(fit):
        return fit.get_margeff()

    def intervals(fit):
        return fit.get_prediction().summary_frame()

    dirichlet, wide, grouped = (
        compreg.DirichletModel,
        parts(1000, 250),
        parts(1000, 20, 50),
    )
    yield after(
        "Margins, 700 levels, 7,000 rows",
        compreg.BetaModel,
        levels(7000, 700),
        margins,
        "0.33x",
    )
    yield after("Margins, 250 parts, 1,000 rows", dirichlet, wide, margins, "0.33x")
    yield after("Intervals, 250 parts, 1,000 rows", dirichlet, wide, intervals, "0.33x")
    yield after(
        "Log-ratio intervals, 20,000 rows of 5 parts",
        compreg.LogRatioModel,
        parts(20_000, 5),
        intervals,
        "0.5 s",
    )
    for count in (9_998, 10_001):
        data = levels(30_000, count)
        yield Case(
            f"Refusing {count:,} dummies",
            lambda data=data: refused(data),
            target="200 MB",
            memory=True,
        )
    for what, method, target in [
        ("Summary", lambda fit: fit.summary(), "1x"),
        ("Margins", margins, "0.33x"),
    ]:
        yield after(
            f"{what}, 20 parts in 50 groups", dirichlet, grouped, method, target
        )
