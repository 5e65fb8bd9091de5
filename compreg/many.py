"""Beta or beta-binomial regressions of many responses on one design."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from compreg._checks.messages import (
    check_count,
    check_probability,
    check_type,
    suggestion,
)
from compreg._checks.numbers import as_pandas, holds_numbers, in_order, to_floats
from compreg._data.design import Design
from compreg._data.inputs import FormulaInput, caller_scope
from compreg._data.reading import read_covariates
from compreg._data.source import Source
from compreg._families.base import Family
from compreg._families.counts import DirichletMultinomial
from compreg._families.dirichlet import Dirichlet
from compreg._families.links import SHARE_LINKS
from compreg._fit.bases import design_basis
from compreg._fit.identification import lone_rows
from compreg._fit.system import System
from compreg._inference.batch import STATUSES, BatchTest
from compreg._numerics import Array
from compreg._numerics.basis import orthonormalizer
from compreg._numerics.jobs import run_jobs
from compreg._terms.dense import DenseBlock
from compreg.models.options import link_options

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_VALUES_A_BATCH = 1_000_000


def fit_many(
    responses: Any,
    formula: str,
    data: Any,
    *,
    test: str,
    totals: Any = None,
    n_jobs: int = 1,
    link: Any = "logit",
    batch_size: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Fit a Beta regression to each of many shares, and test one term in each.

    Parameters
    ----------
    responses : DataFrame or array_like
        A row for each row of `data`, and a column for each share. Each may have its
        own missing values. A memory-mapped array is read batch by batch.
    formula : str
        A right-hand side, such as ``"group + age"`` or ``"group + age | group"``.
    data : DataFrame
        The covariates. A frame of responses is matched to it by index.
    test : str
        The term of the mean to test; it may be a factor with several levels.
    totals : str, int or array_like, optional
        With these, the responses are counts of hits, and each fit is beta-binomial.
        There is a total for each row, as a sequencing depth; or one for each cell.
    n_jobs : int
        Workers on joblib's active backend.
    link : str
        The mean's link, as for `BetaModel`.
    batch_size : int, optional
        Responses sent to a worker at a time; by default, about a million values.
    progress : bool
        Whether to show a progress bar on slow work.

    Returns
    -------
    DataFrame
        A row for each response: ``coef`` and ``se``; the small-sample likelihood-ratio
        ``statistic``, an F, and its ``pvalue``; the Benjamini–Hochberg ``qvalue``;
        ``nobs``; and ``status``, which is "ok" or else why there is no fit. A term with
        several columns leaves ``coef`` and ``se`` blank, and adds a pair for each.

    Examples
    --------
    >>> from compreg import datasets
    >>> lake = datasets.arctic_lake()
    >>> shares = pd.DataFrame({"sand": lake["sand"], "flat": 0.5})
    >>> fit_many(shares, "depth", lake, test="depth")["status"].to_dict()
    {'sand': 'ok', 'flat': 'constant'}
    """
    given = FormulaInput(formula, data, None, caller_scope(0), has_response=False)
    source, designs, matrices = read_covariates(
        given, ["mean", "precision"], drop_missing=True
    )
    tested = _tested_columns(designs["mean"], test)
    beta = Dirichlet(["y"], SHARE_LINKS[link_options(link)["link"]])
    family = beta if totals is None else DirichletMultinomial(beta)
    system = _system(family, designs, matrices, tested)

    responses = as_pandas(responses)
    responses = responses.to_frame() if isinstance(responses, pd.Series) else responses
    responses = responses if hasattr(responses, "shape") else np.asarray(responses)
    rows, n_responses = _matched_rows(responses, source), responses.shape[1]
    size = max(1, _VALUES_A_BATCH // len(rows)) if batch_size is None else batch_size
    check_count("batch_size", size)
    unreadable = np.zeros(n_responses, dtype=bool)
    inputs = [(responses, rows)]
    if totals is not None:
        inputs.append(_totals_like(totals, responses, source))
    jobs = run_jobs(
        BatchTest(family, system, len(tested)).run,
        zip(*(_batches(*table, size, unreadable) for table in inputs), strict=True),
        [min(size, n_responses - start) for start in range(0, n_responses, size)],
        n_jobs=n_jobs,
        progress=progress,
        unit="fit",
    )
    out = np.concatenate([np.empty((0, 2 * len(tested) + 4)), *jobs])
    out[unreadable, -1] = STATUSES.index("not numeric")
    names = [designs["mean"].columns[j] for j in tested]
    return _table(out, names, getattr(responses, "columns", None))


def _tested_columns(design: Design, test: str) -> list[int]:
    """A term's columns, by its name, its variable's, or that of one column."""
    check_type("test", test, str, "one term; call fit_many for each")
    named = {name: [j] for j, name in enumerate(design.columns)} | design.terms
    unspaced = {name.replace(" ", ""): at for name, at in named.items()}
    at = unspaced.get(test.replace(" ", "").replace("`", ""))
    if at is None and design.variables.get(test) in design.terms.values():
        at = design.variables[test]
    if at is None:
        raise ValueError(
            f"test={test!r} is not a term of the mean. {suggestion(test, design.terms)}"
        )
    if len(at) == len(design.columns):
        raise ValueError(
            f"Without {test} the mean would have no terms; add an intercept."
        )
    return at


def _system(
    family: Family,
    designs: dict[str, Design],
    matrices: dict[str, Array],
    tested: list[int],
) -> System:
    """The two equations, with the tested columns last in the mean's."""
    bases = {s: design_basis(design, matrices[s], s) for s, design in designs.items()}
    mean, precision = matrices["mean"], matrices["precision"]
    mean = np.hstack([np.delete(mean, tested, axis=1), mean[:, tested]])
    blocks = [
        DenseBlock(mean, orthonormalizer(mean), 1, family.slots[0].max_step),
        DenseBlock(precision, bases["precision"], 1, family.slots[1].max_step),
    ]
    system = System(blocks, len(mean))
    if system.size > len(mean):
        raise ValueError(
            f"The model has {system.size} parameters for {len(mean)} rows; use fewer "
            "terms."
        )
    has_lone_row = lone_rows(precision, bases["precision"]).any()
    if has_lone_row and not family.allows_infinite_precision:
        raise ValueError(
            "A level of the precision has a single row, so no fit has a maximum. "
            "Merge it with another."
        )
    return system


def _matched_rows(responses: Any, source: Source) -> Array:
    """The position in `responses` of each complete row of the data."""
    shape, n = responses.shape, len(source.index)
    is_frame = isinstance(responses, pd.DataFrame)
    if len(shape) != 2 or (shape[0] != n and (not is_frame or shape[1] == n)):
        advice = "Transpose it." if shape[-1:] == (n,) else "Give it one row for each."
        raise ValueError(
            f"responses has shape {shape}, and data has {n:,} rows. {advice}"
        )
    positions = np.arange(shape[0])
    labelled = pd.Series(positions, responses.index) if is_frame else positions
    return np.asarray(source.align(labelled, "responses"))


def _totals_like(totals: Any, responses: Any, source: Source) -> tuple[Any, Array]:
    """A total for each cell of the responses, and the positions of the rows in use."""
    totals, is_frame = as_pandas(totals), isinstance(responses, pd.DataFrame)
    if np.ndim(totals) < 2:
        is_bare = np.ndim(totals) == 1 and not isinstance(totals, pd.Series)
        if is_bare and is_frame and len(totals) == len(responses):
            totals = pd.Series(totals, responses.index)
        elif np.ndim(totals) == 0 and not isinstance(totals, str):
            totals = np.full(len(source.index), totals)
        by_row = to_floats(source.series(totals, "totals"), "totals")
        shape = len(by_row), responses.shape[1]
        return np.broadcast_to(by_row[:, None], shape), np.arange(len(by_row))
    if is_frame and isinstance(totals, pd.DataFrame):
        totals = in_order(totals, responses.columns, "totals", "the responses")
        return totals, _matched_rows(totals, source)
    if np.shape(totals) != responses.shape:
        raise ValueError(
            f"totals has shape {np.shape(totals)}, and responses {responses.shape}. "
            "Give one for each row, or each cell."
        )
    return np.asarray(totals), _matched_rows(responses, source)


def _batches(table: Any, rows: Array, size: int, unreadable: Array) -> Iterator[Array]:
    """Yield `size` columns at a time as floats, in the shape responses × rows.

    A column of text is left missing, and is flagged in `unreadable`.
    """
    by_position = table.iloc if isinstance(table, pd.DataFrame) else table
    for start in range(0, table.shape[1], size):
        at = slice(start, start + size)
        block = by_position[:, at]
        values = np.asarray(block)
        if values.dtype.kind not in "fiub":
            columns = [column for _, column in pd.DataFrame(block).items()]
            bad = [not holds_numbers(c) and c.notna().any() for c in columns]
            unreadable[at] |= bad
            blank = np.full(len(values), np.nan)
            each = zip(columns, bad, strict=True)
            values = np.array([blank if b else to_floats(c, c.name) for c, b in each]).T
        yield values[rows].astype(float, copy=False).T


def _table(out: Array, names: list[str], index: pd.Index | None) -> pd.DataFrame:
    """Label the rows that `BatchTest.run` gives, and add their q-values."""
    coef, se = np.split(out[:, :-4].T, 2)
    statistic, pvalue, nobs, status = out[:, -4:].T
    qvalue = np.full(len(out), np.nan)
    if (ok := status == STATUSES.index("ok")).any():
        qvalue[ok] = false_discovery_control(pvalue[ok])
    columns = {
        "coef": coef[0],
        "se": se[0],
        "statistic": statistic,
        "pvalue": pvalue,
        "qvalue": qvalue,
        "nobs": nobs.astype(int),
        "status": pd.Index(STATUSES).take(status.astype(int)).array,
    }
    if len(names) > 1:
        columns |= {"coef": np.nan, "se": np.nan}
        for j, name in enumerate(names):
            columns |= {f"coef:{name}": coef[j], f"se:{name}": se[j]}
    return pd.DataFrame(columns, index)


def _with_pvalues(table: pd.DataFrame) -> pd.DataFrame:
    tested = table[table["pvalue"].notna()]
    if tested.empty:
        raise ValueError("No response has a p-value; see the table's status column.")
    return tested


def plot_volcano(
    table: pd.DataFrame, fdr: float = 0.05, n_labels: int = 5, ax: Any = None
) -> "Figure":
    """Plot each response's p-value against its coefficient.

    Parameters
    ----------
    table : DataFrame
        From `fit_many`. For a term with several columns, the largest coefficient is
        shown.
    fdr : float
        Responses with a q-value below this are coloured.
    n_labels : int
        How many of them to name.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from compreg import datasets
    >>> lake = datasets.arctic_lake()
    >>> table = fit_many(lake[["sand", "silt", "clay"]], "depth", lake, test="depth")
    >>> plot_volcano(table).axes[0].get_xlabel()
    'Coefficient'
    """
    from compreg.plots.many import volcano_plot

    check_probability("fdr", fdr)
    table = _with_pvalues(table)
    several = table.filter(regex="^coef:").to_numpy()
    effects, label = table["coef"].to_numpy(), "Coefficient"
    if several.size:
        effects = several[np.arange(len(table)), abs(several).argmax(axis=1)]
        label = "Largest coefficient"
    pvalues, found = table["pvalue"].to_numpy(), table["qvalue"].to_numpy() < fdr
    return volcano_plot(effects, pvalues, found, table.index, label, fdr, n_labels, ax)


def plot_pvalue_qq(table: pd.DataFrame, ax: Any = None) -> "Figure":
    """Plot the p-values against those expected if no response had an effect.

    Parameters
    ----------
    table : DataFrame
        From `fit_many`.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from compreg import datasets
    >>> lake = datasets.arctic_lake()
    >>> table = fit_many(lake[["sand", "silt", "clay"]], "depth", lake, test="depth")
    >>> len(plot_pvalue_qq(table).axes)
    1
    """
    from compreg.plots.many import pvalue_qq_plot

    return pvalue_qq_plot(_with_pvalues(table)["pvalue"].to_numpy(), ax)
