"""Regression for the conditional mean of heavy-tailed data, with R's formulas and statsmodels' names."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from robustlm.api.generic import descend, median_of_means, select
from robustlm.api.kernels import kernel_ridge
from robustlm.api.means import covariance, mean
from robustlm.api.regression import compare, fit, fit_matrix
from robustlm.api.reports import anova, effects, load, table
from robustlm.errors import RobustlmError, RobustlmWarning
from robustlm.families.tweedie import Tweedie
from robustlm.methods import (
    Adaptive,
    Catoni,
    GeometricMedian,
    Huber,
    LeastAbsolute,
    LeastSquares,
    MedianOfMeans,
    RobustDescent,
    RobustLoss,
)
from robustlm.report.table import Table
from robustlm.results.comparison import Comparison
from robustlm.results.results import Results

if TYPE_CHECKING:
    from robustlm import datasets as datasets
    from robustlm import sklearn as sklearn

__version__ = "0.3.0"

__all__ = [
    "Adaptive",
    "Catoni",
    "Comparison",
    "GeometricMedian",
    "Huber",
    "LeastAbsolute",
    "LeastSquares",
    "MedianOfMeans",
    "Results",
    "RobustDescent",
    "RobustLoss",
    "RobustlmError",
    "RobustlmWarning",
    "Table",
    "Tweedie",
    "anova",
    "compare",
    "covariance",
    "descend",
    "effects",
    "fit",
    "fit_matrix",
    "kernel_ridge",
    "load",
    "mean",
    "median_of_means",
    "select",
    "table",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("datasets", "integrations", "sklearn"):
        return import_module(f"robustlm.{name}")
    raise AttributeError(f"module 'robustlm' has no attribute {name!r}")
