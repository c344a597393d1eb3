"""The default method's options. The method itself is in `default/`."""

from dataclasses import dataclass
from functools import cache, partial

from robustlm.errors import check_number
from robustlm.methods.base import DefaultFit, Method
from robustlm.methods.default.constants import THRESHOLD
from robustlm.methods.default.refit import default_fit
from robustlm.problems.plain import Problem
from robustlm.problems.solver import MAX_ITER, Estimate


@dataclass(frozen=True)
class Catoni(Method):
    """Options of the default method, ``"catoni"``.

    Parameters
    ----------
    threshold : float
        The height of the cap, as a multiple of the self-tuned level. Larger is nearer least squares.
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
    title = "cap, load, refit"
    absorbs = True

    threshold: float = THRESHOLD
    max_iter: int = MAX_ITER

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("threshold", self.threshold)

    def fit(self, problem: Problem, default: DefaultFit | None = None) -> Estimate:
        return default_fit(problem, self.threshold, self.max_iter)


def default_on(problem: Problem, method: Method | None = None) -> DefaultFit:
    """The default method's fit, made once and only if it is asked for. It has `method`'s options, if it can."""
    return cache(partial((method if isinstance(method, Catoni) else Catoni()).fit, problem))
