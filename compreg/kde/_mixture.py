"""Known densities, against which an estimate's error has a closed form."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from compreg._checks.messages import check_count, count
from compreg._checks.parts import part_names
from compreg._numerics import Array
from compreg.kde._adaptive import AdaptiveKDE
from compreg.kde._density import Density, from_ilr, ilr_projection, to_ilr
from compreg.kde._logratio import LogRatioKDE, read_covariance
from compreg.kde._normals import Normals, draw, overlap
from compreg.kde._plugin import variance_term


class NormalMixture(Density):
    """A density on the simplex whose ilr coordinates are a mixture of normals.

    Parameters
    ----------
    weights : array_like
        The K components' probabilities, which sum to 1.
    means : array_like
        K × (D - 1) means, in the coordinates of `compreg.simplex.ilr`.
    covariances : array_like
        K covariance matrices.
    name : str
        A title for tables and plots.
    parts : sequence, optional
        Names for the D parts.

    Examples
    --------
    >>> import numpy as np
    >>> truth = NormalMixture([0.5, 0.5], [[-1, 0], [1, 0]], [np.eye(2) / 4] * 2)
    >>> kde = LogRatioKDE(truth.rvs(500, rng=0))
    >>> truth.ise(kde) < 0.01
    True
    >>> round(truth.mise(np.eye(2) / 20, n=500), 4)
    0.0053
    """

    def __init__(
        self,
        weights: Any,
        means: Any,
        covariances: Any,
        name: str = "",
        parts: Sequence[Any] | None = None,
    ) -> None:
        weights, means = np.array(weights, float), np.array(means, float)
        if weights.ndim != 1 or (weights < 0).any() or not np.isclose(weights.sum(), 1):
            raise ValueError(f"weights must be at least 0 and sum to 1, not {weights}.")
        k = len(weights)
        if means.ndim != 2 or len(means) != k or len(covariances) != k:
            raise ValueError(
                f"With {count(k, 'weight')}, means needs {count(k, 'row')} and "
                f"covariances as many matrices; means has shape {means.shape}, and "
                f"covariances has length {len(covariances)}."
            )
        if not np.isfinite(means).all():
            raise ValueError("means has a NaN or infinite entry; give finite numbers.")
        d = means.shape[1]
        if parts is not None and not len(parts) == len(set(parts)) == d + 1:
            raise ValueError(f"parts needs {d + 1} different names, not {parts}.")
        matrices = [
            read_covariance(matrix, d, f"covariances[{i}]")
            for i, matrix in enumerate(covariances)
        ]
        self._state = {
            "weights": weights / weights.sum(),
            "means": means,
            "covariances": np.array(matrices),
            "name": name,
            "parts": part_names(d + 1) if parts is None else list(parts),
            "labelled": parts is not None,
        }

    @property
    def weights(self) -> Array:
        """The components' probabilities."""
        return self._state["weights"].copy()

    @property
    def means(self) -> Array:
        """The components' means, in ilr coordinates."""
        return self._state["means"].copy()

    @property
    def covariances(self) -> Array:
        """The components' covariance matrices, in ilr coordinates."""
        return self._state["covariances"].copy()

    @property
    def name(self) -> str:
        """The title."""
        return self._state["name"]

    def ise(self, kde: LogRatioKDE | AdaptiveKDE) -> float:
        """The integrated squared error of an estimate, for the Aitchison measure.

        Parameters
        ----------
        kde : LogRatioKDE or AdaptiveKDE
            The estimate. Named parts are matched by name.

        Returns
        -------
        float
            The integral of (estimate - density)² over the ilr coordinates, in closed
            form. Divide it by √D for the integral over the alr coordinates.
        """
        if not isinstance(kde, LogRatioKDE | AdaptiveKDE):
            raise TypeError(
                "The exact ISE needs a LogRatioKDE or an AdaptiveKDE, not "
                f"{type(kde).__name__}."
            )
        named = self._state["labelled"] and kde._state["labelled"]
        names_differ = named and set(kde.parts) != set(self.parts)
        if names_differ or len(kde.parts) != len(self.parts):
            raise ValueError(
                f"The estimate has parts {kde.parts}, and the density {self.parts}; "
                "they must be the same."
            )
        if named:
            kde = kde._subcomposition([kde.parts.index(part) for part in self.parts])
        return self._ise(kde._terms())

    def mise(self, bw: Any, n: int) -> float:
        """The expected `ise` of a fixed bandwidth.

        Parameters
        ----------
        bw : array_like
            The bandwidth matrix, in ilr coordinates.
        n : int
            The sample size.

        Returns
        -------
        float
            The mean integrated squared error, in closed form.
        """
        check_count("n", n)
        kernel = read_covariance(bw, len(self.parts) - 1, "bw")
        own = self._normals()
        plain, once, twice = (
            overlap([own], [own._replace(covariances=own.covariances + times * kernel)])
            for times in range(3)
        )
        variance = variance_term(kernel, n)[0]
        return float(variance + (1 - 1 / n) * twice - 2 * once + plain)

    def _normals(self) -> Normals:
        return Normals(self.weights, self.means, self.covariances)

    def _ise(self, terms: list[Normals]) -> float:
        own = [self._normals()]
        return overlap(terms) - 2 * overlap(own, terms) + overlap(own)

    def _log_density(self, logs: Array, rough: bool, without: Array | None) -> Array:
        return self._normals().log_density(to_ilr(logs))

    def _draw(self, size: int, rng: np.random.Generator) -> Array:
        return from_ilr(draw([self._normals()], size, rng))

    def _marginal(self, columns: list[int]) -> dict[str, Any]:
        shown = self._normals().mapped(ilr_projection(len(self.parts), columns))
        return {"means": shown.means, "covariances": shown.covariances}

    def __repr__(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        size = f"{count(len(self.weights), 'component')}, {len(self.parts)} parts"
        return f"<NormalMixture{name}: {size}>"
