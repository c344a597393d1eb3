"""Run independent pieces of work on the cores that BLAS would otherwise use."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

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


def mapped[T, U](work: Callable[[T], U], items: Sequence[T], gather: Callable[[Iterable[U]], Any] = list) -> Any:
    """`gather(map(work, items))`, with the work on threads. The order is fixed, so sums do not depend on the cores."""
    if len(items) < 2:
        return gather(map(work, items))
    with borrow_cores() as cores:
        try:
            results = _pool(cores, os.getpid()).map(work, items) if cores > 1 else map(work, items)
        except RuntimeError:  # a pool takes no work once the main thread has ended, so the caller does it all
            results = map(work, items)
        return gather(results)
