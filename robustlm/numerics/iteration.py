"""A safeguarded, accelerated fixed-point iteration, driven one step at a time."""

import math
from collections.abc import Callable

import numpy as np
import scipy

from robustlm.numerics.matrix import Array

TOLERANCE = 1e-8  # on the distance still to go, in units of the scale that the caller gives
MEMORY = 5
SLOW = 0.15  # steps that shrink faster than this need no acceleration
LONGEST_LINK_STEP = 5.0  # in the linear predictor of a log or logit link


class Iteration:
    """The caller computes a step at `point` and hands it to `advance`, until that returns True.

    Slow linear convergence is sped up by Anderson mixing. A move that makes things much worse is
    taken back: a mixed one is replaced by the plain step, and a plain one is halved.
    """

    def __init__(
        self,
        start: Array,
        whiten: Callable[[Array], Array],
        accelerate: bool = True,
        longest: float = math.inf,
        tolerance: float | None = None,
    ) -> None:
        """`whiten` is a linear map, after which steps are measured by their length."""
        self.point, self.whiten, self.accelerate, self.longest = start, whiten, accelerate, longest
        self.tolerance = tolerance or TOLERANCE
        self._base, self._step, self._size, self._shortened = start, start, 0.0, False
        self.forget()

    def forget(self) -> None:
        """Drop the history, because the map being iterated has changed."""
        self._merit, self._trust = math.inf, 0.0  # trust: how many steps ahead the last mixing could reach
        self._targets: list[Array] = []
        self._whitened: list[Array] = []

    def advance(self, step: Array, merit: float, scale: float, rounding: float, pull: Array | None = None) -> bool:
        """Take `step`. `merit` should fall as the iteration proceeds, as the Newton decrement does.

        `pull` is the value of the estimating equations. While it points along the last plain step, that step did
        not overshoot, whatever the merit says: the merit also rises when an extreme row stops dominating the Hessian.
        """
        whitened = self.whiten(step)
        length = scipy.linalg.blas.dnrm2(whitened)
        size = length / scale if scale else math.inf
        rate = min(max(size / self._size, 0.01), 1.0) if 0 < self._size < math.inf else 1.0
        # Near the answer, each Newton step is far shorter than the last. A short one that is not is rounding error,
        # which an extreme response can make larger than the tolerance.
        stalled = not self.accelerate and 0 < self._size <= size < math.sqrt(TOLERANCE)
        if length <= rounding or size * rate <= self.tolerance or stalled:
            self.point = self.point + step
            return True
        merit = abs(merit)  # rounding can make a decrement near 0 negative
        onward = pull is not None and not self._trust and np.dot(pull, self._step) > 0
        if not onward and not merit <= self._merit * (1 if self._trust else 4):
            self._retreat()
            return False
        if length > self.longest / 2 and self._whitened and whitened @ self._whitened[-1] < 0:
            self.longest /= 2  # long steps to and fro could go on for ever
        elif onward and self._shortened:
            self.longest *= 2
        self._shortened = length > self.longest
        if self._shortened:
            step, whitened, length = step * (self.longest / length), whitened * (self.longest / length), self.longest
        self._base, self._step, self._size, self._merit = self.point, step, size, merit
        self.point = self.point + step
        self._targets = [*self._targets[-MEMORY:], self.point]
        self._whitened = [*self._whitened[-MEMORY:], whitened]
        if self.accelerate and len(self._targets) > 1 and (self._trust or rate > SLOW):
            self._mix(length)
        return False

    def _mix(self, length: float) -> None:
        whitened, targets = np.array(self._whitened), np.array(self._targets)
        mix = np.linalg.lstsq((whitened[1:] - whitened[:-1]).T, whitened[-1], rcond=1e-8)[0]
        leap = mix @ (targets[:-1] - targets[1:])
        along = self.whiten(leap)
        if along @ whitened[-1] <= -length * length:  # uphill, toward a point where the steps only stall
            self._trust, self._targets, self._whitened = 0.0, self._targets[-1:], self._whitened[-1:]
            return
        self._trust = min(4 * self._trust or 4, 1e12)
        allowed = min(self._trust * length, self.longest)
        self.point = self.point + leap * (allowed / max(scipy.linalg.blas.dnrm2(along), allowed))

    def _retreat(self) -> None:
        if not self._trust:
            self._step = self._step / 2
        self.point, self._trust = self._base + self._step, 0.0
        self._targets, self._whitened = [], []
