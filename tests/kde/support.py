import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.linalg import eigvalsh

DATA = Path(__file__).parent / "data"
REFERENCE = json.loads((DATA / "bandwidths.json").read_text("utf-8"))["datasets"]
SELECTORS = ["plugin", "samse", "unconstrained", "lscv", "scv", "likelihood", "normal"]


def load(name):
    return pd.read_csv(DATA / f"{name}.csv")


def distance(matrix, reference):
    """The largest relative difference in variance, over all directions."""
    return np.abs(eigvalsh(matrix, reference) - 1).max()


def two_clusters(n, d, seed=0):
    """Log-ratio coordinates from two normals of different sizes."""
    points = 0.6 * np.random.default_rng(seed).normal(size=(n, d))
    points[: n // 3] = 0.4 * points[: n // 3] + 1.5
    return points
