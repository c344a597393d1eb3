"""Step 3: the estimate is the plain fit to the capped and loaded responses."""

from dataclasses import dataclass, replace

from robustlm.families.residuals import Residuals, Share
from robustlm.methods.default.cap import capped_fit, rows_to_cap
from robustlm.methods.default.load import Adjusted, TopCap, load
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Rows
from robustlm.problems.plain import Problem
from robustlm.problems.solver import MAX_ITER, Estimate, minimise, plain_fit


@dataclass(frozen=True, kw_only=True)
class Refit(Estimate):
    """The default's estimate. Its `rows` are `Adjusted`."""

    plain: Array  # the plain fit's coefficients, from which the capping started
    top: TopCap

    @property
    def counted(self) -> Share:
        top = self.top
        return lambda part: top.share(part, kept_share_of(part))


def default_fit(problem: Problem, threshold: float, max_iter: int) -> Estimate:
    """Classes have no heavy tail and a constant response has nothing to cap, so both get the plain fit."""
    if problem.family.bounded or not rows_to_cap(problem, problem.width):
        return plain_fit(problem, max_iter)
    # Cross-validation needs no bounds, and starts from a neighbouring fit instead. Otherwise the plain fit is used even
    # if an absurd response keeps it from converging, since the bounds always hold the robust fit's own interval.
    plain = problem.start if problem.rough else plain_fit(problem).coef
    capped = capped_fit(problem, plain, threshold, max_iter)
    rows, top = load(problem, capped, threshold)
    refit = _plain_fit_of(problem, rows, capped.coef)
    converged = capped.converged and refit.converged
    return Refit(refit.coef, converged, capped.n_iter, kept_share_of, rows, plain=plain, top=top)


def _plain_fit_of(problem: Problem, adjusted: Rows, start: Array) -> Estimate:
    """Least squares needs only one regression, of what the adjusted responses have beyond the `start`."""
    if problem.family.linear and not problem.penalty:
        return Estimate(start + problem.regression(adjusted.map(lambda chunk: (chunk, chunk.surplus))))
    return minimise(problem, MAX_ITER, start=start, rows=adjusted.map(with_adjusted_response))


def with_adjusted_response(chunk: Adjusted) -> Adjusted:
    return replace(chunk, y=chunk.adjusted)


def kept_share_of(part: Residuals) -> Array:
    assert isinstance(part.chunk, Adjusted)
    return part.chunk.kept
