"""The two algorithms on the user's own objects: select and descend."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from robustlm.api.guard import public
from robustlm.core import descent
from robustlm.core.descent import Descent, DescentOptions, Objective
from robustlm.core.matrix import Array
from robustlm.core.medians import generalized_median
from robustlm.errors import ConvergenceWarning, DataError, OptionError, check_count, check_number, counted, warn


@public
def select(candidates: Sequence[Any], distance: Callable[[Any, Any], float]) -> int:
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
    distances = np.array(
        [[0.0 if i == j else float(distance(a, b)) for j, b in enumerate(items)] for i, a in enumerate(items)]
    )
    for i, j in np.argwhere(distances < 0):
        raise DataError(
            f"The distance between candidates {i} and {j} is {distances[i, j]}. A distance must be 0 or more."
        )
    if len(items) > 1 and np.count_nonzero(np.isfinite(distances)) == len(items):
        raise DataError("No two candidates are a finite distance apart. Check the candidates and the distance.")
    return generalized_median(distances)


@public
def descend(
    row_gradients: Callable[..., Any],
    start: Any,
    *,
    delta: float = 0.05,
    step: float | None = None,
    gamma: float | None = None,
    variance: Any = None,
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


def _checked_gradients(function: Callable[..., Any], rows: int | None, coef: Array, batch: Any) -> Array:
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
