"""Run independent jobs through joblib, behind a progress bar."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.util import find_spec
from itertools import islice
from typing import Any, TypeVar

Result = TypeVar("Result")

_QUIET_SECONDS = 2


def run_jobs(
    function: Callable[..., Result],
    arguments: Iterable[tuple[Any, ...]],
    sizes: Sequence[int],
    *,
    n_jobs: int,
    progress: bool,
    unit: str,
) -> Iterator[Result]:
    """Yield `function(*args)` for each tuple of `arguments`, in order.

    Job i advances the bar by `sizes[i]` units; the bar appears only on slow work.
    Arguments are drawn as they are needed, and jobs run on joblib's active backend.
    """
    # Without ipywidgets, tqdm.auto warns in a notebook before it draws a text bar.
    if find_spec("ipywidgets"):
        from tqdm.auto import tqdm
    else:
        from tqdm import tqdm

    results = _in_order(function, iter(arguments), n_jobs)
    with tqdm(
        total=sum(sizes),
        unit=unit,
        disable=not progress,
        delay=_QUIET_SECONDS,
        leave=False,
    ) as bar:
        for result, size in zip(results, sizes, strict=True):
            bar.update(size)
            yield result


def _in_order(
    function: Callable[..., Result], arguments: Iterator[tuple[Any, ...]], n_jobs: int
) -> Iterator[Result]:
    from joblib import Parallel, delayed, effective_n_jobs

    # Rounds of a few jobs a worker, since not every backend can return a generator.
    with Parallel(n_jobs=n_jobs, max_nbytes=None) as parallel:
        workers = effective_n_jobs(n_jobs)
        while jobs := list(islice(arguments, 1 if workers == 1 else 4 * workers)):
            yield from parallel(delayed(function)(*args) for args in jobs)
