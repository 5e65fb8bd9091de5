"""The base of the models whose likelihood is an integral."""

from collections.abc import Mapping
from typing import Any, Self

from compreg._checks.messages import check_count
from compreg.models.base import ShareModel


class IntegratedModel(ShareModel):
    """A model whose `fit` also takes the number of quadrature points."""

    def _most_points(self) -> int:
        raise NotImplementedError

    def _with_points(self, points: int) -> Self:
        problem = self._problem
        options = problem.options | {"quadrature": int(points)}
        return self._assembled(problem.spec, problem.sample, options, problem.bases)

    def fit(
        self,
        start_params: Any = None,
        method: str = "newton",
        maxiter: int = 100,
        disp: bool = False,
        cov_type: str = "nonrobust",
        cov_kwds: Mapping[str, Any] | None = None,
        bias: str | None = None,
        *,
        use_t: bool | None = None,
        gtol: float | None = None,
        quadrature: int | None = None,
    ) -> Any:
        """Estimate the parameters.

        Parameters
        ----------
        start_params, method, maxiter, disp, cov_type, cov_kwds, bias, use_t, gtol
            As for `ShareModel.fit`. A mixed model's sandwich has the groups as units.
        quadrature : int, optional
            For a mixed model, adaptive Gauss–Hermite points in each dimension, where 1
            is Laplace's approximation. The default is 15 for one share, 7 for three
            parts, 3 for four or five, and 1 for more. For an extended model, the points
            for the exceedance. The default is 20, and more if the data need them.

        Returns
        -------
        ShareResults or MixedResults
            Its ``model`` evaluates the likelihood with the same points.
        """
        model = self
        if quadrature is not None:
            check_count("quadrature", quadrature)
            if quadrature > self._most_points():
                raise ValueError(
                    f"quadrature={quadrature} is too many points; use at most "
                    f"{self._most_points()}."
                )
            model = self._with_points(quadrature)
        settings = start_params, method, maxiter, disp, cov_type, cov_kwds, bias
        return ShareModel.fit(model, *settings, use_t=use_t)
