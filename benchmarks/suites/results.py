"""After the fit."""

import copy
import dataclasses
import io
import pickle

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats
from statsmodels.graphics.gofplots import qqplot
from statsmodels.othermod.betareg import BetaModel as TheirBeta

import compreg
from benchmarks.data import data, rows
from benchmarks.harness import Case, R
from compreg._fit.cov_types import choose_errors
from compreg._inference.fitting import score_variance


def uncached(fit):
    """A copy of a fit that remembers nothing it has computed."""
    state = dict(vars(inner := getattr(fit, "_results", fit)))

    def fresh():
        vars(inner).clear()
        vars(inner).update(
            {k: copy.copy(v) if k == "_cache" else v for k, v in state.items()}
        )
        if "_fit" in state:
            inner._fit = dataclasses.replace(inner._fit, memo={})
        return fit

    return fresh


def rendered(figure):
    figure.savefig(io.BytesIO(), format="png")
    plt.close(figure)


def beside_statsmodels(n):
    d = data(n, 10)
    frame, big = d.frame, n >= 10**6

    def build(model):
        return model.from_formula(
            f"y1 ~ {d.terms}", frame, exog_precision_formula="~ x1"
        )

    models = build(compreg.BetaModel), build(TheirBeta)
    ours, theirs = (uncached(model.fit()) for model in models)
    start = ours().params.to_numpy()

    def pseudo(fit):
        return stats.norm.ppf(fit.get_distribution().cdf(d.y))

    def intervals(fit):
        return fit.get_prediction().summary_frame(), fit.get_distribution().interval(
            0.95
        )

    def case(what, own, peer=None, memory=False):
        peer = peer or own
        return Case(
            f"{what}, Beta, {rows(n)} × 10",
            lambda: own(ours()),
            "statsmodels",
            lambda: peer(theirs()),
            memory=memory and big,
        )

    yield Case(
        f"from_formula, Beta, {rows(n)} × 10",
        lambda: build(compreg.BetaModel),
        "statsmodels",
        lambda: build(TheirBeta),
    )
    yield case("summary", lambda fit: fit.summary().as_text())
    yield case("predict, all rows", lambda fit: fit.predict(frame))
    yield case("Pearson residuals", lambda fit: fit.resid_pearson)
    yield case("Pseudo-residuals", lambda fit: fit.resid_pseudo, pseudo)
    yield case(
        "Intervals", lambda fit: fit.get_prediction().summary_frame(), intervals, True
    )
    yield case(
        "simulate",
        lambda fit: fit.simulate(rng=0),
        lambda fit: fit.get_distribution().rvs(),
    )
    # statsmodels cannot pickle a fit from a formula, so both are from arrays.
    saved = [model(d.y, d.X, d.Z).fit() for model in (compreg.BetaModel, TheirBeta)]
    yield Case(
        f"Pickle and load, Beta, {rows(n)} × 10",
        lambda: pickle.loads(pickle.dumps(saved[0])),
        "statsmodels",
        lambda: pickle.loads(pickle.dumps(saved[1])),
    )
    yield case(
        "plot_qq, no envelope",
        lambda fit: rendered(fit.plot_qq(envelope=False)),
        lambda fit: rendered(qqplot(pseudo(fit), line="45")),
    )
    groups = {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(n) % (n // 20)}}
    yield Case(
        f"Cluster errors from the maximum, Beta, {rows(n)} × 10",
        lambda: models[0].fit(start, **groups).bse,
        "statsmodels",
        lambda: models[1].fit(start, **groups).bse,
    )
    if not big:
        row = frame[:1]
        yield case("predict, one row", lambda fit: fit.predict(row))
        yield case(
            "wald_test", lambda fit: fit.wald_test("x1 = 0, x2 = x3", scalar=True)
        )
        yield case("Influence", lambda fit: fit.get_influence().summary_frame())


def in_fits(n, k, parts):
    """Work that has no peer, beside the time of one fit."""
    d = data(n, k, parts)
    frame, model = d.frame, compreg.BetaModel if parts == 2 else compreg.DirichletModel

    def fit():
        return model.from_formula(
            d.share_formula if parts == 2 else d.parts_formula, frame
        ).fit()

    fresh, groups = uncached(fit()), {"groups": np.arange(n) % 5000}

    def sandwich(*choice):
        record = fresh()._fit
        return score_variance(record, choose_errors(record.regression, *choice))

    for what, work, target in [
        ("HC1 sandwich", lambda: sandwich("HC1", None), "1x"),
        ("Cluster sandwich", lambda: sandwich("cluster", groups), "1x"),
        ("HAC sandwich", lambda: sandwich("HAC", {"maxlags": 10}), "1x"),
        ("Margins", lambda: fresh().get_margeff(), "0.33x"),
        ("Intervals", lambda: fresh().get_prediction().summary_frame(), "0.33x"),
        ("plot_diagnostics", lambda: rendered(fresh().plot_diagnostics()), ""),
        ("plot_fit", lambda: rendered(fresh().plot_fit("x1")), ""),
        ("test_residuals", lambda: fresh().test_residuals(rng=0), ""),
    ]:
        yield Case(
            f"{what}, {rows(n)} × {k}, {parts} parts",
            work,
            "one fit",
            fit,
            target,
            memory=True,
        )


def refits():
    d = data(1000, 5)
    frame, rng = d.frame, np.random.default_rng(0)
    model = compreg.BetaModel(d.y, d.X, d.Z)
    fit = model.fit()
    samples = rng.integers(1000, size=(100, 1000))
    yield Case(
        "1,000 bootstrap refits, Beta, 1,000 × 5",
        lambda: fit.bootstrap(1000, rng=0, progress=False),
        "statsmodels",
        lambda: [TheirBeta(d.y[at], d.X[at], d.Z[at]).fit().params for at in samples],
        "5x",
        peer_times=10,
    )
    yield Case(
        "Bias reduction, formula, Beta, 1,000 × 5",
        lambda: (
            compreg.BetaModel.from_formula(d.share_formula, frame)
            .fit(bias="reduced")
            .bse
        ),
        "betareg",
        R("library(betareg)", f"betareg({d.share_formula}, d, type = 'BR')", frame),
        "10x",
    )


def log_ratios():
    for n in (10**5, 10**6):
        d = data(n, 10, 5)
        fit = compreg.LogRatioModel(d.Y, d.X).fit()
        yield Case(
            f"Log-ratio mean, {rows(n)} × 10, 5 parts",
            lambda: fit.predict(which="mean"),
            memory=True,
        )
    d = data(10**4, 10, 5)
    fit = compreg.LogRatioModel(d.Y, d.X).fit()
    yield Case(
        "Log-ratio intervals, 10,000 × 10, 5 parts",
        lambda: fit.get_prediction().summary_frame(),
    )
    fits = [fit, compreg.DirichletModel(d.Y, d.X).fit()]
    yield Case(
        "compare, 2 models, 10 folds, 10,000 × 10, 5 parts",
        lambda: compreg.compare(fits, cv=10),
    )


def cases():
    yield from beside_statsmodels(1000)
    yield from beside_statsmodels(10**6)
    yield from in_fits(10**6, 10, 2)
    yield from in_fits(10**6, 5, 4)
    yield from refits()
    yield from log_ratios()
    yield Case(
        "A forest draw", lambda: compreg.datasets.forest_cover(0), target="0.5 s"
    )
