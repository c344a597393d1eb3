"""The constant: the default method's mean of what the slopes leave, so that the fit estimates the mean."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from robustlm.families import CANONICAL
from robustlm.families.residuals import Share, residuals_at
from robustlm.methods.adaptive.parts import Shifted
from robustlm.methods.catoni import Catoni
from robustlm.methods.default.measure import delta_rule
from robustlm.methods.default.rule import DeltaRule
from robustlm.numerics.matrix import Array, Matrix
from robustlm.problems.plain import Problem, prepare
from robustlm.problems.solver import Estimate


@dataclass(frozen=True)
class Level:
    """A regression on the constant alone, under the model's own link."""

    problem: Problem
    fit: Estimate

    @staticmethod
    def of(parts: Shifted, slopes: Array) -> Level:
        whole, left = parts.whole, parts.regression_of(lambda chunk: parts.remainder(chunk, slopes))
        rows = left.rows.map(lambda chunk: replace(chunk, X=Matrix(np.ones((1, len(chunk.y)))), leverage=None))
        family = CANONICAL[whole.family.link]
        sample = replace(
            whole.sample, rows=rows, family=family, names=["level"], dense_at=np.arange(1), constant=np.ones(1)
        )
        problem = prepare(sample, whole.delta, whole.seed)
        return Level(problem, Catoni().fit(problem))

    @cached_property
    def rule(self) -> DeltaRule:
        return delta_rule(self.problem, self.fit)

    def share(self) -> Share:
        """What the level kept of each row, for the rows of the regression itself."""
        residuals = residuals_at(self.fit.rows or self.problem.rows, self.problem.family, self.fit.coef)
        kept = dict(residuals.reduce(lambda part: [(part.chunk.number, self.fit.share(part))]))
        return lambda part: kept[part.chunk.number]
