"""robustlm as scikit-learn estimators.

They pass ``check_estimator``, but for ``check_sample_weight_equivalence_on_dense_data``. That check wants a weight of
2 to act as two rows, whereas here weights are free of scale: a row with a large weight is still one row of evidence.
For repeats, use ``freq_weights`` in :func:`robustlm.fit_matrix`.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from robustlm.api.regression import fit_matrix
from robustlm.errors import DataError, OptionError, require
from robustlm.families import as_family
from robustlm.families.base import Family
from robustlm.methods import Method
from robustlm.numerics.matrix import Array

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_array, check_is_fitted, validate_data  # noqa: E402

WIDE_RIDGE = 1e-6


def _weights(sample_weight: ArrayLike | None, rows: int) -> Array | None:
    if sample_weight is None:
        return None
    given = np.asarray(sample_weight)
    weights = check_array(
        given if given.ndim else given.repeat(rows), ensure_2d=False, dtype=float, input_name="sample_weight"
    )
    if weights.shape != (rows,) or not weights.any():
        raise DataError("sample_weight needs one number, or one for each row, and they must not all be zero.")
    return weights


class _Estimator(BaseEstimator):
    method: str | Method
    delta: float
    ridge: float | str
    lasso: float | str
    fit_intercept: bool
    seed: int

    def _design(self, X: Array) -> Array:
        return np.column_stack([np.ones(len(X)), X]) if self.fit_intercept else X

    def _named(self, design: Array) -> Array | pd.DataFrame:
        """A penalty on named columns needs the features' names."""
        if not hasattr(self, "feature_names_in_") or not any(isinstance(p, Mapping) for p in (self.ridge, self.lasso)):
            return design
        names = list(self.feature_names_in_)
        return pd.DataFrame(design, columns=["Intercept", *names] if self.fit_intercept else names)

    def _fit(self, X: Array, y: Array, weights: Array | None, family: str | Family, balance: bool = False) -> Array:
        """Returns the coefficients, one row for each output, with the intercept first."""
        design, rows = self._design(X), len(X) if weights is None else np.count_nonzero(weights)
        ridge = WIDE_RIDGE if rows <= design.shape[1] and not (self.ridge or self.lasso) else self.ridge
        self.results_ = fit_matrix(
            self._named(design),
            y,
            method=self.method,
            family=family,
            delta=self.delta,
            ridge=ridge,
            lasso=self.lasso,
            seed=self.seed,
            weights=weights,
            balance=balance,
        )
        self.n_iter_ = max(self.results_.n_iter, 1)
        params = np.nan_to_num(np.atleast_2d(self.results_.params.to_numpy().T))
        return params if self.fit_intercept else np.pad(params, ((0, 0), (1, 0)))

    def _checked(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=float)

    def _mean(self, X: ArrayLike) -> Array:
        design = self._design(self._checked(X))
        return self.results_.predict(design).to_numpy(copy=True)


class RobustRegressor(RegressorMixin, _Estimator):
    """Regression for the conditional mean of a heavy-tailed target.

    With no more rows than coefficients and no penalty, a ridge of 1e-6 is used, so that a search never fails
    on a small fold.

    Parameters
    ----------
    method, family, delta, ridge, lasso, balance, seed
        As for :func:`robustlm.fit_matrix`. The family is any that has no classes, by name or as an object. A dict of
        penalties names columns of a DataFrame, or x1, x2, ... of an array.
    fit_intercept : bool

    Attributes
    ----------
    coef_, intercept_, n_iter_
        As in scikit-learn.
    results_ : Results
        The full result, with bounds.

    Examples
    --------
    >>> from robustlm.sklearn import RobustRegressor
    >>> RobustRegressor().fit([[0], [1], [2], [3]], [1, 3, 5, 7]).predict([[4]]).round(6)
    array([9.])
    """

    balance = False  # of an estimator that was pickled without it

    def __init__(
        self,
        method: str | Method = "catoni",
        *,
        family: str | Family = "gaussian",
        delta: float = 0.05,
        ridge: float | str = 0.0,
        lasso: float | str = 0.0,
        balance: bool = False,
        fit_intercept: bool = True,
        seed: int = 0,
    ) -> None:
        self.method = method
        self.family = family
        self.balance = balance
        self.delta = delta
        self.ridge = ridge
        self.lasso = lasso
        self.fit_intercept = fit_intercept
        self.seed = seed

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Fit. `sample_weight` is :func:`robustlm.fit`'s ``weights``: free of scale, and not repeats."""
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        family = as_family(self.family)
        if family.most_classes:
            raise OptionError(f"The {family.name} family models classes. Use RobustClassifier for it.")
        (params,) = self._fit(X, y, _weights(sample_weight, len(X)), family, self.balance)
        self.intercept_, self.coef_ = float(params[0]), params[1:]
        return self

    def predict(self, X: ArrayLike) -> Array:
        """The predicted means."""
        return self._mean(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        with suppress(OptionError):  # an unknown family is for `fit` to refuse
            tags.target_tags.positive_only = as_family(self.family).link.means[0] >= 0
        return tags


class RobustClassifier(ClassifierMixin, _Estimator):
    """Logistic or multinomial regression with robust gradients.

    Parameters
    ----------
    method, delta, ridge, lasso, seed
        As for :func:`robustlm.fit`. The default light ridge keeps the fit finite when classes are separated.
    fit_intercept : bool

    Attributes
    ----------
    classes_, coef_, intercept_, n_iter_
        As in scikit-learn. With more than two classes, the first one's coefficients are 0.
    results_ : Results

    Examples
    --------
    >>> from robustlm.sklearn import RobustClassifier
    >>> RobustClassifier().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"]).predict([[5]]).tolist()
    ['yes']
    """

    def __init__(
        self,
        method: str | Method = "catoni",
        *,
        delta: float = 0.05,
        ridge: float | str = 1e-3,
        lasso: float | str = 0.0,
        fit_intercept: bool = True,
        seed: int = 0,
    ) -> None:
        self.method = method
        self.delta = delta
        self.ridge = ridge
        self.lasso = lasso
        self.fit_intercept = fit_intercept
        self.seed = seed

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Fit. `sample_weight` is :func:`robustlm.fit`'s ``weights``: free of scale, and not repeats."""
        X, y = validate_data(self, X, y, dtype=float, ensure_min_samples=2)
        check_classification_targets(y)
        weights = _weights(sample_weight, len(X))
        self.classes_ = np.unique(y if weights is None else y[weights != 0])
        if len(self.classes_) < 2:
            raise DataError(f"y holds only one class, {self.classes_[0]}, and a classifier needs at least two.")
        codes = np.minimum(np.searchsorted(self.classes_, y), len(self.classes_) - 1)
        params = self._fit(X, codes, weights, "binomial" if len(self.classes_) == 2 else "multinomial")
        params = params if len(self.classes_) == 2 else np.pad(params, ((1, 0), (0, 0)))
        self.intercept_, self.coef_ = params[:, 0], params[:, 1:]
        return self

    def decision_function(self, X: ArrayLike) -> Array:
        """The log odds against the first class."""
        scores = self._checked(X) @ self.coef_.T + self.intercept_
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: ArrayLike) -> Array:
        """Each class's probability."""
        mean = self._mean(X)
        return np.column_stack([1 - mean, mean]) if mean.ndim == 1 else mean

    def predict(self, X: ArrayLike) -> Array:
        """The likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
