"""Choose the bandwidth matrix of a log-ratio kernel, by a selector's name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any

import numpy as np

from compreg._checks.messages import count, listing
from compreg._numerics import Array
from compreg._numerics.logratios import ilr_contrasts
from compreg.kde import _crossval, _plugin
from compreg.kde._lattice import MOST_DIMENSIONS
from compreg.kde._pairs import Pairs
from compreg.kde._tensors import least_ratio, matrix_power
from compreg.kde._ties import (
    NARROWEST_LIKELIHOOD,
    Choice,
    collapse_warning,
    distinct_rows,
    resist_ties,
    row_numbers,
)


@dataclass(frozen=True)
class Selector:
    """A rule for sphered data, and the (parts, rows) that it can take at most."""

    title: str
    rule: Callable[[Pairs], Array]
    limits: tuple[tuple[float, float], ...]

    def takes(self, n_parts: int, n_rows: int) -> bool:
        """Whether data of this size is within the limits."""
        return any(n_parts <= parts and n_rows <= rows for parts, rows in self.limits)


def _normal_scale(pairs: Pairs) -> Array:
    return _plugin.normal_factor(pairs.n, pairs.dimension) * np.eye(pairs.dimension)


def _auto(pairs: Pairs) -> Array:
    """The best pilot method's shape, at the size that cross-validation asks for.

    The pilots' asymptotics need more rows than data of many parts has, and they
    smooth too little.
    """
    d, n_distinct = pairs.dimension, len(pairs.points)
    # Cross-validation is drawn to the lattice of rounded data, and with many parts to
    # any one close pair.
    is_tied = n_distinct < 0.95 * pairs.n
    names = ["plugin", "normal"] if is_tied else ["scv", "plugin", "normal"]
    name = next(name for name in names if SELECTORS[name].takes(d + 1, n_distinct))
    least = 1.2 if is_tied else min(d / 5, 1.2)
    return _crossval.rescaled(pairs, SELECTORS[name].rule(pairs), least)


_BINNED = (4, inf)
_PLUGIN_LIMITS = (_BINNED, (15, 100_000), (30, 20_000))
SELECTORS = {
    "plugin": Selector("Plug-in (DH, invariant)", _plugin.plugin, _PLUGIN_LIMITS),
    "samse": Selector(
        "Plug-in (DH, SAMSE)", partial(_plugin.plugin, invariant=False), _PLUGIN_LIMITS
    ),
    "unconstrained": Selector(
        "Unconstrained plug-in", _plugin.unconstrained, (_BINNED, (8, 20_000))
    ),
    "lscv": Selector(
        "Least-squares CV", _crossval.least_squares, (_BINNED, (7, 10_000))
    ),
    "scv": Selector(
        "Smoothed CV", _plugin.smoothed_cross_validation, (_BINNED, (8, 10_000))
    ),
    "likelihood": Selector(
        "Pseudo-likelihood (AL)", _crossval.pseudo_likelihood, (_BINNED, (100, 20_000))
    ),
    "normal": Selector("Normal scale", _normal_scale, ((inf, inf),)),
    "auto": Selector("Pilot, rescaled by CV", _auto, ((inf, inf),)),
}
MOST_ROWS_FOR_AUTO = 3_000
_CROSS_VALIDATED = ("lscv", "likelihood")
_NARROWEST_BESIDE_PLUGIN = 1 / 20


def resolved(name: str, n_parts: int) -> str:
    """The selector that a name stands for: "auto" is the plug-in up to three parts."""
    return "plugin" if name == "auto" and n_parts <= 3 else name


def is_sampled(name: str, n_rows: int, d: int) -> bool:
    """Whether the selector sees only `MOST_ROWS_FOR_AUTO` of the distinct rows."""
    return name == "auto" and d > MOST_DIMENSIONS and n_rows > MOST_ROWS_FOR_AUTO


def check_size(name: str, n_parts: int, n_rows: int) -> None:
    """Refuse data that is too small or too large for a selector."""
    if n_rows < n_parts:
        raise ValueError(
            f"Too few rows: choosing a bandwidth for {n_parts} parts needs at least "
            f"{n_parts} distinct rows, and the data has {n_rows}. Use fewer parts, or "
            "give bw= a matrix."
        )
    selector = SELECTORS[name]
    if selector.takes(n_parts, n_rows):
        return
    allowed = [rows for parts, rows in selector.limits if n_parts <= parts]
    if allowed:
        limit = f"{max(allowed):,} distinct rows of {n_parts} parts"
    else:
        limit = count(selector.limits[-1][0], "part")
    able = [f"bw={key!r}" for key, s in SELECTORS.items() if s.takes(n_parts, n_rows)]
    raise ValueError(
        f"bw={name!r} takes at most {limit}, and the data has "
        f"{n_rows if allowed else n_parts:,}. Use {listing(able)} or a matrix."
    )


def refuse_singular(values: Array, vectors: Array, parts: list[Any]) -> None:
    """Refuse an ilr covariance with a zero eigenvalue, naming the parts to blame."""
    flat = values <= max(1e-12 * values[-1], 1e-22)
    if not flat.any():
        return
    loadings = ilr_contrasts(len(parts)) @ vectors
    scores = loadings * np.sqrt(np.where(flat, 0, values))
    advice = "so the log-ratios have a singular covariance and no density. "
    for j, part in enumerate(parts):
        same = np.abs(scores[:j] - scores[j]).max(axis=1) <= 1e-6 * scores.max()
        if same.any():
            raise ValueError(
                f"{parts[same.argmax()]} and {part} are proportional in every row, "
                f"{advice}Add them together or drop one."
            )
    involved = [parts[j] for j in np.flatnonzero(np.abs(loadings[:, 0]) > 1e-5)]
    raise ValueError(
        f"A product of powers of {listing(involved)} is the same in every row, "
        f"{advice}Drop one of these parts."
    )


def _has_collapsed(name: str, matrix: Array, pairs: Pairs) -> bool:
    if name not in _CROSS_VALIDATED:
        return False
    width = least_ratio(matrix, _normal_scale(pairs))
    if name == "likelihood":
        return width < NARROWEST_LIKELIHOOD
    return width < _crossval.LSCV_FLOOR or (
        width < 2 * _NARROWEST_BESIDE_PLUGIN
        and least_ratio(matrix, _plugin.plugin(pairs)) < _NARROWEST_BESIDE_PLUGIN
    )


def select_matrix(name: str, points: Array, parts: list[Any], basis: Array) -> Choice:
    """Choose a matrix for the ilr `points`, whose kernel works in `points @ basis`."""
    name = resolved(name, len(parts))
    rows, all_counts = distinct_rows(row_numbers(points))
    points = points[rows]
    check_size(name, len(parts), len(points))
    n, d = all_counts.sum(), points.shape[1]
    points = points - all_counts @ points / n
    sample: Array | slice = slice(None)
    if is_sampled(name, len(points), d):
        sample = np.random.default_rng(0).choice(len(points), MOST_ROWS_FOR_AUTO, False)

    def select(counts: Array) -> Choice:
        centred = points - counts @ points / counts.sum()
        covariance = (centred.T * counts) @ centred / (counts.sum() - 1)
        values, vectors = np.linalg.eigh(covariance)
        refuse_singular(values, vectors, parts)
        # Principal axes turn with the data, so that even a lattice of bins is the
        # same for any order of the parts. SAMSE is defined in other axes.
        sphere = vectors / np.sqrt(values)
        if name == "samse":
            sphere = basis @ matrix_power(basis.T @ covariance @ basis, -0.5)
        pairs = Pairs(centred[sample] @ sphere, counts[sample])
        rate = (pairs.n / counts.sum()) ** (2 / (d + 4))
        matrix, back = rate * SELECTORS[name].rule(pairs), np.linalg.inv(sphere)
        collapsed = _has_collapsed(name, matrix, pairs)
        remedy = "bw='plugin'" if d < 3 else "bw='auto'"
        warning = collapse_warning(name, remedy) if collapsed else ""
        return Choice(back.T @ matrix @ back, warning)

    def tie_share(matrix: Array) -> float:
        unit, counts = np.eye(d), all_counts[sample]
        pairs = Pairs(points[sample] @ matrix_power(matrix, -0.5), counts)
        copies = counts @ counts - pairs.n
        total = pairs.n**2 * pairs.density(unit)[0] / _plugin.peak(unit)[0] - pairs.n
        return copies / max(copies, total) if copies else 0

    if name == "normal":
        return select(all_counts)
    normal = _plugin.normal_factor(n, d) * (points.T * all_counts) @ points / (n - 1)
    is_cv = name in _CROSS_VALIDATED
    return resist_ties(select, tie_share, all_counts, d, normal, cross_validated=is_cv)
