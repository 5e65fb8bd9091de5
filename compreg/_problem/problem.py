"""One model on one sample: its equations, its likelihood and its parameters' names."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import count, listing
from compreg._data.sample import Sample, Specification
from compreg._families.base import Family, NotAvailableError, Slot, Terms, Want
from compreg._likelihood.equations import ALL, CONSTANT, Equation, System
from compreg._likelihood.likelihood import Likelihood
from compreg._numerics import Array
from compreg._numerics.blocks import fill_rows
from compreg._problem.errors import StandardErrors, choose_errors


@dataclass(frozen=True)
class Predictor:
    """One linear predictor: its equation, label, columns, and parameters' place."""

    equation: int
    section: str
    label: str
    columns: list[str]
    at: slice


class Problem:
    """`sample` is None once the data are removed; `bases` has each design's basis."""

    def __init__(
        self,
        model_name: str,
        spec: Specification,
        sample: Sample | None,
        options: dict[str, Any],
        family: Family,
        bases: dict[str, Array],
        labels: list[list[str]],
    ) -> None:
        self.model_name, self.spec, self.sample = model_name, spec, sample
        self.options, self.family, self.bases = options, family, bases
        self.predictors: list[Predictor] = []
        self.names: list[str] = []
        for e, (slot, own) in enumerate(zip(self.slots, labels, strict=True)):
            design = spec.designs.get(slot.section)
            for label in own:
                columns = design.columns if design else [label]
                at = slice(len(self.names), len(self.names) + len(columns))
                self.predictors.append(Predictor(e, slot.section, label, columns, at))
                self.names += [
                    f"{label}:{c}" if label and design else c for c in columns
                ]
        if len(set(self.names)) < len(self.names):
            twice = pd.Index(self.names)[pd.Index(self.names).duplicated()]
            raise ValueError(
                f"Several parameters would be named {listing(twice)}; rename a column."
            )
        self.system = self.system_for(
            sample.matrices if sample else {}, spec.n_rows, sample and sample.offset
        )

    @property
    def slots(self) -> tuple[Slot, ...]:
        return self.family.slots

    @property
    def fitted_family(self) -> Family:
        """The family, with whatever it estimates outside the parameters."""
        return self.family

    @property
    def has_expected_information(self) -> bool:
        return self.family.has_expected_information

    @property
    def has_likelihood(self) -> bool:
        """Whether likelihood ratios and information criteria mean what they should."""
        return self.family.has_likelihood and "prob_weights" not in self.spec.extras

    @property
    def n_estimated(self) -> int:
        """The parameters that an information criterion counts."""
        return len(self.names)

    @property
    def df_model(self) -> int:
        return len(self.names) - len(self.predictors)

    @property
    def df_resid(self) -> float:
        return self.spec.nobs - len(self.names)

    @property
    def rows(self) -> Sample:
        if self.sample is None:
            raise NotAvailableError(
                "This needs the fitted rows, which remove_data has removed. Tables, "
                "tests of the parameters and predictions for new rows still work."
            )
        return self.sample

    def system_for(
        self, matrices: Mapping[str, Array], n_rows: int, offset: Any
    ) -> System:
        """The equations on some rows; those whose design is not given come out NaN."""
        equations = []
        for section, width, max_step in self.slots:
            basis = self.bases.get(section, CONSTANT)
            matrix = matrices.get(section) if section in self.bases else CONSTANT
            if matrix is None:
                matrix = np.full((1, len(basis)), np.nan)
            shift = offset if section == "mean" else None
            equations.append(Equation(matrix, basis, width, max_step, shift))
        return System(equations, n_rows)

    @cached_property
    def data(self) -> Array:
        """The response, as the family reads it."""
        sample, family = self.rows, self.family
        return fill_rows(
            lambda rows: family.encode(sample.shares(rows)),
            self.spec.n_rows,
            family.n_parts,
            axis=1,
        )

    @cached_property
    def likelihood(self) -> Likelihood:
        return Likelihood(self.family, self.data, self.system, self.rows.weights)

    def weighted_row_terms(self, params: Any, want: Want) -> Terms:
        terms = self.likelihood.row_terms(self.to_theta(params), ALL, want)
        weights = self.likelihood.weights
        return terms if weights is None else terms.times(weights)

    def choose_errors(
        self, cov_type: str, cov_kwds: Mapping[str, Any] | None
    ) -> StandardErrors:
        return choose_errors(
            cov_type,
            cov_kwds,
            self.rows,
            self.has_likelihood,
            self.has_expected_information,
        )

    def to_params(self, theta: Array) -> Array:
        return self.system.to_params @ theta

    def params_slopes(self, theta: Array) -> Array:
        """The derivatives of the parameters in θ."""
        return self.system.to_params

    def theta_slopes(self, theta: Array) -> Array:
        """The derivatives of θ in the parameters."""
        return self.system.from_params

    def to_theta(self, params: Any) -> Array:
        return self.system.from_params @ self._checked(params)

    def _checked(self, params: Any) -> Array:
        if isinstance(params, pd.Series) and set(params.index) == set(self.names):
            params = params[self.names]
        values = np.asarray(params, dtype=float)
        if values.shape != (len(self.names),):
            raise ValueError(
                f"The model has {count(len(self.names), 'parameter')} "
                f"({listing(self.names)}), and got an array of shape {values.shape}."
            )
        return values
