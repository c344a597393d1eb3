"""The two algorithms on the user's own objects: select, median_of_means and descend."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from robustlm.api.guard import public
from robustlm.data.frames import is_partitioned
from robustlm.data.queries import is_query
from robustlm.data.series import library
from robustlm.errors import ConvergenceWarning, DataError, OptionError, check_count, check_number, counted, warn
from robustlm.methods.blockwise.medians import generalized_median
from robustlm.methods.rgd import descent
from robustlm.methods.rgd.descent import Descent, DescentOptions, Objective
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Chunk
from robustlm.problems.blocks import Dealer, block_count


@public
def select[T](candidates: Iterable[T], distance: Callable[[T, T], float]) -> int:
    """The generalized median: the candidate whose median distance to the others is least.

    If more than half of the candidates are within ε of a target in some metric, the chosen one is within 5ε
    (3ε if their number is even, so that no median is an average of two).

    Parameters
    ----------
    candidates : sequence
        Any objects, such as estimates from independent samples.
    distance : callable
        ``distance(a, b)``, called for every ordered pair, so it may be noisy or asymmetric. NaN counts as
        infinitely far.

    Returns
    -------
    int
        The chosen candidate's position; the first, in a tie.

    Examples
    --------
    >>> robustlm.select([0.9, 1.0, 1.2, 0.95, 80.0], lambda a, b: abs(a - b))
    1
    """
    items = list(candidates)
    if not items or not callable(distance):
        raise OptionError("select() needs at least one candidate, and a function that gives the distance between two.")
    return _nearest(len(items), lambda i, j: distance(items[i], items[j]))


def _nearest(k: int, distance: Callable[[int, int], float]) -> int:
    distances = np.array([[0.0 if i == j else float(distance(i, j)) for j in range(k)] for i in range(k)])
    for i, j in np.argwhere(distances < 0):
        raise DataError(
            f"The distance between candidates {i} and {j} is {distances[i, j]}. A distance must be 0 or more."
        )
    if k > 1 and np.count_nonzero(np.isfinite(distances)) == k:
        raise DataError("No two candidates are a finite distance apart. Check the candidates and the distance.")
    return generalized_median(distances)


class Selected[T](NamedTuple):
    """The chosen block's fit, its position, and the fits of all blocks."""

    estimate: T
    block: int
    candidates: list[T]


@public
def median_of_means[Data, T](
    fit: Callable[[Data], T],
    data: Data,
    distance: Callable[..., float] | None = None,
    *,
    reference: object = None,
    blocks: int | None = None,
    delta: float = 0.05,
    seed: int = 0,
) -> Selected[T]:
    """Hsu and Sabato's median of means on your own estimator: fit random blocks of rows, and :func:`select` one fit.

    The fit to a block should be good more often than not. It is not, if it needs events that most blocks lack.

    Parameters
    ----------
    fit : callable
        From a block of `data`, in the same form, to an estimate of any type.
    data : table, array, or a tuple or dict of those
        Split by rows, such as a DataFrame or ``(X, y)``.
    distance : callable, optional
        ``distance(a, b)`` between two estimates. By default Euclidean.
    reference : table, array, or a tuple or dict of those, optional
        Other rows to measure distances on. They are split likewise, and the distance to block j's fit is
        ``distance(a, b, rows)`` with the jth part.
    blocks : int, optional
        By default the odd number at or above 2 ln(1/δ).
    delta : float
    seed : int

    Returns
    -------
    Selected
        With ``estimate``, its ``block``, and all ``candidates``.

    Examples
    --------
    >>> x = np.append(np.tile([1.0, 3.0], 350), 1e9)
    >>> round(robustlm.median_of_means(np.var, x).estimate)
    1
    """
    if not callable(fit) or not (callable(distance) or (distance is None and reference is None)):
        raise OptionError(
            "fit must be a function of a block of rows, and distance one of two fits (and of reference rows)."
        )
    asked = None if blocks is None else check_count("blocks", blocks, 2)
    k = block_count(asked, check_number("delta", delta, below=1), _length(data), 1, "Add rows, or use fewer blocks")
    dealer, measure = Dealer(k, check_count("seed", seed, 0)), distance or _euclidean
    if reference is not None and _length(reference) < k:
        raise DataError(f"reference= has {counted(_length(reference), 'row')} for {k} blocks. Add rows.")
    extras = [()] * k if reference is None else [(part,) for part in _blocks(reference, dealer)]
    fits = [fit(block) for block in _blocks(data, dealer)]
    chosen = _nearest(k, lambda i, j: measure(fits[i], fits[j], *extras[j]))
    return Selected(fits[chosen], chosen, fits)


def _euclidean(a: object, b: object) -> float:
    try:
        return math.dist(np.asarray(a).ravel(), np.asarray(b).ravel())
    except TypeError, ValueError:
        raise OptionError("The fits are not arrays of numbers of one size, so give distance=.") from None


def _length(data: object) -> int:
    if isinstance(data, tuple | Mapping):
        lengths = {_length(each) for each in (data.values() if isinstance(data, Mapping) else data)}
        if len(lengths) != 1:
            raise DataError(f"The parts of the data must have one length, but have {sorted(lengths)}.")
        return lengths.pop()
    if is_partitioned(data) or is_query(data) or isinstance(data, str) or not isinstance(data, Sized):
        raise DataError(f"The data must be a table or an array in memory, not {type(data).__name__}.")
    return data.shape[0] if hasattr(data, "shape") else len(data)


def _blocks[Data](data: Data, dealer: Dealer) -> list[Data]:
    n = _length(data)
    dealt = dealer.deal(Chunk(Matrix(np.empty((0, n))), np.empty(n)))
    return [_take(data, np.sort(rows)) for rows in np.split(dealt.positions, dealt.edges[1:-1])]


def _take(data: Any, rows: Array) -> Any:
    if isinstance(data, tuple):
        return tuple(_take(each, rows) for each in data)
    if isinstance(data, Mapping):
        return {name: _take(each, rows) for name, each in data.items()}
    if isinstance(data, Sequence):
        return [data[row] for row in rows]
    return data.take(rows) if library(data) in ("pandas", "pyarrow") else data[rows]


@public
def descend(
    row_gradients: Callable[..., ArrayLike],
    start: ArrayLike,
    *,
    delta: float = 0.05,
    step: float | None = None,
    gamma: float | None = None,
    variance: ArrayLike | None = None,
    variance_multiple: float | None = None,
    project: Callable[[Array], Array] | None = None,
    batch_size: int | None = None,
    rows: int | None = None,
    coordinates: int | None = None,
    budget: int | None = None,
    max_iter: int | None = None,
    keep_path: bool = False,
    seed: int = 0,
) -> Descent:
    """Holland's robust gradient descent on your own loss. Options not listed are those of :class:`RobustDescent`.

    Without `step` or `gamma`, steps are scaled by a Hessian from finite differences, which suits a smooth convex loss.
    For any other, give one of them.

    Parameters
    ----------
    row_gradients : callable
        From d coefficients to the n × d array of each row's loss gradient.
    start : array
    delta : float
        Smaller values truncate harder.
    rows : int, optional
        n. If it is given, the function is called as ``row_gradients(w, positions)`` and returns those rows alone,
        which makes mini-batches cheap.
    seed : int

    Returns
    -------
    Descent

    Examples
    --------
    >>> x = np.array([1.0, 2.0, 3.0, 4.0, 5.0])
    >>> robustlm.descend(lambda w: (w - x)[:, None], [0.0]).params.round(4)
    array([3.])
    """
    options = DescentOptions(
        step=step,
        gamma=gamma,
        variance=variance,
        variance_multiple=variance_multiple,
        project=project,
        batch_size=batch_size,
        coordinates=coordinates,
        budget=budget,
        max_iter=max_iter,
        keep_path=keep_path,
    )
    start = np.atleast_1d(np.array(start, float))
    if start.ndim != 1 or not np.isfinite(start).all():
        raise OptionError("start must be a flat array of finite numbers, one for each coefficient.")
    gradients = partial(_checked_gradients, row_gradients, None if rows is None else check_count("rows", rows))
    objective = Objective(
        gradients, partial(descent.numerical_hessian, gradients), rows or gradients(start, None).shape[1]
    )
    run = descent.descend(
        objective, start, options, check_number("delta", delta, below=1), check_count("seed", seed, 0)
    )
    if not run.converged:
        warn(
            f"The descent did not converge in {counted(run.n_iter, 'step')}. Raise max_iter=, or give step=.",
            ConvergenceWarning,
        )
    return run


def _checked_gradients(function: Callable[..., ArrayLike], rows: int | None, coef: Array, batch: Array | None) -> Array:
    values = np.asarray(
        function(coef.copy()) if rows is None else function(coef.copy(), np.arange(rows) if batch is None else batch),
        float,
    )
    if values.ndim != 2 or values.shape[1] != len(coef) or not len(values):
        raise DataError(
            f"row_gradients must return a row for each observation and {counted(len(coef), 'column')}, "
            f"not shape {values.shape}."
        )
    return (values if rows is not None or batch is None else values[batch]).T
