"""Run independent pieces of work on the cores that BLAS would otherwise use."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
U = TypeVar("U")

# The BLAS thread count is global to the process, so only one caller at a time may borrow it.
_borrowed = threading.Lock()


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401 - SciPy loads its own BLAS late, and only a loaded one is found

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def borrow_cores() -> Iterator[int]:
    """Hold BLAS to one thread, and yield the number that it had (1 if they are already borrowed)."""
    if not _borrowed.acquire(blocking=False):
        yield 1
        return
    try:
        cores = max((library.num_threads for library in _blas().lib_controllers), default=1)
        with _blas().limit(limits=1):
            yield cores
    finally:
        _borrowed.release()


def each(work: Callable[[T], U], items: Sequence[T], consume: Callable[[U], object], worthwhile: bool = True) -> None:
    """Call `consume(work(item))` for the items in order, with `work` on threads.

    The fixed order makes sums independent of the number of threads. Few results wait at a time.
    """
    if len(items) < 2 or not worthwhile:
        for item in items:
            consume(work(item))
        return
    with borrow_cores() as cores, ThreadPoolExecutor(cores) as pool:
        waiting: deque[Future[U]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > 4 * cores:
                consume(waiting.popleft().result())
        for future in waiting:
            consume(future.result())
