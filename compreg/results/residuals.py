"""Residuals, and how much of the variation a fit explains."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import check_option
from compreg._inference.fitted import Fitted
from compreg._numerics import Array, Seed
from compreg.results.predictions import Predictions

# Not a number that users pick, lest their simulated data share its random stream.
_RESIDUAL_SEED = 0x5EED_C0DA


class Residuals(Predictions):
    """The fitted rows set against their predictions."""

    def _gaps(self, mean: Array) -> Array:
        return self._problem.rows.shares()[: len(mean)] - mean

    @cached_property
    def resid(self) -> pd.Series | pd.DataFrame:
        """Observed less fitted shares."""
        return self._rows(None).labelled(
            self._gaps(np.atleast_2d(self.fittedvalues.to_numpy().T))
        )

    @cached_property
    def resid_pearson(self) -> pd.Series | pd.DataFrame:
        """Observed less mean shares, over the standard deviation.

        A fractional model, which has none, uses the root of μ (1 - μ).
        """
        sample, count = self._problem.rows, len(self._problem.spec.parts)

        def scaled(fit: Fitted) -> Array:
            def block(eta: Any, at: slice) -> Array:
                gaps = sample.shares(at)[:count] - fit.family.mean(eta)[:count]
                return gaps / np.sqrt(fit.family.residual_variance(eta)[:count])

            return fit.rows(block)

        rows = self._rows("mean")
        return rows.labelled(rows.values(scaled))

    @cached_property
    def resid_pseudo(self) -> pd.Series | pd.DataFrame:
        """Φ⁻¹ of each share's place in its fitted law: N(0, 1) if the model is right.

        At an exact 0 or 1 the place is drawn across the jump, the same in every run.
        """
        return self.get_resid_pseudo(_RESIDUAL_SEED)

    def get_resid_pseudo(self, rng: Seed = None) -> pd.Series | pd.DataFrame:
        """`resid_pseudo`, with a fresh draw from `rng` at exact zeros and ones."""
        rows, count, data = (
            self._rows(None),
            len(self._problem.spec.parts),
            self._problem.data,
        )
        family, uniform = self._family, None
        if family.has_point_masses:
            uniform = 1 - np.random.default_rng(rng).random((count, data.shape[1]))

        def block(eta: Any, at: slice) -> Array:
            return family.normal_scores(
                data[:, at], eta, count, None if uniform is None else uniform[:, at]
            )

        return rows.labelled(rows.values(lambda fit: fit.rows(block)))

    def _influence_residuals(self) -> Array:
        """Residuals of about unit variance, for Cook's distance."""
        residuals = self.resid_pearson.to_numpy()
        if self._family.has_likelihood:
            return residuals
        dispersion = np.average(residuals**2, weights=self._problem.rows.weights)
        return residuals / np.sqrt(dispersion * self.nobs / self.df_resid)

    def pseudo_rsquared(self, kind: str = "cs") -> float:
        """A pseudo-R²: "cs" or "lr" (Cox and Snell), "mcf" (McFadden) or "correlation".

        The last is the squared correlation of observed and fitted values on the link's
        scale, pooled over centred log-ratios for parts. With exact zeros or ones, it is
        taken on the shares themselves.
        """
        check_option("kind", kind, ("cs", "lr", "mcf", "correlation"))
        if kind == "mcf":
            return -self.llr / (2 * self.llnull)
        if kind != "correlation":
            return self.prsquared
        problem = self._problem
        fitted = self._rows(None).values(lambda fit: fit.each(fit.family.mean))
        pair = np.array([problem.rows.shares(), fitted])
        if not problem.spec.sparse:
            pair = np.log(pair)
            if problem.spec.one_share:
                pair = np.array([self._family.link.predictors(logs) for logs in pair])
            else:
                pair -= pair.mean(axis=1, keepdims=True)
        weights = problem.rows.weights
        pair -= np.average(pair, axis=2, weights=weights, keepdims=True)
        moments = np.einsum(
            "ajn,bjn->ab", pair if weights is None else pair * weights, pair
        )
        if moments[1, 1] <= 1e-20 * moments[0, 0]:
            return 0.0
        return float(moments[0, 1] ** 2 / (moments[0, 0] * moments[1, 1]))
