"""Normal kernels on log-ratio coordinates."""

from typing import Any

import numpy as np

from compreg._checks.messages import check_option
from compreg._checks.numbers import in_order
from compreg._checks.parts import alr_names, ilr_names
from compreg._numerics import Array
from compreg._numerics.logratios import alr_contrasts, ilr_contrasts
from compreg._numerics.progress import progress
from compreg._report import Grid, number
from compreg.kde._density import from_ilr, ilr_projection, log_jacobians, to_ilr
from compreg.kde._estimator import KernelEstimator
from compreg.kde._lattice import binned_sums
from compreg.kde._normals import Normals, log_scales
from compreg.kde._pairs import is_binned
from compreg.kde._selectors import (
    MOST_ROWS_FOR_AUTO,
    SELECTORS,
    is_sampled,
    resolved,
    select_matrix,
)
from compreg.kde._sums import (
    gaussian_exponents,
    log_gaussian_sums,
    log_sums,
    sums_within,
)
from compreg.kde._tensors import matrix_power

NO_ZEROS = (
    "a log-ratio kernel needs positive parts. Use DirichletKDE, or replace the zeros "
    "with compreg.simplex.replace_zeros; for regression, use InflatedDirichletModel "
    "or FractionalModel."
)


def read_covariance(given: Any, dimension: int, name: str) -> Array:
    """Copy a symmetric positive definite matrix, or say why it is not one."""
    wanted = f"a {dimension} × {dimension} matrix, for {dimension + 1} parts"
    try:
        matrix = np.array(given, dtype=float, ndmin=2)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be {wanted}, not {given!r}.") from None
    if matrix.shape != (dimension, dimension):
        raise ValueError(
            f"{name} must be {wanted}, and has shape {np.shape(given)}. For a round "
            f"kernel of standard deviation h, give h**2 * numpy.eye({dimension})."
        )
    if not np.isfinite(matrix).all():
        raise ValueError(f"{name} must be {wanted}, with no NaN or infinite entry.")
    if np.abs(matrix - matrix.T).max() > 1e-8 * np.abs(matrix).max():
        raise ValueError(
            f"{name} is not symmetric; it is a covariance matrix, not its factor."
        )
    values = np.linalg.eigvalsh(matrix)
    if values[0] <= 1e-15 * values[-1]:
        raise ValueError(
            f"{name} is not positive definite: its eigenvalues run from "
            f"{values[0]:.3g} to {values[-1]:.3g}. It must be a covariance matrix."
        )
    return (matrix + matrix.T) / 2


class LogRatioKDE(KernelEstimator):
    """A kernel density estimate with normal kernels on the log-ratios.

    Parameters
    ----------
    data : array_like or DataFrame
        Positive parts in any unit, one composition a row.
    bw : str or array_like
        The kernel's covariance in the transform's coordinates, or its selector:

        - ``"auto"``: ``"plugin"`` for two or three parts; for more, a pilot method's
          matrix, rescaled by least-squares cross-validation;
        - ``"plugin"``: the two-stage plug-in of Duong and Hazelton (DH), weighted so
          that the order of the parts does not matter;
        - ``"samse"``: the same, as published;
        - ``"unconstrained"``: the plug-in with a full pilot matrix;
        - ``"lscv"``, ``"scv"``: least-squares (CV) and smoothed cross-validation;
        - ``"likelihood"``: the multiple of the sample covariance that maximises the
          leave-one-out likelihood, after Aitchison and Lauder (AL);
        - ``"normal"``: the best matrix for normal log-ratios.
    transform : {"ilr", "alr"}
        The coordinates of `bw`, as in `compreg.simplex`; alr divides by the last
        part. Every selector but ``"samse"`` gives the same density for both.
    groups : array_like, optional
        Each row's specimen. Its rows are held out together, and their mean stands for
        them in choosing the smoothing. By default, replicates are looked for.

    Attributes
    ----------
    bw : ndarray
        The bandwidth matrix.
    parts, nobs, selector, transform
        What it was estimated from, and how.

    Warns
    -----
    UserWarning
        If ties or cross-validation collapse the bandwidth.

    References
    ----------
    Chacón, Martín-Fernández and Mateu-Figueras, "A comparison of the alr and ilr
    transformations for kernel density estimation of compositional data".

    Examples
    --------
    >>> from compreg.datasets import arctic_lake
    >>> kde = LogRatioKDE(arctic_lake()[["sand", "silt", "clay"]])
    >>> kde.bw.shape
    (2, 2)
    >>> round(kde.pdf([10, 50, 40]), 1)
    21.7
    """

    _most_parts_at_any_size = 3

    @progress("Fitting")
    def __init__(
        self, data: Any, bw: Any = "auto", transform: str = "ilr", *, groups: Any = None
    ) -> None:
        check_option("transform", transform, ("ilr", "alr"))
        if isinstance(bw, str):
            check_option("bw", bw, SELECTORS)
        super().__init__(data, groups, NO_ZEROS)
        self._state["transform"] = transform
        basis = self._basis()
        if isinstance(bw, str):
            selector = resolved(bw, len(self.parts))
            points = to_ilr(np.log(self._specimen_means()))
            matrix, warning = select_matrix(selector, points, self.parts, basis)
            matrix = basis.T @ matrix @ basis
            self._set_bandwidth(selector, (matrix + matrix.T) / 2, warning)
        else:
            names = self._coordinate_names()
            for axis in range(getattr(bw, "ndim", 0)):
                bw = in_order(bw, names, "bw", "the coordinates", axis)
            self._set_bandwidth("given", read_covariance(bw, len(basis), "bw"))

    @property
    def bw(self) -> Array:
        """The kernel's covariance matrix, in the transform's coordinates."""
        return self._state["bw"].copy()

    @property
    def transform(self) -> str:
        """The coordinates of `bw`."""
        return self._state["transform"]

    def _coordinate_names(self) -> list[str]:
        n = len(self.parts)
        return ilr_names(n) if self.transform == "ilr" else alr_names(self.parts, n - 1)

    def _basis(self) -> Array:
        """The matrix that takes ilr coordinates to the transform's."""
        n_parts = len(self.parts)
        if self.transform == "ilr":
            return np.eye(n_parts - 1)
        return ilr_contrasts(n_parts).T @ alr_contrasts(n_parts, n_parts - 1)

    def _points(self, rows: Array | slice = slice(None)) -> Array:
        return to_ilr(np.log(self._shares[rows]))

    def _ilr_kernel(self) -> Array:
        back = np.linalg.inv(self._basis())
        return back.T @ self.bw @ back

    def _terms(self) -> list[Normals]:
        return [Normals.kernels(self._points(), self._ilr_kernel())]

    def _log_density(self, logs: Array, rough: bool, without: Array | None) -> Array:
        kernel, points = self._ilr_kernel(), self._points()
        whiten, centre = matrix_power(kernel, -0.5), points.mean(axis=0)
        targets, sources = (to_ilr(logs) - centre) @ whiten, (points - centre) @ whiten
        ones = np.ones(self.nobs)
        if rough and is_binned(*sources.shape):
            values = np.log(np.maximum(binned_sums(targets, sources, ones), 1e-300))
        elif without is None or len(kernel) < 3:
            values = log_gaussian_sums(targets, sources)
        else:
            # There is no quick sum to subtract from, so every row counts as alone.
            values = np.zeros(len(targets))
        if without is None:
            return values - np.log(self.nobs) + log_scales(kernel)

        sets, sizes = self._held_out_sets()
        if self._groups is not None:
            own, places = sums_within(sources, self._groups)[without], without
        else:
            own, places = sizes[without], without if sets is None else sets[without]
        values -= np.log(own)
        # Taking its own kernels from a lone row's sum leaves only error.
        alone = values < (0.5 if rough else 0.01)
        values[~alone] = np.log(own[~alone] * np.expm1(values[~alone]))
        # So lone rows are summed pair by pair, once for all the copies in one place.
        _, first, back, _ = np.unique_all(places[alone])
        at = np.flatnonzero(alone)[first]
        exponents = gaussian_exponents(targets[at], sources)
        values[alone] = log_sums(exponents, len(at), ones, without[at], sets)[back]
        return values - np.log(self.nobs - sizes[without]) + log_scales(kernel)

    def _log_densities_as_new(self, rows: Array, measure: str) -> Array:
        """Take each row out of the covariance that shaped the kernel, too.

        With many parts, a row widens the kernel in its own direction: 90% regions from
        100 rows of 15 parts would hold 83%. Stretching that direction undoes it.
        """
        n, kernel = self.nobs, self._ilr_kernel()
        if self.selector == "given" or len(kernel) < 3 or n > 5_000:
            return super()._log_densities_as_new(rows, measure)
        z = self._points() @ matrix_power(kernel, -0.5)
        z -= z.mean(axis=0)
        duals = np.linalg.solve(z.T @ z, z.T).T
        leverages = (z * duals).sum(axis=1, keepdims=True)
        sets, sizes = self._held_out_sets()
        own = sizes[:, None]
        stretches = np.maximum(1 - leverages * own * n / (n - own), 1e-6) ** -0.5
        duals *= (stretches - 1) / np.maximum(leverages, 1e-300)
        plain, norms = gaussian_exponents(z, z), np.square(z).sum(axis=1, keepdims=True)
        shrink = (n - own - 1) / (n - 1)

        def exponents(at: slice) -> Array:
            # Each difference u from row i becomes u + (dual_i · u) z_i.
            extra, along = stretches[at] - 1 - duals[at] @ z.T, norms[at] - z[at] @ z.T
            return shrink[at] * (plain(at) - extra * (along + extra * norms[at] / 2))

        values = log_sums(exponents, n, np.ones(n), np.arange(n), sets)
        scales = np.log(stretches / (n - own)) + len(kernel) / 2 * np.log(shrink)
        values += scales[:, 0] + log_scales(kernel)
        if measure == "lebesgue":
            values -= log_jacobians(np.log(self._shares))
        return values[rows]

    def _draw(self, size: int, rng: np.random.Generator) -> Array:
        centres = self._points(rng.integers(self.nobs, size=size))
        root = matrix_power(self._ilr_kernel(), 0.5)
        return from_ilr(centres + rng.standard_normal(centres.shape) @ root)

    def _marginal(self, columns: list[int]) -> dict[str, Any]:
        projection = ilr_projection(len(self.parts), columns)
        kernel = projection.T @ self._ilr_kernel() @ projection
        return {"bw": kernel, "transform": "ilr"}

    def _describe(self) -> tuple[list[tuple[str, str]], list[Grid], list[str]]:
        names = self._coordinate_names()
        matrix = [["Bandwidth matrix", *names]] + [
            [name, *map(number, row)] for name, row in zip(names, self.bw, strict=True)
        ]
        selector = SELECTORS.get(self.selector)
        facts = [
            ("Kernel", f"Normal, on the {self.transform}"),
            ("Bandwidth", selector.title if selector else "Given"),
        ]
        if self.selector not in ("given", "normal"):
            size = self._n_distinct(), len(names)
            sums = "Binned" if is_binned(*size) else "Exact"
            if is_sampled(self.selector, *size):
                sums = f"Of {MOST_ROWS_FOR_AUTO:,} rows"
            facts.append(("Sums over pairs", sums))
        return facts, [Grid(matrix)], []
