"""The plain fit, as a baseline."""

from dataclasses import dataclass

from robustlm.inference.sandwich import ExpectedLoss, Loss, Sandwich
from robustlm.inference.usual import UsualRule, usual_rule
from robustlm.methods.base import DefaultFit, Method
from robustlm.problems.plain import Problem
from robustlm.problems.solver import MAX_ITER, Estimate, minimise


@dataclass(frozen=True)
class LeastSquares(Method):
    """Options of ``"ols"``: least squares with HC3 errors, or maximum likelihood with sandwich errors.

    Parameters
    ----------
    max_iter : int
        The most Newton steps.

    Examples
    --------
    >>> res = robustlm.fit("y ~ 1", {"y": [1, 2, 3, 14]}, method=robustlm.LeastSquares())
    >>> round(float(res.params["Intercept"]), 6)
    5.0
    """

    name = "ols"
    title = "least squares"
    baseline = True
    absorbs = True

    max_iter: int = MAX_ITER

    def fit(self, problem: Problem, default: DefaultFit) -> Estimate:
        return minimise(problem, self.max_iter)

    def rule(self, problem: Problem, estimate: Estimate, default: DefaultFit) -> UsualRule:
        """The errors are those of statsmodels, or for a survey those of R's svyglm."""
        loss = ExpectedLoss if "strata" in problem.sample.groupings else Loss
        return usual_rule(Sandwich.of(problem, estimate.coef, loss(problem.family)))
