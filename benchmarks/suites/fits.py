"""Fits, with standard errors."""

import compileall
import subprocess
import sys

import numpy as np
import pandas as pd
import statsmodels.api as sm
from statsmodels.multivariate.multivariate_ols import MultivariateLS
from statsmodels.othermod.betareg import BetaModel as TheirBeta

import compreg
from benchmarks.data import data, rows
from benchmarks.harness import Case, R


def beta_arrays(n, k, target=""):
    d = data(n, k)
    return Case(
        f"Beta, arrays, {rows(n)} × {k}",
        lambda: compreg.BetaModel(d.y, d.X, d.Z).fit().bse,
        "statsmodels",
        (lambda: TheirBeta(d.y, d.X, d.Z).fit().bse) if n <= 10**6 else None,
        target,
        memory=n >= 10**6,
    )


def beta_formula(n, k, what="", **kind):
    d = data(n, k, **kind)
    frame, formula = d.frame, f"y1 ~ {d.terms}"

    def fit(model):
        return (
            model.from_formula(formula, frame, exog_precision_formula="~ x1").fit().bse
        )

    return Case(
        f"Beta, formula, {rows(n)} × {k}{what}",
        lambda: fit(compreg.BetaModel),
        "statsmodels",
        lambda: fit(TheirBeta),
        memory=n >= 10**6,
    )


def dirichlet(n, k, parts, target="", peer=True):
    d = data(n, k, parts)
    frame = d.frame
    call = (
        f"d$Y <- DR_data(d[, 1:{parts}]); "
        f"DirichReg(Y ~ {d.terms} | x1, d, model = 'alternative')"
    )
    return Case(
        f"Dirichlet, formula, {rows(n)} × {k}, {parts} parts",
        lambda: compreg.DirichletModel.from_formula(d.parts_formula, frame).fit().bse,
        "DirichletReg",
        R("library(DirichletReg)", call, frame) if peer else None,
        target,
        memory=not peer,
    )


def weighted_beta():
    d = data(5000, 5)
    frame = d.frame.assign(w=np.arange(5000) % 7 + 1)
    return Case(
        "Beta, formula, 5,000 × 5, weights",
        lambda: (
            compreg.BetaModel.from_formula(d.share_formula, frame, freq_weights="w")
            .fit()
            .bse
        ),
        "betareg",
        R("library(betareg)", f"betareg({d.share_formula}, d, weights = w)", frame),
    )


def log_ratio(n, target=""):
    d = data(n, 10, 5)

    def ratios():
        return np.log(d.Y[:, :-1] / d.Y[:, -1:])

    def ours():
        return compreg.LogRatioModel(d.Y, d.X).fit().bse

    name = f"Log-ratio, arrays, {rows(n)} × 10, 5 parts"
    yield Case(
        name,
        ours,
        "MultivariateLS",
        lambda: MultivariateLS(ratios(), d.X).fit().bse,
        target,
        n >= 10**6,
    )
    if target:
        yield Case(
            name,
            ours,
            "OLS by coordinate",
            lambda: [sm.OLS(z, d.X).fit().bse for z in ratios().T],
            target,
        )
    frame, formula = d.frame, d.parts_formula.split("|")[0]
    theirs = (
        " + ".join(f"np.log({part} / y5)" for part in d.parts[:-1]) + f" ~ {d.terms}"
    )
    yield Case(
        name.replace("arrays", "formula"),
        lambda: compreg.LogRatioModel.from_formula(formula, frame).fit().bse,
        "MultivariateLS",
        lambda: MultivariateLS.from_formula(theirs, frame).fit().bse,
    )


def fractional(n, target=""):
    d = data(n, 10)
    y = np.clip(1.4 * d.y - 0.2, 0, 1)
    yield Case(
        f"Fractional logit, arrays, {rows(n)} × 10",
        lambda: compreg.FractionalModel(y, d.X).fit().bse,
        "GLM",
        lambda: sm.GLM(y, d.X, sm.families.Binomial()).fit(cov_type="HC0").bse,
        target,
    )
    d = data(n, 10, 4)
    # MNLogit takes only categories, so both fit one drawn from each row's shares.
    drawn = (d.Y.cumsum(axis=1) < np.random.default_rng(0).random((n, 1))).sum(axis=1)
    dummies = np.eye(4)[drawn]
    yield Case(
        f"Fractional, arrays, {rows(n)} × 10, 4 parts",
        lambda: compreg.FractionalModel(dummies, d.X).fit().bse,
        "MNLogit",
        lambda: sm.MNLogit(drawn, d.X).fit(cov_type="HC0", disp=0).bse,
        target,
    )


def zeros():
    loss, formula = (
        compreg.datasets.loss_aversion(),
        "invest ~ arrangement + male + age | arrangement",
    )
    yield Case(
        "Extended Beta, loss aversion",
        lambda: compreg.ExtendedBetaModel.from_formula(formula, loss).fit().bse,
        "betareg",
        R("library(betareg)", f"betareg({formula}, d)", loss),
        "20x",
    )
    d = data(400, 3)
    for share in (0.05, 0.27, 0.6):
        low, high = np.quantile(d.y, [0.7 * share, 1 - 0.3 * share])
        frame = d.frame.assign(y1=np.clip((d.y - low) / (high - low), 0, 1))
        yield Case(
            f"Extended Beta, 400 × 3, {share:.0%} exact",
            lambda: (
                compreg.ExtendedBetaModel.from_formula(d.share_formula, frame).fit().bse
            ),
            "betareg",
            # With more exact values, betareg finds no start.
            R("library(betareg)", f"betareg({d.share_formula}, d)", frame)
            if share < 0.4
            else None,
            "30x",
        )
    for n in (5000, 50_000):
        d = data(n, 5)
        frame = d.frame.assign(y1=np.clip(1.6 * d.y - 0.3, 0, 1))
        yield Case(
            f"Extended Beta, formula, {rows(n)} × 5",
            lambda: (
                compreg.ExtendedBetaModel.from_formula(d.share_formula, frame).fit().bse
            ),
            "betareg",
            R("library(betareg)", f"betareg({d.share_formula}, d)", frame)
            if n == 5000
            else None,
            memory=n > 5000,
        )
    frame = frame[frame.y1 < 1]
    yield Case(
        "Inflated Beta, formula, 50,000 × 5",
        lambda: (
            compreg.InflatedBetaModel.from_formula(d.share_formula + "| x2", frame)
            .fit()
            .bse
        ),
        "glmmTMB",
        R(
            "library(glmmTMB)",
            f"glmmTMB(y1 ~ {d.terms}, d, beta_family(), ~ x2, ~ x1)",
            frame,
        ),
    )
    for n in (2000, 20_000):
        d = data(n, 4, 30)
        sparse = d.Y * (np.random.default_rng(0).random(d.Y.shape) < 0.5)
        yield Case(
            f"Inflated Dirichlet, arrays, {rows(n)} × 4, 30 parts",
            lambda: (
                compreg.InflatedDirichletModel(sparse, d.X, d.Z, exog_inflation=d.Z)
                .fit()
                .bse
            ),
            memory=True,
        )


def mixed(n, parts=2, quadrature=1, target="", peer=False):
    d = data(n, 3, parts, groups=n // 20)
    frame, formula = d.frame, d.share_formula if parts == 2 else d.parts_formula
    model = compreg.MixedBetaModel if parts == 2 else compreg.MixedDirichletModel
    call = (
        f"glmmTMB(y1 ~ {d.terms} + (1 | group), d, beta_family(), dispformula = ~ x1)"
    )
    return Case(
        f"Mixed, {parts} parts, {rows(n)} × 3, groups of 20, "
        f"{'Laplace' if quadrature else 'default'}",
        lambda: (
            model.from_formula(formula, frame, groups="group")
            .fit(quadrature=quadrature)
            .bse
        ),
        "glmmTMB, one share",
        R("library(glmmTMB)", call, frame) if peer else None,
        target,
        memory=not peer,
    )


def many():
    rng, n, count = np.random.default_rng(0), 100, 20_000
    frame = pd.DataFrame({"case": np.arange(n) % 2, "age": rng.normal(50, 10, n)})
    eta = rng.normal(0, 1.5, count) + np.outer(frame.case, rng.normal(0, 0.1, count))
    mu, phi = 1 / (1 + np.exp(-eta)), np.exp(rng.uniform(3, 5.5, count))
    y, exog = (
        np.clip(rng.beta(mu * phi, (1 - mu) * phi), 1e-9, 1 - 1e-9),
        sm.add_constant(frame.to_numpy()),
    )
    return Case(
        "fit_many, 100 × 2, 20,000 responses",
        lambda: compreg.fit_many(y, "case + age", frame, test="case", progress=False),
        "statsmodels, Wald only",
        lambda: [TheirBeta(one, exog).fit().pvalues for one in y.T[:200]],
        "30x",
        memory=True,
        peer_times=100,
    )


def importing():
    def run(statement):
        return lambda: subprocess.run([sys.executable, "-c", statement], check=True)

    # As pip does on installing; an editable install may have no bytecode.
    compileall.compile_dir(compreg.__path__[0], quiet=1)
    theirs = run("from statsmodels.othermod.betareg import BetaModel")
    return Case("Import", run("from compreg import BetaModel"), "statsmodels", theirs)


def cases():
    yield importing()
    for n, k, target in [
        (50, 2, "2x"),
        (1000, 5, "3x"),
        (10**5, 10, "10x"),
        (10**6, 10, "15x"),
        (10**7, 10, ""),
    ]:
        yield beta_arrays(n, k, target)
    for n, k in [(50, 2), (1000, 5), (10**6, 10)]:
        yield beta_formula(n, k)
    yield beta_formula(30_000, 3, ", 200 levels, some rare", levels=200)
    yield beta_formula(20_000, 8, ", skewed", skewed=True)
    yield weighted_beta()
    yield dirichlet(1000, 5, 4, "30x")
    yield dirichlet(20_000, 5, 5, "100x")
    yield dirichlet(2000, 4, 20, "100x")
    yield dirichlet(500, 2, 50)
    yield dirichlet(20_000, 4, 50, peer=False)
    yield dirichlet(10**6, 5, 5, peer=False)
    yield from log_ratio(200)
    yield from log_ratio(10**6, "2x")
    yield from fractional(200)
    yield from fractional(10**6, "3x")
    yield from zeros()
    yield mixed(400, peer=True)
    yield mixed(20_000, target="10x", peer=True)
    yield mixed(20_000, quadrature=None, peer=True)
    yield mixed(20_000, 4, None, "1x", peer=True)
    yield mixed(10**5)
    yield mixed(10**6)
    yield many()
