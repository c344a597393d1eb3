"""Newton's step for slopes and absorbed effects. Columns that are orthogonal to the effects split it in two."""

from functools import partial

import numpy as np

from robustlm.errors import FitError, listing
from robustlm.families.base import Family
from robustlm.families.residuals import Residuals, Share
from robustlm.numerics import linalg
from robustlm.numerics.basis import independent_columns
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Rows, collect, filled, times
from robustlm.problems.absorbed.factors import row_effects
from robustlm.problems.absorbed.problem import EXACT, AbsorbedProblem
from robustlm.problems.absorbed.within import ABSORBED, within
from robustlm.problems.steps import Step, Stepper, stepper_for

ROUGH = 1e-3  # the tolerance of a step, which the next one refines
STALE = 0.01  # a change in the weights by this share of a column's squares calls for sweeping it again
FURTHEST = 4.0  # that a step moves any row's log mean; the iteration limits only their root mean square
VANISHED, REVIVED = 1e-8, 1e-5  # of a row's lightest group's weight. With one limit, two rows could take turns for ever
UNRESISTED = 1e6  # a zero's mean falls for ever if a step lowers it by so many times what any row resists


class AbsorbedNewton:
    def __init__(self, problem: AbsorbedProblem) -> None:
        self.problem = problem
        self.equations, self.swept_at = problem.equations, problem.equations.weights
        self.X = Matrix(problem.columns_within)
        self.loadings = np.zeros((problem.equations.factors.levels, problem.slopes))
        self.y = np.empty(0) if problem.family.linear else collect(problem.rows, lambda chunk: chunk.y)
        self.zeros = np.flatnonzero(self.y == 0)
        self.limits, self.most_falling = np.full(len(self.zeros), VANISHED), 0

    def __call__(self, residuals: Rows, share: Share, coef: Array) -> Step:
        problem, factors = self.problem, self.equations.factors
        weights, scores = collect(residuals, partial(_weights_and_scores, family=problem.family, share=share))
        vanished = self._reweight(weights, scores)
        hessian, score = self.X.gram(weights), self.X.tdot(scores)
        slopes = linalg.solve(linalg.cholesky(hessian), score)
        effects, sums = self.equations.solve(scores[:, None], ROUGH)[:, 0], factors.sums(scores)
        step = Step(np.append(slopes, effects - self.loadings @ slopes), float(slopes @ score + effects @ sums))
        if problem.family.linear:
            return step
        change = self.X.dot(slopes) + row_effects(effects, factors.groups)
        unresisted = change[self.zeros] < -UNRESISTED * problem.family.resistance(self.y, change)
        if (falling := np.union1d(vanished, self.zeros[unresisted])).size > self.most_falling:
            self.most_falling = falling.size
            _refuse_separation(problem, falling)
        furthest = np.abs(change).max(where=weights > 0, initial=FURTHEST)
        return step._replace(move=step.move * (FURTHEST / furthest))

    def _reweight(self, weights: Array, scores: Array) -> Array:
        """Returns the rows that have vanished."""
        self.equations = self.equations.reweighted(weights)
        if (vanished := self._vanished(weights)).size:
            weights[vanished] = scores[vanished] = 0
            self.equations = self.equations.reweighted(weights)
        # Every combination of the columns is checked, since two together can pick out rows whose weights are falling.
        X, whitener = self.X, self.problem.whitener
        margin = STALE * X.gram(weights) - X.gram(np.abs(weights - self.swept_at))
        if np.linalg.eigvalsh(whitener.T @ margin @ whitener)[0] < 0:
            change = self.equations.regress(X.dense, ROUGH)
            self.X = within(X, change, self.equations.factors.groups)
            self.loadings, self.swept_at = self.loadings + change, weights
        return vanished

    def _vanished(self, weights: Array) -> Array:
        """Zeros that the effects can fit exactly. Their means would fall for ever, and no longer matter."""
        totals, own = self.equations.totals, weights[self.zeros]
        at = np.flatnonzero(own < self.limits * totals.max())
        at = at[own[at] < self.limits[at] * totals[self.equations.factors.groups[self.zeros[at]]].min(axis=1)]
        self.limits[:], self.limits[at] = VANISHED, REVIVED
        return self.zeros[at]


@stepper_for.register
def _(problem: AbsorbedProblem, start: Array) -> Stepper:
    return AbsorbedNewton(problem)


def _weights_and_scores(part: Residuals, family: Family, share: Share) -> Array:
    mass = times(part.chunk.case_weights, share(part))
    weights = filled(times(mass, family.curvature(part.chunk.y, part.mean)), len(part.score))
    return np.array([weights, times(part.score, mass)])


def _refuse_separation(problem: AbsorbedProblem, falling: Array) -> None:
    """A slope is infinite if the effects explain its column in all the other rows."""
    weights, columns, factors = problem.equations.weights.copy(), problem.columns_within, problem.equations.factors
    weights[falling] = 0
    loadings = problem.equations.reweighted(weights).regress(columns, EXACT)
    gram = within(Matrix(columns), loadings, factors.groups).gram(weights)
    kept, _ = independent_columns(gram, ABSORBED * np.sqrt(problem.gram.diagonal()))
    if len(kept) < problem.slopes:
        names = [problem.sample.names[j] for j in np.delete(problem.basis.kept, kept)]
        raise FitError(
            f"Perfect separation in {problem.sample.response!r}: with the absorbed effects, the columns "
            f"{listing(names)} pick out rows whose response is always 0, so their coefficients are infinite. "
            "Drop the term, or those rows."
        )
