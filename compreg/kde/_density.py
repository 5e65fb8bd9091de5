"""What every density on the simplex offers, given its logarithm and its draws."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import update_wrapper
from inspect import getmembers, isfunction
from types import FunctionType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from compreg._checks.messages import (
    check_count,
    check_option,
    check_probability,
    count,
    listing,
    show,
    suggestion,
)
from compreg._checks.numbers import as_pandas
from compreg._checks.parts import check_parts, read_parts, row_sums
from compreg._numerics import Array, Seed
from compreg._numerics.logratios import ilr_contrasts
from compreg.kde._drawing import draw_densities
from compreg.kde._saved import packed, unpacked

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MEASURES = ("lebesgue", "aitchison")
HDR_DRAWS = 20_000


def log_shares(values: Array) -> Array:
    """The logs of the closed parts, with -inf for a zero."""
    with np.errstate(divide="ignore"):
        return np.log(values) - np.log(row_sums(values))[:, None]


def close_logs(logs: Array) -> Array:
    """The logs of the shares that are proportional to exp(logs)."""
    logs = logs - logs.max(axis=1, keepdims=True)
    return logs - np.log(row_sums(np.exp(logs)))[:, None]


def log_jacobians(logs: Array) -> Array:
    """The log of an Aitchison density over the Lebesgue one, at these log shares."""
    return row_sums(logs) + np.log(logs.shape[1]) / 2


def to_ilr(logs: Array) -> Array:
    """The ilr coordinates at these log shares."""
    return logs @ ilr_contrasts(logs.shape[1])


def from_ilr(points: Array) -> Array:
    """The log shares at these ilr coordinates."""
    return close_logs(points @ ilr_contrasts(points.shape[1] + 1).T)


def ilr_projection(n_parts: int, columns: list[int]) -> Array:
    """The matrix that takes ilr coordinates to those of a subcomposition."""
    return ilr_contrasts(n_parts)[columns].T @ ilr_contrasts(len(columns))


class Density(ABC):
    """A density on the simplex, defined by `_state`: the plain values that are saved.

    Private methods take and give compositions as log shares, rows × parts.
    """

    _state: dict[str, Any]
    _own_measure = "aitchison"

    def __init_subclass__(cls) -> None:
        # A misspelt keyword's TypeError must name the user's class, not a private base.
        for name, method in getmembers(cls, isfunction):
            if name[0] != "_" and name not in vars(cls):
                own = FunctionType(
                    method.__code__,
                    method.__globals__,
                    argdefs=method.__defaults__,
                    closure=method.__closure__,
                )
                own.__kwdefaults__ = method.__kwdefaults__
                update_wrapper(own, method).__qualname__ = f"{cls.__name__}.{name}"
                setattr(cls, name, own)

    @abstractmethod
    def _log_density(self, logs: Array, rough: bool, without: Array | None) -> Array:
        """The log density for `_own_measure`; if `rough`, good enough to draw.

        At an estimate's own rows, `without` holds their positions, to leave each out.
        """

    @abstractmethod
    def _draw(self, size: int, rng: np.random.Generator) -> Array:
        """The log shares of random compositions."""

    def _marginal(self, columns: list[int]) -> dict[str, Any]:
        """The parameters in the state that differ for a subcomposition's density."""
        return {}

    @property
    def parts(self) -> list[Any]:
        """The parts' names."""
        return list(self._state["parts"])

    def __getstate__(self) -> dict[str, Any]:
        return packed(self._state)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._state = unpacked(state)

    def logpdf(self, x: Any, measure: str = "lebesgue") -> Any:
        """The log of the density, which stays finite far from the data.

        Parameters
        ----------
        x : array_like, Series or DataFrame
            One composition, or one in each row, in any unit. Labelled parts are
            matched by name, and other columns are ignored.
        measure : {"lebesgue", "aitchison"}
            ``"lebesgue"`` gives the density of the first D - 1 shares, as
            ``scipy.stats.dirichlet`` does; ``"aitchison"``, of the ilr coordinates.

        Returns
        -------
        float, ndarray or Series
            A value for each composition.

        Examples
        --------
        >>> from compreg.kde import LogRatioKDE
        >>> kde = LogRatioKDE([[1, 1, 1]], bw=np.eye(2))
        >>> round(kde.logpdf([1, 1, 1e-100], measure="aitchison"))
        -17675
        """
        check_option("measure", measure, MEASURES)
        x = as_pandas(x)
        table = read_parts(self._select_parts(x), "x")
        if len(table.columns) != len(self.parts):
            raise ValueError(
                f"x has {count(len(table.columns), 'part')} and the density has "
                f"{len(self.parts)} ({listing(self.parts)}). Give every part, with one "
                "composition in each row."
            )
        if not table.labelled:
            table = replace(table, columns=self.parts)
        table.refuse_missing()
        check_parts(table, None)
        values = self._evaluate(log_shares(table.values), measure)
        if np.ndim(x) == 1:
            return float(values[0])
        return pd.Series(values, table.index) if table.labelled else values

    def pdf(self, x: Any, measure: str = "lebesgue") -> Any:
        """The density.

        Parameters
        ----------
        x : array_like, Series or DataFrame
            One composition, or one in each row, as for `logpdf`.
        measure : {"lebesgue", "aitchison"}
            As for `logpdf`.

        Returns
        -------
        float, ndarray or Series
            A value for each composition.

        Examples
        --------
        >>> from compreg.kde import DirichletKDE
        >>> round(DirichletKDE([[1, 0, 0]], bw=1).pdf([0.5, 0.3, 0.2]), 6)
        3.0
        """
        logs = self.logpdf(x, measure)
        return float(np.exp(logs)) if isinstance(logs, float) else np.exp(logs)

    def rvs(self, size: int = 1, rng: Seed = None) -> Any:
        """Draw compositions at random.

        Parameters
        ----------
        size : int
            How many.
        rng : int or Generator, optional
            The source of randomness.

        Returns
        -------
        ndarray or DataFrame
            Shares, one composition a row; a frame if the parts came with names.

        Examples
        --------
        >>> from compreg.kde import DirichletKDE
        >>> DirichletKDE([[5, 3, 2]], bw=0.1).rvs(4, rng=0).shape
        (4, 3)
        """
        check_count("size", size, least=0)
        shares = np.exp(self._draw(size, np.random.default_rng(rng)))
        labelled = self._state["labelled"]
        return pd.DataFrame(shares, columns=self.parts) if labelled else shares

    def hdr_levels(
        self,
        probs: Any,
        measure: str = "lebesgue",
        rng: Seed = 0,
        *,
        of: str | None = None,
    ) -> Any:
        """The levels c for which the region ``pdf(x) >= c`` has given probabilities.

        Parameters
        ----------
        probs : float or array_like
            Probabilities between 0 and 1.
        measure : {"lebesgue", "aitchison"}
            As for `logpdf`. The regions depend on it.
        rng : int or Generator, optional
            The source of the draws; fixed by default, so that calls agree.
        of : {"population", "estimate"}, optional
            ``"population"``, the default, holds that share of new rows: the level is a
            quantile of the held-out densities of the rows, or of 20,000 of them.
            ``"estimate"`` holds that share of the estimate's own mass, by 20,000 draws;
            it is the default of an estimate that release 0.1 saved.

        Returns
        -------
        float or ndarray
            A level for each probability.

        Warns
        -----
        UserWarning
            If a probability is above n / (n + 1), which n rows cannot vouch for.

        Examples
        --------
        >>> from compreg.kde import LogRatioKDE
        >>> kde = LogRatioKDE([[1, 1, 1]], bw=np.eye(2))
        >>> kde.hdr_levels([0.5, 0.9], "aitchison", of="estimate").round(2)
        array([0.08, 0.02])
        """
        return np.exp(self._log_levels(probs, measure, rng, of))

    def plot(
        self,
        ax: Any = None,
        *,
        probs: Sequence[float] = (0.25, 0.5, 0.75, 0.95),
        measure: str = "lebesgue",
        parts: Sequence[Any] | None = None,
        points: bool = True,
        legend: bool = True,
        magnify: bool = True,
        of: str | None = None,
        color: Any = None,
        label: Any = None,
    ) -> "Figure":
        """Draw the regions of highest density, with their probabilities.

        Two parts give a curve, and three a ternary diagram. More give the densities
        of three-part subcompositions: all of them for up to six parts, and
        otherwise enough to show each part.

        Parameters
        ----------
        ax : Axes or sequence of Axes, optional
            Where to draw, one for each panel. Plain axes are replaced by ternary ones.
            Axes that hold a density keep their magnification, and widen to show both.
        probs : sequence of float
            The probabilities that the regions hold.
        measure : {"lebesgue", "aitchison"}
            As for `logpdf`.
        parts : sequence, optional
            The parts to show, by name or position; two or more.
        points : bool
            Whether to show the data; of more than 5,000 rows, a random 5,000.
        legend : bool
            Whether to draw the key, which states the measure.
        magnify : bool
            Whether a trace part, which would flatten a ternary diagram against its
            edge, is multiplied by a power of ten. Its label says so, and the regions
            are still those of the density as estimated.
        of : {"population", "estimate"}, optional
            As for `hdr_levels`.
        color : color, optional
            Any of matplotlib's; by default, a new one for each density on the axes.
        label : str, optional
            The density's name in the key.

        Returns
        -------
        Figure

        Examples
        --------
        >>> from compreg import datasets, kde
        >>> figure = kde.LogRatioKDE(datasets.glacial_tills().iloc[:, :4] + 1).plot()
        >>> len(figure.axes)
        4
        """
        options = probs, measure, parts, points, legend, magnify, of
        return draw_densities([(self, label, color)], ax, *options)

    def _select_parts(self, x: Any) -> Any:
        """The density's parts of `x`, in its order, if both have names."""
        if not (self._state["labelled"] and isinstance(x, pd.DataFrame | pd.Series)):
            return x
        labels = x.axes[-1]
        for part in self.parts:
            if part not in labels:
                raise ValueError(
                    f"x has no part named {show(part)}. {suggestion(part, labels)} "
                    "To match parts by position, pass an array."
                )
        return x[self.parts] if isinstance(x, pd.DataFrame) else x.loc[self.parts]

    def _evaluate(
        self,
        logs: Array,
        measure: str,
        rough: bool = False,
        without: Array | None = None,
    ) -> Array:
        """`_log_density`, converted to this measure."""
        log_jacobian = log_jacobians(logs)
        if self._own_measure == "lebesgue":
            values = self._log_density(logs, rough, without)
            return values if measure == "lebesgue" else values + log_jacobian
        # Normal tails vanish at the boundary faster than the Jacobian does.
        inside = np.isfinite(log_jacobian)
        values = np.full(len(logs), -np.inf)
        values[inside] = self._log_density(logs[inside], rough, without)
        if measure == "lebesgue":
            values[inside] -= log_jacobian[inside]
        return values

    def _log_levels(self, probs: Any, measure: str, rng: Seed, of: str | None) -> Array:
        check_option("measure", measure, MEASURES)
        check_probability("probs", probs)
        of = self._state.get("regions", "population") if of is None else of
        check_option("of", of, ("population", "estimate"))
        levels = (
            self._population_levels if of == "population" else self._estimate_levels
        )
        return levels(np.asarray(probs, float), measure, np.random.default_rng(rng))

    def _estimate_levels(
        self, probs: Array, measure: str, rng: np.random.Generator
    ) -> Array:
        """The log levels whose regions hold `probs` of the density's own mass."""
        values = self._evaluate(self._draw(HDR_DRAWS, rng), measure, rough=True)
        return np.quantile(values, 1 - probs, method="nearest")

    # A known density is its own population.
    _population_levels = _estimate_levels

    def _subcomposition(self, columns: list[int]) -> Self:
        """The marginal density of the parts at these positions."""
        other = object.__new__(type(self))
        parts = [self.parts[j] for j in columns]
        other._state = {**self._state, **self._marginal(columns), "parts": parts}
        return other
