"""Bounds for smooth functions of the coefficients: those of the tangent, moved to the function's own value."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from robustlm.core.links import Link
from robustlm.core.matrix import Array, Matrix
from robustlm.fitting.fit import Fit
from robustlm.fitting.means import Estimands
from robustlm.inference.bounds import Bounds, NormalBounds
from robustlm.inference.delta_bounds import DeltaBounds
from robustlm.inference.prediction import DeltaMeanRule

MANY_GROUPS = 64


@dataclass(frozen=True)
class Tangents:
    """The estimands are `value` + `unit` · (contrast − its estimate), for consecutive batches of contrasts."""

    value: Array
    unit: Array | float
    batches: list[Bounds]

    @property
    def se(self) -> Array:
        return self.unit * np.concatenate([bounds.se for bounds in self.batches])

    def interval(self, alpha: float) -> Array:
        reach = [np.array(bounds.interval(alpha)) - bounds.estimate for bounds in self.batches]
        return self.value + self.unit * np.concatenate(reach, axis=1)

    def pvalues(self) -> Array:
        """Against 0."""
        gaps = np.split(self.value / self.unit, np.cumsum([len(bounds.se) for bounds in self.batches])[:-1])
        return np.concatenate([each.pvalues(each.estimate - gap) for each, gap in zip(self.batches, gaps, strict=True)])


def tangents(fit: Fit, estimands: Estimands, link: Link, groups: int, slopes: Array | None = None) -> Tangents:
    """`link` is the estimands' scale. If they are means, `slopes` are their derivatives in the linear predictor.

    The rule's work is contrasts times rows. With more `groups` than the coefficients call for, each is therefore
    bounded as a prediction is, from the fit's summaries.
    """
    value, width = estimands.value, len(fit.params)
    if fit.options.penalised:
        return Tangents(value, 1.0, [NormalBounds(value, np.full(len(value), np.nan))])
    if groups > max(2 * width, MANY_GROUPS):
        return _from_summaries(fit, estimands, link, slopes)
    # Clusters hold each contrast's effect in every row at once, so they take only a few at a time.
    size = len(value) if fit.rule.dependence.count == fit.problem.n else max(2 * width, 16)
    working = np.split(fit.working(estimands.gradient), range(size, len(value), size))
    return Tangents(value, 1.0, [fit.bounds(batch, link) for batch in working])


def _from_summaries(fit: Fit, estimands: Estimands, link: Link, slopes: Array | None) -> Tangents:
    rule, unit = fit.rule.mean_rule(), slopes
    if isinstance(rule, DeltaMeanRule) and unit is None:
        # A contrast is no row: it has no sign by which to lean, and no leverage to say how few rows inform it.
        rule = replace(rule, skew=0.0, pooled_third=0.0)
        unit = np.linalg.norm(estimands.gradient @ rule.axes.T, axis=1) * np.sqrt(rule.information)
    unit = np.ones(len(estimands.value)) if unit is None else np.maximum(unit, 1e-150)
    gradient = estimands.gradient / unit[:, None]
    bounds = rule.bounds(Matrix(gradient.T), gradient @ fit.params)
    if fit.certificate is not None:
        bounds = fit.certificate.bounds(fit.working(gradient), bounds.estimate, bounds.se)
    elif isinstance(bounds, DeltaBounds):
        bounds = replace(bounds, link=link, span=1 / unit)
    return Tangents(estimands.value, unit, [bounds])
