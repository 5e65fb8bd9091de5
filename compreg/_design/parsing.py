"""Split a formula into its responses and the terms of each section."""

import re
from dataclasses import dataclass
from functools import lru_cache

import pandas as pd
from formulaic import Formula, SimpleFormula, model_matrix
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser

_QUOTED = re.compile(r"`[^`]*`|'[^']*'|\"[^\"]*\"")
_CALL_OR_GROUP = re.compile(r"([\w\]]?)[({]([^(){}]*)[)}]")


@dataclass(frozen=True)
class Piece:
    """One factor of a term: a column's name, or else Python code."""

    text: str
    is_code: bool


Term = tuple[Piece, ...]  # The intercept has no pieces.
INTERCEPT_ONLY: tuple[Term, ...] = ((),)


@dataclass(frozen=True)
class ParsedFormula:
    responses: tuple[Piece, ...]
    sections: tuple[tuple[Term, ...], ...]


@lru_cache(maxsize=256)
def parse(formula: str, columns: tuple[str, ...] = ()) -> ParsedFormula:
    """Parse "a + b ~ x | z". The left may be absent; a dot is the other `columns`."""
    _refuse_lookalikes(formula)
    try:
        parsed = Formula(
            formula.strip(),
            _parser=DefaultFormulaParser(),
            _context={"__formulaic_variables_available__": columns},
        )
    except (FormulaicError, SyntaxError) as error:
        reason = re.sub(r"\x1b\[[\d;]*m|[⧛⧚]", "", str(error)).splitlines()[0]
        raise ValueError(
            f"The formula {formula!r} cannot be read: {reason} Put names that hold "
            "spaces or signs in backticks, and arithmetic in I(...)."
        ) from None
    left, right = None, parsed
    if not isinstance(parsed, SimpleFormula):
        left = getattr(parsed, "lhs", None)
        right = parsed.root if left is None else parsed.rhs
    if isinstance(left, tuple):
        raise ValueError(f"Join the parts of {formula!r} with +, not |.")
    responses = _terms(left) if left is not None else ()
    if any(len(term) != 1 for term in responses):
        raise ValueError(
            f"The left of {formula!r} must list shares or parts, joined by +. "
            "Put arithmetic in I(...), as in I(food / income)."
        )
    sections = right if isinstance(right, tuple) else (right,)
    return ParsedFormula(
        tuple(term[0] for term in responses), tuple(map(_terms, sections))
    )


def _terms(section: SimpleFormula) -> tuple[Term, ...]:
    terms = []
    for term in section:
        kinds = {factor.expr: factor.eval_method.value for factor in term.factors}
        if "literal" in kinds.values() and list(kinds) != ["1"]:
            raise ValueError(
                f"The term {term} holds a number; put arithmetic in I(...)."
            )
        pieces = (Piece(text, kind == "python") for text, kind in kinds.items())
        terms.append(() if "literal" in kinds.values() else tuple(pieces))
    return tuple(terms)


def _refuse_lookalikes(formula: str) -> None:
    """Refuse random effects and bare powers, which would be read as something else."""
    text = _QUOTED.sub("name", formula)
    while found := _CALL_OR_GROUP.search(text):
        outside = text[: found.start()]
        in_code = found[1] or "{" in found[0] or re.search(r"\w\([^)]*$|\{", outside)
        if "|" in found[2] and not in_code:
            group = found[2].rpartition("|")[2].strip()
            raise ValueError(
                f"{found[0]} is a random effect, which a formula here does not take. "
                "For random intercepts, use MixedBetaModel or MixedDirichletModel "
                f"with groups={group!r}; for fixed ones, add C({group})."
            )
        text = f"{outside}{found[1]} {text[found.end() :]}"
    if found := re.search(r"(\w+)\s*(?:\^|\*\*)\s*(\d+)", text):
        raise ValueError(
            f"In {formula!r}, a power of one term is just that term again. For the "
            f"arithmetic power, write it as in I(x**{found[2]})."
        )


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
