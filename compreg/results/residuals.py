"""Residuals, and the test of whether they look as the model says."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from compreg._checks.messages import check_count
from compreg._inference import residuals
from compreg._inference.resampling import simulator
from compreg._inference.residual_checks import check_residuals
from compreg._numerics import Seed
from compreg.results.labels import noted
from compreg.results.rows import Rows

if TYPE_CHECKING:
    from compreg.results.results import ShareResults


def resid(self: "ShareResults") -> pd.Series | pd.DataFrame:
    """Observed less fitted shares."""
    gaps = self._fit.regression.rows.shares() - residuals.fitted_shares(self._fit)
    return Rows(self._fit).labelled(gaps)


def resid_pearson(self: "ShareResults") -> pd.Series | pd.DataFrame:
    """Observed less mean shares, over the standard deviation.

    A fractional model, which has none, uses the root of μ (1 - μ).
    """
    return Rows(self._fit).labelled(residuals.pearson_residuals(self._fit))


def resid_pseudo(self: "ShareResults") -> pd.Series | pd.DataFrame:
    """Φ⁻¹ of each share's place in its fitted law: N(0, 1) if the model is right.

    At an exact 0 or 1 the place is drawn across the jump, the same in every run.
    """
    return self.get_resid_pseudo(residuals.FIXED_SEED)


def get_resid_pseudo(
    self: "ShareResults", rng: Seed = None
) -> pd.Series | pd.DataFrame:
    """`resid_pseudo`, with a fresh draw from `rng` at exact zeros and ones."""
    return Rows(self._fit).labelled(residuals.pseudo_residuals(self._fit, rng))


def test_residuals(
    self: "ShareResults",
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
    parts, generator = self._fit.family.parts, np.random.default_rng(rng)
    found = check_residuals(
        simulator(self._fit), len(parts), nrep, max_rows, generator, n_jobs
    )
    index = [*(f"normality: {part}" for part in parts), "dependence"]
    columns = {"statistic": found.statistics, "pvalue": found.pvalues}
    note = (
        f"P-values come from {found.n_refits} refits of data simulated on "
        f"{found.n_rows:,} rows, so none is below {1 / (found.n_refits + 1):.2g}."
    )
    return noted(pd.DataFrame(columns, index[: len(found.pvalues)]), [note])
