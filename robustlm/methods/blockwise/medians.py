"""Medians of points in a metric space, such as vectors of coefficients."""

from typing import NamedTuple

import numpy as np

from robustlm.numerics.iteration import Iteration
from robustlm.numerics.matrix import Array


def generalized_median(distances: Array) -> int:
    """The i whose median distance to the others, `distances[i, j]` over j ≠ i, is least.

    NaN is infinitely far. If every median is infinite, the most finite distances win, and then their least sum.
    """
    k = len(distances)
    if k == 1:
        return 0
    others = distances[~np.eye(k, dtype=bool)].reshape(k, k - 1)
    finite = np.isfinite(others)
    radii = np.median(np.where(finite, others / 2, np.inf), axis=1)  # halved, so that averaging two cannot overflow
    if np.isfinite(radii).any():
        return int(np.argmin(radii))
    return int(np.lexsort((np.sum(others / k, axis=1, where=finite), -finite.sum(axis=1)))[0])


class Median(NamedTuple):
    weights: Array  # on the points
    converged: bool
    n_iter: int


def geometric_median(points: Array, max_iter: int) -> Median:
    """The point with the least summed distance to the rows of `points`, by Vardi and Zhang's steps."""
    k = len(points)
    nearest = generalized_median(np.array([np.linalg.norm(points - point, axis=1) for point in points]))
    points = points - points[nearest]  # keeps the digits of close points when another is far away
    scale = float(np.median(np.linalg.norm(points, axis=1)))
    iteration = Iteration(np.eye(1, k, nearest)[0] if k > 2 else np.full(k, 1 / k), lambda step: step @ points)
    for count in range(1, max_iter + 1):
        weights = iteration.point
        centre = weights @ points
        distances = np.linalg.norm(points - centre, axis=1)
        closest = int(np.argmin(distances))
        # The steps only creep toward a median that is one of the points, so test for that directly.
        if k > 2 and _pull(points, points[closest]).stay == 1:
            return Median(np.eye(1, k, closest)[0], True, count)
        target, stay = _pull(points, centre)
        step = (1 - stay) * (target - weights)
        if iteration.advance(step, float(distances.sum()), 0.01 * scale, 1e-14 * scale):
            return Median(iteration.point, True, count)
    return Median(iteration.point, False, max_iter)


class _Pull(NamedTuple):
    target: Array  # Weiszfeld's weights on the points away from the centre
    stay: float  # how firmly those at the centre hold it there


def _pull(points: Array, centre: Array) -> _Pull:
    offsets = points - centre
    distances = np.linalg.norm(offsets, axis=1)
    inverse = np.divide(1, distances, out=np.zeros(len(points)), where=distances > 0)
    force, coincident = np.linalg.norm(inverse @ offsets), np.count_nonzero(distances == 0)
    if force <= coincident:
        return _Pull(inverse, 1.0)
    return _Pull(inverse / inverse.sum(), float(coincident / force))
