"""Work on cache-sized blocks of rows, on threads when there are many."""

import math
import operator
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from compreg._numerics import Array
from compreg._numerics.progress import progress, pulse

Item = TypeVar("Item")
Result = TypeVar("Result")

BLOCK_VALUES = 40_000
_FEWEST_FOR_THREADS = 3
_MOST_THREADS = 8
_WIDE = 50

_threads_in_use = threading.Lock()
_pool: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar(
    "pool", default=None
)


def row_blocks(n_rows: int, width: float = 1) -> list[slice]:
    """Cut rows of `width` values into even blocks of about `BLOCK_VALUES` values."""
    if n_rows * width <= BLOCK_VALUES:
        return [slice(0, n_rows)]
    count = min(n_rows, 2 * math.ceil(n_rows * width / (2 * BLOCK_VALUES)))
    return [slice(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def own_threads() -> Iterator[None]:
    """Take over BLAS's threads, which would otherwise spin beside ours after each call.

    That obeys the limits that users and joblib set on BLAS. Only one caller at a time
    gets threads; a nested or concurrent one works alone.
    """
    if not _threads_in_use.acquire(blocking=False):
        yield
        return
    try:
        allowed = [library.num_threads for library in _blas().lib_controllers]
        workers = min(_MOST_THREADS, *(allowed or [os.cpu_count() or 1]))
        with _blas().limit(limits=1), ThreadPoolExecutor(workers) as pool:
            _pool.set((pool, workers) if workers > 1 else None)
            yield
    finally:
        _pool.set(None)
        _threads_in_use.release()


def threads_for(n_values: int, n_columns: int) -> AbstractContextManager[None]:
    """`own_threads`, unless the work is too small to wake BLAS's.

    NumPy and SciPy each have a pool of those, which spin against each other.
    """
    is_small = n_values <= BLOCK_VALUES // 2 and n_columns < _WIDE
    return nullcontext() if is_small else own_threads()


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """Yield `function(item)` in order, so that sums do not depend on the threads."""
    pulse()
    if len(items) < (2 if _pool.get() else _FEWEST_FOR_THREADS):
        return map(function, items)
    return _on_threads(function, items)


def _on_threads(
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    def alone(item: Item) -> Result:
        _pool.set(None)
        return function(item)

    with own_threads():
        if (held := _pool.get()) is None:
            yield from map(function, items)
            return
        pool, workers = held
        pending: deque[Future[Any]] = deque()
        for item in items:
            pending.append(pool.submit(copy_context().run, alone, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def thread_sum(
    function: Callable[[Item], tuple[Any, ...]], items: Sequence[Item]
) -> tuple[Any, ...]:
    """Add up, position by position, the tuples that `function` returns."""
    if len(items) == 1:
        pulse()
        return function(items[0])
    total: tuple[Any, ...] = ()
    for part in thread_map(function, items):
        total = tuple(map(operator.add, total, part)) if total else part
    return total


def fill_rows(
    function: Callable[[slice], Array], n_rows: int, width: float = 1, axis: int = 0
) -> Array:
    """Join `function(block)` over row blocks, along the `axis` that holds the rows."""
    if n_rows * width <= BLOCK_VALUES:
        return function(slice(0, n_rows))
    blocks = row_blocks(n_rows, width)
    probe = function(slice(0, 1))
    shape = list(probe.shape)
    shape[axis] = n_rows
    out = np.empty(shape, probe.dtype)

    def fill(rows: slice) -> None:
        out[(slice(None),) * (axis % out.ndim) + (rows,)] = function(rows)

    with progress("", n_rows, "row") as bar:
        for rows, _ in zip(blocks, thread_map(fill, blocks), strict=True):
            bar.advance(rows.stop - rows.start)
    return out


def copied(matrix: Array) -> Array:
    """A copy in the same memory order, made on threads if it is large."""
    if matrix.size <= 25 * BLOCK_VALUES:
        return matrix.copy(order="K")
    out = np.empty_like(matrix)
    blocks = row_blocks(len(matrix), matrix.shape[1] / 10)
    deque(thread_map(lambda rows: np.copyto(out[rows], matrix[rows]), blocks), maxlen=0)
    return out


Rows = slice | Array


ALL = slice(None)


def pick(values: Array, rows: Rows) -> Array:
    """Select along the last axis, unless it has one entry that serves every row."""
    return values if values.shape[-1] == 1 else values[..., rows]


def consecutive(sizes: Iterable[int], start: int = 0) -> list[slice]:
    """Slices of these sizes, laid end to end from `start`."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=start))]
