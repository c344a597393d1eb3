"""A regression recast as a linear problem with a constant, which is the form that `shift` solves.

Under the identity link the response itself is shifted, and under the log link its logarithm. With zeros, the mean is
the chance of a positive response times the mean of the positive ones.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from robustlm.families.gaussian import Gaussian
from robustlm.families.links import LOG
from robustlm.families.poisson import Poisson
from robustlm.methods.adaptive.distribution import residuals
from robustlm.methods.base import DefaultFit
from robustlm.numerics import linalg
from robustlm.numerics.basis import ChangeOfBasis, gram_of
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Chunk, MemoryRows, times
from robustlm.problems.plain import Problem, with_response
from robustlm.problems.solver import plain_fit

type RowFunction = Callable[[Chunk], Array]


def parts_of(problem: Problem) -> Shifted:
    kind = Shifted if problem.family.linear else ScaledWithZeros if problem.overview.tally[0.0] else Scaled
    return kind(problem if problem.constant is not None else _with_constant(problem))


class Shifted:
    """The identity link."""

    verb = "shift"

    def __init__(self, whole: Problem) -> None:
        assert whole.constant is not None
        self.whole, self.constant = whole, whole.constant

    @cached_property
    def shifted(self) -> Problem:
        """The problem whose slopes the learned score finds."""
        return self.whole

    def start(self, default: DefaultFit) -> Array:
        return self.padded(default().coef)

    def padded(self, coef: Array) -> Array:
        """With 0 for the constant, if the model lacks one."""
        return np.append(coef, np.zeros(self.whole.width - len(coef)))

    def slopes(self, shifted: Array) -> Array:
        return shifted

    def remainder(self, chunk: Chunk, coef: Array) -> Array:
        """What the constant has still to account for."""
        return residuals(chunk, coef)

    @cached_property
    def informed(self) -> Problem:
        """A linear problem on all the rows, each weighted by what it tells of the slopes and the constant."""
        return self.shifted

    def extended(self, values: RowFunction) -> RowFunction:
        """A function of the shifted rows as one of all rows, with the same weighted sums."""
        return values

    def errors(self, shifted: RowFunction) -> RowFunction:
        """From the errors of the shifted rows to those of the slopes."""
        return self.extended(shifted)

    def regression_of(self, values: RowFunction) -> Problem:
        """`informed`, with a function of the rows as its response. Its rows carry their leverage."""
        responses = dict(self.whole.rows.reduce(lambda chunk: [(chunk.number, values(chunk))]))
        rows = self.informed.leveraged.map(lambda chunk: replace(chunk, y=responses[chunk.number], offset=None))
        return replace(self.informed, rows=rows)


class Scaled(Shifted):
    """The log link."""

    verb = "scale"

    @cached_property
    def shifted(self) -> Problem:
        return _linear(self.whole, self._logs, self.whole.gram)

    def _logs(self, chunk: Chunk) -> Chunk:
        return replace(chunk, y=np.log(chunk.y))

    def start(self, default: DefaultFit) -> Array:
        """Logarithms have light tails, so least squares will do."""
        return linalg.solve(self.shifted.root, self.shifted.rows.reduce(with_response))

    def remainder(self, chunk: Chunk, coef: Array) -> Array:
        means = np.maximum(LOG.inverse(self.whole.family.predictor(chunk, coef)), 1e-200)
        return np.minimum(chunk.y / means, 1e100)

    def extended(self, values: RowFunction) -> RowFunction:
        return lambda chunk: values(self._logs(chunk))


class ScaledWithZeros(Scaled):
    """Frequency times severity. An exposure may scale either, and the data say which."""

    def __init__(self, whole: Problem) -> None:
        super().__init__(whole)
        self._offset_scales_chance = False
        self.shifted = _linear(whole, self._logs)
        if whole.overview.least[-1] < whole.overview.greatest[-1] and not _follows_offset(self.shifted):
            self._offset_scales_chance = True
            self.shifted = _linear(whole, self._logs, self.shifted.gram)

    def _logs(self, chunk: Chunk) -> Chunk:
        positive = chunk.take(np.flatnonzero(chunk.y))
        return replace(positive, y=np.log(positive.y), offset=None if self._offset_scales_chance else positive.offset)

    def _indicators(self, chunk: Chunk) -> Chunk:
        return replace(chunk, y=1.0 * (chunk.y > 0), offset=chunk.offset if self._offset_scales_chance else None)

    @cached_property
    def _chance_coef(self) -> Array:
        chance = self.whole.with_rows(self.whole.rows.map(self._indicators), Poisson())
        start = self.constant * np.log(chance.overview.y_sum / chance.overview.exposure)
        return plain_fit(replace(chance, start=start)).coef

    def _chance(self, chunk: Chunk) -> Array:
        return np.exp(self.whole.family.predictor(self._indicators(chunk), self._chance_coef))

    def slopes(self, shifted: Array) -> Array:
        return shifted + self._chance_coef

    @cached_property
    def informed(self) -> Problem:
        """The chance's Hessian is Σ chance · xxᵀ, and so on average is that of the positive rows."""
        self._chance_coef  # noqa: B018 - fitted before the threads ask for it
        return _linear(self.whole, lambda chunk: replace(chunk, weights=times(self._chance(chunk), chunk.weights)))

    def extended(self, values: RowFunction) -> RowFunction:
        def of_all(chunk: Chunk) -> Array:
            filled = np.zeros(len(chunk.y))
            filled[chunk.y > 0] = values(self._logs(chunk))
            return filled / self._chance(chunk)

        return of_all

    def errors(self, shifted: RowFunction) -> RowFunction:
        both = self.extended(lambda chunk: shifted(chunk) + 1)
        return lambda chunk: both(chunk) - 1


def _follows_offset(logs: Problem) -> bool:
    """Whether the offset's own coefficient would be nearer 1 than 0."""

    def sums(chunk: Chunk) -> tuple[Array, Array]:
        weighted = times(np.array([chunk.offset, chunk.y]), chunk.case_weights)
        return chunk.X.tdot(weighted), weighted @ chunk.offset

    crossed, products = logs.rows.reduce(sums)
    variance, covariance = products - crossed @ linalg.solve(logs.root, crossed[0])
    return bool(variance > 1e-9 * products[0] and covariance > variance / 2)


def _linear(problem: Problem, change: Callable[[Chunk], Chunk], gram: Array | None = None) -> Problem:
    """Changed rows under squared loss, in the same working coordinates."""
    rows = MemoryRows(problem.rows.map(change).reduce(lambda chunk: [chunk] if len(chunk.y) else []))
    gram = rows.reduce(gram_of) if gram is None else gram
    basis, root = ChangeOfBasis(len(gram), np.arange(len(gram))), linalg.cholesky(gram)
    return replace(problem.with_rows(rows, Gaussian()), basis=basis, gram=gram, root=root)


def _with_constant(problem: Problem) -> Problem:
    def widened(chunk: Chunk) -> Chunk:
        return replace(chunk, X=Matrix.side_by_side([chunk.X, Matrix(np.ones((1, len(chunk.y))))]))

    wider = _linear(problem, widened)
    return replace(wider, family=problem.family, constant=np.eye(wider.width)[-1])
