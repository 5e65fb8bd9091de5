"""Beta and Dirichlet regression with a random intercept for each group."""

from typing import Any

import numpy as np
from statsmodels.tools.numdiff import approx_fprime

from compreg._data.sample import Specification
from compreg._families.base import Family, NotAvailableError
from compreg._families.dirichlet import Dirichlet
from compreg._numerics import Array
from compreg._problem.mixed import MixedProblem
from compreg.models.integrated import IntegratedModel
from compreg.models.options import (
    PARTS_ADVICE,
    SHARE_ADVICE,
    HasLinks,
    link_options,
    mean_link,
    precision_link,
)
from compreg.results.mixed import MixedResults

_MOST_NODES = 2_500
_MOST_PARTS = 20


class _MixedModel(IntegratedModel):
    results_class = MixedResults
    _problem_class = MixedProblem
    _problem: MixedProblem

    def _make_family(self, spec: Specification, options: dict[str, Any]) -> Family:
        if "prob_weights" in spec.extras:
            raise NotAvailableError(
                "A mixed model takes no prob_weights, as it would need them for both "
                "rows and groups. Use a pooled model with cov_type='cluster'."
            )
        if "groups" not in spec.extras:
            raise ValueError("A mixed model needs groups=, a label for each row.")
        n_groups, name = len(spec.group_levels), spec.extras["groups"] or "groups"
        if n_groups < 2:
            raise ValueError(
                f"{name} has only one group, {spec.group_levels[0]!r}, so nothing "
                "shows how groups vary. Use BetaModel or DirichletModel."
            )
        if options.get("link") == "log":
            raise ValueError(
                "Under the log link a random intercept gives shares above 1."
            )
        if spec.n_parts > _MOST_PARTS:
            raise ValueError(
                f"A mixed model takes at most {_MOST_PARTS} parts, and there are "
                f"{spec.n_parts}. Merge some, or use DirichletModel with cluster "
                "errors."
            )
        return Dirichlet(mean_link(spec, options), precision_link(options))

    def _predictor_labels(self, spec: Specification, family: Family) -> list[list[str]]:
        mean, precision = super()._predictor_labels(spec, family)
        if spec.one_share:
            return [mean, precision, ["log_sd"]]
        pairs = [
            f"{mean[j]},{mean[i]}"
            for i, j in zip(*np.tril_indices(len(mean), -1), strict=True)
        ]
        own = [f"log_sd[{part}]" for part in mean] + [f"atanh_corr[{p}]" for p in pairs]
        return [mean, precision, own]

    def _most_points(self) -> int:
        dimension = self._problem.spec.n_parts - 1
        return min(100, int(_MOST_NODES ** (1 / dimension) + 1e-9))

    def hessian(self, params: Any, observed: bool | None = True) -> Array:
        """The Hessian of the log-likelihood, by differences of its exact gradient."""
        self._want(observed)
        params = np.asarray(params, dtype=float)
        steps = self._problem.params_slopes(self._problem.to_theta(params))
        slopes = approx_fprime(
            0 * params, lambda h: self.score(params + steps @ h), 2e-5, centered=True
        )
        hessian = np.linalg.solve(steps.T, slopes.T)
        return (hessian + hessian.T) / 2


class MixedBetaModel(HasLinks, _MixedModel):
    """Beta regression with a normal random intercept for each group.

    Parameters
    ----------
    endog : array_like
        A share strictly between 0 and 1.
    exog : array_like
        The mean's design, with a constant column if one is wanted.
    exog_precision : array_like, optional
        The precision's design; a constant by default.
    link : {"logit", "probit", "cloglog", "loglog", "cauchit"}
        The mean's link, by name or as a statsmodels link.
    link_precision : {"log", "identity", "sqrt"}
        The precision's link.
    offset : array_like, optional
        A known term of the mean's linear predictor.
    groups : array_like
        Each row's group, by any labels and in any order.
    freq_weights : array_like, optional
        How many times each row was observed, within its group.
    prob_weights : None
        Not available: a mixed model would need weights at both levels.
    missing : {"raise", "drop"}
        What to do with rows that hold NaN.

    Examples
    --------
    >>> from compreg import datasets
    >>> data = datasets.gasoline_yield()
    >>> fit = MixedBetaModel.from_formula("gasoline ~ temp", data, groups="batch").fit()
    >>> fit.random_effects.shape
    (10, 1)
    """

    _advice_for_share = SHARE_ADVICE.format("Beta")
    _model_for_parts = "MixedDirichletModel"

    def __init__(
        self,
        endog: Any,
        exog: Any,
        exog_precision: Any = None,
        link: Any = "logit",
        link_precision: Any = "log",
        *,
        groups: Any,
        offset: Any = None,
        freq_weights: Any = None,
        prob_weights: Any = None,
        missing: str = "raise",
    ) -> None:
        exogs = {"mean": exog, "precision": exog_precision}
        super().__init__(
            endog,
            exogs,
            link_options(link, link_precision),
            missing,
            groups=groups,
            offset=offset,
            freq_weights=freq_weights,
            prob_weights=prob_weights,
        )


class MixedDirichletModel(_MixedModel):
    """Dirichlet regression with correlated random intercepts for each group.

    Their covariance is unstructured, so the choice of reference part does not matter.

    Parameters
    ----------
    endog : array_like
        A column for each positive part; each row is divided by its sum.
    exog : array_like
        The mean's design, with a constant column if one is wanted.
    exog_precision : array_like, optional
        The precision's design; a constant by default.
    groups : array_like
        Each row's group, by any labels and in any order.
    reference : label or int, optional
        The part that the others are set against; the last by default.
    freq_weights : array_like, optional
        How many times each row was observed, within its group.
    prob_weights : None
        Not available: a mixed model would need weights at both levels.
    missing : {"raise", "drop"}
        What to do with rows that hold NaN.

    Examples
    --------
    >>> from compreg import datasets
    >>> lake = datasets.arctic_lake()
    >>> model = MixedDirichletModel.from_formula(
    ...     "sand + silt + clay ~ depth", lake, groups=lake.index // 3
    ... )
    >>> model.exog_names[-3:]
    ['log_sd[sand]', 'log_sd[silt]', 'atanh_corr[sand,silt]']
    """

    _advice_for_parts = PARTS_ADVICE.format("Dirichlet")
    _model_for_share = "MixedBetaModel"

    def __init__(
        self,
        endog: Any,
        exog: Any,
        exog_precision: Any = None,
        *,
        groups: Any,
        reference: Any = None,
        freq_weights: Any = None,
        prob_weights: Any = None,
        missing: str = "raise",
    ) -> None:
        exogs = {"mean": exog, "precision": exog_precision}
        super().__init__(
            endog,
            exogs,
            {"reference": reference},
            missing,
            groups=groups,
            freq_weights=freq_weights,
            prob_weights=prob_weights,
        )
