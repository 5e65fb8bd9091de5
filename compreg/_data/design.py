"""The recipe that turns variables into one section's design matrix."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import accumulate, pairwise, product
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import NotAvailableError, listing
from compreg._data.formulas.expressions import Expression, Variables
from compreg._data.formulas.factors import Factor, FittedRows, LearntFactor
from compreg._data.formulas.libraries import full_rank_coding
from compreg._data.formulas.parsing import Piece, Term
from compreg._numerics import Array

# A term's name, and its factors by position, each with whether it drops a level.
Product = tuple[str, list[tuple[int, bool]]]
_STEPS = re.compile(r"[<>]|==|//|floor|ceil|round|where|sign")


class EmptyCellError(NotAvailableError):
    """Some rows have a combination of levels for which there is no estimate."""


@dataclass(frozen=True)
class Design:
    """A section's columns, as products of factors.

    The product of no factors is the `constant`. A design is `given` if it came as an
    array, with a factor for each column. `dropped` names the columns that are left out,
    by their position in the `whole` design. Each of the `aliases` is a weighted sum of
    the whole design's columns that is 0 in every fitted row.
    """

    factors: list[Factor]
    products: list[Product]
    columns: list[str]
    constant: float = 1.0
    given: bool = False
    dropped: dict[int, str] = field(default_factory=dict)
    aliases: dict[int, dict[int, float]] = field(default_factory=dict)

    @classmethod
    def of_columns(
        cls, names: list[str], variables: list[str | None], constant: float = 1.0
    ) -> "Design":
        """A given design, whose column is the constant where the variable is None."""
        factors: list[Factor] = []
        products: list[Product] = []
        for name, variable in zip(names, variables, strict=True):
            products.append((name, [] if variable is None else [(len(factors), False)]))
            if variable is not None:
                expression = Expression(Piece(name, False), [variable])
                factors.append(Factor(expression, [name]))
        return cls(factors, products, names, constant, given=True)

    def without(self, columns: Iterable[int], matrix: Array | None = None) -> "Design":
        """Drop some more columns; with the `matrix`, note which others they repeat."""
        size, gone = len(self.columns) + len(self.dropped), sorted(columns)
        places = [j for j in range(size) if j not in self.dropped]
        dropped = self.dropped | {places[j]: self.columns[j] for j in gone}
        kept = [name for j, name in enumerate(self.columns) if j not in gone]
        aliases = dict(self.aliases)
        for j in gone if matrix is not None else ():
            aliases[places[j]] = {places[i]: w for i, w in _alias(matrix, j).items()}
        return replace(self, columns=kept, dropped=dropped, aliases=aliases)

    @cached_property
    def whole(self) -> "Design":
        """The design with nothing dropped."""
        return replace(self, dropped={}, aliases={})

    def _variables_in(self, columns: Iterable[int]) -> set[str]:
        """The variables that enter some columns of the whole design."""
        wanted = set(columns)
        return {n for n, own in self.whole.variables.items() if wanted & set(own)}

    @cached_property
    def absorbed_variables(self) -> set[str]:
        """The variables of the columns that the absorbed factors made redundant."""
        gone = self.dropped.keys() - self.aliases.keys()
        return self._variables_in(gone) if gone else set()

    @cached_property
    def _constraints(self) -> list[dict[int, float]]:
        """The aliases that new rows must obey, since their variables are in use."""
        each = self.aliases.values()
        return [own for own in each if self._variables_in(own) <= self.variables.keys()]

    def in_smooth(self, columns: list[int]) -> bool:
        """Whether any of these columns belongs to a smooth."""
        return any(set(own) & set(columns) for own in self.smooths.values())

    def _check_estimable(self, variables: Variables, index: pd.Index) -> None:
        """Refuse rows whose predictors depend on which columns were dropped."""
        whole, needed = self.whole, {j for own in self._constraints for j in own}
        chosen = [i for i, span in enumerate(whole.spans) if needed.intersection(span)]
        places = [j for i in chosen for j in whole.spans[i]]
        matrix = whole._built(chosen, variables, index)
        columns = dict(zip(places, matrix.T, strict=True))
        for own in self._constraints:
            terms = np.array([weight * columns[j] for j, weight in own.items()])
            if (off := abs(terms.sum(axis=0)) > 1e-6 * abs(terms).sum(axis=0)).any():
                names, row = sorted(self._variables_in(own)), int(np.argmax(off))
                cell = listing(f"{n} = {variables[n].iloc[row]}" for n in names)
                raise EmptyCellError(
                    f"The data have no rows like {cell}, so the model gives no "
                    "estimate there, nor for an average that includes it. Choose "
                    "combinations that occur, with at= or new rows; or join the "
                    "factors into one, or leave out their interaction."
                )

    @cached_property
    def _kept(self) -> list[list[int]]:
        """For each product, which of its own columns are in use."""
        kept, at = [], 0
        for _, members in self.products:
            width = math.prod(len(self._names(*member)) for member in members)
            kept.append([j for j in range(width) if at + j not in self.dropped])
            at += width
        return kept

    @cached_property
    def spans(self) -> list[range]:
        """The columns of each product."""
        edges = accumulate(map(len, self._kept), initial=0)
        return [range(*pair) for pair in pairwise(edges)]

    def _in_use(self) -> list[tuple[Product, range]]:
        return [pair for pair in zip(self.products, self.spans, strict=True) if pair[1]]

    @cached_property
    def smooths(self) -> dict[str, list[int]]:
        """The columns of each smooth, its line first; with `by`, one a level."""
        found: dict[str, list[int]] = {}
        for (_, members), span in self._in_use():
            own = [f for f in (self.factors[at] for at, _ in members) if f.is_smooth]
            for factor, j in product(own, span):
                pattern = rf"({re.escape(factor.text)})\[\w+\]"
                name = re.sub(pattern, r"\1", self.columns[j])
                found.setdefault(re.sub(r":C\((\w+)\)\[", r":\1[", name), []).append(j)
        return found

    @cached_property
    def penalized(self) -> list[int]:
        """The columns of the smooths, other than their lines."""
        return [j for columns in self.smooths.values() for j in columns[1:]]

    def _names(self, position: int, reduced: bool) -> list[str]:
        factor = self.factors[position]
        return factor.names if factor.levels is None else factor.codings[reduced][0]

    @cached_property
    def terms(self) -> dict[str, list[int]]:
        """The columns of each term."""
        terms: dict[str, list[int]] = {}
        for (name, _), span in self._in_use():
            terms.setdefault(name, []).extend(span)
        return terms

    @cached_property
    def variables(self) -> dict[str, list[int]]:
        """The columns into which each variable enters."""
        found: dict[str, list[int]] = {}
        for (_, members), span in self._in_use():
            for name in self._variables_of(members):
                found.setdefault(name, []).extend(span)
        return found

    def _variables_of(self, members: list[tuple[int, bool]]) -> list[str]:
        each = (self.factors[position].expression.variables for position, _ in members)
        return list(dict.fromkeys(name for names in each for name in names))

    @cached_property
    def plain_columns(self) -> dict[str, int]:
        """The variables of floats that are a column just as they are, and which."""
        found: dict[str, int] = {}
        for (_, members), span in self._in_use():
            if len(members) == 1:
                own = self.factors[members[0][0]].expression
                is_float = own.types.get(own.piece.text) == "float"
                if self.given or (is_float and not own.piece.is_code):
                    found.setdefault(own.variables[0], span[0])
        return found

    def plain_variables(self, matrix: Array, index: pd.Index) -> dict[str, pd.Series]:
        """The variables of `plain_columns`, as views of the matrix."""
        columns = self.plain_columns.items()
        return {name: pd.Series(matrix[:, j], index, copy=False) for name, j in columns}

    @cached_property
    def intercept(self) -> int | None:
        return next((span[0] for (_, own), span in self._in_use() if not own), None)

    @property
    def is_constant(self) -> bool:
        return not self.factors

    def factors_with(self, variable: str) -> list[Factor]:
        """The factors that a variable enters."""
        return [f for f in self.factors if variable in f.expression.variables]

    def factor_of(self, variable: str) -> Factor | None:
        """The categorical factor that is made from this variable, if there is one."""
        factors = self.factors_with(variable)
        return next((factor for factor in factors if factor.levels is not None), None)

    def stands_alone(self, variable: str) -> bool:
        """Whether no term has both this variable and another."""
        each = (self._variables_of(members) for _, members in self.products)
        return all(own == [variable] for own in each if variable in own) and not any(
            variable in self._variables_in(own) for own in self._constraints
        )

    def steps_in(self, variable: str) -> bool:
        """Whether a number enters through a comparison, or through bands."""
        return self.factor_of(variable) is not None or any(
            f.expression.piece.is_code and _STEPS.search(f.text)
            for f in self.factors_with(variable)
        )

    def build(
        self, variables: Variables, index: pd.Index, only: str | None = None
    ) -> Array:
        """The matrix for new rows, or `only` the columns that one variable enters."""
        chosen = [
            i
            for i, (_, members) in enumerate(self.products)
            if self.spans[i] and (only is None or only in self._variables_of(members))
        ]
        if self._constraints and (only is None or not self.stands_alone(only)):
            self._check_estimable(variables, index)
        return self._built(chosen, variables, index)

    def _built(self, chosen: list[int], variables: Variables, index: pd.Index) -> Array:
        used = dict.fromkeys(at for i in chosen for at, _ in self.products[i][1])
        values = {at: self.factors[at].values(variables, index) for at in used}
        return self.assemble(values, chosen, len(index))

    def assemble(
        self, values: dict[int, Array], chosen: Sequence[int], n: int
    ) -> Array:
        """Multiply factors' `values` into the `chosen` products, as rows × columns.

        A constant design has a single row.
        """
        width = sum(len(self.spans[i]) for i in chosen)
        out, stop = np.empty((width, 1 if self.is_constant else n)), 0
        constant = np.full((1, 1), self.constant)
        for i in chosen:
            blocks = [self._coded(*member, values) for member in self.products[i][1]]
            whole = reduce(_interact, blocks) if blocks else constant
            start, stop = stop, stop + len(self.spans[i])
            out[start:stop] = whole[self._kept[i]] if self.dropped else whole
        return out.T

    def _coded(self, position: int, reduced: bool, values: dict[int, Array]) -> Array:
        """One factor's columns, as columns × rows."""
        factor = self.factors[position]
        if factor.levels is None:
            return values[position]
        coding = np.ascontiguousarray(factor.codings[reduced][1].T)
        return coding.take(values[position], axis=1)


def _alias(matrix: Any, j: int) -> dict[int, float]:
    """Weights that take column j, and those before it that it repeats, to 0."""
    if not matrix[:, j].any():
        return {j: 1.0}
    sizes = np.linalg.norm(matrix[:, : j + 1], axis=0) + 1e-300
    shares = np.linalg.lstsq(matrix[:, :j] / sizes[:j], matrix[:, j] / sizes[j])[0]
    partners = np.flatnonzero(abs(shares) > 1e-8).tolist()
    return {i: float(shares[i] * sizes[j] / sizes[i]) for i in partners} | {j: -1.0}


def _interact(first: Array, second: Array) -> Array:
    """Every product of a column of `first` and one of `second`, as columns × rows."""
    return (second[:, None] * first).reshape(-1, first.shape[1])


def learn_design(
    terms: tuple[Term, ...],
    expressions: dict[Piece, Expression],
    rows: FittedRows,
    check_size: Callable[[dict[str, int]], None],
) -> tuple[Design, Array]:
    """The design of some terms, and its matrix. `check_size` sees each term's width."""
    pieces = list(dict.fromkeys(piece for term in terms for piece in term))
    learnt = [LearntFactor(expressions[piece], rows) for piece in pieces]
    coding = full_rank_coding(
        tuple(tuple(map(pieces.index, term)) for term in terms),
        tuple(one.spans_intercept for one in learnt),
    )
    products = [
        (":".join(piece.text for piece in term) or "Intercept", members)
        for term, found in zip(terms, coding, strict=True)
        for members in found
    ]
    widths = dict.fromkeys((name for name, _ in products), 0)
    for name, members in products:
        widths[name] += math.prod(learnt[at].width(reduced) for at, reduced in members)
    check_size(widths)
    columns: list[str] = []
    for _, members in products:
        # The first factor's columns vary fastest.
        each = [learnt[at].names(reduced) for at, reduced in reversed(members)]
        columns += (":".join(names[::-1]) or "Intercept" for names in product(*each))
    design = Design([one.factor for one in learnt], products, columns)
    values = {at: one.values for at, one in enumerate(learnt)}
    return design, design.assemble(values, range(len(products)), len(rows.index))
