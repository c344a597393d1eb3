"""Tests of several restrictions at once, through the bounds of single contrasts.

The q restrictions are turned to the axes along which their estimates are uncorrelated, which no coding of a factor
changes. Wald's statistic is Σ t² over the axes, and under skewed noise it rejects far too often. So each t gives way to

    z_bound^(1 − w) · z_t^w,    w = (1 − 1/q) / 2

where z_bound and z_t are the normal deviates of the bounds' p-value and of Student's. The bounds only ever widen for
skew, which would add up over many axes to a test without power. One restriction has exactly the bounds' p-value.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from robustlm.core.links import IDENTITY, Link
from robustlm.core.matrix import Array
from robustlm.errors import OptionError, counted
from robustlm.fitting.fit import Fit
from robustlm.inference.bounds import NormalBounds, ratio, tail

DEPENDENT = 1e-10  # a singular value below this share of the greatest is rounding


class Restrictions(NamedTuple):
    """contrasts @ params = null. Contrasts that are `given` are taken to be 0, and only what is left is tested."""

    contrasts: Array
    null: Array
    given: Array | None = None


class JointTest(NamedTuple):
    statistic: float  # Wald's χ²
    pvalue: float
    rank: int
    obstacle: str | None = None  # why the numbers are NaN


class _Axes(NamedTuple):
    working: Array
    null: Array
    obstacle: str | None


class _Deviates(NamedTuple):
    """Of one test's axes."""

    t: Array
    pvalues: Array  # of the bounds
    df: float | None  # if the bounds are plain Student's


def joint_tests(fit: Fit, hypotheses: Sequence[Restrictions]) -> list[JointTest]:
    axes = [_axes(fit, each) for each in hypotheses]
    # A single contrast keeps its link's scale. An axis has none that all codings share, so it is taken as linear.
    links = [fit.problem.family.link if len(each.null) == 1 else IDENTITY for each in axes]
    found = {
        link: _deviates(fit, [each for each, own in zip(axes, links, strict=True) if own is link], link)
        for link in set(links)
    }
    tests = []
    for hypothesis, each, link in zip(hypotheses, axes, links, strict=True):
        own = next(found[link])
        if each.obstacle:
            tests.append(JointTest(np.nan, np.nan, len(own.t), each.obstacle))
        else:
            p = _pvalue(fit, own) if fit.certificate is None else _certified_pvalue(fit, hypothesis)
            tests.append(JointTest(float(own.t @ own.t), p, len(own.t)))
    return tests


def _deviates(fit: Fit, sets: Sequence[_Axes], link: Link) -> Iterator[_Deviates]:
    """Of each set of axes, from one pass over the rows."""
    bounds = fit.rule.bounds(np.concatenate([each.working for each in sets]), link)
    null, start = np.concatenate([each.null for each in sets]), 0
    t, pvalues = np.abs(ratio(bounds.estimate - null, bounds.se)), bounds.pvalues(null)
    for each in sets:
        own = slice(start, start := start + len(each.null))
        yield _Deviates(t[own], pvalues[own], bounds.df if isinstance(bounds, NormalBounds) else None)


def _pvalue(fit: Fit, deviates: _Deviates) -> float:
    t, q = deviates.t, len(deviates.t)
    if deviates.df is not None:
        return float(tail(np.sqrt(t @ t), deviates.df, q))
    student, w = tail(t, max(fit.rule.max_rank, 1), 1), (1 - 1 / q) / 2
    z_bound, z_t = np.abs(scipy.special.ndtri(np.maximum([deviates.pvalues, student], 1e-300) / 2))
    # Of many axes among few clusters, some have a small variance by chance. Borrowing makes up for about half of that,
    # so the sum takes the root of Hotelling's factor.
    shrinking = np.sqrt(1 - (q - 1) / fit.rule.max_rank) if _dependent(fit) else 1.0
    return float(scipy.special.chdtrc(q, shrinking * np.sum((z_bound ** (1 - w) * z_t**w) ** 2)))


def _dependent(fit: Fit) -> bool:
    return bool(fit.problem.sample.groupings)


def _certified_pvalue(fit: Fit, hypothesis: Restrictions) -> float:
    """Bonferroni's. The theorem allows no choice by the response, so it is of the contrasts as they were written."""
    working = fit.working(hypothesis.contrasts)
    if hypothesis.given is not None:
        given, whitener = fit.working(hypothesis.given), fit.rule.sandwich.whitener
        working = working - np.linalg.lstsq((given @ whitener).T, (working @ whitener).T, rcond=None)[0].T @ given
    return min(len(working) * float(fit.bounds(working).pvalues(hypothesis.null).min()), 1.0)


def _axes(fit: Fit, hypothesis: Restrictions) -> _Axes:
    covariance, own = fit.rule.covariance, fit.working(hypothesis.contrasts)
    given = own[:0]
    if hypothesis.given is not None:  # take out what their estimates predict of ours
        given, _ = _orthonormal(fit, fit.working(hypothesis.given), np.zeros(len(hypothesis.given)))
        joint, k = covariance.of(np.concatenate([given, own])), len(given)
        own = own - np.linalg.lstsq(joint[:k, :k], joint[:k, k:], rcond=None)[0].T @ given
    working, null = _orthonormal(fit, own, hypothesis.null)
    obstacle = _obstacle(fit, np.concatenate([given, working]))
    if len(working) == 1:
        return _Axes(own[:1], hypothesis.null[:1], obstacle)
    turn = np.linalg.eigh(covariance.of(working))[1].T
    return _Axes(turn @ working, turn @ null, obstacle)


def _orthonormal(fit: Fit, working: Array, null: Array) -> tuple[Array, Array]:
    """The same restrictions without repeats, in whitened coordinates, where the rank does not depend on units."""
    whitened = working @ fit.rule.sandwich.whitener
    lengths = np.linalg.norm(whitened, axis=1)
    left, singular, _ = np.linalg.svd(whitened / lengths[:, None], full_matrices=False)
    kept, target = singular > DEPENDENT * singular[0], null / lengths
    left, singular = left[:, kept], singular[kept]
    if np.linalg.norm(target - left @ (target @ left)) > 1e-8 * np.linalg.norm(target):
        raise OptionError("The restrictions contradict each other, so no coefficients can meet them. Drop one.")
    mix = (left / singular).T / lengths
    return mix @ working, mix @ null


def _obstacle(fit: Fit, working: Array) -> str | None:
    rule = fit.rule
    if not _dependent(fit):
        return None
    if not fit.options.method.baseline:
        enough = len(working) <= rule.max_rank
    else:
        variances = np.linalg.eigvalsh(rule.covariance.of(working))
        enough = variances[0] > DEPENDENT * variances[-1] > 0 and variances[0] > 2 * rule.sandwich.least
    if enough:
        return None
    return f"{counted(rule.dependence.count, 'independent unit')} cannot tell the spread of {len(working):,} contrasts"
