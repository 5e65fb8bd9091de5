"""The simulation study: each selector's error on samples from known densities."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from compreg._checks.messages import check_count, check_option
from compreg._numerics import Array, Seed
from compreg._numerics.jobs import run_jobs
from compreg.kde._adaptive import adapt
from compreg.kde._benchmarks import benchmark_densities
from compreg.kde._density import to_ilr
from compreg.kde._mixture import NormalMixture
from compreg.kde._normals import Normals
from compreg.kde._selectors import SELECTORS, check_size, select_matrix

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PAPER_METHODS = {"AL": "likelihood", "CV": "lscv", "DH": "plugin"}
_SAMPLES_PER_JOB = 20


def _estimate(name: str, points: Array, parts: list[Any]) -> tuple[list[Normals], bool]:
    """A method's estimate, and whether its bandwidth collapsed."""
    if name == "adaptive":
        return adapt(points, parts, 0)[0], False
    bw, warning = select_matrix(name, points, parts, np.eye(points.shape[1]))
    return [Normals.kernels(points, bw)], bool(warning)


def _run_samples(
    density: NormalMixture,
    label: str,
    methods: dict[str, str],
    n: int,
    samples: range,
    seed: tuple[int, int],
) -> list[tuple[Any, ...]]:
    """The study's rows for these samples of one density."""
    rows = []
    for sample in samples:
        points = to_ilr(density._draw(n, np.random.default_rng([*seed, sample])))
        for method, name in methods.items():
            terms, collapsed = _estimate(name, points, density.parts)
            rows.append((label, sample, method, density._ise(terms), collapsed))
    return rows


def ise_study(
    densities: NormalMixture | Sequence[NormalMixture] | None = None,
    methods: str | Sequence[str] | Mapping[str, str] | None = None,
    *,
    n: int = 100,
    n_samples: int = 500,
    n_jobs: int = 1,
    rng: Seed = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Compare estimators by their exact integrated squared errors.

    The defaults are the design of Chacón, Martín-Fernández and Mateu-Figueras. Every
    method sees the same samples, and the result does not depend on `n_jobs`.

    Parameters
    ----------
    densities : NormalMixture or sequence of them, optional
        The true densities; `benchmark_densities` by default.
    methods : str, sequence or mapping, optional
        Selectors of `LogRatioKDE` and ``"adaptive"`` for `AdaptiveKDE`, or a mapping
        from labels to them. By default
        ``{"AL": "likelihood", "CV": "lscv", "DH": "plugin"}``.
    n : int
        The rows in each sample.
    n_samples : int
        The samples from each density.
    n_jobs : int
        The workers of joblib's active backend; -1 for all.
    rng : int or Generator, optional
        The source of randomness.
    progress : bool
        Whether to show a progress bar on slow runs.

    Returns
    -------
    DataFrame
        A row for each ``density``, ``sample`` and ``method``, with the ``ise`` and
        whether the bandwidth ``collapsed``, so that `LogRatioKDE` would have warned.

    Examples
    --------
    >>> study = ise_study(benchmark_densities()[:2], n_samples=3, rng=0)
    >>> list(study.columns), len(study)
    (['density', 'sample', 'method', 'ise', 'collapsed'], 18)
    """
    check_count("n", n)
    check_count("n_samples", n_samples)
    densities = benchmark_densities() if densities is None else densities
    densities = [densities] if isinstance(densities, NormalMixture) else list(densities)
    if not all(isinstance(density, NormalMixture) for density in densities):
        raise TypeError("densities must be a NormalMixture or a sequence of them.")
    methods = _PAPER_METHODS if methods is None else methods
    methods = [methods] if isinstance(methods, str) else methods
    if not isinstance(methods, Mapping):
        methods = {name: name for name in methods}
    for name in methods.values():
        check_option("methods", name, [*SELECTORS, "adaptive"])
        for density in densities if name in SELECTORS else ():
            check_size(name, len(density.parts), n)
    labels = [d.name or f"density {k + 1}" for k, d in enumerate(densities)]
    if len(set(labels)) < len(labels):
        raise ValueError(f"The densities need different names, not {labels}.")

    entropy = int(np.random.default_rng(rng).integers(2**63))
    batches = [
        range(first, min(first + _SAMPLES_PER_JOB, n_samples))
        for first in range(0, n_samples, _SAMPLES_PER_JOB)
    ]
    jobs = [
        (density, labels[k], dict(methods), n, batch, (entropy, k))
        for k, density in enumerate(densities)
        for batch in batches
    ]
    sizes = [len(batch) for batch in batches] * len(densities)
    results = run_jobs(
        _run_samples, jobs, sizes, n_jobs=n_jobs, progress=progress, unit="sample"
    )
    return pd.DataFrame(
        [row for rows in results for row in rows],
        columns=["density", "sample", "method", "ise", "collapsed"],
    )


def plot_ise(study: pd.DataFrame, ax: Any = None) -> "Figure":
    """Draw box plots of the methods' errors, on a log scale, a panel for each density.

    Parameters
    ----------
    study : DataFrame
        As `ise_study` returns it.
    ax : Axes or sequence of Axes, optional
        Where to draw, one for each density.

    Returns
    -------
    Figure

    Examples
    --------
    >>> len(plot_ise(ise_study(benchmark_densities()[:2], n_samples=5, rng=0)).axes)
    2
    """
    from compreg.plots.study import plot_errors

    errors = {
        density: {
            method: group["ise"].to_numpy()
            for method, group in rows.groupby("method", sort=False, observed=True)
        }
        for density, rows in study.groupby("density", sort=False, observed=True)
    }
    return plot_errors(errors, ax)
