"""One regression for each of a batch of responses, and a test of some columns."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from compreg._families.base import Family
from compreg._families.terms import Want
from compreg._fit.rows import RowLikelihood
from compreg._fit.runaway import fitted_exactly
from compreg._fit.system import System
from compreg._inference.small_sample.correction import stretch
from compreg._inference.small_sample.laws import JointLaw
from compreg._inference.small_sample.reweighted import Reweighted
from compreg._numerics import Array
from compreg._numerics.blocks import ALL, row_blocks, thread_map
from compreg._numerics.newton import CONVERGED, Maximum, solve_definite

STATUSES = (
    "ok",
    "not numeric",
    "too few rows",
    "outside [0, 1]",
    "constant",
    "exact 0 or 1",
    "collinear on its rows",
    "precision level with one row",
    "perfect fit",
    "not converged",
    "not counts",
)
_MOST_STEPS = 50
# In orthonormal columns, a larger variance belongs to an estimate that ran away.
_UNBOUNDED = 1e6


@dataclass(frozen=True)
class BatchTest:
    """Tests the last `n_tested` columns of the mean, for responses as rows of `y`."""

    family: Family
    system: System
    n_tested: int

    @cached_property
    def _tested(self) -> slice:
        end = self.system.slices[0].stop
        return slice(end - self.n_tested, end)

    @cached_property
    def _restricted(self) -> System:
        """The basis is triangular, so dropping the last columns drops the last of θ."""
        mean, precision = self.system.equations
        p = self._tested.start
        mean = replace(mean, matrix=mean.matrix[:, :p], basis=mean.basis[:p, :p])
        return System([mean, precision], self.system.n_rows)

    def run(self, y: Array, totals: Array | None = None) -> Array:
        """For each response: coefficients, their errors, F, p, rows used and status."""

        def batch(rows: slice) -> Array:
            return self._batch(y[rows], None if totals is None else totals[rows])

        return np.concatenate(list(thread_map(batch, row_blocks(len(y), y.shape[1]))))

    def _batch(self, y: Array, totals: Array | None) -> Array:
        y, q = np.ascontiguousarray(y), self.n_tested
        with np.errstate(all="ignore"):
            shares = y if totals is None else y / totals
            present, flaws = ~np.isnan(shares), _flaws(y, shares, totals)
        nobs = present.sum(axis=1)
        out = np.full((len(y), 2 * q + 4), np.nan)
        out[:, -2], out[:, -1] = nobs, self._screen(flaws, present, nobs)
        usable = np.flatnonzero(out[:, -1] == 0)
        if usable.size:
            parts = [y] if totals is None else [y, totals - y]
            response = np.array([part[usable] for part in parts])
            with np.errstate(all="ignore"):
                found, status = self._fit(response, present[usable], nobs[usable])
            out[usable, :-2] = np.where(status[:, None] == 0, found, np.nan)
            out[usable, -1] = status
        return out

    def _screen(self, flaws: dict[str, Array], present: Array, nobs: Array) -> Array:
        """The first reason, if any, for which each response cannot be fitted."""
        n, (collinear, lone) = present.shape[1], np.zeros((2, len(nobs)), dtype=bool)
        gappy = np.flatnonzero(nobs < n)
        for e, columns in enumerate(self.system.columns(ALL) if gappy.size else ()):
            if columns.shape[1] > 1:
                gram = (columns * present[gappy, None]) @ columns.T / n
                sizes, axes = np.linalg.eigh(gram)
                collinear[gappy] |= sizes[:, 0] < 1e-12
                if e == 1 and not self.family.allows_infinite_precision:
                    squares = (axes.mT @ columns) ** 2 * present[gappy, None]
                    leverage = (squares / sizes.clip(1e-12)[..., None]).sum(axis=1)
                    lone[gappy] = leverage.max(axis=1) > (1 - 1e-9) * n
        reasons = {
            "too few rows": nobs < self.system.size,
            **flaws,
            "collinear on its rows": collinear,
            "precision level with one row": lone,
        }
        return np.select(list(reasons.values()), list(map(STATUSES.index, reasons)), 0)

    def _fit(self, response: Array, present: Array, nobs: Array) -> tuple[Array, Array]:
        """The table and the statuses, for `response` as parts × responses × rows."""
        family, system, at, weights = self.family, self.system, self._tested, None
        if not present.all():
            weights = present.astype(float)
            response = np.where(present, response, len(response) / 2)
        likelihood = RowLikelihood(family, family.encode(response), system, weights)
        full = likelihood.maximize(maxiter=_MOST_STEPS, tolerance=1e-13)
        converged = full.status == CONVERGED
        eta = system.predictors(full.point, system.columns(ALL), ALL)
        exact = (fitted_exactly(family, eta, converged[:, None]) & present).any(axis=1)

        # The covariance of all of θ with what is tested, as responses × θ × tested.
        units = np.eye(system.size)[at, None] + np.zeros_like(full.point)
        cov = np.stack([solve_definite(full.information, v)[0] for v in units], axis=2)
        to_params = system.equations[0].basis[at, at]
        se = np.sqrt(np.einsum("ia,nab,ib->ni", to_params, cov[:, at], to_params))

        null = self._null_values(likelihood, full.point, cov, nobs, converged & ~exact)
        ratio, tests = 2 * (full.value - null), np.full((2, len(nobs)), np.nan)
        if (fitted := np.flatnonzero(np.isfinite(ratio))).size:
            law = self._law(likelihood, full, present, fitted)
            tests[:, fitted] = law.ratio(ratio[fitted])
        failed = np.where(ratio > -1e-6, 0, STATUSES.index("not converged"))
        status = np.where(exact, STATUSES.index("perfect fit"), failed)
        coefficients = full.point[:, at] @ to_params.T
        apart = se**2 > _UNBOUNDED * (to_params**2).sum(axis=1)
        # Where a level has no hits, the likelihood ratio is still a valid test.
        coefficients[apart], se[apart] = coefficients[apart] * np.inf, np.nan
        return np.column_stack([coefficients, se, *tests]), status

    def _null_values(
        self,
        likelihood: RowLikelihood,
        theta: Array,
        cov: Array,
        nobs: Array,
        wanted: Array,
    ) -> Array:
        """The restricted maxima of the responses that are `wanted`; else NaN."""
        at, values = self._tested, np.full(len(theta), np.nan)

        def search(chosen: Array, start: Array | None) -> None:
            if not chosen.any():
                return
            weights = None if likelihood.weights is None else likelihood.weights[chosen]
            data = likelihood.data[:, chosen]
            restricted = RowLikelihood(self.family, data, self._restricted, weights)
            found = restricted.maximize(start, _MOST_STEPS, 1e-7)
            values[chosen] = np.where(found.status == CONVERGED, found.value, np.nan)

        if self.family.takes_warm_starts:
            # Under a true null, the Wald step lands almost on the restricted maximum.
            multipliers = solve_definite(cov[:, at], theta[:, at])[0]
            step = (cov @ multipliers[:, :, None])[:, :, 0]
            start = np.delete(theta - step, at, axis=1)
            near = wanted & ~((multipliers * theta[:, at]).sum(axis=1) > nobs / 2)
            search(near, start[near])
        search(wanted & np.isnan(values), None)
        return values

    def _law(
        self, likelihood: RowLikelihood, full: Maximum, present: Array, members: Array
    ) -> JointLaw:
        """The law of some members' likelihood ratios, as each one's own fit has it."""
        at, q, counts = self._tested, self.n_tested, 1.0 * present[members]
        x, z = columns = self.system.columns(ALL)
        data = likelihood.data[:, members]
        eta = self.system.predictors(full.point[members], columns, ALL)
        values = self.family.free_values(data)
        if z.size == 1:
            df = np.maximum((total := (values * counts).sum(axis=1)) - at.stop, 1)
            scale = (df + at.stop) / df
            if (shortfall := self.family.underdispersion(data, eta)) is not None:
                scale = scale * (1 - (shortfall * counts).sum(axis=1) / total)
            return JointLaw(q, df, 1, scale)
        terms = self.family.terms(data, eta, Want.EXPECTED)
        design = np.sqrt(terms.matrix([0])[0, 0])[:, None, None] * x
        slopes = np.asarray(self.family.link_precision.slopes(eta[1][0, :, None])[0])
        found = Reweighted.solve(design, z * slopes, values, counts)
        _, changes, unbiased = found.kenward_roger()
        cov = np.linalg.inv(full.information[members])[:, : at.stop, : at.stop]
        grow = stretch(found.plain, unbiased)[:, at]
        ratios = np.linalg.solve(cov[:, at, at], grow @ cov @ grow.mT)
        scale = np.linalg.trace(ratios) / q
        unit = np.linalg.qr(found.root[:, at].mT)[0][:, None]
        each = unit.mT @ changes @ unit
        trace = (np.linalg.trace(each) ** 2).sum(axis=1)
        return JointLaw.from_moments(q, trace, (each**2).sum(axis=(1, 2, 3)), scale)


def _flaws(y: Array, shares: Array, totals: Array | None) -> dict[str, Array]:
    """By status, the responses whose own values allow no fit."""
    low, high = np.fmin.reduce(shares, axis=1), np.fmax.reduce(shares, axis=1)
    if totals is None:
        return {
            "outside [0, 1]": (low < 0) | (high > 1),
            "constant": low == high,
            "exact 0 or 1": (low == 0) | (high == 1),
        }
    is_invalid = (y % 1 > 0) | (totals % 1 > 0) | (y < 0) | (y > totals)
    return {
        "not counts": is_invalid.any(axis=1),
        "constant": (high == 0) | (low == 1),
        "exact 0 or 1": ~((shares > 0) & (shares < 1)).any(axis=1),
    }
