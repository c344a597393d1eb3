"""Work on threads gives what it would in turn, and BLAS gets its threads back."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import robustlm
from robustlm.numerics import rows, threads
from robustlm.numerics.rows import MemoryRows
from tests.data import mixed


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def three_cores():
    threads.mapped(abs, [1, 2])  # loads SciPy's BLAS
    with threadpool_limits(3, "blas"):
        before = blas_threads()
        yield
        assert blas_threads() == before


def test_results_come_in_order_also_from_nested_work():
    def table(i):
        return threads.mapped(lambda j: (i, j), range(5))

    assert threads.mapped(table, range(40)) == [[(i, j) for j in range(5)] for i in range(40)]


@pytest.mark.parametrize("failing", range(4))
def test_an_error_in_any_item_reaches_the_caller(failing):
    with pytest.raises(ZeroDivisionError):
        threads.mapped(lambda i: sum(range(200_000)) / (i - failing), range(4))


def test_a_change_is_made_once_for_each_chunk():
    seen = []
    doubled = MemoryRows(range(20)).map(lambda i: seen.append(i) or 2 * i)
    assert doubled.map(lambda i: i + 1).reduce(lambda i: i) == 400
    assert doubled.chunks == list(range(0, 40, 2))
    assert sorted(seen) == list(range(20))


@pytest.mark.parametrize("options", [{}, {"family": "tweedie", "weights": "w"}, {"cluster": "id"}])
def test_the_answer_does_not_depend_on_the_threads(options, monkeypatch):
    monkeypatch.setattr(rows, "CHUNK_ROWS", 70)
    df = mixed(900)

    def bounds(_=None):
        return robustlm.fit("cost ~ x + z + g", df, **options).conf_int()

    with ThreadPoolExecutor(3) as callers:
        found = [bounds(), *callers.map(bounds, range(6))]
    with threadpool_limits(1, "blas"):
        alone = bounds()
    for each in found:
        assert_array_equal(each, alone)


def output_of(program):
    """A process of its own, since which thread may limit BLAS is state of the whole process."""
    opening = """
import threading, numpy as np, robustlm, scipy.linalg
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info, threadpool_limits
x = np.linspace(0, 1, 200_000)
def slope():
    return round(robustlm.fit("y ~ x", {"x": x, "y": 3 * x}, method="ols").params["x"])
"""
    done = subprocess.run([sys.executable, "-c", opening + program], capture_output=True, text=True, timeout=100)
    return done.stdout.strip() or done.stderr


def test_the_main_thread_can_limit_blas_after_a_fit_in_another():
    program = """
with ThreadPoolExecutor(1) as pool:
    pool.submit(slope).result()
    with threadpool_limits(5, "blas"):
        print({each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"})
"""
    assert output_of(program) == "{5}"


def test_a_fit_works_in_a_thread_that_outlives_the_main_one():
    program = """
threadpool_limits(2, "blas")
threading.Thread(target=lambda: (threading.main_thread().join(), print(slope()))).start()
"""
    assert output_of(program) == "3"
