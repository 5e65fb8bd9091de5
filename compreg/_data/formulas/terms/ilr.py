"""A composition as a covariate, `ilr(a, b, c)`."""

from typing import Any

import numpy as np
import pandas as pd

from compreg import simplex
from compreg._checks.parts import ilr_names, sides_of
from compreg._numerics import Array


def contrasts_of(parts: list[Any], basis: Any, by_name: bool = True) -> pd.DataFrame:
    """A basis, checked and matched to the parts, as parts × coordinates."""
    unit = np.exp(np.eye(len(parts)))
    found = simplex.ilr(pd.DataFrame(unit, columns=parts) if by_name else unit, basis)
    names = getattr(basis, "columns", ilr_names(len(parts)))
    return pd.DataFrame(np.asarray(found), parts, getattr(found, "columns", names))


def ilr(*parts: Any, basis: Any = None, _state: dict[str, Any]) -> dict[str, Array]:
    """The isometric log-ratios of some columns, named by what they contrast."""
    if not _state:
        names = [getattr(v, "name", None) or f"x{j}" for j, v in enumerate(parts, 1)]
        table = contrasts_of(names, basis)
        is_named = list(table.columns) != ilr_names(len(parts))
        labels = [
            name if is_named else " / ".join(sides_of(own, names, " "))
            for name, own in table.items()
        ]
        labels = labels if len(set(labels)) == len(labels) else list(table.columns)
        _state.update(contrasts=table.to_numpy(), labels=labels)
    values = np.array(parts, dtype=float)
    if (values <= 0).any():
        part, row = np.argwhere(values <= 0)[0]
        raise ValueError(
            f"Its part {part + 1} is {values[part, row]:g} at index "
            f"{parts[part].index[row]}, and parts must be positive. Replace zeros with "
            "compreg.simplex.replace_zeros"
        )
    coordinates = _state["contrasts"].T @ np.log(values)
    return dict(zip(_state["labels"], coordinates, strict=True))
