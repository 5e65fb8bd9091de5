"""Smooths, absorbed factors, counts and the ordered Beta, with standard errors."""

import os

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import compreg
from benchmarks.data import rows
from benchmarks.harness import Case, R


def smooths(n, peer="", target=""):
    rng = np.random.default_rng(n)
    a, b, c = rng.uniform(size=(3, n))
    mean = expit(np.sin(5 * a) + 2 * np.exp(-30 * (b - 0.4) ** 2) - 1.2)
    y = rng.beta(12 * mean, 12 * (1 - mean)).clip(1e-9, 1 - 1e-9)
    frame, formula = (
        pd.DataFrame({"y": y, "a": a, "b": b, "c": c}),
        "y ~ s(a) + s(b) + s(c)",
    )
    how = "discrete = TRUE" if peer == "bam" else 'method = "REML"'
    return Case(
        f"Three smooths, {rows(n)} rows",
        lambda: compreg.BetaModel.from_formula(formula, frame).fit().bse,
        f"mgcv's {peer}",
        R("library(mgcv)", f"{peer}({formula}, betar(), d, {how})", frame)
        if peer
        else None,
        target,
        memory=not peer,
    )


def absorbed(n):
    rng = np.random.default_rng(n)
    firm, year = rng.integers(n // 10, size=n), rng.integers(20, size=n)
    x, z = rng.normal(size=(2, n))
    mean = expit(
        0.3 * x - 0.2 * z + 0.6 * rng.normal(size=n // 10)[firm] + year / 40 - 0.7
    )
    y = rng.binomial(20, mean) / 20
    frame = pd.DataFrame({"y": y, "x": x, "z": z, "firm": firm, "year": year})

    def fit():
        model = compreg.FractionalModel.from_formula(
            "y ~ x + z", frame, absorb=["firm", "year"]
        )
        return model.fit(cov_type="cluster", cov_kwds={"groups": "firm"}).bse

    call = "feglm(y ~ x + z | firm + year, d, quasibinomial(), cluster = ~firm)"
    work = f"Fractional, {rows(n)} rows, {n // 10:,} + 20 absorbed levels, clustered"
    return Case(
        work,
        fit,
        "fixest",
        R("library(fixest); setFixest_nthreads(2)", call, frame),
        "2x",
        True,
    )


def one_share(what, model, formula, family, their_response, **options):
    rng, n = np.random.default_rng(0), 20_000
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "z", "w"])
    frame["g"], total = rng.integers(500, size=n), rng.integers(10, 200, n)
    eta = (
        0.4 * frame.x
        - 0.3 * frame.z
        - 0.5
        + ("|" in formula) * 0.5 * rng.normal(size=500)[frame.g]
    )
    y, place = (
        rng.beta(8 * expit(eta), 8 * expit(-eta)).clip(1e-9, 1 - 1e-9),
        eta + rng.logistic(size=n),
    )
    frame["hits"] = rng.binomial(total, y)
    frame["misses"], frame["y"] = (
        total - frame.hits,
        np.select([place < -2, place > 2], [0, 1], y),
    )
    call = f"glmmTMB({their_response} ~ {formula.split('~')[1]}, d, {family}())"
    return Case(
        f"{what}, 20,000 rows",
        lambda: model.from_formula(formula, frame).fit(**options).bse,
        "glmmTMB",
        R("library(glmmTMB)", call, frame),
        "20x",
    )


def counts(n, parts, target):
    rng = np.random.default_rng(n)
    x = rng.normal(size=(n, 2))
    shares = rng.gamma(
        40
        * softmax(
            x @ rng.normal(0, 0.3, (2, parts)) + rng.normal(0, 0.5, parts), axis=1
        )
    )
    values = rng.multinomial(
        rng.integers(200, 1000, n), shares / shares.sum(axis=1, keepdims=True)
    )
    frame = pd.DataFrame(values).add_prefix("p").assign(x=x[:, 0], z=x[:, 1])
    names = list(frame.columns[:parts])
    formula = f"{' + '.join(names)} ~ x + z"
    call = f"MGLMreg(cbind({', '.join(names)}) ~ x + z, d, dist = 'DM')"
    return Case(
        f"Dirichlet-multinomial, {n:,} rows of {parts} parts",
        lambda: (
            compreg.DirichletMultinomialModel.from_formula(
                formula, frame, parametrization="alpha"
            )
            .fit()
            .bse
        ),
        "MGLM",
        R("library(MGLM)", call, frame, os.environ.get("RSCRIPT_MGLM")),
        target,
    )


def many():
    rng, size = np.random.default_rng(0), (24, 10_000)
    mean, totals = expit(rng.normal(size=size[1])), rng.integers(20, 100, size)
    shares = rng.beta(30 * mean, 30 * (1 - mean), size).clip(1e-9, 1 - 1e-9)
    hits, data = rng.binomial(totals, shares), {"t": np.arange(24) % 2}
    return Case(
        "fit_many, 10,000 counts of 24 samples",
        lambda: compreg.fit_many(
            hits, "t", data, test="t", totals=totals, progress=False
        ),
        "on shares",
        lambda: compreg.fit_many(shares, "t", data, test="t", progress=False),
        "0.33x",
    )


def cases():
    yield smooths(500, "gam", "3x")
    yield smooths(20_000, "bam", "5x")
    yield smooths(10**6)
    yield absorbed(10**6)
    hits, pair = compreg.BetaBinomialModel, "cbind(hits, misses)"
    yield one_share(
        "Beta-binomial", hits, "hits + misses ~ x + z + w", "betabinomial", pair
    )
    yield one_share(
        "Ordered Beta", compreg.OrderedBetaModel, "y ~ x + z + w", "ordbeta", "y"
    )
    yield one_share(
        "Beta-binomial in 500 groups, Laplace",
        hits,
        "hits + misses ~ x + z + w + (1 | g)",
        "betabinomial",
        pair,
        quadrature=1,
    )
    yield counts(5000, 10, "20x")
    yield counts(200, 8, "5x")
    yield counts(500, 50, "5x")
    yield many()
