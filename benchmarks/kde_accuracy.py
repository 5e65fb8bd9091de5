"""Print the tables of errors in docs/density.md: python -m benchmarks.kde_accuracy."""

import warnings
from unittest.mock import patch

import numpy as np
from scipy.linalg import eigvalsh

from compreg import simplex
from compreg.kde import LogRatioKDE, NormalMixture, _pairs, ise_study

ROWS = {2: 5_000, 3: 5_000, 4: 5_500}


def samples(n_parts):
    """Two clusters; the same with three rows far away; and tails of t with 2 df."""
    rng, shape = np.random.default_rng(0), (ROWS[n_parts], n_parts - 1)
    clusters = 0.6 * rng.normal(size=shape)
    clusters[::3] = 0.4 * clusters[::3] + 1.5
    outliers = clusters.copy()
    outliers[:3] = rng.normal(size=(3, n_parts - 1)) * [[10], [30], [100]]
    heavy = np.clip(0.3 * rng.standard_t(2, shape), -200, 200)
    return [simplex.ilr_inv(points) for points in (clusters, outliers, heavy)]


def binning_error(data, bw):
    binned = LogRatioKDE(data, bw).bw
    with patch.object(_pairs, "_MOST_EXACT_ROWS", {}):
        return np.abs(eigvalsh(binned, LogRatioKDE(data, bw).bw) - 1).max()


def print_binning_errors():
    print("| `bw` | 2 parts | 3 parts | 4 parts |\n|---|--:|--:|--:|")
    for bw in ("plugin", "samse", "unconstrained", "scv", "lscv", "likelihood"):
        worst = [max(binning_error(x, bw) for x in samples(parts)) for parts in ROWS]
        cells = " | ".join(f"{100 * error:.4f}%" for error in worst)
        print(f'| `"{bw}"` | {cells} |', flush=True)


def print_errors_by_parts():
    print('| Parts | `"normal"` | `"likelihood"` |\n|--:|--:|--:|')
    for parts in (3, 5, 8, 15):
        unit = np.eye(parts - 1)
        truth = NormalMixture([0.5, 0.5], [0 * unit[0], 3 * unit[0]], [unit, unit])
        methods = ["plugin", "normal", "likelihood"]
        study = ise_study(truth, methods, n=400, n_samples=20, rng=0, progress=False)
        medians = study.groupby("method")["ise"].median()
        cells = " | ".join(f"{medians[m] / medians['plugin']:.2f}" for m in methods[1:])
        print(f"| {parts} | {cells} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_binning_errors()
    print()
    print_errors_by_parts()
