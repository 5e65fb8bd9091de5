"""The parameters' names and order, and the map between them and θ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import count, listing
from compreg._checks.numbers import in_order
from compreg._data.design import Design
from compreg._data.sample import Specification
from compreg._families.terms import Slot
from compreg._fit.system import System
from compreg._numerics import Array
from compreg._terms.random import RandomBlock


@dataclass(frozen=True)
class Predictor:
    """One linear predictor's coefficients: its names, its design, its place in θ."""

    equation: int
    section: str
    label: str
    heading: str
    part: int
    design: Design | None
    at: slice

    @property
    def columns(self) -> list[str]:
        return self.design.columns if self.design else [self.label]

    def named(self, column: str) -> str:
        return f"{self.label}:{column}" if self.label and self.design else column


@dataclass(frozen=True)
class Component:
    """One random term's parameters.

    `effects` names a level's effects. `sds` names what has a standard deviation,
    and `pairs` what has a correlation.
    """

    block: RandomBlock
    effects: list[str]
    sds: list[str]
    pairs: list[str]
    at: slice


class Layout:
    """The mean's terms by part, the other equations', then the random terms' SDs."""

    def __init__(
        self,
        spec: Specification,
        slots: Sequence[Slot],
        system: System,
        random: Sequence[RandomBlock],
    ) -> None:
        self._system, self.names = system, list[str]()
        self.predictors, self.components = list[Predictor](), list[Component]()
        for e, slot in enumerate(slots):
            design = spec.designs.get(slot.section)
            for coordinate in slot.coordinates:
                at = self._next(len(design.columns) if design else 1)
                predictor = Predictor(e, slot.section, *coordinate, design, at)
                self.predictors.append(predictor)
                self.names += map(predictor.named, predictor.columns)
        for block, term in zip(random, spec.random, strict=True):
            self._add_component(block, spec.designs[term.key], len(random) == 1)
        if len(set(self.names)) < len(self.names):
            twice = pd.Index(self.names)[pd.Index(self.names).duplicated()]
            raise ValueError(
                f"Several parameters would be named {listing(twice)}; rename a column, "
                "or take the repeated term out."
            )

    def _next(self, size: int) -> slice:
        return slice(len(self.names), len(self.names) + size)

    def _add_component(self, block: RandomBlock, design: Design, alone: bool) -> None:
        labels = [p.label for p in self.of_equation(block.equation)]
        is_plain = alone and design.is_constant and not block.equation
        effects = [
            (label or column) if is_plain or not label else f"{label}:{column}"
            for label in labels
            for column in design.columns
        ]
        sds, pairs = effects, []
        if block.shape is None:
            each = zip(*np.tril_indices(block.q, -1), strict=True)
            pairs = [f"{effects[j]},{effects[i]}" for i, j in each]
        elif len(labels) > 1:
            section = self.of_equation(block.equation)[0].section
            sds = [f"{section}:{c}" if block.equation else c for c in design.columns]
        names = [f"log_sd[{v}]" for v in sds] + [f"atanh_corr[{v}]" for v in pairs]
        if not is_plain:
            names = [f"{block.grouping}:{name}" for name in names]
        at = self._next(block.size)
        self.components.append(Component(block, effects, sds, pairs, at))
        self.names += ["log_sd"] if names == ["log_sd[Intercept]"] else names

    def of_equation(self, equation: int) -> list[Predictor]:
        return [p for p in self.predictors if p.equation == equation]

    def positions(self, equation: int) -> slice:
        """Where an equation's coefficients stand, predictor by predictor."""
        return self._system.slices[equation]

    @cached_property
    def terms(self) -> dict[str, list[int]]:
        """Each term's parameters, in all the predictors of its section."""
        found: dict[str, list[int]] = {}
        for predictor in self.predictors:
            prefix = f"{predictor.section}:" if predictor.equation else ""
            terms: Mapping[str, list[int]] = getattr(predictor.design, "terms", {})
            for term, columns in terms.items():
                positions = found.setdefault(prefix + term, [])
                positions.extend(predictor.at.start + column for column in columns)
        return found

    @cached_property
    def slopes(self) -> list[int]:
        """The coefficients other than intercepts."""
        return [
            p.at.start + j
            for p in self.predictors
            for j in range(len(p.columns))
            if p.design and j != p.design.intercept
        ]

    @cached_property
    def to_coefficients(self) -> Array:
        """The matrix that takes θ to the designs' coefficients and the entries of Λ."""
        matrix = np.zeros((len(self.names), len(self.names)))
        for p in self.predictors:
            matrix[p.at, p.at] = self._system.equations[p.equation].basis
        for component in self.components:
            matrix[component.at, component.at] = component.block.to_coefficients
        return matrix

    @cached_property
    def from_coefficients(self) -> Array:
        matrix = np.zeros_like(self.to_coefficients)
        for at in [p.at for p in self.predictors] + [c.at for c in self.components]:
            matrix[at, at] = np.linalg.inv(self.to_coefficients[at, at])
        return matrix

    def to_params(self, theta: Array) -> Array:
        params = self.to_coefficients @ theta
        for component in self.components:
            params[component.at] = component.block.to_params(theta[component.at])
        return params

    def params_slopes(self, theta: Array) -> Array:
        """The derivatives of the parameters in θ."""
        if not self.components:
            return self.to_coefficients
        slopes = self.to_coefficients.copy()
        for c in self.components:
            slopes[c.at, c.at] = c.block.params_slopes(theta[c.at])
        return slopes

    def theta_slopes(self, theta: Array) -> Array:
        """The derivatives of θ in the parameters."""
        slopes = self.from_coefficients.copy()
        for c in self.components:
            slopes[c.at, c.at] = np.linalg.pinv(c.block.params_slopes(theta[c.at]))
        return slopes

    def to_theta(self, params: Any) -> Array:
        params = in_order(params, self.names, "params", "the model's parameters")
        values = np.asarray(params, dtype=float)
        if values.shape != (len(self.names),):
            raise ValueError(
                f"The model has {count(len(self.names), 'parameter')} "
                f"({listing(self.names)}), and got an array of shape {values.shape}. "
                "Give a value for each."
            )
        theta = self.from_coefficients @ values
        for component in self.components:
            theta[component.at] = component.block.to_theta(values[component.at])
        return theta
