"""Holland's robust gradient descent, on any function that gives the rows' gradients."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from robustlm.errors import FitError, OptionError, check_count, check_number
from robustlm.numerics import linalg
from robustlm.numerics.iteration import Iteration
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import times, total
from robustlm.numerics.smoothing import holland_squares, kept_share, smoothed_mean
from robustlm.problems.penalty import FLAT, Penalty


@dataclass(frozen=True, kw_only=True)
class DescentOptions:
    """The options of the descent, which `robustlm.RobustDescent` documents."""

    step: float | None = None
    gamma: float | None = None
    variance: ArrayLike | None = None
    variance_multiple: float | None = None
    project: Callable[[Array], Array] | None = None
    batch_size: int | None = None
    coordinates: int | None = None
    budget: int | None = None
    max_iter: int | None = None
    keep_path: bool = False

    def __post_init__(self) -> None:
        for name in ("step", "gamma", "variance_multiple"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name))
        for name in ("batch_size", "coordinates", "budget", "max_iter"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        for bound in () if self.variance is None else np.ravel(self.variance):
            check_number("variance", bound)
        for one, other in (("step", "gamma"), ("variance", "variance_multiple")):
            if getattr(self, one) is not None and getattr(self, other) is not None:
                raise OptionError(f"Give {one}= or {other}=, not both.")
        if self.project is not None and not callable(self.project):
            raise OptionError(f"project must be a function from coefficients to coefficients, not {self.project!r}.")

    @property
    def scheduled(self) -> bool:
        """Whether the step sizes are given, as in the paper."""
        return self.step is not None or self.gamma is not None

    @property
    def length_is_set(self) -> bool:
        return self.budget is not None or self.max_iter is not None

    @property
    def whitened(self) -> bool:
        """Whether the descent may choose its own coordinates. These options refer to the given ones."""
        return not self.scheduled and self.project is None and self.variance is None


@dataclass(frozen=True)
class Objective:
    """What the descent asks of a loss."""

    gradients: Callable[[Array, Array | None], Array]  # (coefficients, row positions or None) -> (coefficients, rows)
    hessian: Callable[[Array], Array]  # of the mean loss
    rows: int
    counts: Array | None = None
    penalty: Penalty | None = None
    floor: Array | None = None  # the least share of each row's gradient that is kept


@dataclass(frozen=True)
class Descent:
    """The end of a descent.

    Attributes
    ----------
    params : ndarray
        The last iterate.
    converged : bool
        Whether the steps died out, or a run of set length was completed.
    n_iter : int
        The steps taken.
    evaluations : int
        The row gradients used.
    path : ndarray or None
        With ``keep_path=True``, the start and every iterate, one to a row.
    """

    params: Array
    converged: bool
    n_iter: int
    evaluations: int
    path: Array | None


def descend(objective: Objective, start: Array, options: DescentOptions, delta: float, seed: int) -> Descent:
    generator = np.random.default_rng(seed)
    per_step = min(options.batch_size or objective.rows, objective.rows)
    limit = _step_limit(options, per_step, len(start))
    random = per_step < objective.rows or (options.coordinates or len(start)) < len(start)
    start = projected(options, start)
    stepper = _RobustSteps(objective, options, start, random)
    iteration, path = Iteration(start, lambda step: stepper.root @ step), [start]
    done, count = False, 0
    lengths: list[float] = []  # of the first step and the last
    while not done and count < limit:
        batch = generator.choice(objective.rows, per_step, replace=False) if per_step < objective.rows else None
        coef = iteration.point
        gradient, spread = stepper.gradient(coef, batch, delta, generator)
        step = stepper.step(coef, gradient, count)
        count += 1
        if options.scheduled or random:
            iteration.point, lengths = coef + step, [*lengths[:1], float(np.linalg.norm(step))]
            done = not random and not options.length_is_set and lengths[-1] <= 1e-9 * lengths[0]
            if not random and lengths[-1] > 1e3 * lengths[0]:
                raise FitError("The descent diverges. Lower step=, raise gamma=, or leave both out.")
        else:
            floor = 8 * linalg.ROUNDING * np.linalg.norm(np.abs(stepper.root) @ np.abs(coef))
            done = iteration.advance(step, np.sum((stepper.root @ step) ** 2), spread, floor)
            if options.project is not None:
                iteration.point = projected(options, iteration.point)
        if options.keep_path:
            path.append(iteration.point)
    # Given or random steps have no end of their own: running the set number is all that was asked.
    finished = bool(done or random or (options.scheduled and options.length_is_set))
    return Descent(iteration.point, finished, count, count * per_step, np.array(path) if options.keep_path else None)


def numerical_hessian(gradients: Callable[[Array, Array | None], Array], coef: Array) -> Array:
    """Central differences of the mean gradient, made positive definite. A flat coordinate gets its gradient's scale."""
    shifts = np.diag(1e-5 * np.maximum(np.abs(coef), 1e-2))
    hessian = np.array(
        [(gradients(coef + shift, None) - gradients(coef - shift, None)).mean(axis=1) for shift in shifts]
    )
    hessian /= 2 * shifts.diagonal()[:, None]
    if not np.isfinite(hessian).all():
        raise FitError("The descent's gradients are not finite. Check the start and the loss.")
    if (flat := hessian.diagonal() == 0).any():
        hessian += np.diag(flat * (np.mean(gradients(coef, None) ** 2, axis=1) + 1e-100))
    units = np.sqrt(np.abs(np.outer(hessian.diagonal(), hessian.diagonal())))
    values, vectors = np.linalg.eigh((hessian + hessian.T) / 2 / units)
    return (vectors * np.maximum(np.abs(values), 1e-10)) @ vectors.T * units


def row_shares(objective: Objective, start: Array, coef: Array, options: DescentOptions, delta: float) -> Array:
    """The share of each row's gradient that survives truncation, averaged over its coordinates by size."""
    found = _RobustSteps(objective, options, start, False).rows(coef, None, objective.counts)
    squares = holland_squares(found.rows, found.bounds, found.n, delta)
    sizes = squares.sum(axis=0)
    kept = (squares * kept_share(squares, delta)).sum(axis=0)
    shares = np.divide(kept, sizes, out=np.ones(len(sizes)), where=sizes > 0)
    return shares if objective.floor is None else np.maximum(shares, objective.floor)


def _step_limit(options: DescentOptions, per_step: int, size: int) -> int:
    if options.variance is not None and np.size(options.variance) not in (1, size):
        raise OptionError(f"variance must be one bound, or one for each of the {size} coefficients.")
    if options.budget is None:
        return options.max_iter or 500
    if options.budget < per_step:
        raise OptionError(f"budget={options.budget} is less than the {per_step} row gradients of one step. Raise it.")
    return min(options.budget // per_step, options.max_iter or options.budget)


def _principal_axes(rows: Array, counts: Array | None) -> Array:
    """Axes that the whitened gradients choose, so that the coding and the order of the columns cannot matter."""
    lengths = np.sqrt(np.einsum("ji,ji->i", rows, rows))
    _check_finite(lengths)
    # Dividing by length keeps an extreme row from deciding the axes. Weights that rise slightly along the rows break
    # the tie between levels with identical data.
    weights = times(np.linspace(1, 1 + 1e-6, len(lengths)), counts) / np.where(lengths > 0, lengths, 1)
    return np.linalg.eigh((rows * weights) @ rows.T)[1]


def _without_flat_part(hessian: Array) -> Array:
    """The matrix that takes out a gradient's part along the directions in which the loss is flat.

    A penalty allows collinear columns, such as the intercept beside a column for every level of a factor. No row's
    gradient points along a direction that changes no fitted value, but their coordinatewise robust mean can. A lasso
    would follow it without end.
    """
    units = np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1))[:, None]
    values, vectors = np.linalg.eigh(hessian / units / units.T)
    flat = vectors[:, values < FLAT * values[-1]]
    return np.eye(len(hessian)) - (flat * units) @ (flat / units).T


def _check_finite(sizes: Array) -> None:
    if not np.isfinite(sizes).all():
        raise FitError("The descent's gradients are not finite. Lower step=, or check the start and the loss.")


class _Gradients(NamedTuple):
    """The rows' gradients, in the coordinates in which they are truncated."""

    rows: Array
    n: float
    second_moments: Array
    bounds: Array  # the bounds on the second moments that set the truncation


class _RobustSteps:
    """Robust gradients, and the steps that follow from them."""

    def __init__(self, objective: Objective, options: DescentOptions, start: Array, random: bool) -> None:
        self.objective, self.options, self.random = objective, options, random
        self.whitener = None
        if options.scheduled:
            return
        self._measure(start)
        self.back = np.eye(len(start))  # from the truncated mean to the gradient that is followed
        if options.whitened and objective.penalty is None:
            # Truncation is by coordinate, so the coordinates are chosen once; steps follow the curvature.
            whitener = linalg.invert_root(self.root).T
            axes = _principal_axes(whitener @ objective.gradients(start, None), objective.counts)
            self.whitener, self.back = axes.T @ whitener, self.root.T @ axes
        elif options.whitened:
            self.back = _without_flat_part(self.hessian)

    def _measure(self, coef: Array) -> None:
        self.hessian, penalty = self.objective.hessian(coef), self.objective.penalty
        self.root = linalg.cholesky(self.hessian if penalty is None else penalty.curvature(self.hessian, 1))

    def rows(self, coef: Array, batch: Array | None, counts: Array | None) -> _Gradients:
        options, rows = self.options, self.objective.gradients(coef, batch)
        rows = rows if self.whitener is None else self.whitener @ rows
        n = rows.shape[1] if counts is None else counts.sum()
        second = np.einsum("ji,ji->j", times(rows, counts), rows) / n
        _check_finite(second)
        bounds = second * (options.variance_multiple or 0.5) if options.variance is None else options.variance
        return _Gradients(rows, n, second, np.broadcast_to(np.asarray(bounds, float), second.shape))

    def gradient(
        self, coef: Array, batch: Array | None, delta: float, generator: np.random.Generator
    ) -> tuple[Array, float]:
        """The robust mean of the rows' gradients, and their typical length in the Hessian's metric."""
        options, objective = self.options, self.objective
        counts, floor = (
            each if each is None or batch is None else each[batch] for each in (objective.counts, objective.floor)
        )
        rows, n, second, bounds = self.rows(coef, batch, counts)
        chosen = generator.permutation(len(coef))[: options.coordinates] if options.coordinates else range(len(coef))
        mean = total(rows, counts) / n
        # A few coordinates at a time keep the temporaries small.
        for some in np.array_split(np.asarray(chosen), min(len(chosen), 1 + rows.size // 2**16)):
            mean[some] = smoothed_mean(rows[some], bounds[some], delta, counts, floor)
        if options.scheduled:
            return mean, 0.0
        if self.whitener is None:
            second = second / (self.root**2).sum(axis=0)
        return self.back @ mean, math.sqrt(second.mean())

    def step(self, coef: Array, gradient: Array, count: int) -> Array:
        options, penalty = self.options, self.objective.penalty
        if options.scheduled:
            return self._proximal(coef, gradient, options.step or 1 / ((2 + count) * (options.gamma or 1))) - coef
        decay = 1 / (2 + count) if self.random else 1.0  # noisy gradients are averaged out
        if count and not self.random:
            self._measure(coef)
        if options.project is not None:  # a Euclidean projection is only right after a Euclidean step
            return self._proximal(coef, gradient, decay / np.linalg.norm(self.root, 2) ** 2) - coef
        if penalty is None:
            return -decay * linalg.solve(self.root, gradient)
        return penalty.step(self.hessian / decay, -gradient, coef, 1)

    def _proximal(self, coef: Array, gradient: Array, size: float) -> Array:
        moved, penalty = coef - size * gradient, self.objective.penalty
        if penalty is not None:
            moved = moved - size * penalty.ridge * coef
            moved = np.sign(moved) * np.maximum(np.abs(moved) - size * penalty.lasso, 0)
        return projected(self.options, moved)


def projected(options: DescentOptions, coef: Array) -> Array:
    if options.project is None:
        return coef
    inside = np.asarray(options.project(coef.copy()), float)
    if inside.shape != coef.shape:
        raise OptionError(f"project must return {len(coef)} coefficients, not shape {inside.shape}.")
    return inside
