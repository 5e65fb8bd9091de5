"""The results' plots: the numbers are found here, and drawn in `compreg.plots`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from compreg._checks.messages import check_count, check_option, check_probability
from compreg._checks.parts import find_part
from compreg._families.base import NotAvailableError
from compreg._inference.resampling import replicate
from compreg._inference.residual_checks import sorted_residuals
from compreg._numerics import Array, Seed
from compreg.results.checks import Checks
from compreg.results.curves import Curves, default_variable
from compreg.results.effects import Effects

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ROWS_REFITTED = 2_000
_MOST_QUANTILES = 600


class Plots(Effects, Checks):
    """Each plot returns its Figure, and can draw on the user's axes."""

    def _columns(self, table: Any) -> Array:
        return np.atleast_2d(table.to_numpy().T)

    def _qq(
        self, envelope: bool, alpha: float, nrep: int, rng: Seed
    ) -> tuple[Array, Array, Array | None]:
        """Normal quantiles, sorted residuals and band, thinned but for the tails."""
        check_probability("alpha", alpha)
        check_count("nrep", nrep, least=19)
        residuals, frequency = (
            self._columns(self.resid_pseudo),
            self._problem.rows.freq_weights,
        )
        n = round(self.nobs)
        ranks = np.arange(n) if n <= _MOST_QUANTILES else _spread_ranks(n)
        if frequency is None:
            shown = np.sort(residuals, axis=1)[:, ranks]
        else:
            picks = (
                own[np.searchsorted(np.cumsum(frequency[own])[:-1], ranks + 0.5)]
                for own in np.argsort(residuals, axis=1)
            )
            shown = np.array(
                [row[pick] for row, pick in zip(residuals, picks, strict=True)]
            )
        ends, band = np.array([alpha / 2, 1 - alpha / 2]), None
        if (
            envelope
            and n <= _MOST_ROWS_REFITTED
            and (frequency is None or not (frequency % 1).any())
        ):
            statistic = partial(sorted_residuals, count=len(shown))
            found = replicate(
                self._simulator(),
                statistic,
                nrep,
                np.random.default_rng(rng),
                progress=False,
            )
            if (
                len(kept := [one[:, ranks] for one in found if one is not None])
                > nrep // 2
            ):
                band = np.quantile(kept, ends, axis=0, method="weibull")
        if envelope and band is None:
            exact = special.ndtri(
                special.betaincinv(ranks + 1, n - ranks, ends[:, None])
            )
            band = np.broadcast_to(exact[:, None], (2, *shown.shape))
        return special.ndtri((ranks + 0.625) / (n + 0.25)), shown, band

    def plot_qq(
        self,
        ax: Any = None,
        *,
        envelope: bool = True,
        alpha: float = 0.05,
        nrep: int = 99,
        rng: Seed = 0,
    ) -> "Figure":
        """A normal QQ plot of the pseudo-residuals, for each part.

        Parameters
        ----------
        ax : Axes or sequence of Axes, optional
            Where to draw: one for each part, or one for all.
        envelope : bool
            Whether to shade where each point would lie if the model were right. That
            comes from refits of simulated data; past 2,000 rows, where refitting
            hardly matters, from the exact law of normal order statistics.
        alpha : float
            The envelope has level 1 - `alpha` at each point.
        nrep : int
            The number of data sets to simulate.
        rng : int or Generator, optional
            The source of randomness.

        Returns
        -------
        Figure

        Examples
        --------
        >>> from compreg import DirichletModel, datasets
        >>> lake = datasets.arctic_lake()
        >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
        >>> len(fit.plot_qq().axes)
        3
        """
        from compreg.plots.diagnostics import qq_plot

        return qq_plot(
            self._problem.spec.parts, *self._qq(envelope, alpha, nrep, rng), ax
        )

    def plot_diagnostics(
        self, ax: Any = None, *, envelope: bool = True, rng: Seed = 0
    ) -> "Figure":
        """For each part: the QQ plot, and residuals and observed against fitted.

        A fractional model has no QQ plot, and shows Pearson residuals.

        Parameters
        ----------
        ax : array of Axes, optional
            Where to draw, three to a part.
        envelope, rng
            As for `plot_qq`.

        Returns
        -------
        Figure

        Examples
        --------
        >>> from compreg import DirichletModel, datasets
        >>> lake = datasets.arctic_lake()
        >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
        >>> len(fit.plot_diagnostics().axes)
        9
        """
        from compreg.plots.diagnostics import diagnostics_plot

        parts, has_law = self._problem.spec.parts, self._family.has_likelihood
        residuals = self._columns(self.resid_pseudo if has_law else self.resid_pearson)
        observed = self._problem.rows.shares()[: len(parts)]
        qq = self._qq(envelope, 0.05, 99, rng) if has_law else None
        return diagnostics_plot(
            parts, observed, self._columns(self.fittedvalues), residuals, qq, ax
        )

    def plot_fit(
        self,
        variable: str | None = None,
        others: Mapping[str, "Plots"] | Sequence["Plots"] | None = None,
        ax: Any = None,
        *,
        scale: str = "share",
        bands: bool = True,
        alpha: float = 0.05,
        at: Mapping[str, Any] | None = None,
        label: str | None = None,
        which: str | None = None,
    ) -> "Figure":
        """Observed and fitted shares along a covariate, or by level of a factor.

        Parameters
        ----------
        variable : str, optional
            The covariate; by default the first.
        others : mapping or sequence of results, optional
            More fits of the same parts to draw over it, by name.
        ax : Axes or sequence of Axes, optional
            Where to draw: one for each part, or one for all.
        scale : {"share", "link"}
            Shares, or this model's link of them, such as logits or log-ratios.
        bands : bool
            Whether to show intervals for this model's mean.
        alpha : float
            They have level 1 - `alpha`.
        at : mapping, optional
            Values for other variables; by default their mean, or commonest level.
        label : str, optional
            This model's name in the legend.
        which : {"mean", "center"}, optional
            For a log-ratio model, as for `predict`.

        Returns
        -------
        Figure

        Examples
        --------
        >>> from compreg import DirichletModel, datasets
        >>> lake = datasets.arctic_lake()
        >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
        >>> fit.plot_fit("depth").axes[0].get_xlabel()
        'depth'
        """
        from compreg.plots.fits import fit_plot

        scale = {"transformed": "link", "linear": "link"}.get(scale, scale)
        check_option("scale", scale, ("share", "link"))
        curves = Curves(
            self, variable or default_variable(self), at or {}, scale == "link"
        )
        if isinstance(others, Plots):
            others = [others]
        named = (
            others.items()
            if isinstance(others, Mapping)
            else [(None, fit) for fit in others or ()]
        )
        lines = [(label or self._problem.model_name, curves.of(self, which))]
        lines += [
            (name or fit._problem.model_name, curves.of(fit)) for name, fit in named
        ]
        band = curves.band(alpha, which) if bands else None
        return fit_plot(curves.axes(), curves.observed(), lines, band, ax)

    def plot_ternary(
        self,
        variable: str | None = None,
        parts: Sequence[Any] | None = None,
        ax: Any = None,
        *,
        at: Mapping[str, Any] | None = None,
    ) -> "Figure":
        """The data and the fitted path on a ternary diagram.

        Parameters
        ----------
        variable : str, optional
            The covariate along which the path runs; by default the first.
        parts : sequence of three labels, optional
            The subcomposition to show. With more than three parts, the default is the
            two largest and the sum of the rest.
        ax : Axes, optional
            Where to draw; plain axes are replaced by ternary ones.
        at : mapping, optional
            As for `plot_fit`.

        Returns
        -------
        Figure

        Examples
        --------
        >>> from compreg import DirichletModel, datasets
        >>> lake = datasets.arctic_lake()
        >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
        >>> fit.plot_ternary().axes[0].name
        'ternary'
        """
        from compreg.plots.fits import ternary_plot

        spec, shares = self._problem.spec, self._problem.rows.shares()
        if spec.n_parts < 3:
            raise NotAvailableError(
                "A ternary diagram needs three parts; use plot_fit."
            )
        if parts is None and spec.n_parts > 3:
            chosen = sorted(np.argsort(shares.mean(axis=1))[-2:])
        else:
            chosen = [
                find_part(part, spec.parts, "parts")
                for part in (spec.parts if parts is None else parts)
            ]
            if len(set(chosen)) != 3 or len(chosen) != 3:
                raise ValueError("parts must name three different parts.")
        merge, names = np.eye(spec.n_parts)[chosen], [spec.parts[j] for j in chosen]
        if len(chosen) == 2:
            merge, names = (
                np.vstack([merge, 1 - merge.sum(axis=0)]),
                [*names, "the rest"],
            )
        if variable is None and spec.designs["mean"].is_constant:
            path = self._columns(self.fittedvalues).mean(axis=1, keepdims=True)
            return ternary_plot(names, merge @ shares, merge @ path, None, ax)
        curves = Curves(self, variable or default_variable(self), at or {}, False)
        return ternary_plot(
            names, merge @ shares, merge @ curves.of(self), curves.axes(), ax
        )

    def plot_odds_ratios(
        self,
        alpha: float = 0.05,
        per: Mapping[str, float] | float | None = None,
        reference: Any = None,
        ax: Any = None,
    ) -> "Figure":
        """The odds ratios with their intervals, on a log scale.

        Parameters
        ----------
        alpha, per, reference
            As for `odds_ratios`.
        ax : Axes or sequence of Axes, optional
            Where to draw: for parts, one for each column of the mean, or one for all.

        Returns
        -------
        Figure

        Examples
        --------
        >>> from compreg import DirichletModel, datasets
        >>> lake = datasets.arctic_lake()
        >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
        >>> len(fit.plot_odds_ratios(per={"depth": 10}).axes)
        1
        """
        from compreg.plots.estimates import odds_ratio_plot

        keys, table, _ = self._log_odds_ratios(alpha, per, reference)
        if not keys:
            raise ValueError(
                "The mean has only an intercept, so there are no odds ratios."
            )
        spec = self._problem.spec
        steps = dict(zip(spec.designs["mean"].columns, self._scales(per), strict=True))
        keys = [
            (j, name if steps[name] == 1 else f"{name}, per {steps[name]:g}")
            for j, name in keys
        ]
        against = None if spec.one_share else spec.parts[self._reference(reference)]
        return odds_ratio_plot(
            spec.parts, against, keys, table[:, [0, 4, 5]], 1 - alpha, ax
        )


def _spread_ranks(n: int) -> Array:
    """Ranks evenly spaced on the normal scale, which keeps every point in the tails."""
    edge = -special.ndtri(0.5 / n)
    return np.unique(
        (special.ndtr(np.linspace(-edge, edge, _MOST_QUANTILES)) * n).astype(int)
    )
