"""The recipe that turns variables into one section's design matrix."""

import math
import re
from collections.abc import Callable, Iterable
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


class EmptyCellError(NotAvailableError):
    """Some rows have a combination of levels for which there is no estimate."""


@dataclass(frozen=True)
class Design:
    """Columns are products of factors; the product of none is the `constant`.

    A design is `given` if it came as an array, with a factor for each column. Of all
    the products' columns, those `dropped` are left out; they are by position. Each of
    the `aliases` has weights on all the columns, whose sum is 0 in the fitted rows.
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
                factors.append(
                    Factor(Expression(Piece(name, False), [variable]), [name])
                )
        return cls(factors, products, names, constant, given=True)

    def without(self, columns: Iterable[int], matrix: Array | None = None) -> "Design":
        """Without these columns too; in the `matrix`, they repeat earlier ones."""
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

    def _entering(self, columns: Iterable[int]) -> set[str]:
        """The variables of some of all the products' columns."""
        wanted = set(columns)
        return {n for n, own in self.whole.variables.items() if wanted & set(own)}

    @cached_property
    def absorbed_variables(self) -> set[str]:
        """Those of the dropped columns whose effects the absorbed factors hold."""
        gone = self.dropped.keys() - self.aliases.keys()
        return self._entering(gone) if gone else set()

    @cached_property
    def _binding(self) -> list[dict[int, float]]:
        """The aliases among variables that are still in use."""
        each = self.aliases.values()
        return [own for own in each if self._entering(own) <= self.variables.keys()]

    def in_smooth(self, columns: list[int]) -> bool:
        """Whether any of these columns belongs to a smooth."""
        return any(set(own) & set(columns) for own in self.smooths.values())

    def _check_estimable(self, variables: Variables, index: pd.Index) -> None:
        """Refuse rows whose predictors depend on which columns were dropped."""
        whole, needed = self.whole, {j for own in self._binding for j in own}
        chosen = [i for i, span in enumerate(whole.spans) if needed.intersection(span)]
        places = [j for i in chosen for j in whole.spans[i]]
        columns = dict(
            zip(places, whole._built(chosen, variables, index).T, strict=True)
        )
        for own in self._binding:
            terms = np.array([weight * columns[j] for j, weight in own.items()])
            if (off := abs(terms.sum(axis=0)) > 1e-6 * abs(terms).sum(axis=0)).any():
                names, row = sorted(self._entering(own)), int(np.argmax(off))
                cell = listing(f"{n} = {variables[n].iloc[row]}" for n in names)
                raise EmptyCellError(
                    f"The data have no rows like {cell}, so the model gives no "
                    "estimate there, nor for an average that includes it. Choose "
                    "combinations that occur, with at= or new rows; or join the "
                    "factors into one, or leave out their interaction."
                )

    @cached_property
    def kept_of(self) -> list[list[int]]:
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
        edges = accumulate(map(len, self.kept_of), initial=0)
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
                pattern = re.escape(factor.text) + r"\[\w+\]"
                name = re.sub(pattern, lambda _: factor.text, self.columns[j])  # noqa: B023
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
                if self.given or (
                    not own.piece.is_code and own.types.get(own.piece.text) == "float"
                ):
                    found.setdefault(own.variables[0], span[0])
        return found

    @cached_property
    def intercept(self) -> int | None:
        return next((span[0] for (_, own), span in self._in_use() if not own), None)

    @property
    def is_constant(self) -> bool:
        return not self.factors

    def factor_of(self, variable: str) -> Factor | None:
        """The categorical factor that is made from this variable, if there is one."""
        made = (f for f in self.factors if variable in f.expression.variables)
        return next((factor for factor in made if factor.levels is not None), None)

    def stands_alone(self, variable: str) -> bool:
        """Whether no term has both this variable and another."""
        each = (self._variables_of(members) for _, members in self.products)
        return all(own == [variable] for own in each if variable in own) and not any(
            variable in self._entering(own) for own in self._binding
        )

    def steps_in(self, variable: str) -> bool:
        """Whether a number enters through a comparison, or through bands."""
        made = (f for f in self.factors if variable in f.expression.variables)
        return any(
            f.levels is not None
            or (
                re.search(r"[<>]|==|//|floor|ceil|round|where|sign", f.text)
                and f.expression.piece.is_code
            )
            for f in made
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
        if self._binding and (only is None or not self.stands_alone(only)):
            self._check_estimable(variables, index)
        return self._built(chosen, variables, index)

    def _built(self, chosen: list[int], variables: Variables, index: pd.Index) -> Array:
        used = dict.fromkeys(at for i in chosen for at, _ in self.products[i][1])
        values = {at: self.factors[at].values(variables, index) for at in used}
        return self.assemble(values, chosen, len(index))

    def assemble(
        self, values: dict[int, Array], chosen: Iterable[int], n: int
    ) -> Array:
        """Multiply out the `chosen` products. A constant design has a single row."""
        chosen = list(chosen)
        width = sum(len(self.spans[i]) for i in chosen)
        out, at = np.empty((width, 1 if self.is_constant else n)), 0
        for i in chosen:
            blocks = [self._coded(*member, values) for member in self.products[i][1]]
            target = out[at : (at := at + len(self.spans[i]))]
            whole = (
                reduce(_interact, blocks) if blocks else np.full((1, 1), self.constant)
            )
            target[:] = whole[self.kept_of[i]] if self.dropped else whole
        return out.T

    def _coded(self, position: int, reduced: bool, values: dict[int, Array]) -> Array:
        factor = self.factors[position]
        if factor.levels is None:
            return values[position]
        return np.ascontiguousarray(factor.codings[reduced][1].T).take(
            values[position], axis=1
        )


def _alias(matrix: Any, j: int) -> dict[int, float]:
    """Weights that take column j, and those before it that it repeats, to 0."""
    if not matrix[:, j].any():
        return {j: 1.0}
    sizes = np.linalg.norm(matrix[:, : j + 1], axis=0) + 1e-300
    shares = np.linalg.lstsq(matrix[:, :j] / sizes[:j], matrix[:, j] / sizes[j])[0]
    partners = np.flatnonzero(abs(shares) > 1e-8).tolist()
    return {i: float(shares[i] * sizes[j] / sizes[i]) for i in partners} | {j: -1.0}


def _interact(first: Array, second: Array) -> Array:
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
    columns = [
        ":".join(reversed(names)) or "Intercept"
        for _, members in products
        for names in product(
            *(learnt[at].names(reduced) for at, reduced in members[::-1])
        )
    ]
    design = Design([one.factor for one in learnt], products, columns)
    values = {at: one.values for at, one in enumerate(learnt)}
    return design, design.assemble(values, range(len(products)), len(rows.index))
