"""The errors that other packages give, so that a baseline shows what the user would otherwise get."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from robustlm.errors import counted, warn
from robustlm.inference.bounds import NormalBounds, two_sided_p
from robustlm.inference.covariance import SIGNS, Covariance, squared_lengths
from robustlm.inference.dependence import dependence_of
from robustlm.inference.dependence.independent import plain_scores
from robustlm.inference.rule import Rule, Tangent
from robustlm.inference.sandwich import Sandwich
from robustlm.numerics import linalg
from robustlm.numerics.matrix import Array

CANCELLED = 1e-10  # a variance below this share of that for independent rows is nothing but rounding
NEARLY_CANCELLED = 0.01  # any further column keeps a variance that would cancel a little above 0
WHY_CANCELLED = (
    "the residuals cancel within each cluster or time, as when an effect rests on a single one. Use finer clusters, "
    "or the default method."
)


class ModelBased(NamedTuple):
    """A covariance of dispersion · H⁻¹."""

    label: str
    dispersion: float


@dataclass(frozen=True, kw_only=True)
class UsualRule(Rule):
    kind: ClassVar[str] = "normal"
    quadratic_parts: ClassVar[tuple[str, ...]] = ("model", "by_rows")

    by_rows: Array  # the root of the covariance if the rows were independent; empty where they are
    mended: bool = False  # whether two-way clusters gave negative variances, which were raised to 0

    def bounds(self, estimand: Tangent, plain: Tangent | None = None) -> NormalBounds:
        """The scores within each unit can cancel, as when a contrast rests on one unit. The error is then unknown."""
        signed = [(1, self.covariance.extra), *zip(SIGNS, self.covariance.roots, strict=False)]
        variance = np.sum([sign * squared_lengths(root, estimand.gradient) for sign, root in signed], axis=0)
        by_rows = squared_lengths(self.by_rows, estimand.gradient)
        least = CANCELLED * by_rows
        cancelled = variance < least
        if cancelled.any():
            negative = (variance < -least).any()
            why = "two-way clusters give a negative variance. Use the default method." if negative else WHY_CANCELLED
            warn(f"There is no standard error for {counted(cancelled.sum(), 'estimate')}: {why}")
        if doubtful := np.count_nonzero(~cancelled & (variance < NEARLY_CANCELLED * by_rows)):
            warn(
                f"The standard error of {counted(doubtful, 'estimate')} is under a tenth of that for independent rows. "
                f"It is far too small if {WHY_CANCELLED}"
            )
        return NormalBounds(estimand.value, np.sqrt(np.where(cancelled, np.nan, variance)), self.df)

    def chi_squared(self, uncorrelated: Tangent) -> tuple[float, float]:
        """Wald's test."""
        t = self.bounds(uncorrelated).statistic()
        return float(t @ t), float(two_sided_p(np.sqrt(t @ t), self.df, len(t)))

    def can_test(self, contrasts: Array) -> bool:
        if not self.dependent:
            return True
        variances = np.linalg.eigvalsh(self.covariance.of(contrasts))
        return bool(variances[0] > CANCELLED * max(variances[-1], np.square(self.by_rows @ contrasts.T).sum(0).max()))

    def __add__(self, other: Self) -> Self:
        return super().__add__(other).without_negative_variances()

    def without_negative_variances(self) -> Self:
        """Two-way clusters can give a coefficient one. As in fixest, the negative eigenvalues are then raised to 0."""
        if len(self.covariance.roots) == 1:
            return self
        matrix = self.covariance.of(np.eye(self.model.shape[1]))
        if (matrix.diagonal() >= -CANCELLED * np.square(self.by_rows).sum(axis=0)).all():
            return self
        return replace(self, covariance=replace(self.covariance, roots=(linalg.square_root(matrix),)), mended=True)


def usual_rule(sandwich: Sandwich, model: ModelBased | None = None, df: float = math.inf) -> UsualRule:
    """The sandwich that the dependence calls for. `model` and `df` are a method's own, for plain independent rows."""
    dependence, none = dependence_of(sandwich.problem), sandwich.axes[:0]
    if model is not None and not dependence.dependent and not sandwich.problem.overview.weighted:
        root = math.sqrt(max(model.dispersion, sandwich.least)) * sandwich.axes
        label, covariance, usual_df = model.label, Covariance((root,), none), math.inf
    else:
        label, scores, usual_df, extra = dependence.usual(sandwich)
        covariance = Covariance.of_changes(list(map(sandwich.changes, scores)), none if extra is None else extra)
    by_rows = sandwich.changes(plain_scores(sandwich)).whitened_root() @ sandwich.axes if dependence.dependent else none
    return UsualRule(
        covariance=covariance,
        model=sandwich.axes,
        label=label,
        units=dependence.count,
        df=usual_df if dependence.dependent else min(df, usual_df),
        dependent=dependence.dependent,
        n_self_fitted=len(covariance.extra),
        by_rows=by_rows,
    ).without_negative_variances()
