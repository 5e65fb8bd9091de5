"""Read a formula and a frame, or arrays, into a specification and a checked sample."""

import sys
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import check_option, count, first_at, listing
from compreg._checks.numbers import Table, as_pandas, read_table, text_error, to_floats
from compreg._checks.parts import part_names, row_sums
from compreg._design.design import Design, learn_design
from compreg._design.expressions import Expression
from compreg._design.factors import LearntFactor, warn_of_twins
from compreg._design.limits import SizeCheck
from compreg._design.parsing import INTERCEPT_ONLY, Piece, Term, parse
from compreg._design.sample import Sample, Specification
from compreg._design.source import Source, is_text, tidy
from compreg._numerics import Array

_PREFIXES = {"mean": "x", "precision": "z", "inflation": "w"}


@dataclass(frozen=True)
class FormulaInput:
    """What `from_formula` passes to a model's constructor in place of `endog`."""

    formula: str
    data: Any
    subset: Any
    scope: Mapping[str, Any]
    precision_formula: str | None = None
    has_response: bool = True


def read_sample(
    endog: Any,
    exogs: dict[str, Any],
    extras: dict[str, Any],
    missing: str,
    check_response: Callable[[Table], None],
) -> tuple[Specification, Sample]:
    """`exogs` has a key for each section; `extras` holds weights, offset and groups."""
    check_option("missing", missing, ("raise", "drop", "none"))
    reader = _Reader(endog, exogs, {k: v for k, v in extras.items() if v is not None})
    n_missing, n_weightless = reader.drop_rows(missing == "drop")
    index, response = reader.source.used, reader.response()
    check_response(response)
    designs, matrices = reader.designs(len(response.columns))

    numbers, groups, levels = reader.numbers, None, []
    if "groups" in reader.extras:
        groups, found = pd.factorize(tidy(reader.extras["groups"], True), sort=True)
        warn_of_twins(levels := found.tolist(), str(reader.extras["groups"].name))
    frequency = numbers.get("freq_weights")
    if "prob_weights" in numbers:
        scale = np.average(numbers["prob_weights"], weights=frequency)
        numbers["prob_weights"] = numbers["prob_weights"] / scale
    values = response.values
    if values.shape[1] == 1:
        sums, edges = np.ones(1), [values.min() == 0, values.max() == 1]
    else:
        sums, edges = (
            row_sums(values),
            [] if values.min() else (values == 0).any(axis=0),
        )
    specification = Specification(
        parts=response.columns,
        designs=designs,
        formula=reader.formula,
        labelled=reader.source.labelled,
        extras={
            k: v if isinstance(v, str) else None
            for k, v in extras.items()
            if v is not None
        },
        group_levels=levels,
        n_rows=len(index),
        nobs=len(index) if frequency is None else float(frequency.sum()),
        n_missing=n_missing,
        n_weightless=n_weightless,
        sum_range=(float(sums.min()), float(sums.max())),
        sparse=np.flatnonzero(edges).tolist(),
    )
    covariates = {name for design in designs.values() for name in design.variables}
    columns = {name: v for name, v in reader.columns.items() if name in covariates}
    sample = Sample(
        reader.source, index, values, matrices, columns, groups=groups, **numbers
    )
    return specification, sample


def read_covariates(
    given: FormulaInput, sections: list[str], drop_missing: bool
) -> tuple[Source, dict[str, Design], dict[str, Array]]:
    """The complete rows of a right-hand side, and each section's design and matrix."""
    reader = _Reader(given, dict.fromkeys(sections), {})
    reader.drop_rows(drop_missing)
    return reader.source, *reader.designs(1)


def caller_scope(eval_env: int | Mapping[str, Any]) -> Mapping[str, Any]:
    """The names visible to whoever called the public function that calls this."""
    if not isinstance(eval_env, int):
        return getattr(eval_env, "namespace", eval_env)
    if eval_env < 0:
        return {}
    frame = sys._getframe(eval_env + 2)
    return ChainMap(frame.f_locals, frame.f_globals)


class _Reader:
    """Gathers every input on the same rows, so that all lose the same ones."""

    def __init__(
        self, endog: Any, exogs: dict[str, Any], extras: dict[str, Any]
    ) -> None:
        self.sections = list(exogs)
        self.terms: dict[str, tuple[Term, ...]] = {}
        self.expressions: dict[Piece, Expression] = {}
        self.columns: dict[str, pd.Series] = {}
        self.responses: tuple[Piece, ...] = ()
        self.formula: str | None = None
        given = {section: v for section, v in exogs.items() if v is not None}
        if isinstance(endog, FormulaInput):
            self._read_formula(endog, given)
        else:
            given = {"endog": endog} | given
            frames = (
                v for v in given.values() if isinstance(v, pd.Series | pd.DataFrame)
            )
            length = len(endog) if np.ndim(as_pandas(endog)) else 1
            index = next((v.index for v in frames if len(v) == length), None)
            labelled = index is not None
            self.source = Source(
                index if labelled else pd.RangeIndex(length), None, labelled
            )
        self.tables = {key: self._table(key, value) for key, value in given.items()}
        self.extras = {key: self.source.series(v, key) for key, v in extras.items()}
        self.numbers = {
            key: to_floats(column, column.name)
            for key, column in self.extras.items()
            if key != "groups"
        }

    def _read_formula(self, given: FormulaInput, arrays: dict[str, Any]) -> None:
        self.source = Source.of_frame(given.data)
        assert self.source.frame is not None
        names = self.source.frame.columns
        self.formula, n = given.formula, len(self.source.index)
        if given.precision_formula is not None:
            if "|" in given.formula:
                raise ValueError("Give the precision after | or by keyword, not both.")
            self.formula += " | " + given.precision_formula.split("~")[-1].strip()
        parsed = parse(self.formula, tuple(names) if "." in self.formula else ())
        if bool(parsed.responses) != given.has_response:
            need = "needs a" if given.has_response else "takes no"
            raise ValueError(
                f"The formula {self.formula!r} {need} response, left of ~."
            )
        if len(parsed.sections) > len(self.sections):
            raise ValueError(
                f"The formula has {len(parsed.sections)} sections, and this model "
                f"takes {len(self.sections)}: {' | '.join(self.sections)}. Remove the "
                "rest."
            )
        self.responses = parsed.responses
        self.terms = dict(zip(self.sections, parsed.sections, strict=False))
        for section in self.terms.keys() & arrays.keys():
            if self.terms.pop(section) != INTERCEPT_ONLY:
                raise ValueError(
                    f"Give the {section} in the formula or as an array, not both."
                )
        if given.subset is not None:
            self.source = self.source.subset(given.subset)

        known = _Known(names, given.scope, n)
        terms = (term for section in self.terms.values() for term in section)
        for piece in (*self.responses, *(piece for term in terms for piece in term)):
            self.expressions[piece] = Expression.bind(piece, known, given.scope)
            for name in self.expressions[piece].variables:
                if name in names or name not in known:
                    self.columns[name] = self.source.column(name)
                else:
                    self.columns[name] = self.source.series(given.scope[name], name)

    def _table(self, key: str, value: Any) -> Table:
        name = {"endog": "endog", "mean": "exog"}.get(key, f"exog_{key}")

        def name_columns(values: Array) -> list[str]:
            width = values.shape[1]
            if key == "endog":
                return ["y"] if width == 1 else part_names(width)
            if hasattr(value, "design_info"):
                return list(value.design_info.column_names)
            names = [f"{_PREFIXES[key]}{j + 1}" for j in range(width)]
            at = _constant_column(values) if values.dtype.kind in "fiub" else None
            return names if at is None else [*names[:at], "const", *names[at:-1]]

        aligned = self.source.align(value, name)
        if hasattr(value, "schema") and hasattr(value, "columns"):
            aligned = pd.DataFrame(aligned, columns=value.columns)
        fallback = "y" if key == "endog" else f"{_PREFIXES[key]}1"
        one_column = isinstance(aligned, pd.Series) and aligned.name is None
        table = read_table(
            aligned.rename(fallback) if one_column else aligned, name, name_columns
        )
        return replace(table, index=self.source.used)

    def drop_rows(self, drop_missing: bool) -> tuple[int, int]:
        """Drop incomplete rows, then weightless ones, and count them."""
        index = self.source.used
        gaps = {
            str(column.name if key in self.extras else key): pd.isna(column.array)
            for key, column in [*self.columns.items(), *self.extras.items()]
        }
        for table in self.tables.values():
            if table.values.size and not np.isfinite(
                table.values.min() + table.values.max()
            ):
                table.refuse_infinite()
                for name, gap in zip(
                    table.columns, np.isnan(table.values).T, strict=True
                ):
                    gaps[name] = gaps.get(name, False) | gap
        gaps = {name: gap for name, gap in gaps.items() if gap.any()}
        dropped = np.zeros(len(index), dtype=bool)
        for name, gap in gaps.items():
            if not drop_missing:
                raise ValueError(
                    f"{name} has {count(gap.sum(), 'missing value')} "
                    f"({first_at(gap, index)}). Pass missing='drop' to leave those "
                    "rows out."
                )
            dropped |= gap
        n_missing = int(dropped.sum())
        for key, values in self.numbers.items():
            table = Table(values[:, None], [self.extras[key].name], index, True)
            table.refuse_infinite()
            if key != "offset":
                table.refuse(
                    table.values < 0, "below 0", "a weight cannot be negative."
                )
                dropped |= values == 0
        if dropped.all():
            why = listing(
                f"{name} is missing in {gap.sum():,}" for name, gap in gaps.items()
            )
            raise ValueError(
                f"None of the {count(len(index), 'row')} can be used"
                f"{': ' + why if why else ''}. Check the data, subset and weights."
            )
        if dropped.any():
            rows = np.flatnonzero(~dropped)
            self.source = self.source.keep(rows)
            self.columns = {k: v.iloc[rows] for k, v in self.columns.items()}
            self.extras = {k: v.iloc[rows] for k, v in self.extras.items()}
            self.numbers = {k: v[rows] for k, v in self.numbers.items()}
            self.tables = {k: v.take(rows) for k, v in self.tables.items()}
        self.columns = {k: tidy(v, k in gaps) for k, v in self.columns.items()}
        return n_missing, int(dropped.sum()) - n_missing

    def response(self) -> Table:
        if not self.responses:
            return self.tables["endog"]
        index, names, columns = self.source.used, [], []
        for piece in self.responses:
            expression = self.expressions[piece]
            if not piece.is_code and is_text(self.columns[piece.text]):
                raise text_error(self.columns[piece.text].astype(object), piece.text)
            learnt = LearntFactor(expression, self.columns, index)
            if learnt.factor.levels is not None:
                raise ValueError(
                    f"The response {piece.text} is categorical; give numbers."
                )
            quoted = piece.text.startswith("Q(") and len(expression.variables) == 1
            names += expression.variables if quoted else learnt.factor.names
            columns.append(learnt.values)
        return Table(np.concatenate(columns).T, names, index, True)

    def designs(self, n_responses: int) -> tuple[dict[str, Design], dict[str, Array]]:
        index = self.source.used
        check = SizeCheck(len(index), max(2, n_responses))
        designs, matrices = {}, {}
        seen = {name: column.array for name, column in self.columns.items()}
        for section in self.sections:
            if section in self.tables:
                table = self.tables[section]
                check(section, {f"the {section}'s design": len(table.columns)})
                design = self._given_design(section, table, seen)
                matrix = table.values[:1] if design.is_constant else table.values
            else:
                design, matrix = learn_design(
                    self.terms.get(section, INTERCEPT_ONLY),
                    self.expressions,
                    self.columns,
                    index,
                    lambda widths, section=section: check(section, widths),  # type: ignore[misc]
                )
            designs[section], matrices[section] = design, matrix
        return designs, matrices

    def _given_design(self, section: str, table: Table, seen: dict[str, Any]) -> Design:
        """A column that repeats another section's is the same variable."""
        constant, frame = _constant_column(table.values), self.source.frame
        names, variables = [str(name) for name in table.columns], list[str | None]()
        earlier = dict(seen)
        for j, (name, values) in enumerate(zip(names, table.values.T, strict=True)):
            if j == constant:
                variables.append(None)
                continue
            if frame is not None and name in frame.columns:
                earlier.setdefault(name, self.source.column(name).array)
            twin = next((k for k, v in earlier.items() if _equal(v, values)), None)
            variables.append(twin or (f"{section}:{name}" if name in earlier else name))
            seen[str(variables[-1])] = values
        level = 1.0 if constant is None else float(table.values[0, constant])
        return Design.of_columns(names, variables, level)


class _Known:
    """The frame's columns, and the caller's arrays that have a value for each row."""

    def __init__(
        self, columns: pd.Index, scope: Mapping[str, Any], n_rows: int
    ) -> None:
        self._columns, self._scope, self._shape = columns, scope, (n_rows,)

    def __contains__(self, name: object) -> bool:
        value = self._scope.get(str(name))
        by_row = (
            isinstance(value, np.ndarray | pd.Series) and value.shape == self._shape
        )
        return name in self._columns or by_row


def _equal(first: Any, second: Array) -> bool:
    return bool((first[-1] == second[-1]) is np.True_ and np.array_equal(first, second))


def _constant_column(values: Array) -> int | None:
    if len(values):
        sampled = values[:: max(1, len(values) // 16)]
        for j in np.flatnonzero((sampled == values[0]).all(axis=0) & (values[0] != 0)):
            if ((values[:, j] == values[0, j]) | np.isnan(values[:, j])).all():
                return int(j)
    return None
