"""Checks on a fit: the bootstrap, influence, and tests of the residuals."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import check_count, warn
from compreg._inference.resampling import Resampler, coefficients, expand, replicate
from compreg._inference.residual_checks import check_residuals
from compreg._numerics import Seed
from compreg._problem.errors import read_clusters
from compreg.results.bootstrap import Bootstrap
from compreg.results.influence import Influence
from compreg.results.labels import noted
from compreg.results.residuals import Residuals


class Checks(Residuals):
    """What takes refits, or the rows' own scores."""

    def _simulator(self) -> Resampler:
        """Draws data from the fitted law, and refits them."""
        if not self._family.has_likelihood:
            raise self._family.lacks("distribution to draw from")
        likelihood = expand(self._problem.likelihood, self._problem.rows.freq_weights)
        estimate = replace(self._estimate, family=self._family)
        return Resampler(likelihood, estimate, self.bias, parametric=True)

    def bootstrap(
        self,
        nrep: int = 1000,
        groups: Any = None,
        n_jobs: int = 1,
        rng: Seed = None,
        *,
        parametric: bool = False,
        progress: bool = True,
    ) -> Bootstrap:
        """Refit the model to resampled data.

        Parameters
        ----------
        nrep : int
            The number of refits.
        groups : str or array_like, optional
            Clusters to resample whole. By default, the fit's own clusters or a mixed
            model's groups, and otherwise single rows.
        n_jobs : int
            Workers on joblib's active backend. The result does not depend on them.
        rng : int or Generator, optional
            The source of randomness.
        parametric : bool
            Whether to draw responses from the fitted law instead.
        progress : bool
            Whether to show a progress bar on slow work.

        Returns
        -------
        Bootstrap
            Refits that fail are counted, reported and left out.

        Examples
        --------
        >>> from compreg import DirichletModel, datasets
        >>> lake = datasets.arctic_lake()
        >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
        >>> fit.bootstrap(50, rng=0).draws.shape
        (50, 5)
        """
        check_count("nrep", nrep, least=2)
        problem, sample = self._problem, self._problem.rows
        if parametric and groups is not None:
            raise ValueError(
                "A parametric bootstrap draws rows apart, so it takes no groups."
            )
        if parametric:
            resampler, scheme = self._simulator(), "drawn from the fitted model"
        else:
            ways = (
                self._errors.clusters
                if groups is None
                else [c for _, c in read_clusters(sample, groups)]
            )
            if len(ways) > 1 or (self._errors.maxlags and not ways):
                raise ValueError(
                    "The bootstrap resamples clusters one way. Pass groups= to choose "
                    "it; for a time series, label runs of neighbouring rows."
                )
            clusters = problem.likelihood.per_unit(ways[0]) if ways else None
            by_row = sample.groups is None
            frequency = sample.freq_weights if by_row else None
            resampler = Resampler(
                problem.likelihood,
                self._estimate,
                self.bias,
                False,
                clusters,
                frequency,
            )
            scheme = (
                f"resampled by {'cluster' if ways else 'row' if by_row else 'group'}"
            )
        found = replicate(
            resampler, coefficients, nrep, np.random.default_rng(rng), n_jobs, progress
        )
        draws = [problem.to_params(theta) for theta in found if theta is not None]
        if len(draws) < 2:
            raise ValueError(
                f"{nrep - len(draws)} of {nrep} refits failed, as resamples lacked a "
                "rare level or were fitted exactly. Try parametric=True."
            )
        if len(draws) < nrep:
            warn(
                f"{nrep - len(draws)} of {nrep} refits failed and are left out, as "
                "happens when a resample lacks a rare level. parametric=True keeps "
                "every level."
            )
        return Bootstrap(
            self.params, pd.DataFrame(draws, columns=self._names), nrep, scheme
        )

    def get_influence(self) -> Influence:
        """How much each row bears on the fit; for a mixed model, each group.

        Returns
        -------
        Influence
            See its ``summary_frame`` and ``plot``.

        Examples
        --------
        >>> from compreg import DirichletModel, datasets
        >>> lake = datasets.arctic_lake()
        >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
        >>> int(fit.get_influence().summary_frame()["cooks_d"].idxmax())
        11
        """
        return Influence(self)

    def test_residuals(
        self,
        nrep: int = 199,
        rng: Seed = None,
        *,
        max_rows: int = 2000,
        n_jobs: int = 1,
    ) -> pd.DataFrame:
        """Test the pseudo-residuals against those of data simulated from the fit.

        Each part is tested for being standard normal, by Anderson and Darling's
        distance. With three parts or more, the last row tests the dependence between
        the parts, by how far the residuals' correlations are from the model's.

        Parameters
        ----------
        nrep : int
            The number of data sets to simulate and refit.
        rng : int or Generator, optional
            The source of randomness.
        max_rows : int
            Larger data are tested on a sample of about this many rows.
        n_jobs : int
            Workers on joblib's active backend.

        Returns
        -------
        DataFrame
            ``statistic`` and ``pvalue``, for each part's normality and for
            "dependence".

        Examples
        --------
        >>> from compreg import DirichletModel, datasets
        >>> lake = datasets.arctic_lake()
        >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
        >>> list(fit.test_residuals(19, rng=0).index)
        ['normality: sand', 'normality: silt', 'normality: clay', 'dependence']
        """
        check_count("nrep", nrep, least=9)
        check_count("max_rows", max_rows, least=10)
        parts = self._problem.spec.parts
        found = check_residuals(
            self._simulator(),
            len(parts),
            nrep,
            max_rows,
            np.random.default_rng(rng),
            n_jobs,
        )
        index = [*(f"normality: {part}" for part in parts), "dependence"][
            : len(found.pvalues)
        ]
        table = pd.DataFrame(
            {"statistic": found.statistics, "pvalue": found.pvalues}, index
        )
        note = (
            f"P-values come from {found.n_refits} refits of data simulated on "
            f"{found.n_rows:,} rows, so none is below {1 / (found.n_refits + 1):.2g}."
        )
        return noted(table, [note])
