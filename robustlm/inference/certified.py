"""Bounds that are a theorem, given a limit σ on the noise's standard deviation.

Least squares on block j gives an unbiased θⱼ with variance at most vⱼ. With L = ln(2/α) and
λ = √(2L / Σ 1/vⱼ), Markov's inequality gives |Σ φ(λ(θⱼ − θ)/vⱼ)| ≤ 2L with probability 1 − α.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from robustlm.families.residuals import residuals_at
from robustlm.inference.bounds import Bounds
from robustlm.numerics import linalg
from robustlm.numerics.matrix import Array
from robustlm.numerics.roots import rising_root
from robustlm.numerics.smoothing import catoni_phi
from robustlm.problems.blocks import MAX_BLOCKS, Dealer, block_sums
from robustlm.problems.plain import Problem


@dataclass(frozen=True)
class CertifiedBounds(Bounds):
    """Block quantities are (contrasts, blocks), in units of `sd` around the plain estimate."""

    kind: ClassVar[str] = "certified"

    plain: Array
    sd: Array  # the most that the plain estimate's standard deviation can be
    offsets: Array  # θⱼ
    precisions: Array  # 1/vⱼ, or 0 where a block cannot estimate the contrast

    def _evidence(self, gaps: Array, alpha: Array) -> Array:
        """Σ φ(λ·gap/v) over its limit 2L."""
        precisions, limit = self.precisions, 2 * np.log(2 / alpha)
        rate = np.sqrt(limit / np.maximum(precisions.sum(axis=1), 1e-300))
        return catoni_phi(rate[:, None] * precisions * gaps).sum(axis=1) / limit

    def _chebyshev_is_narrower(self, alpha: Array) -> Array:
        """It is judged from the design alone, as if all blocks agreed. Using the responses would void the theorem."""
        return self._evidence(1 / np.sqrt(alpha)[:, None], alpha) <= 1

    def _edge(self, side: int, alpha: Array) -> Array:
        """The end of the interval on one side. It is sought outward from the estimate, so it always holds that."""
        start, narrower = side * (self.estimate - self.plain) / self.sd, self._chebyshev_is_narrower(alpha)

        def excess(distance: Array) -> Array:
            reach = start + distance
            by_blocks = self._evidence(reach[:, None] - side * self.offsets, alpha) - 1
            return np.where(narrower, reach - 1 / np.sqrt(alpha), by_blocks)

        return self.estimate + side * self.sd * rising_root(excess, len(start))

    def interval(self, alpha: float) -> tuple[Array, Array]:
        alphas = np.full(len(self.plain), alpha)
        return self._edge(-1, alphas), self._edge(1, alphas)

    def pvalues(self, null: Array | float = 0.0) -> Array:
        """The least α whose interval excludes `null`, by bisection on ln α."""
        side, place = np.sign(null - self.estimate), (null - self.plain) / self.sd
        low, high = np.full(len(side), -690.0), np.zeros(len(side))
        for _ in range(48):
            middle = (low + high) / 2
            alpha = np.exp(middle)
            by_blocks = side * self._evidence(place[:, None] - self.offsets, alpha) > 1
            excluded = np.where(self._chebyshev_is_narrower(alpha), side * place > 1 / np.sqrt(alpha), by_blocks)
            low, high = np.where(excluded, low, middle), np.where(excluded, middle, high)
        return np.exp(high)


class Certificate:
    """Least squares on blocks, ready to bound any contrast."""

    def __init__(self, problem: Problem, noise_sd: float) -> None:
        n, d = problem.n, problem.width
        k = int(max(1, min(round(math.sqrt(2 * math.log(2 / problem.delta) * n / d)), n // (2 * d), MAX_BLOCKS)))
        self.plain, self.noise_sd, self.whitener = problem.start, noise_sd, problem.whitener
        blocks = problem.rows.map(Dealer(k, problem.seed).split)
        scores, grams, _ = block_sums(blocks, problem.family, np.tile(self.plain, (k, 1)))
        self.inverses, self.null_space = linalg.pseudo_inverse(grams, self.whitener)
        self.shifts = np.einsum("kij,kj->ki", self.inverses, scores)

    def bounds(self, contrasts: Array, estimate: Array, se: Array, constants: Array) -> CertifiedBounds:
        """The bounds of contrasts of the working coefficients, plus known `constants` such as an offset."""
        model = np.maximum(((contrasts @ self.whitener) ** 2).sum(axis=1), 1e-300)
        variances = np.array([((contrasts @ inverse) * contrasts).sum(axis=1) for inverse in self.inverses])
        unidentified = np.array([((contrasts @ null_space) ** 2).sum(axis=1) for null_space in self.null_space])
        usable = (unidentified <= 1e-18 * model) & (variances > 0)
        precisions = np.divide(model, variances, out=np.zeros_like(variances), where=usable)
        sd = self.noise_sd * np.sqrt(model)
        return CertifiedBounds(
            estimate, se, contrasts @ self.plain + constants, sd, (self.shifts @ contrasts.T / sd).T, precisions.T
        )


def certified_mean(values: Array, sd: float, estimate: float) -> CertifiedBounds:
    """The same bound for a plain mean, with one value to a block."""
    n, plain = len(values), values.mean(keepdims=True)
    unit = np.array([sd / math.sqrt(n)])
    return CertifiedBounds(
        np.array([estimate]), unit, plain, unit, ((values - plain) / unit)[None], np.full((1, n), 1 / n)
    )


def contradicts(problem: Problem, coef: Array, noise_sd: float) -> bool:
    """Whether the residuals are plainly too large for σ.

    One extreme response can make the sample variance many times σ² by chance, so the main test caps the squares:
    by Bernstein's inequality their mean then passes 2σ² about once in a thousand times at most.
    """
    cap = max(problem.n / 20, 4.0)

    def sums(squares: Array) -> Array:
        return np.array([np.minimum(squares, cap).sum(), squares.sum()])

    residuals = residuals_at(problem.rows, problem.family, coef)
    capped, raw = residuals.reduce(lambda part: sums((part.residual / noise_sd) ** 2)) / problem.n
    return bool(capped > 2 or raw > 1000)
