"""Fit awkward grouped designs beside glmmTMB: python -m benchmarks.awkward_groups.

None may fail, and none may end below glmmTMB's likelihood. RSCRIPT names R.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import compreg

# The model, and the random terms of the mean, the precision and the inflation.
KINDS = [
    ("BetaModel", "(1 | g)", "", ""),
    ("BetaModel", "(1 | g/plot)", "", ""),
    ("BetaModel", "(1 | g) + (1 | h)", "", ""),
    ("BetaModel", "(1 | g/plot) + (1 | h)", "", ""),
    ("BetaModel", "(1 + x | g)", "", ""),
    ("BetaModel", "(1 + x || g) + (1 | h)", "", ""),
    ("BetaModel", "(1 + year | g)", "", ""),
    ("BetaModel", "(1 + year || g)", "", ""),
    ("BetaModel", "(1 | g)", "+ (1 | h)", ""),
    ("InflatedBetaModel", "(1 | g) + (1 | h)", "", "+ (1 | g)"),
    ("LogRatioModel", "(1 + year | g) + (1 | h)", "", ""),
]
SCRIPT = """
suppressMessages(library(glmmTMB))
jobs <- read.csv("jobs.csv")
for (i in seq_len(nrow(jobs))) {
    d <- read.csv(paste0(jobs$seed[i], ".csv"))
    normal <- jobs$model[i] == "LogRatioModel"
    jacobian <- if (normal) -sum(log(d$y * (1 - d$y))) else 0
    if (normal) d$y <- qlogis(d$y)
    llf <- tryCatch(-suppressWarnings(glmmTMB(
        as.formula(jobs$mean[i]), d, if (normal) gaussian() else beta_family(),
        as.formula(jobs$zero[i]), as.formula(jobs$precision[i]), se = FALSE
    ))$fit$objective, error = function(e) NaN)
    cat(format(llf + jacobian, digits = 14), "\\n")
}
"""


def design(seed):
    """Variances from 0 to huge, and groups from one row to hundreds."""
    rng = np.random.default_rng(seed)
    model, mean, precision, zero = KINDS[seed % len(KINDS)]
    count = rng.choice([6, 10, 25, 60])
    sizes = np.ceil(rng.lognormal(rng.uniform(0, 2), rng.uniform(0.3, 1.5), count))
    sizes[:3] += 12
    g = np.repeat(np.arange(count), np.minimum(sizes, 300).astype(int))
    n, sd = len(g), rng.choice([0, 1e-3, 0.05, 0.3, 1, 3], 5)
    h, plot = rng.integers(rng.choice([3, 8]), size=n), rng.integers(3, size=n)
    x, year = rng.normal(size=n), rng.integers(2000, 2021, n)
    effects = sd[:, None] * rng.normal(size=(5, 3 * count))
    slope = (year - 2010) / 6 if "year" in mean else x * ("x" in mean)
    eta = rng.normal() + 0.4 * x + effects[0, g] + effects[1, g] * slope / 2
    eta += effects[2, h] * ("h" in mean) + effects[3, 3 * g + plot] * ("plot" in mean)
    phi = rng.choice([3, 20, 500]) * np.exp(effects[4, h] * bool(precision) / 3)
    y = rng.beta(expit(eta) * phi, expit(-eta) * phi).clip(1e-12, 1 - 1e-12)
    if zero:
        y[(rng.random(n) < expit(effects[4, g] - 1)) | (np.arange(n) == 0)] = 0
    frame = pd.DataFrame({"y": y, "x": x, "year": year, "g": g, "h": h, "plot": plot})
    return frame, {
        "seed": seed,
        "model": model,
        "mean": f"y ~ x + {'year + ' * ('year' in mean)}{mean}",
        "precision": f"~ 1 {precision}",
        "zero": f"~ 1 {zero}" if zero else "~ 0",
    }


def ours(frame, job):
    """The log-likelihood; NaN unless the fit converged, with finite errors."""
    count = {"LogRatioModel": 1, "BetaModel": 2, "InflatedBetaModel": 3}[job["model"]]
    sections = [job["mean"], job["precision"][1:], job["zero"][1:]][:count]
    model = getattr(compreg, job["model"]).from_formula(" |".join(sections), frame)
    fit = model.fit(quadrature=1, warn_convergence=False)
    return fit.llf if fit.converged and np.isfinite(fit.bse).all() else np.nan


def theirs(designs):
    with tempfile.TemporaryDirectory() as folder:
        for frame, job in designs:
            frame.to_csv(Path(folder, f"{job['seed']}.csv"), index=False)
        pd.DataFrame([job for _, job in designs]).to_csv(Path(folder, "jobs.csv"))
        Path(folder, "job.R").write_text(SCRIPT)
        command = [os.environ.get("RSCRIPT", "Rscript"), "job.R"]
        output = subprocess.check_output(command, cwd=folder, text=True)
    return np.array(output.replace("NA", "nan").split(), float)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", nargs="?", type=int, default=200)
    designs = [design(seed) for seed in range(parser.parse_args().count)]
    table = pd.DataFrame([job | {"compreg": ours(data, job)} for data, job in designs])
    table["glmmTMB"] = theirs(designs)
    gain, failed = table.compreg - table.glmmTMB, table.compreg.isna()
    print(f"{len(table)} designs; compreg fails on {failed.sum()}.")
    print(f"glmmTMB gives no likelihood for {table.glmmTMB.isna().sum()}.")
    print(f"By over 0.001, compreg is above it in {(gain > 1e-3).sum()}", end=" ")
    print(f"and below it in {(gain < -1e-3).sum()}.")
    if (bad := failed | (gain < -1e-3)).any():
        sys.exit(table[bad].to_string())
