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
from compreg._families.base import Family
from compreg._families.terms import CONSTANT, Predictors
from compreg._fit.record import Fit
from compreg._inference.predictors import Fitted, draw_shares, fitted_on
from compreg._numerics import Array
from compreg.results.labels import ArraySeries


def checked_which(fit: Fit, which: str | None, *others: str) -> str:
    """Check that `which` is the mean, the model's default or one of `others`."""
    default = fit.family.default_prediction
    options = sorted({"mean", default, *others})
    check_option("which", default if which is None else which, options)
    return which or default


def _with_totals(fit: Fit, totals: Any, random: str) -> NewRows:
    """The fitted rows, as if they had other totals."""
    sample = fit.regression.rows
    if isinstance(totals, str) or np.ndim(totals):
        totals = sample.source.series(totals, "totals", or_used=True).to_numpy()
    source, groups = Source(sample.index), {} if random == "averaged" else sample.groups
    totals = read_totals(fit.regression.spec, source, totals)
    return NewRows(source, sample.matrices, sample.offset, groups, totals)


@dataclass(frozen=True)
class Rows:
    """The fitted rows or `new` ones, for one kind of prediction.

    The complete rows are split into `pieces`: for instance, those of fitted groups and
    those that average over the groups. Arrays of values have the rows last.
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
        *,
        exog: Any = None,
        exog_precision: Any = None,
        exog_inflation: Any = None,
        offset: Any = None,
        groups: Any = None,
        totals: Any = None,
        transform: bool = True,
        random: str = "given",
        **unknown: Any,
    ) -> "Rows":
        """Read the rows to predict, with just the sections that `which` needs."""
        spec, family = fit.regression.spec, fit.family
        check_option("random", random, ("given", "averaged", "zero"))
        if unknown:
            raise TypeError(f"{min(unknown)!r} is not a keyword of predictions.")
        if new is not None and exog is not None:
            raise TypeError("new and exog are two names for one argument; give one.")
        new = exog if new is None else new
        exogs = {"precision": exog_precision, "inflation": exog_inflation}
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
            changed = None if totals is None else _with_totals(fit, totals, random)
            return cls(fit, changed, which, random)
        slots = family.slots_for(which)
        sections = [s for e in slots if (s := family.slots[e].section) != CONSTANT]
        needs_groups = random == "given" or (random == "zero" and bool(spec.absorbed))
        new = read_new(
            spec, sections, new, exogs, offset, groups, transform, needs_groups, totals
        )
        rows = cls(fit, new, which, random)
        if not (which or "").startswith("linear"):
            rows._check_range(slots)
        return rows

    def _check_range(self, slots: tuple[int, ...]) -> None:
        """Refuse rows for which the link of an equation in `slots` has no value."""
        for e, what, is_outside in self.fit.family.limits():
            eta = self.evaluate(lambda _, predictors: np.vstack(predictors))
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
        """Apply a function to the fit on each piece, and `gather` its values."""
        return self.gather([function(fitted) for _, fitted in self.pieces], *shape)

    def evaluate(self, function: Callable[[Family, Predictors], Array]) -> Array:
        """Apply a function of the family and the linear predictors to every row."""
        return self.values(lambda fitted: fitted.each(function))

    def draw(self, rng: np.random.Generator, random: str) -> Array:
        """Draw one response for each row, as parts × rows."""
        draws = np.full((self.fit.family.n_parts, len(self.index)), np.nan)
        if self.pieces:
            complete = self.positions(slice(None))
            draws[:, complete] = draw_shares(self.fit, self.new, rng, random)
        return draws

    def gather(self, found: list[Array], *shape: int) -> Array:
        """Join the pieces' values, with NaN in the incomplete rows.

        `shape` is that of one row's values, and is needed if no row is complete.
        """
        if len(found) == 1 and found[0].shape[-1] == len(self.index):
            return found[0]
        shape = found[0].shape[:-1] if found else shape or (self.fit.family.n_parts,)
        out = np.full((*shape, len(self.index)), np.nan)
        for (piece, _), values in zip(self.pieces, found, strict=True):
            out[..., self.positions(piece)] = values
        return out

    def labelled(self, values: Array, columns: list[Any] | None = None) -> Any:
        """Label columns × rows: a Series for one share or one quantity, or a frame."""
        spec, index = self.fit.regression.spec, self.index.view()
        names = spec.parts if columns is None else columns
        values = values if values.flags.writeable else values.copy()
        if spec.one_share or columns in (["precision"], ["logpdf"]):
            # Where arrays have lost rows, statsmodels counts those that are left.
            by_position = spec.n_missing and not (spec.labelled or self.new)
            kind = ArraySeries if by_position else pd.Series
            return kind(values[0], index, name=names[0], copy=False)
        return pd.DataFrame(values[: len(names)].T, index, names, copy=False)
