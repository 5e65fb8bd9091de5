"""Data and models that several test files share."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import compreg

DATA = Path(__file__).parent / "data"
REFERENCE = {
    case["name"]: case for case in json.loads((DATA / "regression.json").read_text())
}
LAKE_FORMULA = "sand + silt + clay ~ depth + I(depth**2)"


def load(file):
    name = file.removesuffix(".csv")
    if hasattr(compreg.datasets, name):
        return getattr(compreg.datasets, name)()
    # Python's own float is exact to the last bit, which pandas 2's parser is not.
    floats = pd.read_csv(DATA / file).select_dtypes(float)
    return pd.read_csv(DATA / file, converters=dict.fromkeys(floats, float))


def draw_dirichlet(alpha, rng):
    gammas = rng.gamma(alpha)
    return gammas / gammas.sum(axis=1, keepdims=True)


def shares_frame(n=240, seed=0):
    """One share and three parts, each also with exact zeros, on a shuffled index."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=n), rng.uniform(0.5, 3, n)
    site, g = rng.integers(n // 8, size=n), rng.choice(["u", "v", "w"], n)
    shift = 0.4 * rng.normal(size=(n // 8, 2))[site]
    eta = (
        np.column_stack([-0.5 + 0.4 * x + 0.4 * (g == "v"), 0.1 * z - 0.3 * x]) + shift
    )
    phi = np.exp(2.2 + 0.3 * z)
    y = rng.beta(expit(eta[:, 0]) * phi, expit(-eta[:, 0]) * phi)
    parts = draw_dirichlet(softmax(np.c_[eta, np.zeros(n)], axis=1) * phi[:, None], rng)
    absent = rng.random((n, 3)) < 0.2
    absent[absent.all(axis=1), 0] = False
    frame = pd.DataFrame({"y": y, "x": x, "z": z, "g": g, "site": site})
    frame[["a", "b", "c"]], frame[["a0", "b0", "c0"]] = parts, parts * ~absent
    frame["y0"] = np.clip(1.7 * y - 0.2, 0, 1)
    frame["count"], frame["weight"] = rng.integers(1, 4, n), rng.uniform(0.5, 2, n)
    index = 1000 + rng.permutation(n)
    frame["total"] = rng.integers(5, 60, n)
    frame[["na", "nb", "nc"]] = rng.multinomial(frame.total, parts)
    return frame.set_axis(index)


FRAME = shares_frame()
MODELS = {
    "beta": ("BetaModel", "y ~ x + g + np.log(z) | z", {}),
    "beta_probit": (
        "BetaModel",
        "y ~ x + g | z",
        {"link": "probit", "link_precision": "sqrt"},
    ),
    "dirichlet": ("DirichletModel", "a + b + c ~ x * z + g | z", {"reference": "b"}),
    "alpha": ("DirichletModel", "a + b + c ~ x + g", {"parametrization": "alpha"}),
    "logit": ("LogRatioModel", "y ~ x + g", {}),
    "ilr": ("LogRatioModel", "a + b + c ~ x + g", {"transform": "ilr"}),
    "fractional": ("FractionalModel", "y0 ~ x + g", {"link": "cloglog"}),
    "multinomial": ("FractionalModel", "a0 + b0 + c0 ~ x + g", {}),
    "extended": ("ExtendedBetaModel", "y0 ~ x + g | z", {}),
    "inflated_beta": ("InflatedBetaModel", "y0 ~ x + g | z | x", {}),
    "inflated": ("InflatedDirichletModel", "a0 + b0 + c0 ~ x + g | z | x", {}),
    "inflated_alpha": (
        "InflatedDirichletModel",
        "a0 + b0 + c0 ~ x + g | 1 | x",
        {"parametrization": "alpha"},
    ),
    "ordered": ("OrderedBetaModel", "y0 ~ x + g | z", {}),
    "hits": ("BetaBinomialModel", "na ~ x + g | z", {"totals": "total"}),
    "counts": (
        "DirichletMultinomialModel",
        "na + nb + nc ~ x + g",
        {"reference": "nb"},
    ),
    "counts_alpha": (
        "DirichletMultinomialModel",
        "na + nb + nc ~ x + g",
        {"parametrization": "alpha"},
    ),
    "mixed_beta": ("MixedBetaModel", "y ~ x + g | z", {"groups": "site"}),
    "mixed": ("MixedDirichletModel", "a + b + c ~ x + g", {"groups": "site"}),
}


def build(name, data=FRAME, **keywords):
    kind, formula, options = MODELS[name]
    return getattr(compreg, kind).from_formula(formula, data, **options | keywords)


@cache
def fitted(name):
    return build(name).fit()


GROUPED = FRAME.assign(year=np.arange(240) % 7, plot=np.arange(240) // 7 % 2)
GROUPED_MODELS = {
    "beta": ("BetaModel", "y ~ x + g + (1 | site/plot) + (1 | year) | (1 | site)", {}),
    "dirichlet": ("DirichletModel", "a + b + c ~ x + (1 + x || site) + (1 | year)", {}),
    "alpha": (
        "DirichletModel",
        "a + b + c ~ x + (1 || site) + (1 || year)",
        {"parametrization": "alpha"},
    ),
    "ilr": (
        "LogRatioModel",
        "a + b + c ~ x + g + (1 | site) + (1 + x || year)",
        {"transform": "ilr"},
    ),
    "ordered": ("OrderedBetaModel", "y0 ~ x + (1 | site) + (1 | year)", {}),
    "counts": ("DirichletMultinomialModel", "na + nb + nc ~ x + (1 || site)", {}),
    "extended": ("ExtendedBetaModel", "y0 ~ x + (1 | site) + (1 | year)", {}),
    "inflated_beta": ("InflatedBetaModel", "y0 ~ (x | site) | 1 | x + (1 || site)", {}),
    "inflated": (
        "InflatedDirichletModel",
        "a0 + b0 + c0 ~ x + (1 || site) | 1 | (1 || year)",
        {},
    ),
}


@cache
def grouped_fit(name):
    kind, formula, options = GROUPED_MODELS[name]
    return getattr(compreg, kind).from_formula(formula, GROUPED, **options).fit()


def differences(function, point, step=1e-5):
    """Central differences, with the point's axis last."""
    point = np.asarray(point, dtype=float)
    shifts = step * np.eye(len(point))
    slopes = [np.subtract(function(point + h), function(point - h)) for h in shifts]
    return np.moveaxis(np.array(slopes), 0, -1) / (2 * step)
