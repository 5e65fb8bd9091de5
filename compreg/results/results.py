"""The results of a fit."""

from compreg.results.nested import NestedTests
from compreg.results.plotting import Plots
from compreg.results.summary import Summarised


class ShareResults(Summarised, NestedTests, Plots):
    """What a model's ``fit`` returns.

    A value for each row keeps the data's index: a Series for one share, and a frame
    with a column for each part otherwise.

    Attributes
    ----------
    params, bse, tvalues, pvalues : Series
        The estimates, their standard errors and their Wald tests.
    converged : bool
        Whether the maximum was reached.
    cov_type : str
        The kind of standard error, which every table, test, interval and plot uses.
    nobs : float
        The rows used, counted with their frequency weights.
    df_model, df_resid : float
        The parameters other than intercepts; and `nobs` less all the parameters.

    Examples
    --------
    >>> from compreg import DirichletModel, datasets
    >>> lake = datasets.arctic_lake()
    >>> fit = DirichletModel.from_formula("sand + silt + clay ~ depth", lake).fit()
    >>> fit.params.round(3).head(2).to_dict()
    {'sand:Intercept': 2.276, 'sand:depth': -0.056}
    """
