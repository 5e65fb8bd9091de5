"""A family and its term blocks on one sample: a model, before it is fitted."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from compreg._checks.messages import NotAvailableError
from compreg._data.design import Design
from compreg._data.sample import Sample, Specification
from compreg._families.base import Family
from compreg._fit.absorbed import AbsorbedLeastSquares, AbsorbedLikelihood
from compreg._fit.integrated import IntegratedLikelihood
from compreg._fit.layout import Layout
from compreg._fit.least_squares import LeastSquares
from compreg._fit.likelihood import Likelihood
from compreg._fit.rows import RowLikelihood
from compreg._fit.system import System
from compreg._numerics import Array
from compreg._numerics.blocks import fill_rows, threads_for
from compreg._terms.dense import ONE, DenseBlock
from compreg._terms.random import RandomBlock, is_nested
from compreg._terms.smooth import Smooth, penalty_root

# Adaptive Gauss–Hermite points in each dimension, by the number of dimensions.
_DEFAULT_POINTS = {1: 15, 2: 7, 3: 3, 4: 3}
_MOST_NODES = 2_500


@dataclass(frozen=True)
class Regression:
    """`sample` is None once the data are removed; `bases` has each design's basis.

    `options` are the model's own keywords. `override` wraps the likelihood, for a
    subclass that has changed it.
    """

    name: str
    spec: Specification
    sample: Sample | None
    options: dict[str, Any]
    family: Family
    bases: dict[str, Array]
    override: Callable[[Likelihood], Likelihood] | None = None

    @property
    def rows(self) -> Sample:
        if self.sample is None:
            raise NotAvailableError(
                "This needs the fitted rows, which remove_data has removed. Tables, "
                "tests of the parameters and predictions for new rows still work."
            )
        return self.sample

    def _block(
        self, key: str, e: int, matrices: Mapping[str, Array], offset: Any = None
    ) -> DenseBlock:
        """A design that is not among `matrices` gives predictors of NaN."""
        basis, slot = self.bases.get(key, ONE), self.family.slots[e]
        matrix = matrices.get(key) if key in self.bases else ONE
        matrix = np.full((1, len(basis)), np.nan) if matrix is None else matrix
        return DenseBlock(matrix, basis, slot.width, slot.max_step, offset)

    def system_for(self, matrices: Mapping[str, Array], n: int, offset: Any) -> System:
        """The dense blocks on some n rows."""
        mean, *others = (slot.section for slot in self.family.slots)
        blocks = (self._block(key, e, matrices) for e, key in enumerate(others, 1))
        return System([self._block(mean, 0, matrices, offset), *blocks], n)

    def random_for(
        self, matrices: Mapping[str, Array], groups: Mapping[str, Array], n: int
    ) -> tuple[RandomBlock, ...]:
        """The random blocks on some n rows; without codes, each is a new group."""
        sections, blocks = [slot.section for slot in self.family.slots], []
        for term in self.spec.random:
            e = sections.index(term.section)
            codes = groups.get(term.grouping)
            codes = -1 - np.arange(n) if codes is None else codes
            shape = None if term.correlated else self.family.isotropic_root(e)
            design = self._block(term.key, e, matrices)
            blocks.append(RandomBlock(e, term.grouping, design, codes, shape))
        return tuple(blocks)

    @cached_property
    def system(self) -> System:
        matrices = self.sample.matrices if self.sample else {}
        offset = self.sample and self.sample.offset
        return self.system_for(matrices, self.spec.n_rows, offset)

    @cached_property
    def random(self) -> tuple[RandomBlock, ...]:
        if self.sample is None:
            return self.random_for({}, {}, 0)
        return self.random_for(self.sample.matrices, self.sample.groups, 0)

    @cached_property
    def absorbed(self) -> tuple[RandomBlock, ...]:
        """The absorbed factors, each with an effect for a level in each predictor."""
        ones = DenseBlock(ONE, ONE, self.family.slots[0].width)
        return tuple(
            RandomBlock(0, name, ones, self.rows.groups[name])
            for name in self.spec.absorbed
        )

    @cached_property
    def smooths(self) -> list[Smooth]:
        found, layout = [], self.layout
        for e, slot in enumerate(self.family.slots):
            design = self.spec.designs.get(slot.section)
            prefix = f"{slot.section}:" * bool(e)
            for name, columns in design.smooths.items() if design else ():
                at = np.add.outer([p.at.start for p in layout.of_equation(e)], columns)
                root = self.family.isotropic_root(e)
                found.append(Smooth.of(prefix + name, at, layout.to_coefficients, root))
        return found

    @cached_property
    def penalty(self) -> Array | None:
        """The root of the smooths' penalty, once a fit has chosen their smoothness."""
        chosen = self.options.get("smoothness")
        return chosen and penalty_root(self.smooths, chosen)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.spec, self.family.slots, self.system, self.random)

    @cached_property
    def data(self) -> Array:
        """The response, as the family reads it."""
        sample, family = self.rows, self.family
        return fill_rows(
            lambda rows: family.encode(sample.response[:, rows]),
            self.spec.n_rows,
            family.n_parts,
            axis=1,
        )

    @cached_property
    def unsolved_likelihood(self) -> Likelihood:
        """The objective that suits the family and the blocks."""
        family, pieces = self.family, (self.data, self.system, self.rows.weights)
        if self.random:
            points = self.points or 1
            return IntegratedLikelihood(
                family, *pieces, random=self.random, points=points
            )
        if self.absorbed:
            kind = (
                AbsorbedLeastSquares if family.is_least_squares else AbsorbedLikelihood
            )
            return kind(family, *pieces, factors=self.absorbed)
        by_row = LeastSquares if family.is_least_squares else RowLikelihood
        return by_row(family, *pieces)

    @cached_property
    def own_likelihood(self) -> Likelihood:
        """The family's likelihood, with no penalty and none of a subclass's changes."""
        return self.unsolved_likelihood.solved()

    @cached_property
    def likelihood(self) -> Likelihood:
        """What a fit maximises."""
        found = self.own_likelihood
        found = found if self.penalty is None else replace(found, penalty=self.penalty)
        return self.override(found) if self.override else found

    @property
    def _dimension(self) -> int:
        """The dimension of a group's integral; vast if there are several groupings."""
        effects = sum(block.q for block in self.random)
        return effects if len(self.spec.groupings) == 1 else 10**9

    @property
    def points(self) -> int | None:
        """The quadrature points for the random effects, or else for the family."""
        chosen = self.options.get("quadrature")
        if self.random and self.family.has_normal_errors:
            return chosen or 1
        if self.random:
            return chosen or _DEFAULT_POINTS.get(self._dimension, 1)
        return chosen

    @property
    def most_points(self) -> int:
        if self.random:
            return min(100, int(_MOST_NODES ** (1 / self._dimension) + 1e-9))
        return self.family.most_points

    def threads(self) -> AbstractContextManager[None]:
        """The threads that suit work of this size."""
        return threads_for(self.spec.n_rows * self.spec.n_parts, self.system.size)

    def intercepts_only(self) -> "Regression":
        """The null model, which keeps the offset and the random effects."""
        sections = [s.section for s in self.family.slots if s.section in self.bases]
        flat = Design.of_columns(["Intercept"], [None])
        ones = dict.fromkeys(sections, ONE)
        designs = self.spec.designs | dict.fromkeys(sections, flat)
        spec = replace(self.spec, designs=designs, absorbed=())
        options = self.options.copy()
        for key in ("smoothness", "absorbed_levels"):
            options.pop(key, None)
        sample = replace(self.rows, matrices=self.rows.matrices | ones)
        bases = self.bases | ones
        return replace(self, spec=spec, sample=sample, options=options, bases=bases)

    @property
    def outer_grouping(self) -> str | None:
        """The grouping that holds all the others; None if they are crossed."""
        groups = self.rows.groups
        for name, outer in groups.items():
            if all(is_nested(codes, outer) for codes in groups.values()):
                return name
        return None

    def with_family(self, family: Family) -> "Regression":
        """The regression with one of its family's `refinements`."""
        key = "family_points" if self.random else "quadrature"
        return replace(self, family=family, options=self.options | {key: family.points})

    @property
    def has_expected_information(self) -> bool:
        plain = not self.random and not self.override
        return self.family.has_expected_information and plain

    @property
    def can_reduce_bias(self) -> bool:
        is_plain = not (self.spec.groupings or self.spec.has_smooths or self.override)
        return bool(self.family.adjusts_bias_of) and self.has_likelihood and is_plain

    @property
    def n_absorbed(self) -> int:
        """The number of absorbed levels that are not redundant."""
        return int(self.options.get("absorbed_levels", 0))

    @property
    def n_free(self) -> int:
        """The number of parameters, with the absorbed effects."""
        return len(self.layout.names) + self.n_absorbed * self.family.slots[0].width

    @property
    def n_columns(self) -> int:
        """The number of the mean's columns, with the absorbed levels."""
        return len(self.bases["mean"]) + self.n_absorbed

    @property
    def has_likelihood(self) -> bool:
        """Whether likelihood ratios and information criteria mean what they should."""
        return self.family.has_likelihood and "prob_weights" not in self.spec.extras

    @property
    def n_estimated(self) -> int:
        """The number of parameters that an information criterion counts."""
        d = self.family.n_errors_outside
        return self.n_free + d * (d + 1) // 2

    @property
    def n_spent(self) -> int:
        """The degrees of freedom spent; least squares counts for one log-ratio."""
        return self.n_columns if self.family.is_least_squares else self.n_free

    @property
    def df_model(self) -> int:
        effects = self.n_free - len(self.layout.names)
        return self.system.size + effects - len(self.layout.predictors)

    @property
    def df_resid(self) -> float:
        values = 1 if self.family.is_least_squares else self.spec.n_parts - 1
        return self.spec.nobs * values - self.n_spent

    @property
    def unbiasing_factor(self) -> float:
        """What the inverse information is multiplied by, to be the reported one."""
        return self.spec.nobs / self.df_resid if self.family.is_least_squares else 1.0
