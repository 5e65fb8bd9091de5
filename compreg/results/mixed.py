"""The results of a model with random intercepts."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from compreg import storage
from compreg._data.new_rows import NewRows
from compreg._families.base import NotAvailableError
from compreg._inference.covariance import root_of, se_of
from compreg._inference.fitted import Fitted, FittedInGroups
from compreg._inference.hypotheses import boundary_pvalue
from compreg._likelihood.mixed import GroupEffects
from compreg._numerics import Array, Seed
from compreg._problem.identification import explained
from compreg._problem.mixed import MixedProblem
from compreg._problem.problem import Predictor
from compreg._report import Grid, number
from compreg.results.estimates import Estimates
from compreg.results.nested import Test
from compreg.results.results import ShareResults
from compreg.results.summary import Pairs
from compreg.results.tables import limit_names

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Below this many of its own standard errors, a spread is at the boundary.
_AT_BOUNDARY = 1e-3


class MixedResults(ShareResults):
    """`ShareResults` for a model with a random intercept for each group.

    Fitted values and residuals are given each group's estimated intercept, and so are
    predictions for rows of a fitted group. A row of any other group, or of none, gets
    the average over the population of groups, which margins describe too.
    """

    _lasting = (*ShareResults._lasting, "_effects", "_group_sizes")
    _problem: MixedProblem

    @cached_property
    def _effects(self) -> GroupEffects:
        return self._problem.likelihood.effects(self._estimate.theta)

    @cached_property
    def _group_sizes(self) -> Array:
        sample: Any = self._problem.rows
        return np.bincount(sample.groups, sample.freq_weights)

    @property
    def _labels(self) -> list[Any]:
        own = (p for p in self._problem.predictors if p.equation == 0)
        return [p.label or "Intercept" for p in own]

    def _by_group(self, values: Array) -> pd.DataFrame:
        spec = self._problem.spec
        return pd.DataFrame(
            values,
            pd.Index(spec.group_levels, name=spec.extras["groups"]),
            self._labels,
        )

    @property
    def random_effects(self) -> pd.DataFrame:
        """Each group's most likely intercept, with a column for each predictor."""
        return self._by_group(self._effects.values)

    @property
    def random_effects_se(self) -> pd.DataFrame:
        """Their standard errors, which allow for the error in the parameters."""
        effects = self._effects
        through_params = ((effects.slopes @ self._cov) * effects.slopes).sum(axis=2)
        return self._by_group(
            np.sqrt(np.einsum("gaa->ga", effects.cov) + through_params)
        )

    @property
    def cov_re(self) -> pd.DataFrame:
        """The covariance of the groups' intercepts."""
        root = self._problem.root(self._estimate.theta)
        return pd.DataFrame(root @ root.T, self._labels, self._labels)

    def _fitted(
        self, rows: NewRows | None, which: str | None = None
    ) -> list[tuple[Any, Fitted]]:
        groups = self._problem.rows.groups if rows is None else rows.groups
        population = self._averaged_fit(rows, "mean")
        if groups is None or (groups < 0).all():
            return [(slice(None), population)]
        known, others = np.flatnonzero(groups >= 0), np.flatnonzero(groups < 0)
        system = population.system.take(known) if others.size else population.system
        within = FittedInGroups(
            self._family,
            system,
            population.theta,
            self._cov,
            self._effects,
            groups[known],
        )
        if not others.size:
            return [(slice(None), within)]
        return [
            (known, within),
            (others, replace(population, system=population.system.take(others))),
        ]

    def _averaged_fit(self, rows: NewRows | None, which: str) -> Fitted:
        return replace(super()._fitted(rows)[0][1], family=self._problem.averaged)

    def _notes_on_margins(self, which: str) -> list[str]:
        return ["These are effects on the mean over the population of groups."]

    def _notes_on_coefficients(self) -> list[str]:
        return [
            "Coefficients and odds ratios are within a group; get_margeff averages "
            "over groups."
        ]

    def simulate(
        self,
        new: Any = None,
        rng: Seed = None,
        *,
        new_groups: bool = False,
        **rows: Any,
    ) -> pd.Series | pd.DataFrame:
        """Draw a response for each row.

        A fitted group keeps its estimated intercept. Any other group gets one drawn
        intercept for all its rows, and a row with no group gets its own.

        Parameters
        ----------
        new, rng, **rows
            As for `ShareResults.simulate`.
        new_groups : bool
            Whether the fitted groups get newly drawn intercepts too.

        Returns
        -------
        Series or DataFrame
        """
        found, generator = self._rows(None, new, **rows), np.random.default_rng(rng)
        if not found.pieces:
            return found.labelled(found.gather([]))
        read = found.read
        fitted = self._averaged_fit(read, "mean")
        codes = self._problem.rows.groups if read is None else read.groups
        codes = -1 - np.arange(fitted.system.n_rows) if codes is None else codes
        labels, groups = np.unique(codes, return_inverse=True)
        root = self._problem.root(fitted.theta)
        values = generator.standard_normal((len(labels), len(root))) @ root.T
        if not new_groups:
            values[labels >= 0] = self._effects.values[labels[labels >= 0]]
        effects = replace(self._effects, values=values)
        within = FittedInGroups(
            self._family, fitted.system, fitted.theta, self._cov, effects, groups
        )
        whole = replace(found, pieces=[(slice(None), within)])
        return whole.labelled(
            whole.values(lambda fit: fit.draw(generator)[: len(found.spec.parts)])
        )

    def test_random_effects(self) -> Test:
        """Test against the pooled model, allowing for the boundary at variance 0.

        Returns
        -------
        statistic, pvalue, df
            The likelihood ratio, referred to a mixture of chi-squared laws.
        """
        with explained(self._problem):
            pooled = self._problem.likelihood.pooled.estimate()
        ratio, d = max(2 * (self.llf - pooled.llf), 0.0), self._problem.dimension
        return Test(ratio, boundary_pvalue(ratio, d, 0), d * (d + 1) // 2)

    def compare_lr_test(
        self, restricted: Estimates, small_sample: bool = False
    ) -> Test:
        """As in `ShareResults`; against a pooled fit, it allows for the boundary."""
        if small_sample:
            raise NotAvailableError(
                "A mixed model has no small-sample form of the likelihood ratio."
            )
        ratio, df = self._likelihood_ratio(restricted)
        ours, theirs, d = self._problem, restricted._problem, self._problem.dimension
        if not isinstance(theirs, MixedProblem):
            return Test(ratio, boundary_pvalue(ratio, d, df - d * (d + 1) // 2), df)
        same = np.array_equal(*(pd.factorize(p.rows.groups)[0] for p in (ours, theirs)))
        if not same or ours.points != theirs.points:
            raise ValueError(
                "The models are not nested: they need the same groups and quadrature."
            )
        return super().compare_lr_test(restricted)

    def plot_random_effects(self, alpha: float = 0.05, ax: Any = None) -> "Figure":
        """A caterpillar plot: the groups' intercepts in order, with intervals.

        Parameters
        ----------
        alpha : float
            The intervals have level 1 - `alpha`.
        ax : Axes or sequence of Axes, optional
            Where to draw, one for each linear predictor.

        Returns
        -------
        Figure
        """
        from compreg.plots.estimates import caterpillar_plot

        own = [p for p in self._problem.predictors if p.equation == 0]
        spec, reach = self._problem.spec, self._critical(alpha) * self.random_effects_se
        titles = [
            str(spec.parts[0]) if spec.one_share else self._heading(p) for p in own
        ]
        colors = [j for j in range(spec.n_parts) if j != self._reference()]
        return caterpillar_plot(self.random_effects, reach, titles, colors, ax)

    def _method(self) -> str:
        points = self._problem.points
        return "ML, Laplace" if points == 1 else f"ML, {points}-point quadrature"

    def _facts_of_model(self) -> Pairs:
        sizes = self._group_sizes
        spread = f"{sizes.min():g} to {sizes.max():g}, mean {sizes.mean():.1f}"
        even = sizes.min() == sizes.max()
        return [
            *super()._facts_of_model(),
            ("No. Groups", str(len(sizes))),
            ("Group sizes", f"{sizes[0]:g}" if even else spread),
        ]

    def _printed_predictors(self) -> list[Predictor]:
        return [p for p in self._problem.predictors if p.section != "constant"]

    def _spread_limits(self, alpha: float) -> tuple[Array, bool]:
        """Each SD and correlation with its limits; and if they are on the boundary."""
        problem, theta, d = self._problem, self._estimate.theta, self._problem.dimension
        at = problem.system.slices[-1]
        table = self._inference(self._values[at], self._se[at], alpha)[:, [0, 4, 5]]
        with np.errstate(over="ignore"):
            table = np.vstack([np.exp(table[:d]), np.tanh(table[d:])])
        # Near 0 the log scale gives no upper limit, but the root's own scale does.
        root_se = se_of(root_of(self._cov)[at])
        reach = self._critical(alpha) * np.sqrt(
            np.bincount(np.tril_indices(d)[0], root_se**2)
        )
        weak = self._se[at][:d] > 1
        table[:d][weak, 1], table[:d][weak, 2] = 0, (table[:d, 0] + reach)[weak]
        least = np.linalg.svd(problem.root(theta), compute_uv=False)[-1]
        table[:d, 0] *= table[:d, 0] > _AT_BOUNDARY * reach
        return table, bool(least < _AT_BOUNDARY * reach.min())

    def _more_tables(self, alpha: float) -> list[Grid]:
        names = self._problem.names[self._problem.system.slices[-1]]
        labels = [
            name.replace("log_sd", "sd", 1).replace("atanh_corr", "corr", 1)
            for name in names
        ]
        rows = [
            [label, *map(number, row)]
            for label, row in zip(labels, self._spread_limits(alpha)[0], strict=True)
        ]
        name = self._problem.spec.extras["groups"] or "group"
        return [
            Grid([[f"intercepts by {name}", "estimate", *limit_names(alpha)], *rows])
        ]

    def _notes(self, alpha: float) -> list[str]:
        notes = super()._notes(alpha)
        if self._spread_limits(alpha)[1]:
            notes.append(
                "The intercepts' covariance is on the boundary (a variance of 0 or a "
                "correlation of 1). That is a valid estimate, but its own interval is "
                "only a rough guide."
            )
        return notes

    def _fit_state(self) -> dict[str, Any]:
        return super()._fit_state() | {
            "effects": storage.plain_fields(self._effects),
            "group_sizes": self._group_sizes,
        }

    @classmethod
    def _restored(cls, model: Any, fit: dict[str, Any]) -> Self:
        results = super()._restored(model, fit)
        results._effects = GroupEffects(**fit["effects"])
        results._group_sizes = fit["group_sizes"]
        return results
