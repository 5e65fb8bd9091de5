"""The rows being predicted, and the labels that their values get."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from compreg._checks.messages import check_option, first_at
from compreg._data.new_rows import NewRows, read_new, read_totals
from compreg._data.source import Source
from compreg._families.base import CONSTANT
from compreg._fit.record import Fit
from compreg._inference.predictors import Fitted, fitted_on
from compreg._numerics import Array
from compreg.results.labels import ArraySeries

_KEYWORDS = (
    "exog",
    "exog_precision",
    "exog_inflation",
    "offset",
    "groups",
    "totals",
    "transform",
)


def checked_which(fit: Fit, which: str | None, *others: str) -> str:
    """The mean, this model's default, or one of the `others`."""
    default = fit.family.default_prediction
    check_option(
        "which", default if which is None else which, sorted({"mean", default, *others})
    )
    return which or default


def fitted_rows_with(fit: Fit, totals: Any, random: str) -> NewRows:
    """The fitted rows, as if they had other totals."""
    sample = fit.regression.rows
    if isinstance(totals, str) or np.ndim(totals):
        totals = sample.source.series(totals, "totals", or_used=True).to_numpy()
    source, groups = Source(sample.index), {} if random == "averaged" else sample.groups
    return NewRows(
        source,
        sample.matrices,
        sample.offset,
        groups,
        read_totals(fit.regression.spec, source, totals),
    )


@dataclass(frozen=True)
class Rows:
    """The fitted rows or `new` ones, for one kind of prediction.

    The complete rows are split into `pieces`, each fitted in its own way.
    """

    fit: Fit
    new: NewRows | None = None
    which: str | None = None
    random: str = "given"

    @classmethod
    def read(
        cls,
        fit: Fit,
        which: str | None = None,
        new: Any = None,
        /,
        random: str = "given",
        **given: Any,
    ) -> "Rows":
        """Read the rows to predict, with just the sections that `which` needs."""
        spec, family = fit.regression.spec, fit.family
        check_option("random", random, ("given", "averaged", "zero"))
        if unknown := given.keys() - _KEYWORDS:
            raise TypeError(f"{min(unknown)!r} is not a keyword of predictions.")
        if new is not None and given.get("exog") is not None:
            raise TypeError("new and exog are two names for one argument; give one.")
        new = given.get("exog") if new is None else new
        exogs = {key: given.get(f"exog_{key}") for key in ("precision", "inflation")}
        offset, groups = given.get("offset"), given.get("groups")
        totals = given.get("totals")
        has = {
            *spec.designs,
            *["groups"] * bool(spec.groupings),
            *["totals"] * family.takes_counts,
        }
        for key, value in (exogs | {"groups": groups, "totals": totals}).items():
            if value is not None and key not in has:
                raise TypeError(f"{fit.regression.name} has no {key} to predict with.")
        if all(value is None for value in (new, *exogs.values())):
            if offset is not None or groups is not None:
                raise ValueError(
                    "offset= and groups= go with new rows; pass those too."
                )
            if totals is not None:
                return cls(fit, fitted_rows_with(fit, totals, random), which, random)
            return cls(fit, None, which, random)
        slots = family.slots_for(which)
        sections = [s for e in slots if (s := family.slots[e].section) != CONSTANT]
        how = (
            given.get("transform", True),
            random == "given" or (random == "zero" and bool(spec.absorbed)),
            totals,
        )
        rows = cls(
            fit,
            read_new(spec, sections, new, exogs, offset, groups, *how),
            which,
            random,
        )
        if not (which or "").startswith("linear"):
            rows._check_range(slots)
        return rows

    def _check_range(self, slots: tuple[int, ...]) -> None:
        for e, what, is_outside in self.fit.family.limits():
            eta = self.gather(
                [own.each(lambda _, v: np.vstack(v)) for _, own in self.pieces]
            )
            if e in slots and (bad := is_outside(eta[e])).any():
                raise ValueError(
                    f"Under this link, some new rows get a {what} "
                    f"({first_at(bad, self.index)}). Stay within the fitted range, or "
                    "refit with the default link."
                )

    @property
    def index(self) -> pd.Index:
        """The labels of all the rows."""
        return self.new.source.index if self.new else self.fit.regression.rows.index

    @cached_property
    def pieces(self) -> list[tuple[Any, Fitted]]:
        """Each piece's positions among the complete rows, and the fit on it."""
        if self.new and not len(self.new.source.used):
            return []
        return fitted_on(self.fit, self.new, self.which, self.random)

    def positions(self, piece: Any) -> Any:
        """Where a piece's rows stand among all the rows."""
        complete = self.new.source.kept if self.new else None
        return piece if complete is None else complete[piece]

    def values(self, function: Callable[[Fitted], Array], *shape: int) -> Array:
        """Join a function's values, rows last, with NaN in the incomplete rows."""
        return self.gather([function(fitted) for _, fitted in self.pieces], *shape)

    def gather(self, found: list[Array], *shape: int) -> Array:
        """Join the pieces' values; `shape` serves if there are no complete rows."""
        if len(found) == 1 and found[0].shape[-1] == len(self.index):
            return found[0]
        shape = found[0].shape[:-1] if found else shape or (self.fit.family.n_parts,)
        out = np.full((*shape, len(self.index)), np.nan)
        for (piece, _), values in zip(self.pieces, found, strict=True):
            out[..., self.positions(piece)] = values
        return out

    def labelled(self, values: Array, columns: list[Any] | None = None) -> Any:
        """A Series for one share or one named column, or else a frame."""
        spec = self.fit.regression.spec
        names = spec.parts if columns is None else columns
        values = values if values.flags.writeable else values.copy()
        if spec.one_share or columns in (["precision"], ["logpdf"]):
            # Where arrays have lost rows, statsmodels counts those that are left.
            kind = (
                ArraySeries
                if spec.n_missing and not (spec.labelled or self.new)
                else pd.Series
            )
            return kind(values[0], self.index.view(), name=names[0], copy=False)
        return pd.DataFrame(
            values[: len(names)].T, self.index.view(), names, copy=False
        )
