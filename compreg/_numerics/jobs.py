"""Run independent jobs through joblib, behind a progress bar."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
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
    from joblib import Parallel, delayed

    with warnings.catch_warnings():
        # In a notebook without ipywidgets, tqdm warns and then draws a text bar.
        warnings.simplefilter("ignore")
        from tqdm.auto import tqdm

    parallel = Parallel(n_jobs=n_jobs, return_as="generator", max_nbytes=None)
    results = parallel(delayed(function)(*args) for args in arguments)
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
