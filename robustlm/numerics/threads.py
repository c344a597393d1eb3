"""Run independent pieces of work on the cores that BLAS would otherwise use."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
U = TypeVar("U")

BATCH = 4  # items for each core

# The BLAS thread count is global to the process, so only one caller at a time may borrow it.
_borrowed = threading.Lock()
_lent = threading.local()  # its `cores` are those that this thread has borrowed


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 - SciPy loads its own BLAS late, and only a loaded one is found

    return ThreadpoolController().select(user_api="blas")


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Starting threads for each pass would cost as much as a pass over 100,000 rows. A forked process has none."""
    return ThreadPoolExecutor(threads, "robustlm")


@contextmanager
def borrow_cores() -> Iterator[int]:
    """Hold BLAS to one thread, and yield the number that it had (1 if another thread has borrowed them)."""
    if not _borrowed.acquire(blocking=False):
        yield getattr(_lent, "cores", 1)
        return
    try:
        _lent.cores = max((library.num_threads for library in _blas().lib_controllers), default=1)
        # Only one thread at a time may set OpenBLAS's count, and leaving the block gives that right back too.
        with _blas().limit(limits=1):
            yield _lent.cores
    finally:
        _lent.cores = 1
        _borrowed.release()


def each(work: Callable[[T], U], items: Sequence[T], consume: Callable[[U], object], worthwhile: bool = True) -> None:
    """Call `consume(work(item))` for the items in order, with `work` on threads.

    The fixed order makes sums independent of the number of threads. Few results wait at a time.
    """
    if len(items) < 2 or not worthwhile:
        for item in items:
            consume(work(item))
        return
    with borrow_cores() as cores:
        batch = 1 if cores == 1 else BATCH * cores
        for start in range(0, len(items), batch):
            for result in _shared(work, items[start : start + batch], cores - 1):
                consume(result)


def mapped(work: Callable[[T], U], items: Sequence[T], worthwhile: bool = True) -> list[U]:
    """All the results of `each`."""
    results: list[U] = []
    each(work, items, results.append, worthwhile)
    return results


def _shared(work: Callable[[T], U], items: Sequence[T], helpers: int) -> list[U]:
    """The caller works too, and does not wait for a helper that has yet to wake."""
    waiting, results = iter(list(enumerate(items))), {}

    def drain() -> None:
        for position, item in waiting:
            results[position] = work(item)

    futures = []
    with suppress(RuntimeError):  # a pool takes no work once the main thread has ended, so the caller does it all
        for _ in range(min(helpers, len(items) - 1)):
            futures.append(_pool(helpers, os.getpid()).submit(drain))
    try:
        drain()
    finally:
        errors = [future.exception() for future in futures if not future.cancel()]
    for error in filter(None, errors):
        raise error
    return [results[position] for position in range(len(items))]
