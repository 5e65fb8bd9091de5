"""Smooths against true curves and mgcv: python -m benchmarks.smooth_accuracy."""

import os
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import compreg
from benchmarks.accuracy import table

SEEDS = 50
CURVES = {
    "A wave": lambda x: np.sin(6 * x),
    "A bump": lambda x: 2 * np.exp(-30 * (x - 0.4) ** 2) - 1,
    "A plateau": lambda x: 1 - 2.5 * np.exp(-5 * x),
}
MGCV = """
suppressMessages(library(mgcv))
fit <- function(d) fitted(gam(y ~ s(x), betar(), d, method = "REML"))
d <- read.csv(commandArgs(TRUE))
cat(unlist(lapply(split(d, d$seed), fit)))
"""


def sample(curve, n, seed):
    rng = np.random.default_rng([n, seed])
    mean = expit(curve(x := rng.uniform(size=n)))
    y = rng.beta(20 * mean, 20 * (1 - mean))
    return pd.DataFrame({"seed": seed, "x": x, "y": y, "truth": mean})


def by_mgcv(frame):
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(data := Path(folder, "data.csv"))
        Path(folder, "job.R").write_text(MGCV)
        command = [os.environ.get("RSCRIPT", "Rscript"), Path(folder, "job.R"), data]
        return np.array(subprocess.check_output(command).split(), float)


def row(name, n):
    samples = [sample(CURVES[name], n, seed) for seed in range(SEEDS)]
    fits = (compreg.BetaModel.from_formula("y ~ s(x)", one).fit() for one in samples)
    ours = pd.concat(fit.get_prediction().summary_frame(obs=False) for fit in fits)
    truth = (frame := pd.concat(samples)).truth
    errors = [np.linalg.norm(found - truth) for found in (ours["mean"], by_mgcv(frame))]
    covered = (ours.mean_ci_lower <= truth) & (truth <= ours.mean_ci_upper)
    return [name, n, f"{errors[0] / errors[1]:.3f}", covered.mean()]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rows = [row(name, n) for name in CURVES for n in (60, 300)]
    table(["Curve", "Rows", "Error over mgcv's", "Covered by the 95% band"], rows)
