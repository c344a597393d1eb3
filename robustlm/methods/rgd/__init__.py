"""Holland's robust gradient descent on a family's loss."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from robustlm.errors import OptionError, counted, listing
from robustlm.families.residuals import evaluate
from robustlm.methods.base import DefaultFit, Method
from robustlm.methods.blockwise.events import Events
from robustlm.methods.rgd.descent import DescentOptions, Objective, descend, row_shares
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Chunk, MemoryRows, collect, gather, times
from robustlm.problems.blocks import default_count
from robustlm.problems.plain import Problem
from robustlm.problems.solver import Estimate, plain_fit


@dataclass(frozen=True, kw_only=True)
class RobustDescent(DescentOptions, Method):
    """Options of ``"rgd"``, Holland's robust gradient descent.

    With no options the steps are preconditioned and run to convergence. The paper's regression
    settings are ``RobustDescent(step=0.01, max_iter=40)`` with ``delta=0.005``.

    Parameters
    ----------
    start : array or mapping, optional
        The first iterate, in the order of ``Results.params`` or by its names. By default the plain fit.
    step : float, optional
        A fixed step size, in the design's own coordinates.
    gamma : float, optional
        Use the step 1/((2 + t)·gamma) at iteration t instead.
    variance : float or array, optional
        A bound on the second moment of each gradient coordinate.
    variance_multiple : float, optional
        Without `variance`, the bound is this multiple (by default ½) of the sample's second moment.
    project : callable, optional
        The Euclidean projection of the coefficients on a convex set, applied to the start and after each step.
    batch_size : int, optional
        Use a random mini-batch of so many rows in each step.
    coordinates : int, optional
        Average only so many random coordinates robustly in each step, and the others plainly.
    budget : int, optional
        The most row gradients to evaluate.
    max_iter : int, optional
        The most steps; 500 if there is no budget.
    keep_path : bool
        Keep the iterates, as ``Results.path``.

    Examples
    --------
    >>> df = robustlm.datasets.load("randhie")
    >>> published = robustlm.RobustDescent(step=0.01, max_iter=40, keep_path=True)
    >>> robustlm.fit("meddol ~ scale(xage)", df, method=published, delta=0.005).path.shape
    (41, 2)
    """

    name = "rgd"
    title = "robust gradient descent"
    partitioned = False

    start: ArrayLike | Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.start is None:
            return
        # Options are compared and never change, so keep a plain copy.
        given = dict(self.start.items()) if hasattr(self.start, "items") and getattr(self.start, "ndim", 1) < 2 else {}
        start: tuple[float, ...] | dict[str, float]
        try:
            if given and all(isinstance(name, str) for name in given):
                start = {name: float(value) for name, value in given.items()}
            else:
                start = tuple(np.ravel(np.array(self.start, float), "F").tolist())  # a column for each class
        except TypeError, ValueError:
            raise OptionError(f"start must be numbers, one for each coefficient, not {self.start!r}.") from None
        object.__setattr__(self, "start", start)

    def fit(self, problem: Problem, default: DefaultFit) -> Estimate:
        rows = gather(problem.rows)
        start = plain_fit(problem).coef if self.start is None else _working_start(problem, self.start)
        objective, back = _objective(problem, rows), np.eye(len(start))
        if not self.scheduled and self.variance is None:  # given steps or bounds ask for the published algorithm
            objective = replace(objective, floor=_floor(problem, default))
        if not self.whitened and problem.basis.transform is not None:
            if self.project is not None and problem.width < problem.basis.width:
                raise OptionError("project= cannot be honoured while columns are aliased. Drop them from the formula.")
            if problem.width > len(problem.basis.kept):
                raise OptionError("step=, project= and variance= cannot be honoured with a penalty on a named factor.")
            forth = np.kron(np.eye(problem.family.outputs), problem.basis.transform[problem.basis.kept])
            back = np.linalg.inv(forth)
            objective, start = _in_design_coordinates(objective, back), forth @ start
        run = descend(objective, start, self, problem.delta, problem.seed)
        return Estimate(
            back @ run.params,
            run.converged,
            run.n_iter,
            share=lambda part: row_shares(objective, start, run.params, self, problem.delta),
            rows=MemoryRows([rows]),
            path=None if run.path is None else np.array([problem.to_design(back @ w) for w in run.path]),
        )


def _working_start(problem: Problem, start: ArrayLike | Mapping[str, float]) -> Array:
    """The user's coefficients as working ones. An aliased column's is folded into the others, and NaN there is 0."""
    basis, names, size = problem.basis, problem.sample.names, len(problem.to_design(problem.start))
    if isinstance(start, Mapping):
        if set(start) != set(names):
            raise OptionError(f"start must name each of {listing(names, 20)}, but names {listing(start, 20)}.")
        start = [start[name] for name in names]
    given = np.array(start)
    if given.size != size or not np.isfinite(given.reshape(-1, basis.width)[:, basis.kept]).all():
        raise OptionError(f"start must be {counted(size, 'finite number')}, one for each coefficient.")
    return problem.from_design(np.nan_to_num(given))


def _floor(problem: Problem, default: DefaultFit) -> Array | None:
    """A few events among equal responses make up the whole second moment, so truncation would cut every one."""
    if (events := Events.of(problem)) is None:
        return None
    fit = default()
    rare = events.rare_shares(default_count(problem.delta), problem.family, fit)

    def floor(chunk: Chunk) -> Array:
        at, kept = rare(chunk)
        return np.bincount(at, kept, len(chunk.y))

    return collect(fit.rows or problem.rows, floor)


def _objective(problem: Problem, rows: Chunk) -> Objective:
    family = problem.family

    def gradients(coef: Array, batch: Array | None) -> Array:
        part = evaluate(rows if batch is None else rows.take(batch), family, coef)
        return family.row_gradients(part.chunk.X, -times(part.score, part.chunk.weights))

    def hessian(coef: Array) -> Array:
        if family.linear and problem.has_gram:
            return problem.gram / problem.n
        return family.hessian(rows.X, rows.y, evaluate(rows, family, coef).mean, rows.case_weights) / problem.n

    return Objective(gradients, hessian, len(rows.y), rows.counts, problem.penalty)


def _in_design_coordinates(working: Objective, back: Array) -> Objective:
    """A given step, bound or projection refers to the user's coefficients, not to the working ones."""
    return replace(
        working,
        gradients=lambda coef, batch: back.T @ working.gradients(back @ coef, batch),
        hessian=lambda coef: back.T @ working.hessian(back @ coef) @ back,
    )
