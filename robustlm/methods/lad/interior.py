"""Least absolute deviations, exactly, by an interior-point method on the dual linear program."""

import numpy as np

from robustlm.numerics import linalg
from robustlm.numerics.matrix import Array, Matrix

GAP = 1e-9  # of the duality gap for each row, beside a typical residual


def least_absolute(
    X: Matrix, y: Array, weights: Array, start: Array, noise: float, max_iter: int
) -> tuple[Array, bool, int]:
    """Minimise Σ weights·|y − Xβ|. Returns β, whether it converged, and the steps taken.

    On many rows, a fit to a subsample tells the sign of most residuals. Those rows then enter only
    through their sum, and the answer is exact once all the signs are confirmed (Portnoy and Koenker).
    """
    n, balanced = len(y), np.zeros(X.width)
    size, steps, coef = int(((X.width + 1) * n) ** (2 / 3)), 0, start
    if 3 * size < n:
        some = np.sort(np.random.default_rng(0).choice(n, size, replace=False))
        coef, _, steps = _solve(X.take(some), y[some], weights[some], balanced, start, noise, 1e-3, max_iter)
        reach = np.sqrt(np.maximum(X.quadratic(linalg.invert(linalg.cholesky(X.gram(weights)))), 1e-300))
    while 3 * size < n:
        residual = y - X.dot(coef)
        distance = np.abs(residual) / reach
        signs = np.sign(residual) * (distance > np.partition(distance, size)[size])
        for _ in range(4):
            band = np.flatnonzero(signs == 0)
            pull = X.tdot(weights * signs)
            trial, done, count = _solve(X.take(band), y[band], weights[band], pull, coef, noise, GAP, min(max_iter, 40))
            steps += count
            wrong = signs * (y - X.dot(trial)) < 0
            if not done or wrong.sum() > size:
                break
            if not wrong.any():
                return trial, True, steps
            signs[wrong], coef = 0, trial
        size *= 2
    coef, done, count = _solve(X, y, weights, balanced, coef, noise, GAP, max_iter)
    return coef, done, steps + count


def _solve(
    X: Matrix, y: Array, weights: Array, pull: Array, coef: Array, noise: float, tolerance: float, max_iter: int
) -> tuple[Array, bool, int]:
    """Mehrotra's predictor and corrector for: maximise yᵀa with Xᵀa + pull = 0 and |a| ≤ weights.

    `room` holds the distances from a to its lower and upper limit, and `parts` their multipliers,
    which tend to the residual's negative and positive part.
    """
    residual = y - X.dot(coef)
    room = np.array([weights, weights])
    parts = np.maximum([-residual, residual], 0) + np.abs(residual).mean() / 4 + noise
    side = np.array([[1.0], [-1.0]])
    # The tolerance must be set neither by an extreme response nor by a majority of exact zeros.
    offsets = np.abs(y - np.median(y))
    typical = np.median(offsets[offsets > 0]) if offsets.any() else np.abs(y).max()
    unmet = 1.0 if pull.any() else 0.0  # the share of `pull` that a does not yet balance
    for count in range(max_iter):
        gap = np.vdot(room, parts)
        if unmet < 1e-9 and gap <= weights.sum() * (tolerance * min(typical, parts.mean()) + 4 * noise):
            return coef, True, count
        ratios = parts / room
        give = 1 / (ratios[0] + ratios[1])
        root = linalg.cholesky(X.gram(give))
        residual, dual = parts[1] - parts[0], room[0] - weights
        target = np.zeros((2, 1))
        for corrector in (False, True):
            aim = residual + (target[0] - target[1])
            move = linalg.solve(root, X.tdot(give * aim + dual) + pull)
            d_room = side * (give * (aim - X.dot(move)))
            d_parts = target - parts - ratios * d_room
            primal_step, dual_step = (
                0.9995 / max(-(d / v).min(), 0.9995) for d, v in ((d_room, room), (d_parts, parts))
            )
            if not corrector:
                left = np.vdot(room + primal_step * d_room, parts + dual_step * d_parts) / gap
                target = (min(left, 1.0) ** 3 * gap / room.size - d_room * d_parts) / room
        room += primal_step * d_room
        parts += dual_step * d_parts
        coef, unmet = coef + dual_step * move, unmet * (1 - primal_step)
        if unmet > 1e-9 and primal_step < 1e-5:  # the rows in hand cannot balance the others
            break
    return coef, False, max_iter
