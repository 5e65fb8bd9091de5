"""Simulated inputs. Each is built once, outside the timings."""

from functools import lru_cache

import numpy as np
import pandas as pd
from scipy.special import softmax


class Data:
    """Shares on k covariates, with the first in the precision too."""

    def __init__(self, n, k, parts=2, groups=0, levels=0, skewed=False):
        rng = np.random.default_rng(n + k + parts)
        self.X = np.ones((n, k + 1))
        self.X[:, 1:] = (
            rng.lognormal(size=(n, k)) / 3 if skewed else rng.normal(size=(n, k))
        )
        self.Z = self.X[:, :2].copy()
        eta = np.minimum(self.X, 4) @ rng.normal(0, 0.5 / np.sqrt(k), (k + 1, parts))
        self.group = rng.integers(groups or 1, size=n)
        if groups:
            eta += rng.normal(0, 0.4, (groups, parts))[self.group]
        self.level = None
        if levels:
            # Level sizes fall off as 1 / rank, so that the last ones are rare.
            chance = 1 / np.arange(1, levels + 1)
            self.level = rng.choice(levels, n, p=chance / chance.sum())
            eta += rng.normal(0, 0.3, (levels, parts))[self.level]
        phi = np.exp(3 + 0.3 * np.minimum(self.Z[:, 1:], 4)) * max(1, parts / 4)
        self.Y = rng.gamma(phi * softmax(eta, axis=1))
        self.Y = np.clip(self.Y / self.Y.sum(axis=1, keepdims=True), 1e-12, 1 - 1e-12)
        self.y = self.Y[:, 0].copy()
        self.parts = [f"y{j + 1}" for j in range(parts)]
        self.covariates = [f"x{j + 1}" for j in range(k)]
        self.terms = " + ".join(self.covariates + ["level"] * bool(levels))
        self.share_formula = f"y1 ~ {self.terms} | x1"
        self.parts_formula = f"{' + '.join(self.parts)} ~ {self.terms} | x1"

    @property
    def frame(self):
        columns = dict(zip(self.parts, self.Y.T, strict=True))
        columns |= dict(zip(self.covariates, self.X.T[1:], strict=True))
        frame = pd.DataFrame(columns | {"group": self.group})
        if self.level is not None:
            frame["level"] = "l" + pd.Series(self.level).astype(str)
        return frame


data = lru_cache(maxsize=1)(Data)


def rows(n):
    return f"{n:,}" if n < 100_000 else f"{n:.1e}".replace("e+0", "e").replace(".0", "")
