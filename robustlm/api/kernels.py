"""Kernel ridge regression by median of means: the public function and its result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from robustlm.api.guard import public
from robustlm.data.frames import is_partitioned
from robustlm.design.design import Design, from_formula
from robustlm.design.request import Request
from robustlm.errors import DataError, LimitError, OptionError, check_choice, check_count, check_number, counted
from robustlm.fitting.tuning import robust_mean
from robustlm.methods.blockwise import PENALISED_BLOCK, Blocks
from robustlm.methods.catoni import default_on
from robustlm.methods.kernel import (
    BLOCK_ROWS,
    TUNING_ROWS,
    DualFit,
    Kernel,
    held_out_errors,
    median_dual_fit,
    theorem_ridge,
)
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Chunk, gather
from robustlm.problems.blocks import Dealer, Dealt, block_count
from robustlm.problems.penalised import prepare_penalised
from robustlm.results.prediction import Predictor
from robustlm.saving import files, schema
from robustlm.saving import spec as storage

MAX_ROWS = 100_000  # comparing the block fits takes n² kernel values


@dataclass(frozen=True)
class _Standardiser:
    varying: Array
    means: Array
    spreads: Array

    def __call__(self, chunk: Chunk) -> Array:
        return (chunk.X.to_dense()[self.varying].T - self.means) / self.spreads


@dataclass(frozen=True)
class KernelResults:
    """A fit from :func:`kernel_ridge`.

    Attributes
    ----------
    ridge : float
        As given, or as it was chosen.
    blocks, nobs : int

    Examples
    --------
    >>> curve = robustlm.kernel_ridge("y ~ x", {"x": range(50), "y": np.sqrt(range(50))}, ridge=0.01)
    >>> curve.blocks, len(curve.resid), curve.predict().equals(curve.fittedvalues)
    (7, 50, True)
    """

    ridge: float
    blocks: int
    nobs: int
    _design: Design = field(repr=False)
    _points: _Standardiser = field(repr=False)
    _function: DualFit = field(repr=False)

    def __reduce__(self) -> tuple[object, ...]:
        spec, fit = self._design.spec, self._function
        state = {
            "version": schema.VERSION,
            "spec": storage.to_state(spec),
            "rows": storage.rows_to_state(self._design),
            "facts": {"ridge": self.ridge, "blocks": self.blocks, "nobs": self.nobs},
            "columns": vars(self._points),
            "kernel": vars(fit.kernel),
            "function": {"points": fit.points, "dual": fit.dual, "intercept": fit.intercept},
        }
        return unpickle, (state, storage.own_functions(spec))

    def _mean(self, chunk: Chunk) -> Array:
        return self._function(self._points(chunk)) + (0 if chunk.offset is None else chunk.offset)

    def predict(self, new: object = None) -> pd.Series:
        """The predicted mean of new rows (NaN for incomplete ones), or of the training rows."""
        if new is None:
            return self._design.per_row(self._design.rows, self._mean, None)
        return Predictor(self._design.spec, np.zeros(0), None).tabulate(new, self._mean, None)

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted mean of each row used."""
        return self.predict()

    @property
    def resid(self) -> pd.Series:
        """The response less the fitted mean."""
        return self._design.per_row(self._design.rows, lambda chunk: chunk.y - self._mean(chunk), None)


def unpickle(state: Mapping[str, Any], functions: Mapping[str, object]) -> KernelResults:
    """Pickles name this function, so it must stay where it is."""
    files.check_version(state["version"])
    return KernelResults(
        **state["facts"],
        _design=storage.rows_from_state(state["rows"], storage.from_state(state["spec"], functions)),
        _points=_Standardiser(**state["columns"]),
        _function=DualFit(Kernel(**state["kernel"]), **state["function"]),
    )


@public
def kernel_ridge(
    formula: str,
    data: object,
    *,
    kernel: str | Callable[[Array, Array], Array] = "rbf",
    ridge: float | str = "cv",
    norm_bound: float | None = None,
    noise_sd: float | None = None,
    gamma: float | None = None,
    degree: int | None = None,
    blocks: int | None = None,
    delta: float = 0.05,
    missing: str = "drop",
    seed: int = 0,
) -> KernelResults:
    """Kernel ridge regression by median of means, on standardised columns and with a free intercept.

    It takes at most 100,000 rows.

    Parameters
    ----------
    formula, data, delta, missing, seed
        As for :func:`fit`.
    kernel : {"rbf", "linear", "polynomial"} or callable
        exp(−γ‖a − b‖²), a·b, (γ a·b + 1)^degree, or a function from two arrays of rows to their kernel matrix.
    ridge : float, "cv" or "theory"
        Adds ½·ridge·‖f‖² to the mean of ½(y − f)². ``"cv"`` chooses it on held-out rows. ``"theory"`` takes the rate in
        Hsu and Sabato's Theorem 3, √(½σ² V² ln(1/δ) / (B² n)), where V² is the greatest kernel(x, x).
    norm_bound : float, optional
        B, a limit on ‖f‖ for the best curve. ``ridge="theory"`` needs it.
    noise_sd : float, optional
        σ, for ``ridge="theory"``. By default it is estimated on held-out rows.
    gamma : float, optional
        By default 1 over the number of columns.
    degree : int, optional
        Of the polynomial kernel; by default 3.
    blocks : int, optional
        By default as for :class:`MedianOfMeans`, or more to keep them under 4,000 rows. 1 gives plain kernel ridge.

    Returns
    -------
    KernelResults

    Examples
    --------
    >>> x = np.linspace(-3, 3, 700)
    >>> curve = robustlm.kernel_ridge("y ~ x", {"x": x, "y": np.sin(x)})
    >>> curve.predict({"x": [np.pi / 2]}).round(2).tolist()
    [1.0]
    """
    _check(kernel, gamma, degree, blocks, data)
    _check_ridge(ridge, norm_bound, noise_sd)
    delta, seed = check_number("delta", delta, below=1), check_count("seed", seed, 0)
    design = from_formula(formula, data, Request(missing=missing))
    if design.absorbed:
        raise OptionError("kernel_ridge cannot absorb effects (after '|'). Write factor(g).")
    rows = gather(design.rows)
    n, y = len(rows.y), rows.y_less_offset
    k = _block_count(blocks, delta, n)
    dealt = _deal(design, k, delta, seed)
    columns = rows.X.to_dense()
    varying = np.flatnonzero(np.ptp(columns, axis=1))
    if not varying.size:
        raise DataError(
            f"No term of {formula!r} varies, so there is no curve to fit. For the mean alone use robustlm.mean."
        )
    standardise = _Standardiser(varying, columns[varying].mean(axis=1), columns[varying].std(axis=1))
    points, function = standardise(rows), Kernel(kernel, gamma or 1 / len(varying), degree or 3)
    if norm_bound is not None:
        variance = noise_sd**2 if noise_sd else _validate(function, points, y, k, delta, seed).squared_error
        ridge = theorem_ridge(function, points, variance / 2, norm_bound, delta)
    elif isinstance(ridge, str):
        ridge = _validate(function, points, y, k, delta, seed).ridge
    fitted = median_dual_fit(function, points, y, dealt, float(ridge))
    return KernelResults(float(ridge), k, n, design, standardise, fitted)


def _deal(design: Design, k: int, delta: float, seed: int) -> Dealt:
    """The blocks of a linear fit with a slight ridge, which knows the rare events and exists for any design."""
    problem = prepare_penalised(design.sample, delta, seed).at(1e-3, 0.0)
    if k == 1:
        return Dealer(k, seed).deal(gather(design.rows))
    blocks = Blocks.of(problem, k, default_on(problem))
    return blocks.dealer.deal(gather(blocks.rows))


def _check(kernel: object, gamma: object, degree: object, blocks: object, data: object) -> None:
    if is_partitioned(data):
        raise OptionError(
            "kernel_ridge needs all rows in memory, so it does not run on a Dask DataFrame. Fit a sample."
        )
    if not callable(kernel):
        check_choice("kernel", kernel, ("rbf", "linear", "polynomial"))
    for name, value, check, kernels in (
        ("gamma", gamma, check_number, ("rbf", "polynomial")),
        ("degree", degree, check_count, ("polynomial",)),
    ):
        if value is not None and check(name, value) and kernel not in kernels:
            raise OptionError(f"This kernel has no {name}=. It belongs to {' and '.join(map(repr, kernels))}.")
    if blocks is not None:
        check_count("blocks", blocks)


def _check_ridge(ridge: object, norm_bound: object, noise_sd: object) -> None:
    if isinstance(ridge, str):
        check_choice("ridge", ridge, ("cv", "theory"))
    else:
        check_number("ridge", ridge)
    for name, value in (("norm_bound", norm_bound), ("noise_sd", noise_sd)):
        if value is not None and check_number(name, value) and ridge != "theory":
            raise OptionError(f"{name}= belongs to ridge='theory'. Set that, or leave it out.")
    if ridge == "theory" and norm_bound is None:
        raise OptionError("ridge='theory' needs norm_bound=, a limit on the curve's norm. Give it, or use ridge='cv'.")


def _block_count(asked: int | None, delta: float, n: int) -> int:
    k = block_count(
        asked, delta, n, 2 if asked else PENALISED_BLOCK // 2, "Add rows, or set blocks=1 for plain kernel ridge"
    )
    k = k if asked else max(k, -(-n // BLOCK_ROWS) | 1)
    if n > MAX_ROWS or n > k * BLOCK_ROWS:
        raise LimitError(
            f"kernel_ridge takes {MAX_ROWS:,} rows, and {BLOCK_ROWS:,} in a block; here are {n:,} in {k}. "
            "Use more blocks or a sample."
        )
    return k


class _Validated(NamedTuple):
    ridge: float
    squared_error: float


def _validate(kernel: Kernel, points: Array, y: Array, k: int, delta: float, seed: int) -> _Validated:
    """Train on a few samples of a block's size, and take the medians of their best ridges and errors."""
    generator, size = np.random.default_rng([seed, 1]), min(len(y) // max(k, 2), TUNING_ROWS)
    if size < 2:
        raise DataError(
            f"{counted(len(y), 'row')} are too few to choose the ridge on held-out rows. Give ridge= a number."
        )
    best, unit = [], np.ptp(y) or 1.0  # squares in the response's own units could overflow
    for _ in range(3):
        shuffled = generator.permutation(len(y))
        ridges, errors = held_out_errors(kernel, points, y, shuffled[:size], shuffled[size : size + 2 * TUNING_ROWS])
        losses = [unit**2 * robust_mean((error / unit) ** 2, delta) for error in errors]
        best.append((ridges[np.argmin(losses)], min(losses)))
    return _Validated(*np.median(best, axis=0).tolist())
