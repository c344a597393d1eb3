"""A safeguarded, accelerated fixed-point iteration, driven one step at a time."""

from __future__ import annotations

import math

import numpy as np

from robustlm.core.matrix import Array

TOLERANCE = 1e-8  # on the distance still to go, in units of the residual scale
MEMORY = 5
SLOW = 0.15  # steps that shrink faster than this need no acceleration


class Iteration:
    """The caller computes a step at `point` and hands it to `advance`, until that returns True.

    Slow linear convergence is sped up by Anderson mixing. A move that makes things much worse is
    taken back: a mixed one is replaced by the plain step, and a plain one is halved.
    """

    def __init__(self, start: Array, accelerate: bool = True) -> None:
        self.point = start
        self.accelerate = accelerate
        self._base, self._step = start, start
        self._size = 0.0
        self._mixed = False
        self.forget()

    def forget(self) -> None:
        """Drop the history, because the map being iterated has changed."""
        self._merit = math.inf
        self._targets: list[Array] = []
        self._whitened: list[Array] = []

    def advance(self, step: Array, whitened: Array, merit: float, scale: float, rounding: float) -> bool:
        """Take `step`, whose length is that of `whitened`. `merit` is the Newton decrement."""
        length = math.sqrt(whitened @ whitened)
        size = length / scale if scale else math.inf
        rate = min(max(size / self._size, 0.01), 1.0) if 0 < self._size < math.inf else 1.0
        if length <= rounding or size * rate <= TOLERANCE:
            self.point = self.point + step
            return True
        if not merit <= self._merit * (1 if self._mixed else 4):
            self._retreat()
            return False
        self._base, self._step, self._size, self._merit = self.point, step, size, merit
        self.point = self.point + step
        self._targets = [*self._targets[-MEMORY:], self.point]
        self._whitened = [*self._whitened[-MEMORY:], whitened]
        self._mixed = self.accelerate and len(self._targets) > 1 and (self._mixed or rate > SLOW)
        if self._mixed:
            mix = np.linalg.lstsq(np.diff(self._whitened, axis=0).T, whitened, rcond=1e-8)[0]
            self.point = self.point - mix @ np.diff(self._targets, axis=0)
        return False

    def _retreat(self) -> None:
        if not self._mixed:
            self._step = self._step / 2
        self.point, self._mixed = self._base + self._step, False
        self._targets, self._whitened = [], []
