"""Small symmetric systems, through LAPACK directly: at 200 rows the wrappers cost more than the work."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from robustlm.errors import FitError
from robustlm.numerics import threads
from robustlm.numerics.matrix import Array

ROUNDING = float(np.finfo(float).eps)


def _factorise(routine: Callable[[Array], Any], matrix: Array) -> Any:
    """NumPy and SciPy each bring a BLAS whose idle threads spin. At middling sizes, waking both costs tenfold."""
    if not 48 < len(matrix) < 2000:
        return routine(matrix)
    with threads.borrow_cores():
        return routine(matrix)


def cholesky(matrix: Array) -> Array:
    """The upper triangular R with RᵀR = matrix. One that rounding left indefinite gets the least ridge that helps."""
    root, failed = _factorise(scipy.linalg.lapack.dpotrf, matrix)
    if not failed:
        return root
    diagonal = np.abs(matrix.diagonal())
    diagonal = np.where(diagonal > 0, diagonal, diagonal.max() or 1.0)
    for ridge in 10.0 ** np.arange(-14, 20, 2):
        root, failed = _factorise(scipy.linalg.lapack.dpotrf, matrix + np.diag(ridge * diagonal))
        if not failed:
            return root
    raise FitError("The fit overflowed. Rescale the response or the columns that hold extreme values.")


def solve(root: Array, right: Array) -> Array:
    """(RᵀR)⁻¹ right."""
    return scipy.linalg.lapack.dpotrs(root, right)[0]


def invert_root(root: Array) -> Array:
    """R⁻¹. Its columns are directions that the matrix RᵀR makes orthonormal."""
    return _factorise(scipy.linalg.lapack.dtrtri, root)[0]


def invert(root: Array) -> Array:
    """(RᵀR)⁻¹."""
    inverse = invert_root(root)
    return inverse @ inverse.T


def square_root(matrix: Array) -> Array:
    """An R with RᵀR = matrix, which may be singular. Negative eigenvalues count as 0."""
    root, failed = _factorise(scipy.linalg.lapack.dpotrf, matrix)
    if not failed:
        return root
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.sqrt(values.clip(0))).T


def reciprocal_condition(matrix: Array) -> float:
    """About the least eigenvalue over the greatest, or 0 if the matrix is not positive definite."""
    root, failed = _factorise(scipy.linalg.lapack.dpotrf, matrix)
    return 0.0 if failed else scipy.linalg.lapack.dpocon(root, scipy.linalg.lapack.dlange("1", matrix))[0]


def well_conditioned(gram: Array) -> bool:
    """Whether the normal equations keep about nine digits, whatever the columns' units."""
    lengths = np.sqrt(gram.diagonal())
    return bool(lengths.all()) and reciprocal_condition(gram / lengths / lengths[:, None]) > 1e-7


def pseudo_inverse(matrices: Array, whitener: Array) -> tuple[Array, Array]:
    """Invert each matrix where it is informative, judged beside the one that `whitener` makes the identity.

    Also returns the directions that each matrix says nothing about, as columns among zeros.
    """
    values, vectors = np.linalg.eigh(whitener.T @ matrices @ whitener)
    informative = (values > 1e-8 * values[..., -1:])[..., None, :]
    vectors = whitener @ vectors
    scaled = np.divide(vectors, values[..., None, :], out=np.zeros_like(vectors), where=informative)
    return scaled @ vectors.swapaxes(-1, -2), vectors * ~informative
