"""Split a formula into its responses and the terms of each section."""

import re
from dataclasses import dataclass
from functools import lru_cache

from compreg._data.libraries import RawTerm, split_formula

_QUOTED = re.compile(r"`[^`]*`|'[^']*'|\"[^\"]*\"")
_CALL_OR_GROUP = re.compile(r"([\w\]]?)[({]([^(){}]*)[)}]")
# formulaic takes a column named 1 for the intercept, so it goes by this name instead.
_COLUMN_ONE = "__column_named_1"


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
    left, right = split_formula(
        formula.replace("`1`", _COLUMN_ONE),
        (_COLUMN_ONE if name == "1" else name for name in columns),
    )
    if len(left) > 1:
        raise ValueError(f"Join the parts of {formula!r} with +, not |.")
    responses = tuple(map(_term, left[0])) if left else ()
    if any(len(term) != 1 for term in responses):
        raise ValueError(
            f"The left of {formula!r} must list shares or parts, joined by +. "
            "Put arithmetic in I(...), as in I(food / income)."
        )
    return ParsedFormula(
        tuple(term[0] for term in responses),
        tuple(tuple(map(_term, section)) for section in right),
    )


def _term(factors: RawTerm) -> Term:
    if "literal" not in factors.values():
        return tuple(
            Piece(text.replace(_COLUMN_ONE, "`1`" if code else "1"), code)
            for text, code in ((text, k == "python") for text, k in factors.items())
        )
    if list(factors) != ["1"]:
        raise ValueError(
            f"The term {':'.join(factors)} holds a number; put arithmetic in I(...)."
        )
    return ()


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
