"""Time every model and what follows its fit, along each axis that users grow.

Each model runs at a usual size, then with ten times the rows, columns, levels, parts or
groups. Pass ``-k text`` for some models or sizes, and ``--all`` to list every call.
"""

import argparse
import pickle
import time
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import softmax

import compreg
from benchmarks.harness import peak_bytes, seconds
from benchmarks.suites.results import uncached

USUAL = {"rows": 2_000, "columns": 4, "levels": 8, "parts": 4, "groups": 40}
# The class, its response, any further term, and its keywords.
MODELS = {
    "Beta": ("BetaModel", "share", "", {}),
    "Dirichlet": ("DirichletModel", "parts", "", {}),
    "Log-ratio": ("LogRatioModel", "parts", "", {}),
    "Fractional": ("FractionalModel", "with_zeros", "", {}),
    "Extended": ("ExtendedBetaModel", "censored", "", {}),
    "Ordered": ("OrderedBetaModel", "censored", "", {}),
    "Inflated Beta": ("InflatedBetaModel", "censored", "", {}),
    "Inflated Dirichlet": ("InflatedDirichletModel", "with_zeros", "", {}),
    "Beta-binomial": ("BetaBinomialModel", "hits", "", {}),
    "Dirichlet-multinomial": ("DirichletMultinomialModel", "counts", "", {}),
    "Smooth": ("BetaModel", "share", "+ s(z)", {}),
    "Absorbed": ("BetaModel", "share", "", {"absorb": "group"}),
    "Mixed Beta": ("BetaModel", "share", "+ (1 | group)", {}),
    "Mixed ordered": ("OrderedBetaModel", "censored", "+ (1 | group)", {}),
    "Mixed counts": ("BetaBinomialModel", "hits", "+ (1 | group)", {}),
    "Mixed Dirichlet": ("DirichletModel", "parts", "+ (1 | group)", {}),
    "Mixed log-ratio": ("LogRatioModel", "parts", "+ (1 | group)", {}),
}
AFTER = {
    "summary": lambda fit: fit.summary(),
    "term tests": lambda fit: fit.wald_test_terms(),
    "link test": lambda fit: fit.test_link(),
    "margins": lambda fit: fit.get_margeff(),
    "means": lambda fit: fit.get_means("level"),
    "contrasts": lambda fit: fit.get_means("level").contrast("control"),
    "predict": lambda fit: fit.predict(),
    "intervals": lambda fit: fit.get_prediction().summary_frame(),
    "residuals": lambda fit: fit.resid_pseudo,
    "influence": lambda fit: fit.get_influence().summary_frame(),
    "simulate": lambda fit: fit.simulate(rng=0),
    "plot_fit": lambda fit: plt.close(fit.plot_fit("x0")),
    "saving": lambda fit: pickle.loads(pickle.dumps(fit)),
}
QUICK_SECONDS, MOST_FITS, MOST_MIXED_PARTS = 0.05, 3, 12


def simulated(rows, columns, levels, parts, groups):
    """Covariates, and each kind of response as a frame."""
    rng = np.random.default_rng([rows, columns, levels, parts, groups])
    x = rng.normal(size=(rows, columns))
    level, group = rng.permutation(rows) % levels, rng.permutation(rows) % groups
    logs = x @ rng.normal(0, 0.4 / np.sqrt(columns), (columns, parts))
    for codes in level, group:
        logs += rng.normal(0, 0.25, (codes.max() + 1, parts))[codes]
    amounts = rng.gamma(5 * parts * softmax(logs, axis=1))
    shares = amounts / amounts.sum(axis=1, keepdims=True)
    absent = (rng.random(shares.shape) < 0.15) & (np.arange(parts) > 0)
    counts = rng.multinomial(rng.integers(10 * parts, 40 * parts, rows), shares)
    responses = {
        "share": shares[:, :1],
        "censored": np.clip(2.2 * shares[:, :1] - 0.15, 0, 1),
        "hits": np.c_[counts[:, 0], counts[:, 1:].sum(axis=1)],
        "parts": shares,
        "with_zeros": shares * ~absent,
        "counts": counts,
    }
    frame = pd.DataFrame(x).add_prefix("x")
    frame = frame.assign(
        z=rng.random(rows), level=np.char.add("L", level.astype(str)), group=group
    )
    return frame, {k: pd.DataFrame(v).add_prefix("y") for k, v in responses.items()}


def sizes(response, extra, keywords):
    yield "usual", USUAL
    is_grouped, has_parts = "|" in extra, response in ("parts", "with_zeros", "counts")
    for axis, size in USUAL.items():
        if {"parts": has_parts, "groups": is_grouped or keywords}.get(axis, True):
            size = MOST_MIXED_PARTS if is_grouped and axis == "parts" else 10 * size
            yield f"{size:,} {axis}", USUAL | {axis: size}


def timed(call):
    """The lesser of two calls' times, unless the first is slow."""
    times = []
    while len(times) < 2 and sum(times) < 1:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def fitters(name, size):
    """The fit through a formula, and through arrays if they can express it."""
    kind, response, extra, keywords = MODELS[name]
    kind, (frame, responses) = getattr(compreg, kind), simulated(**size)
    y, terms = responses[response], [*frame.filter(like="x"), "level"]
    formula, data = f"{' + '.join(y)} ~ {' + '.join(terms)} {extra}", frame.join(y)

    def by_formula():
        return kind.from_formula(formula, data, **keywords).fit()

    if extra or keywords:
        return by_formula, None
    design = np.array(kind.from_formula(formula, data).exog)
    return by_formula, lambda: kind(y.to_numpy(), design).fit()


def report(name, label, size, show_all):
    by_formula, by_arrays = fitters(name, size)
    one_fit, fresh, slow = timed(by_formula), uncached(by_formula()), []
    for what, method in AFTER.items():

        def call(method=method):
            return method(fresh())

        try:
            took = timed(call)
        except compreg.NotAvailableError:
            continue
        if took > QUICK_SECONDS and (show_all or took > MOST_FITS * one_fit):
            peak = peak_bytes(call) / 1e6 if took < 5 else np.nan
            slow.append(f"{what} {seconds(took)} ({took / one_fit:.0f}, {peak:.0f} MB)")
    cells = [
        name,
        label,
        seconds(one_fit),
        seconds(timed(by_arrays)) if by_arrays else "",
        f"{peak_bytes(by_formula) / 1e6:.0f} MB",
        "; ".join(slow),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="")
    parser.add_argument("--all", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    plt.switch_backend("agg")
    print("| Model | Size | Formula | Arrays | Peak | Over three fits (fits, peak) |")
    print("|---|---|--:|--:|--:|---|")
    for name, (_, *shape) in MODELS.items():
        for label, size in sizes(*shape):
            if arguments.k in f"{name}, {label}":
                report(name, label, size, arguments.all)


if __name__ == "__main__":
    main()
