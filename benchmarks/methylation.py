"""850,000 responses from disk: python -m benchmarks.methylation."""

import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from scipy.special import expit

import compreg

SITES, SAMPLES, CHUNK = 850_000, 100, 10_000

rng = np.random.default_rng(0)
data = {"case": np.arange(SAMPLES) % 2, "age": rng.normal(50, 10, SAMPLES)}
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "sites.npy")
    sites = np.lib.format.open_memmap(path, "w+", np.float32, (SITES, SAMPLES))
    for start in range(0, SITES, CHUNK):
        effect = rng.normal(0, 0.5, (CHUNK, 1)) * (rng.random((CHUNK, 1)) < 0.02)
        mu = expit(rng.normal(0, 1.5, (CHUNK, 1)) + effect * data["case"])
        phi = np.exp(rng.uniform(3, 5.5, (CHUNK, 1)))
        values = np.clip(rng.beta(mu * phi, (1 - mu) * phi), 1e-6, 1 - 1e-6)
        sites[start : start + CHUNK] = np.where(
            rng.random(mu.shape) < 0.002, np.nan, values
        )
    del sites

    def run():
        return compreg.fit_many(
            np.load(path, mmap_mode="r").T,
            "case + age",
            data,
            test="case",
            progress=False,
        )

    began = time.perf_counter()
    table = run()
    print(
        f"{time.perf_counter() - began:.0f} s", table["status"].value_counts().to_dict()
    )
    tracemalloc.start()
    run()
    print(f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB allocated at the peak")
