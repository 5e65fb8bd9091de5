"""The saved form of a small-sample correction, for results without their rows."""

from compreg._fit.layout import Layout
from compreg._inference.small_sample.correction import (
    Correction,
    Listed,
    Variations,
    Wishart,
)
from compreg.storage.plain import State

# These have θ on their first axis, and are saved in terms of the coefficients.
_ARRAYS = ("root", "working", "lost", "shift", "bias", "excess")
_VALUES = ("power", "method", "inflation", "hides_levels")
_SOURCES = {
    "Wishart": (Wishart, ("df", "size")),
    "variations": (Variations, ("changes",)),
    "listed": (Listed, ("variances", "sets")),
}


def state(correction: Correction | None, layout: Layout) -> State | None:
    """The saved form of a correction."""
    if correction is None:
        return None
    forth = layout.to_coefficients
    sources = [
        {"kind": name, "axes": forth @ source.axes}
        | {field: getattr(source, field) for field in fields}
        for source in correction.sources
        for name, (kind, fields) in _SOURCES.items()
        if isinstance(source, kind)
    ]
    arrays = {name: forth @ getattr(correction, name) for name in _ARRAYS}
    values = {name: getattr(correction, name) for name in _VALUES}
    return arrays | values | {"sources": sources}


def read(saved: State, layout: Layout) -> Correction:
    """Undo `state`."""
    back, sources = layout.from_coefficients, []
    for one in saved["sources"]:
        kind, fields = _SOURCES[one["kind"]]
        sources.append(kind(back @ one["axes"], *(one[field] for field in fields)))
    arrays = {name: back @ saved[name] for name in _ARRAYS}
    values = {name: saved[name] for name in _VALUES if name in saved}
    return Correction(sources=tuple(sources), **values, **arrays)
