"""Run independent jobs through joblib, behind a progress bar."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

from compreg._numerics import progress as bars

Result = TypeVar("Result")


def run_jobs(
    function: Callable[..., Result],
    arguments: Iterable[tuple[Any, ...]],
    sizes: Sequence[int],
    *,
    n_jobs: int,
    progress: bool,
    unit: str,
) -> list[Result]:
    """`function(*args)` for each tuple of `arguments`, in order.

    Job i advances the bar by `sizes[i]` units; the bar appears only on slow work.
    Arguments are drawn as they are needed, and jobs run on joblib's active backend.
    """
    results = _in_order(function, iter(arguments), n_jobs)
    done = []
    with bars.progress("", sum(sizes), unit, progress) as bar:
        for result, size in zip(results, sizes, strict=True):
            bar.advance(size)
            done.append(result)
    return done


def _in_order(
    function: Callable[..., Result], arguments: Iterator[tuple[Any, ...]], n_jobs: int
) -> Iterator[Result]:
    from joblib import Parallel, delayed, effective_n_jobs

    # Rounds of a few jobs a worker, since not every backend can return a generator.
    with Parallel(n_jobs=n_jobs, max_nbytes=None) as parallel:
        workers = effective_n_jobs(n_jobs)
        while jobs := list(islice(arguments, 1 if workers == 1 else 4 * workers)):
            yield from parallel(delayed(function)(*args) for args in jobs)
