"""Split a formula into its responses and the terms of each section."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from compreg._data.formulas.libraries import RawTerm, split_formula
from compreg._data.formulas.terms import calls_smooth

_QUOTED = re.compile(r"`[^`]*`|'[^']*'|\"[^\"]*\"")
_CALL_OR_GROUP = re.compile(r"([\w\]]?)[({]([^(){}]*)[)}]")
_BY = re.compile(r"(?P<before>.+?), *by *= *(?P<by>.+?)(?P<after>, *k *=.*)?\)")
# formulaic takes a column named 1 for the intercept, so it goes by this name instead.
_COLUMN_ONE = "__column_named_1"
# formulaic would split the sections at a random term's bar, so a name stands in for it.
_RANDOM = "__random_term_"


@dataclass(frozen=True)
class Piece:
    """One factor of a term: a column's name, or else Python code."""

    text: str
    is_code: bool


Term = tuple[Piece, ...]  # The intercept has no pieces.
INTERCEPT_ONLY: tuple[Term, ...] = ((),)


@dataclass(frozen=True)
class Varying:
    """Terms whose coefficients vary by the combinations of some `variables`."""

    text: str
    terms: tuple[Term, ...]
    variables: tuple[str, ...]
    correlated: bool


@dataclass(frozen=True)
class ParsedFormula:
    """`random` has each random term, with the position of its section."""

    responses: tuple[Piece, ...]
    sections: tuple[tuple[Term, ...], ...]
    random: tuple[tuple[int, Varying], ...]


@lru_cache(maxsize=256)
def parse(formula: str, columns: tuple[str, ...] = ()) -> ParsedFormula:
    """Parse "a + b ~ x | z". The left may be absent; a dot is the other `columns`."""
    _refuse_powers(formula)
    text, varying = formula, dict[Piece, list[Varying]]()
    for start, bar, stop in reversed(list(_random_spans(formula))):
        name = f"{_RANDOM}{start}"
        effects, by = formula[start + 1 : bar], formula[bar + 1 : stop - 1]
        varying[Piece(name, False)] = list(_varying(effects, by))
        text = text[:start] + name + text[stop:]
    grouping = {v for each in varying.values() for one in each for v in one.variables}
    left, right = split_formula(
        text.replace("`1`", _COLUMN_ONE),
        (_COLUMN_ONE if v == "1" else v for v in columns if v not in grouping),
        formula,
    )
    if len(left) > 1:
        raise ValueError(f"Join the parts of {formula!r} with +, not |.")
    responses = tuple(map(_term, left[0])) if left else ()
    if any(len(term) != 1 for term in responses):
        raise ValueError(
            f"The left of {formula!r} must list shares or parts, joined by +. "
            "Put arithmetic in I(...), as in I(food / income)."
        )
    sections = [_with_smooths_by(list(map(_term, own)), grouping) for own in right]
    found = [
        (s, t) for s, own in enumerate(sections) for t in own if varying.keys() & t
    ]
    if len(found) != len(varying) or any(len(term) > 1 for _, term in found):
        raise ValueError(
            f"In {formula!r}, a random term must stand alone, right of ~ and joined by "
            "+. Put a slope inside it, as in x + (1 + x | site)."
        )
    return ParsedFormula(
        tuple(term[0] for term in responses),
        tuple(tuple(t for t in own if not varying.keys() & t) for own in sections),
        tuple((s, one) for s, (piece,) in found for one in varying[piece]),
    )


def _with_smooths_by(terms: list[Term], grouping: set[str]) -> list[Term]:
    """Write s(x, by=g) as s(x):C(g), and add g, since each smooth has a mean of 0."""
    written: list[Term] = []
    for term in terms:
        is_smooth = len(term) == 1 and term[0].is_code and calls_smooth(term[0].text)
        if not (found := is_smooth and _BY.fullmatch(term[0].text)):
            written.append(term)
            continue
        name = found["by"]
        if name.startswith("C("):
            name = name.removeprefix("C(").removesuffix(")")
        factor, bare = Piece(f"C({name})", True), Piece(name.strip("`"), False)
        if not {(factor,), (bare,)} & {*terms, *written} and bare.text not in grouping:
            written.append((factor,))
        smooth = Piece(f"{found['before']}{found['after'] or ''})", True)
        written.append((smooth, factor))
    return written


def _random_spans(formula: str) -> Iterator[tuple[int, int, int]]:
    """The start, first bar and end of each (... | ...) that is not part of any code."""
    text = _QUOTED.sub(lambda found: "_" * len(found[0]), formula)
    opened, bars = list[tuple[int, bool]](), dict[int, int]()
    for found in re.finditer(r"(\w\s*)?[({\[]|[)}\]|]", text):
        sign, at = found[0][-1], found.end() - 1
        if sign in "({[":
            opened.append((at, found[0] != "(" or bool(opened and opened[-1][1])))
        elif opened and sign == "|":
            bars.setdefault(opened[-1][0], at)
        elif opened:
            start, is_code = opened.pop()
            if start in bars and not is_code:
                yield start, bars[start], at + 1


def _varying(effects: str, by: str) -> Iterator[Varying]:
    """One term for each grouping right of the bar; a/b stands for a and a:b."""
    bar, by = "||" if by.startswith("|") else "|", by.removeprefix("|").strip()
    effects = " ".join(effects.split())
    has_dot = "." in re.split(r"[-+*:/()\s]", f"{effects} {by}")
    has_bar = "|" in _QUOTED.sub("", by)
    if not effects or not by or has_dot or has_bar or parse(effects).random:
        raise ValueError(
            f"({effects} {bar} {by}) cannot be read. A random term has named terms, "
            "one bar and a grouping, as in (1 + x | site) or (1 | site/plot)."
        )
    (terms,), (groupings,) = parse(effects).sections, parse(f"0 + {by}").sections
    if not groupings or not all(groupings):
        raise ValueError(
            f"({effects} {bar} {by}) needs a column of groups after {bar}."
        )
    for pieces in groupings:
        names = tuple(map(_grouping_variable, pieces))
        yield Varying(f"({effects} {bar} {':'.join(names)})", terms, names, bar == "|")


def _grouping_variable(piece: Piece) -> str:
    if not piece.is_code:
        return piece.text
    if found := re.fullmatch(r"C\((\w+)\)|C\(`(.*)`\)|Q\(['\"](.*)['\"]\)", piece.text):
        return found[found.lastindex or 0]
    raise ValueError(
        f"Groups must be a column, and {piece.text} is code. Add it to the data as a "
        "column, and name that."
    )


def _term(factors: RawTerm) -> Term:
    if "literal" not in factors.values():
        return tuple(
            Piece(text.replace(_COLUMN_ONE, "`1`"), True)
            if kind == "python"
            else Piece(text.replace(_COLUMN_ONE, "1"), False)
            for text, kind in factors.items()
        )
    if list(factors) != ["1"]:
        raise ValueError(
            f"The term {':'.join(factors)} holds a number; put arithmetic in I(...)."
        )
    return ()


def _refuse_powers(formula: str) -> None:
    """Refuse a bare power, which would be read as something else."""
    text = _QUOTED.sub("name", formula)
    while found := _CALL_OR_GROUP.search(text):
        text = f"{text[: found.start()]}{found[1]} {text[found.end() :]}"
    if found := re.search(r"(\w+)\s*(?:\^|\*\*)\s*(\d+)", text):
        raise ValueError(
            f"In {formula!r}, a power of one term is just that term again. For the "
            f"arithmetic power, write it as in I(x**{found[2]})."
        )
