"""Work on cache-sized blocks of rows, on threads when there are many."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from compreg._numerics import Array

Item = TypeVar("Item")
Result = TypeVar("Result")

BLOCK_VALUES = 40_000
_FEWEST_FOR_THREADS = 3
_MOST_THREADS = 8

_threads_in_use = threading.Lock()


def row_blocks(n_rows: int, width: int = 1) -> list[slice]:
    """Cut rows of `width` values into even blocks of about `BLOCK_VALUES` values."""
    count = max(1, min(n_rows, -(-n_rows * width // BLOCK_VALUES)))
    edges = [n_rows * i // count for i in range(count + 1)]
    return [slice(edges[i], edges[i + 1]) for i in range(count)]


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """Yield `function(item)` in order, so that sums do not depend on the threads.

    It borrows BLAS's threads, and so obeys the limits that users and joblib set on
    them. A nested call runs in its caller's thread.
    """
    if len(items) < _FEWEST_FOR_THREADS or not _threads_in_use.acquire(blocking=False):
        yield from map(function, items)
        return
    try:
        allowed = [library.num_threads for library in _blas().lib_controllers]
        workers = min(_MOST_THREADS, *(allowed or [os.cpu_count() or 1]))
        if workers == 1:
            yield from map(function, items)
            return
        with _blas().limit(limits=1), ThreadPoolExecutor(workers) as pool:
            pending: deque[Future[Any]] = deque()
            for item in items:
                pending.append(pool.submit(copy_context().run, function, item))
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
    finally:
        _threads_in_use.release()


def thread_sum(
    function: Callable[[Item], tuple[Any, ...]], items: Sequence[Item]
) -> tuple[Any, ...]:
    """Add up, position by position, the tuples that `function` returns."""
    total: tuple[Any, ...] = ()
    for part in thread_map(function, items):
        total = (
            tuple(a + b for a, b in zip(total, part, strict=True)) if total else part
        )
    return total


def fill_rows(
    function: Callable[[slice], Array], n_rows: int, width: int = 1, axis: int = 0
) -> Array:
    """Join `function(block)` over row blocks, along the `axis` that holds the rows."""
    blocks = row_blocks(n_rows, width)
    if len(blocks) == 1:
        return function(blocks[0])
    probe = function(slice(0, 1))
    shape = list(probe.shape)
    shape[axis] = n_rows
    out = np.empty(shape, probe.dtype)

    def fill(rows: slice) -> None:
        out[(slice(None),) * (axis % out.ndim) + (rows,)] = function(rows)

    deque(thread_map(fill, blocks), maxlen=0)
    return out
