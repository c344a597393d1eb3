"""Run independent pieces of work on the cores that BLAS would otherwise use."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
U = TypeVar("U")

# The BLAS thread count is global to the process, so only one caller at a time may borrow it.
_borrowed = threading.Lock()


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
    """Hold BLAS to one thread, and yield the number that it had (1 if they are already borrowed)."""
    if not _borrowed.acquire(blocking=False):
        yield 1
        return
    try:
        libraries = _blas().lib_controllers
        counts = [library.num_threads for library in libraries]
        try:
            for library in libraries:
                library.set_num_threads(1)
            yield max(counts, default=1)
        finally:
            for library, count in zip(libraries, counts, strict=True):
                library.set_num_threads(count)
    finally:
        _borrowed.release()


def each(work: Callable[[T], U], items: Sequence[T], consume: Callable[[U], object], worthwhile: bool = True) -> None:
    """Call `consume(work(item))` for the items in order, with `work` on threads.

    The fixed order makes sums independent of the number of threads. Few results wait at a time.
    """
    if len(items) < 2 or not worthwhile:
        return _in_turn(work, items, consume)
    with borrow_cores() as cores:
        if cores == 1:
            return _in_turn(work, items, consume)
        pool, waiting = _pool(cores, os.getpid()), deque[Future[U]]()
        try:
            for item in items:
                waiting.append(pool.submit(work, item))
                if len(waiting) > 4 * cores:
                    consume(waiting.popleft().result())
            while waiting:
                consume(waiting.popleft().result())
        finally:
            wait([future for future in waiting if not future.cancel()])


def _in_turn(work: Callable[[T], U], items: Sequence[T], consume: Callable[[U], object]) -> None:
    for item in items:
        consume(work(item))
