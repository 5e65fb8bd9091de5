"""How often default tests reject a true null, beside the uncorrected ones.

`python -m benchmarks.levels [tables] [--runs N]` prints the tables of docs/accuracy.md.
Every data set comes from a fixed seed.
"""

import argparse
import itertools
import warnings
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import compreg


def both_ways(results, test):
    """A test's p-value without the correction, and by default."""
    by_default = test(results)
    results.use_t = results.use_t
    return test(results), by_default


def frame_of(rng, eta, phi, normal=False, **columns):
    """Shares around log-means `eta`, rows × parts; the first is `y`."""
    if normal:
        mixing = np.tril(np.ones((eta.shape[1],) * 2))
        logs = eta + rng.standard_normal(eta.shape) @ mixing / np.sqrt(phi)
    else:
        alpha = special.softmax(eta, axis=1) * np.reshape(phi, (-1, 1))
        logs = np.log(rng.gamma(alpha + 1)) + np.log(rng.random(eta.shape)) / alpha
    shares = np.maximum(special.softmax(logs, axis=1), 1e-300)
    parts = {f"p{j}": column for j, column in enumerate(shares.T)}
    return pd.DataFrame({**parts, "y": np.minimum(shares[:, 0], 1 - 1e-16), **columns})


def response(parts):
    return "y" if parts == 2 else " + ".join(f"p{j}" for j in range(parts))


def logs_of(eta, parts=2, first=0.3):
    """Log-means whose first part has about the share `first`, moved by `eta`."""
    out = np.zeros((len(eta), parts))
    out[:, 0] = special.logit(first) + np.log(parts - 1) + eta
    return out


def covariates(rng, n, balanced=True):
    """`t` is a treatment of half the rows, or of a fifth; `x` is even, or skewed."""
    x = rng.standard_normal(n) if balanced else rng.exponential(size=n) - 1
    return {"t": 1.0 * (np.arange(n) < max(2, n // (2 if balanced else 5))), "x": x}


def term_p(results, term="t"):
    chosen = [
        name.split(":")[-1] == term and "precision" not in name
        for name in results.params.index
    ]
    return float(results.wald_test(np.eye(len(chosen))[chosen]).pvalue)


def interval_p(limits, truth):
    """0 if the 99% interval misses, 0.03 if only the 95% does, and otherwise 1."""
    misses = [not low <= truth <= high for low, high in map(limits, (0.01, 0.05))]
    return 0 if misses[0] else 0.03 if misses[1] else 1


def coefficient_p(results, name, truth):
    return float(results.t_test(f"{name} = {truth}").pvalue)


def treatment(rng, n, parts=2, phi=30, first=0.3, balanced=True, slope=None, **options):
    """The test of a treatment with no effect, or with `effect` standard errors."""
    columns, effect = covariates(rng, n, balanced), options.pop("effect", 0)
    model = options.pop(
        "model", compreg.BetaModel if parts == 2 else compreg.DirichletModel
    )
    t, test = columns["t"], options.pop("test", term_p)
    effect /= np.sqrt(n * t.var() * (phi + 1) * first * (1 - first))
    phis = phi * np.exp((slope or 0) * (columns["x"] / 2 + t - t.mean()))
    eta = logs_of(0.4 * columns["x"] + effect * t, parts, first)
    is_normal = model is compreg.LogRatioModel
    frame = frame_of(rng, eta, phi if is_normal else phis, is_normal, **columns)
    exog = pd.DataFrame({"Intercept": 1.0, **columns})
    endog = frame.y if parts == 2 else frame.iloc[:, :parts]
    model = model(
        endog, exog, *[exog] * (slope is not None), **options.pop("keywords", {})
    )
    return both_ways(model.fit(**options), test)


def ratio_p(results):
    model = results.model
    small = type(model)(model.endog, model.exog[:, [0, 2]], model.exog_precision).fit()
    return results.compare_lr_test(small).pvalue


def score_p(results):
    return results.score_test(results.model.exog[:, 2] ** 2).pvalue


def margin_p(results):
    return results.get_margeff().pvalues.ravel()[0]


def precision(rng, n, k, phi=30):
    x = rng.standard_normal((n, k - 1))
    y = frame_of(rng, logs_of(0.3 * x[:, 0]), phi).y
    model = compreg.BetaModel(y.to_numpy(), np.column_stack([np.ones(n), x]))
    return both_ways(
        model.fit(), lambda r: interval_p(lambda a: r.conf_int(a).iloc[-1], np.log(phi))
    )


def new_row(rng, n, parts=2, phi=30, slope=None, model=None, of_mean=False):
    columns = covariates(rng, n + 1)
    eta, x = logs_of(0.4 * columns["x"], parts), columns["x"]
    is_normal = model is compreg.LogRatioModel
    phis = phi if is_normal else phi * np.exp((slope or 0) * x)
    frame = frame_of(rng, eta, phis, is_normal, **columns)
    formula = f"{response(parts)} ~ t + x" + ("" if slope is None else " | x")
    model = model or (compreg.BetaModel if parts == 2 else compreg.DirichletModel)
    model = model.from_formula(formula, frame[:-1])
    truth = special.softmax(eta[-1])[0] if of_mean else frame.y.iloc[-1]

    def test(results):
        found = results.get_prediction(frame[-1:])
        return interval_p(lambda alpha: found.conf_int(alpha, not of_mean)[0], truth)

    return both_ways(model.fit(), test)


def clustered(
    rng, sizes, treated, parts=2, model=compreg.BetaModel, sd=0.4, mixed=False
):
    """A treatment of whole groups, which have effects of their own."""
    g = np.repeat(np.arange(len(sizes)), rng.permutation(sizes))
    columns = {"g": g, "t": 1.0 * (g < treated), "x": rng.standard_normal(len(g))}
    effects = sd / np.sqrt(2) * rng.standard_normal((len(sizes), parts))[g]
    frame = frame_of(rng, logs_of(0.4 * columns["x"], parts) + effects, 30, **columns)
    formula = f"{response(parts)} ~ t + x" + (f" + {mixed}" if mixed else "")
    errors = {} if mixed else {"cov_type": "cluster", "cov_kwds": {"groups": "g"}}
    model = model.from_formula(formula, frame)
    return both_ways(model.fit(**errors, **{"quadrature": 1} if mixed else {}), term_p)


def rare_level(rng, rows, n=200, weighted=False):
    columns = {"t": 1.0 * (np.arange(n) < rows), "x": rng.standard_normal(n)}
    frame = frame_of(rng, logs_of(0.4 * columns["x"]), 10, **columns)
    model = compreg.FractionalModel.from_formula("y ~ t + x", frame)
    if weighted:
        weights = np.exp(0.7 * rng.standard_normal(n))
        model = compreg.BetaModel.from_formula("y ~ t + x", frame, prob_weights=weights)
    return both_ways(model.fit(), term_p)


def series(rng, n, lags):
    noise = np.array(
        [np.convolve(rng.standard_normal(n + 1), [1, 0.5], "valid") for _ in "xe"]
    )
    frame = frame_of(rng, logs_of(0.3 * noise[1]), 100, t=noise[0])
    model, errors = compreg.BetaModel.from_formula("y ~ t", frame), {"maxlags": lags}
    return both_ways(model.fit(cov_type="HAC", cov_kwds=errors), term_p)


def two_way(rng, first, second):
    a, b = np.divmod(np.arange(first * second), second)
    t, e = (
        sum(rng.standard_normal(c.max() + 1)[c] for c in (a, b, np.arange(len(a))))
        for _ in "te"
    )
    frame = frame_of(rng, logs_of(0.2 * e), 100, t=t, a=a, b=b)
    model, errors = (
        compreg.BetaModel.from_formula("y ~ t", frame),
        {"groups": ["a", "b"]},
    )
    return both_ways(model.fit(cov_type="cluster", cov_kwds=errors), term_p)


def with_zeros(rng, n, model):
    columns = covariates(rng, n)
    frame = frame_of(rng, logs_of(0.4 * columns["x"]), 10, **columns)
    if model is compreg.ExtendedBetaModel:
        u = rng.exponential(0.2, n)
        frame["y"] = np.clip((1 + 2 * u) * frame.y - u, 0, 1)
    else:
        frame["y"] *= rng.random(n) > 0.25
    model = model.from_formula("y ~ t + x", frame)
    return both_ways(model.fit(), term_p)


def slopes(rng, groups, size=8):
    """The average slope, where each group has its own."""
    g, x = np.repeat(np.arange(groups), size), rng.standard_normal(groups * size)
    level, slope = rng.standard_normal((2, groups))[:, g] * 0.4
    frame = frame_of(rng, logs_of(level + slope * x), 30, g=g, t=x)
    model = compreg.BetaModel.from_formula("y ~ t + (1 + t | g)", frame)
    return both_ways(model.fit(quadrature=1), term_p)


def confounded(rng, groups, sd, size=8):
    """A covariate that varies both within the groups and between them."""
    g = np.repeat(np.arange(groups), size)
    x = rng.standard_normal(len(g)) + 1.5 * rng.standard_normal(groups)[g]
    frame = frame_of(rng, logs_of(sd * rng.standard_normal(groups)[g]), 30, g=g, t=x)
    model = compreg.BetaModel.from_formula("y ~ t + (1 | g)", frame)
    return both_ways(model.fit(quadrature=1), term_p)


def paired(rng, donors, parts, term, model=compreg.DirichletModel):
    g, t = np.divmod(np.arange(2 * donors), 2)
    effects = 0.4 * rng.standard_normal((donors, parts))[g]
    frame = frame_of(rng, effects, 100, model is LOG_RATIO, g=g, t=t)
    model = model.from_formula(f"{response(parts)} ~ t + {term}", frame)
    return both_ways(model.fit(), term_p)


def spread(rng, groups):
    g = np.repeat(np.arange(groups), 8)
    eta = logs_of(0.6 * rng.standard_normal(groups)[g])
    model = compreg.BetaModel.from_formula(
        "y ~ t + (1 | g)", frame_of(rng, eta, 30, g=g, t=g % 2)
    )

    def test(results):
        return interval_p(lambda alpha: results.conf_int(alpha).iloc[-1], np.log(0.6))

    return both_ways(model.fit(quadrature=1), test)


def panel(rng, units, size=3, model=compreg.BetaModel, precision="", **errors):
    g, t = np.repeat(np.arange(units), size), rng.standard_normal(units * size)
    eta = logs_of(0.5 * rng.standard_normal(units)[g])
    frame = frame_of(rng, eta, 30, g=g, t=t, x=rng.standard_normal(len(g)))
    model = model.from_formula("y ~ t" + precision, frame, absorb="g")
    return both_ways(model.fit(**errors), term_p)


def smooth(rng, n):
    """A useless covariate, beside one that matters."""
    t, x = rng.uniform(0, 1, (2, n))
    frame = frame_of(rng, logs_of(np.sin(5 * x)), 20, t=t, x=x)
    model = compreg.BetaModel.from_formula("y ~ s(t) + s(x)", frame)
    return both_ways(model.fit(), lambda results: results.smooth_terms.pvalue.iloc[0])


def counts(rng, each, phi, total=100, parts=2, test=term_p):
    t, totals = np.arange(2 * each) % 2, rng.integers(total // 2, 2 * total, 2 * each)
    shares = frame_of(rng, logs_of(0 * t, parts), phi).iloc[:, :parts]
    exog = pd.DataFrame({"Intercept": 1.0, "t": t})
    model = compreg.DirichletMultinomialModel(rng.multinomial(totals, shares), exog)
    return both_ways(model.fit(), test)


def of(name, truth):
    return partial(coefficient_p, name=name, truth=truth)


LOG_RATIO, FRACTIONAL = compreg.LogRatioModel, compreg.FractionalModel
UNEQUAL = [3, 4, 5, 8, 10, 12, 16, 22, 30]
OUTPUTS = {
    "A coefficient, 14 rows": partial(treatment, n=14),
    "The same with a modelled precision, 30 rows": partial(treatment, n=30, slope=0.7),
    "The precision, 14 rows": partial(precision, n=14, k=3),
    "The precision, 32 rows and 11 coefficients": partial(
        precision, n=32, k=11, phi=400
    ),
    "A slope of the precision, 30 rows": partial(
        treatment, n=30, slope=0.7, test=of("precision:t", 0.7)
    ),
    "A margin, 14 rows": partial(treatment, n=14, test=margin_p),
    "A predicted mean, 14 rows": partial(new_row, n=14, of_mean=True),
    "A new observation, 14 rows": partial(new_row, n=14),
    "The same with a modelled precision, 25 rows": partial(new_row, n=25, slope=0.5),
    "The same for log-ratios, 14 rows of 4 parts": partial(
        new_row, n=14, parts=4, model=LOG_RATIO
    ),
    "A Dirichlet term, 12 rows of 6 parts": partial(treatment, n=12, parts=6),
    "The same in the alpha form": partial(
        treatment, n=12, parts=6, slope=None, keywords={"parametrization": "alpha"}
    ),
    "A log-ratio term, 18 rows of 8 parts": partial(
        treatment, n=18, parts=8, model=LOG_RATIO
    ),
    "A likelihood ratio, 12 rows of 6 parts": partial(
        treatment, n=12, parts=6, test=ratio_p
    ),
    "The same with a modelled precision, 24 rows": partial(
        treatment, n=24, slope=0.7, test=ratio_p
    ),
    "A score test, 14 rows": partial(treatment, n=14, test=score_p),
    "Bias-reduced, 14 rows": partial(treatment, n=14, bias="reduced"),
    "Inflated, 20 rows": partial(with_zeros, n=20, model=compreg.InflatedBetaModel),
    "Extended, 30 rows": partial(with_zeros, n=30, model=compreg.ExtendedBetaModel),
}
ROBUST = {
    "9 unequal clusters, 4 treated": partial(clustered, sizes=UNEQUAL, treated=4),
    "6 clusters of 8, 3 treated": partial(clustered, sizes=[8] * 6, treated=3),
    "20 clusters of 8, 3 treated": partial(clustered, sizes=[8] * 20, treated=3),
    "12 clusters, a term of 4 parts": partial(
        clustered, sizes=[8] * 12, treated=6, parts=4, model=FRACTIONAL
    ),
    "20 clusters, a term of 10 parts": partial(
        clustered, sizes=[8] * 20, treated=10, parts=10, model=FRACTIONAL
    ),
    "Two ways, 10 by 12": partial(two_way, first=10, second=12),
    "HAC, 40 rows and 3 lags": partial(series, n=40, lags=3),
    "HC0, 14 rows": partial(treatment, n=14, cov_type="HC0"),
    "HC0 for the precision, 30 rows": partial(
        treatment, n=30, cov_type="HC0", test=of("precision:Intercept", np.log(30))
    ),
    "Fractional, a term of 6 parts, 20 rows": partial(
        treatment, n=20, parts=6, model=FRACTIONAL
    ),
    **{
        f"Fractional, a level of {k} rows": partial(rare_level, rows=k)
        for k in (2, 3, 5)
    },
    **{
        f"Weighted, a level of {k} rows": partial(rare_level, rows=k, weighted=True)
        for k in (2, 3, 5)
    },
}
TERMS = {
    **{
        f"A treatment of {g} whole groups of 8": partial(
            clustered, sizes=[8] * g, treated=g // 2, mixed="(1 | g)"
        )
        for g in (6, 8, 16)
    },
    "The same of 9 unequal groups": partial(
        clustered, sizes=UNEQUAL, treated=4, mixed="(1 | g)"
    ),
    "The same of 8 groups that hardly differ": partial(
        clustered, sizes=[8] * 8, treated=4, sd=0.1, mixed="(1 | g)"
    ),
    "The same of 10 groups and 3 parts": partial(
        clustered,
        sizes=[8] * 10,
        treated=5,
        parts=3,
        model=compreg.DirichletModel,
        mixed="(1 | g)",
    ),
    **{
        f"A covariate within and between {g} groups of SD {sd}": partial(
            confounded, groups=g, sd=sd
        )
        for g in (3, 6)
        for sd in (0.1, 0.4)
    },
    "A slope that varies over 8 groups": partial(slopes, groups=8),
    "6 paired donors, 8 parts, one variance": partial(
        paired, donors=6, parts=8, term="(1 || g)"
    ),
    "10 paired donors, 4 log-ratio parts": partial(
        paired, donors=10, parts=4, term="(1 | g)", model=LOG_RATIO
    ),
    "The SD of 8 groups": partial(spread, groups=8),
    "Absorbed: 20 levels of 3 rows": partial(panel, units=20),
    "Absorbed, with a modelled precision": partial(panel, units=40, precision="| x"),
    "Absorbed, fractional": partial(panel, units=20, model=FRACTIONAL),
    "Absorbed, and clustered by level": partial(
        panel, units=20, model=FRACTIONAL, cov_type="cluster", cov_kwds={"groups": "g"}
    ),
    **{f"A useless smooth, {n} rows": partial(smooth, n=n) for n in (50, 300)},
    **{
        f"Counts, {k} against {k}, φ = {phi:g}": partial(counts, each=k, phi=phi)
        for k in (3, 6)
        for phi in (20, 200, 1e9)
    },
    "Counts of 6 parts, 6 against 6": partial(counts, each=6, phi=50, parts=6),
}
GRID = {
    f"{n} rows, {parts} parts, φ {phi:g}, mean {first}"
    + ", uneven" * (not even): partial(
        treatment, n=n, parts=parts, phi=phi, first=first, balanced=even
    )
    for n, parts, (phi, first), even in itertools.product(
        (8, 15, 40, 200),
        (2, 5, 20),
        [(2, 0.3), (30, 0.3), (1e4, 0.3), (30, 0.02)],
        (True, False),
    )
}
POWER = {f"{n} rows": partial(treatment, n=n, effect=3) for n in (8, 15, 40, 200)}
TABLES = {
    "outputs": OUTPUTS,
    "robust": ROBUST,
    "terms": TERMS,
    "grid": GRID,
    "power": POWER,
}


COLUMNS = ["5%, uncorrected", "5%", "1%, uncorrected", "1%", "Tested"]


def rates(case, runs):
    """Rejections at 5% and 1%, uncorrected and then by default; and the runs tested."""
    found = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for seed in range(runs):
            try:
                found.append(case(np.random.default_rng(seed)))
            except ValueError:
                continue  # These data have no estimate.
    p = np.array(found)
    return [
        *(100 * np.mean(p[:, way] < a) for a in (0.05, 0.01) for way in (0, 1)),
        np.isfinite(p[:, 1]).sum(),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("-k", default="", help="only the cases whose name holds this")
    options = parser.parse_args()
    for table in options.tables:
        cases = {
            name: case for name, case in TABLES[table].items() if options.k in name
        }
        each = (delayed(rates)(case, options.runs) for case in cases.values())
        found = pd.DataFrame(Parallel(options.jobs)(each), list(cases), COLUMNS)
        show(table, found)
        if table == "grid":
            by_rows = found.iloc[:, :4].groupby(
                lambda name: name.split(",")[0], sort=False
            )
            show("mean", by_rows.mean())
            show("worst", by_rows.max())


def show(title, table):
    print(f"\n| {title} | {' | '.join(table)} |\n|---|{'--:|' * table.shape[1]}")
    for name, *row in table.itertuples():
        cells = (f"{v:.1f}" if isinstance(v, float) else str(v) for v in row)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
