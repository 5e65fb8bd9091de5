"""The simulations of docs/accuracy.md: python -m benchmarks.accuracy [name ...]."""

import json
import sys

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, softmax

import compreg
from tests.helpers import DATA, load
from tests.test_reference import CLASSES, flatten

RUNS = 2000


def table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print(
            "|",
            " | ".join(f"{v:.1%}" if isinstance(v, float) else str(v) for v in row),
            "|",
        )
    print(flush=True)


def hard():
    worst = np.zeros(3)
    for case in json.loads((DATA / "hard" / "cases.json").read_text()):
        formula = f"{case['formula']} | {case['precision']}"
        fit = (
            CLASSES[case["model"]]
            .from_formula(formula, load(f"hard/{case['file']}"))
            .fit()
        )
        params, se = (
            pd.Series(flatten(block)) for block in (case, case["se_observed"])
        )
        gaps = abs(fit.params - params) / se, abs(fit.bse / se - 1)
        worst = np.maximum(
            worst, [*(gap.max() for gap in gaps), fit.mle_retvals["iterations"]]
        )
    table(
        ["Estimates, in standard errors", "Standard errors, relative", "Steps"],
        [[f"{worst[0]:.0e}", f"{worst[1]:.0e}", int(worst[2])]],
    )


def bias():
    rng, exog, rows = (
        np.random.default_rng(2),
        np.c_[np.ones(20), np.linspace(-1, 1, 20)],
        [],
    )
    for name, slopes in [("Beta", [1, 0]), ("Dirichlet", [1, -0.5, 0])]:
        found = []
        for _ in range(2 * RUNS):
            y = compreg.simplex.closure(
                rng.gamma(20 * softmax(np.outer(exog[:, 1], slopes), axis=1))
            )
            model = (
                compreg.BetaModel(y[:, 0], exog)
                if name == "Beta"
                else compreg.DirichletModel(y, exog)
            )
            found.append(
                [
                    model.fit(bias=kind).params.iloc[-1]
                    for kind in (None, "corrected", "reduced")
                ]
            )
        errors = np.array(found) - np.log(20)
        rows.append(
            [
                name,
                *(f"{v:.3f}" for v in errors.mean(axis=0)),
                f"{errors.std(axis=0).max() / len(errors) ** 0.5:.3f}",
            ]
        )
    table(
        ["Model", "Maximum likelihood", "Corrected", "Reduced", "Simulation error"],
        rows,
    )


def residual_test():
    rng, exog = np.random.default_rng(3), np.c_[np.ones(100), np.linspace(-1, 1, 100)]
    alpha = 5 * np.exp(np.outer(exog[:, 1], [0.5, 0, -0.5]))

    def correlated(r):
        cov = 0.2 * np.array([[1, r, 0], [r, 1, 0], [0, 0, 1]])
        return lambda: alpha * np.exp(rng.multivariate_normal(np.zeros(3), cov, 100))

    rows = []
    for name, draw, runs in [
        ("Dirichlet", lambda: rng.gamma(alpha), RUNS // 2),
        ("Logistic-normal, correlation 0.4", correlated(0.4), RUNS // 10),
        ("Logistic-normal, correlation 0.8", correlated(0.8), RUNS // 10),
    ]:
        tests = (
            compreg.DirichletModel(draw(), exog).fit().test_residuals(39, rng)
            for _ in range(runs)
        )
        rejected = np.mean([test.pvalue <= 0.05 for test in tests], axis=0)
        rows.append([name, runs, rejected[:3].mean(), rejected[3]])
    table(["Data", "Runs", "Normality of a part", "Dependence"], rows)


def integrals():
    """A log-ratio model's integrals, against 4 million of its own draws."""
    rng, row, rows = np.random.default_rng(6), np.ones((1, 1)), []
    for parts, sd in [(3, 1.5), (5, 0.5), (5, 1.5), (20, 0.5), (20, 1.5)]:
        amounts = rng.lognormal(rng.normal(size=parts), sd, (500, parts))
        fit = compreg.LogRatioModel(amounts, np.ones((500, 1))).fit()
        draws = fit.simulate(np.ones((4_000_000, 1)), rng)
        mean, variance = (fit.predict(row, which).iloc[0] for which in ("mean", "var"))
        tail = (draws < fit.predict(row, "quantile", q=0.025).iloc[0]).mean()
        gaps = (
            abs(mean / draws.mean() - 1).max(),
            abs(variance**0.5 / draws.std() - 1).max(),
        )
        rows.append([parts, str(sd), *gaps, f"{tail.min():.2%} to {tail.max():.2%}"])
    table(["Parts", "SD of the logs", "Mean", "SD", "Below the 2.5% quantile"], rows)


def many():
    rng, count, rows = np.random.default_rng(5), 200_000, []
    for n in (8, 20, 100):
        mu, phi = (
            expit(rng.uniform(-3, 3, count)),
            np.exp(rng.uniform(np.log(10), np.log(1000), count)),
        )
        y, data = (
            rng.beta(mu * phi, (1 - mu) * phi, (n, count)),
            {"case": np.arange(n) % 2},
        )
        found = compreg.fit_many(y, "case", data, test="case", progress=False).dropna()
        wald = 2 * stats.norm.sf(abs(found.coef / found.se))
        rates = [
            f"{np.mean(p < level):.2%}"
            for p in (found.pvalue, wald)
            for level in (0.05, 0.001)
        ]
        rows.append([n, f"{len(found):,}", *rates])
    table(["Rows", "Fitted", "At 5%", "At 0.1%", "Wald at 5%", "Wald at 0.1%"], rows)


if __name__ == "__main__":
    studies = [hard, bias, residual_test, integrals, many]
    for study in studies:
        if study.__name__ in (sys.argv[1:] or [study.__name__]):
            study()
