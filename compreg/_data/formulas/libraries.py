"""Everything that relies on how formulaic and patsy work inside."""

import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues, Formula, ModelSpec, SimpleFormula, model_matrix
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver
from formulaic.transforms import TRANSFORMS, C

from compreg._checks.messages import listing, show, suggestion
from compreg._numerics import Array

__all__ = ["TRANSFORMS"]

# A term is its factors, each with its kind: "lookup", "python" or "literal".
RawTerm = dict[str, str]
# What a transform such as `scale` learnt of the fitted rows.
State = dict[str, Any]


class _Operators(DefaultOperatorResolver):
    """formulaic's operators, with a minus that refuses to take away nothing."""

    @property
    def operators(self) -> list[Any]:
        operators = super().operators
        for operator in operators:
            if operator.symbol == "-" and operator.arity == 2:
                operator._to_terms = _subtract
        return operators


def _subtract(terms: Any, removed: Any, context: Any) -> Any:
    responses = context["__formulaic_variables_used_lhs__"]
    for term in removed:
        if term not in terms and str(term) not in ("1", *responses):
            raise ValueError(
                f"The formula takes away {term}, which is not among the terms before "
                f"it. {suggestion(term, map(str, terms))} For arithmetic, use I(...)."
            )
    return terms - removed


def split_formula(
    formula: str, columns: Iterable[str], written: str
) -> tuple[list[list[RawTerm]], list[list[RawTerm]]]:
    """The terms of each section left of the ~, and of each one right of it.

    An error quotes the formula as the user had `written` it.
    """
    try:
        parsed = Formula(
            formula.strip(),
            _parser=DefaultFormulaParser(operator_resolver=_Operators()),
            _context={"__formulaic_variables_available__": tuple(columns)},
        )
    except (FormulaicError, SyntaxError) as error:
        reason = re.sub(r"\x1b\[[\d;]*m|[⧛⧚]", "", str(error)).splitlines()[0]
        raise ValueError(
            f"The formula {written!r} cannot be read: {reason} Put names that hold "
            "spaces or signs in backticks, and arithmetic in I(...)."
        ) from None
    left, right = (), parsed
    if not isinstance(parsed, SimpleFormula):
        two_sided = hasattr(parsed, "lhs")
        left, right = (parsed.lhs, parsed.rhs) if two_sided else ((), parsed.root)

    def sections(side: Any) -> list[list[RawTerm]]:
        return [
            [{f.expr: f.eval_method.value for f in term.factors} for term in section]
            for section in (side if isinstance(side, tuple) else (side,))
        ]

    return sections(left), sections(right)


@lru_cache(maxsize=256)
def full_rank_coding(
    terms: tuple[tuple[int, ...], ...], spans_intercept: tuple[bool, ...]
) -> list[list[list[tuple[int, bool]]]]:
    """For each term, its products of (factor, whether it drops a level).

    Which levels to drop depends only on the kinds of factor, so formulaic is asked
    about a stand-in of two rows.
    """
    if not any(spans_intercept):
        return [[[(factor, False) for factor in term]] for term in terms]
    stand_in = pd.DataFrame(
        {
            f"f{factor}": pd.Categorical([0, 1]) if spans else [0.0, 1.0]
            for factor, spans in enumerate(spans_intercept)
        }
    )
    written = [":".join(f"f{factor}" for factor in term) or "1" for term in terms]
    formula = Formula(written, _ordering="none")
    spec = model_matrix(formula, stand_in, context={}, output="numpy").model_spec
    return [
        [
            [(int(one.factor.expr[1:]), one.reduced) for one in product.factors]
            for product in term.scoped_terms
        ]
        for term in spec.structure
    ]


def unwrap(value: Any) -> Any:
    """A transform's values, without formulaic's notes on them."""
    return value.__wrapped__ if isinstance(value, FactorValues) else value


def notes_on(value: Any) -> Any:
    """What formulaic noted on a transform's values, or None."""
    return getattr(value, "__formulaic_metadata__", None)


def column_labels(value: Any) -> Any:
    """The labels that a transform gave its columns, if any."""
    return getattr(notes_on(value), "column_names", None)


def is_marked_categorical(value: Any) -> bool:
    """Whether a user's function returned C(...)."""
    notes = notes_on(value)
    return notes is not None and notes.kind.value == "categorical"


def split_columns(value: Any) -> tuple[list[Any], list[Any]]:
    """The labels of a factor's columns, if it has several, and those columns."""
    value = unwrap(value)
    if isinstance(value, dict | pd.DataFrame):
        labels = [key for key in value if not str(key).startswith("__")]
        return labels, [unwrap(value[key]) for key in labels]
    if np.ndim(value) == 2:
        return list(range(np.shape(value)[1])), list(np.asarray(value).T)
    return [], [value]


@dataclass(frozen=True)
class Contrasts:
    """How a factor's levels become columns: the arguments of C after the first."""

    contrasts: Any = None
    levels: Any = None
    spans_intercept: bool = True

    @classmethod
    def of_call(cls, contrasts: Any = None, levels: Any = None, **rest: Any) -> Any:
        """Read the arguments as formulaic or patsy spells them."""
        contrasts = rest.pop("contrast", contrasts)
        return replace(cls(contrasts, levels), **rest)

    def code(
        self, text: str, levels: list[Any], reduced: bool
    ) -> tuple[list[str], Array]:
        """The columns' names, and their values as levels × columns."""
        order = levels if self.levels is None else list(self.levels)
        if unlisted := [level for level in levels if level not in order]:
            raise ValueError(
                f"{text} leaves out the levels {listing(map(show, unlisted))}. List "
                "them too, or drop their rows."
            )
        is_patsys = type(self.contrasts).__module__.startswith("patsy")
        if is_patsys or hasattr(self.contrasts, "code_without_intercept"):
            from patsy.contrasts import code_contrast_matrix

            coded = code_contrast_matrix(not reduced, order, self.contrasts)
            names = [text + suffix for suffix in coded.column_suffixes]
            return names, coded.matrix[[order.index(level) for level in levels]]
        coded = notes_on(C(None, self.contrasts, levels=order)).encoder(
            pd.Series(pd.Categorical.from_codes(range(len(levels)), levels)),
            reduced_rank=reduced,
            drop_rows=[],
            encoder_state={},
            model_spec=ModelSpec(formula=[], output="numpy"),
        )
        notes = notes_on(coded)
        names = [notes.format.format(name=text, field=f) for f in notes.column_names]
        return names, np.asarray(unwrap(coded))


def remembers(function: Any) -> bool:
    """Whether a transform keeps what it learnt of the fitted rows, in `_state`."""
    return getattr(function, "__is_stateful_transform__", False)


def is_known_rowwise(function: Any) -> bool:
    """Whether a function is sure to treat each row apart, once it has its state."""
    if isinstance(function, np.ufunc):
        return function.signature is None
    known = TRANSFORMS["I"], np.where, np.clip, abs, *_WEIGHTED_STATES
    return any(function is one for one in known)


def weighted_state(
    function: Any, args: tuple[Any, ...], keywords: dict[str, Any], weights: Array
) -> State | None:
    """The state that a transform would learn from rows repeated `weights` times.

    The unweighted state is corrected in place. It is None for an unknown transform.
    """
    if function not in _WEIGHTED_STATES or np.shape(args[0]) != weights.shape:
        return None
    state: State = {}
    call = partial(function, *args, **keywords)
    call(_state=state)
    given = inspect.signature(function).bind(*args, **keywords).arguments
    _WEIGHTED_STATES[function](state, np.asarray(args[0], float), weights, given, call)
    return state


def _weigh_scale(state: State, x: Array, w: Array, given: State, _: Any) -> None:
    """Weight the mean and the standard deviation, unless they were `given`."""
    if given.get("center", True) is True:
        state["center"] = np.average(x, weights=w)
    scale = given.get("scale", given.get("rescale"))
    if state["scale"] is not None and scale in (True, None):
        centred = x - (0 if state["center"] is None else state["center"])
        state["scale"] = np.sqrt(w @ centred**2 / (w.sum() - state["ddof"]))


def _weigh_poly(state: State, x: Array, w: Array, *_: Any) -> None:
    """Weight the three-term recurrence of the orthogonal polynomials."""
    before, current = np.zeros_like(x), np.ones_like(x)
    alpha, norms = state.get("alpha", {}), state.get("norms2", {})
    for k in sorted(norms):
        norms[k] = w @ current**2
        alpha[k] = w @ (x * current**2) / norms[k]
        ratio = norms[k] / norms[k - 1] if k else 0
        before, current = current, (x - alpha[k]) * current - ratio * before


def _weigh_knots(state: State, x: Array, w: Array, given: State, _: Any) -> None:
    """Put a B-spline's inner knots at weighted quantiles."""
    if given.get("df"):
        inner = slice(given.get("degree", 3) + 1, -given.get("degree", 3) - 1)
        order = np.argsort(x)
        if given.get("extrapolation") != "extend":
            low, high = state["lower_bound"], state["upper_bound"]
            order = order[(x[order] >= low) & (x[order] <= high)]
        ends = np.cumsum(w[order])
        ranks = np.linspace(0, ends[-1] - 1, len(state["knots"][inner]) + 2)[1:-1]
        below, above = (
            x[order[np.searchsorted(ends[:-1], np.floor(ranks) + step, "right")]]
            for step in (0, 1)
        )
        state["knots"][inner] = (below + ranks % 1 * (above - below)).tolist()


def _weigh_centring(state: State, _: Array, w: Array, given: State, call: Any) -> None:
    """Centre a cubic regression spline at its columns' weighted means."""
    if isinstance(given.get("constraints"), str):
        free = unwrap(call(_state=state | {"constraints": None}))
        state["constraints"] = np.average([*free.values()], axis=1, weights=w)[None]


_WEIGHTED_STATES: dict[Any, Callable[..., None]] = {
    **{TRANSFORMS[name]: _weigh_scale for name in ("center", "scale", "standardize")},
    **{TRANSFORMS[name]: _weigh_centring for name in ("cr", "cc")},
    TRANSFORMS["poly"]: _weigh_poly,
    TRANSFORMS["bs"]: _weigh_knots,
}
