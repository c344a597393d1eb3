"""The default: smoothly truncate the length of each row's whitened gradient, at a self-tuned level."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache, partial

from robustlm.core.floors import with_floors
from robustlm.core.level import restoration
from robustlm.core.penalised import WideProblem
from robustlm.core.problem import Problem
from robustlm.core.solver import MAX_ITER, Estimate, plain_fit, plain_start, solve
from robustlm.core.truncation import ByDesign, SelfTuned, rows_to_cut
from robustlm.errors import check_number
from robustlm.methods.base import DefaultFit, Method


@dataclass(frozen=True)
class Catoni(Method):
    """Options of the default method, ``"catoni"``.

    Parameters
    ----------
    threshold : float
        The truncation scale, as a multiple of the self-tuned level. Larger is nearer least squares.
    max_iter : int
        The most reweighting steps.

    Examples
    --------
    >>> data = {"y": [1, 2, 3, 2, 1, 2, 3, 2, 500]}
    >>> gentle = robustlm.fit("y ~ 1", data, method=robustlm.Catoni(threshold=4))
    >>> bool(gentle.params["Intercept"] > robustlm.fit("y ~ 1", data).params["Intercept"])
    True
    """

    name = "catoni"
    title = "smoothed truncation"
    absorbs = True

    threshold: float = 1.5
    max_iter: int = MAX_ITER

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("threshold", self.threshold)

    def fit(self, problem: Problem, default: DefaultFit | None = None) -> Estimate:
        if not (cut := rows_to_cut(problem, problem.width)):
            return plain_fit(problem)
        start, family = plain_start(problem), problem.family
        rows, usual = problem.leveraged, problem.usual
        if family.bounded:
            return solve(problem, rows, start, ByDesign(problem, cut, self.threshold), self.max_iter)
        if usual.repeats > 1 and not isinstance(problem, WideProblem):
            rows = with_floors(problem, usual.value, rows_to_cut(problem, 1), self.threshold)
        trimmed = solve(problem, rows, start, SelfTuned(problem, cut, self.threshold), self.max_iter)
        if problem.constant is None or problem.width == 1:
            return trimmed
        return replace(trimmed, coef=trimmed.coef + restoration(problem, trimmed, self.threshold))


def default_on(problem: Problem) -> DefaultFit:
    """The default method's fit, made once and only if it is asked for."""
    return cache(partial(Catoni().fit, problem))
