"""Tests of several restrictions at once, through the bounds of single contrasts.

The q restrictions are turned to the axes along which their estimates are uncorrelated, which no coding of a factor
changes. The rule of the fit then adds up the evidence on those axes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from robustlm.errors import OptionError, counted
from robustlm.inference.bounds import Bounds
from robustlm.inference.rule import Rule, Tangent
from robustlm.numerics.matrix import Array

DEPENDENT = 1e-10  # a singular value below this share of the greatest is rounding


class Restrictions(NamedTuple):
    """contrasts @ params = null. Contrasts that are `given` are taken to be 0, and only what is left is tested."""

    contrasts: Array
    null: Array
    given: Array | None = None


class JointTest(NamedTuple):
    statistic: float  # χ²
    pvalue: float
    rank: int
    obstacle: str | None = None  # why the numbers are NaN


def joint_test(rule: Rule, params: Array, hypothesis: Restrictions) -> JointTest:
    axes, null, given = _axes(rule, hypothesis)
    q = len(axes)
    if not rule.can_test(np.concatenate([given, axes])):
        units = counted(rule.units, "independent unit")
        return JointTest(np.nan, np.nan, q, f"{units} cannot tell the spread of {counted(len(given) + q, 'contrast')}")
    estimate, gradient = Tangent.linear(axes, params)
    return JointTest(*rule.chi_squared(Tangent(estimate - null, gradient)), q)


def certified_test(
    rule: Rule, params: Array, hypothesis: Restrictions, bound: Callable[[Tangent], Bounds]
) -> JointTest:
    """Bonferroni's. The theorem allows no choice by the response, so it is of the contrasts as they were written."""
    contrasts, null, given = hypothesis
    rank = len(_orthonormal(rule, contrasts, null)[0])
    if given is not None:
        contrasts = contrasts - np.linalg.lstsq(rule.model @ given.T, rule.model @ contrasts.T, rcond=None)[0].T @ given
    p = min(len(contrasts) * float(bound(Tangent.linear(contrasts, params)).pvalues(null).min()), 1.0)
    return JointTest(float(scipy.special.chdtri(rank, max(p, 1e-300))), p, rank)


def _axes(rule: Rule, hypothesis: Restrictions) -> tuple[Array, Array, Array]:
    """The uncorrelated contrasts and their null values, and then the given contrasts."""
    own, given = hypothesis.contrasts, hypothesis.contrasts[:0]
    if hypothesis.given is not None:  # take out what their estimates predict of ours
        given, _ = _orthonormal(rule, hypothesis.given, np.zeros(len(hypothesis.given)))
        joint, k = rule.spread_of(np.concatenate([given, own])), len(given)
        own = own - np.linalg.lstsq(joint[:k, :k], joint[:k, k:], rcond=None)[0].T @ given
    axes, null = _orthonormal(rule, own, hypothesis.null)
    turn = np.linalg.eigh(rule.spread_of(axes))[1].T
    return turn @ axes, turn @ null, given


def _orthonormal(rule: Rule, contrasts: Array, null: Array) -> tuple[Array, Array]:
    """The same restrictions without repeats, in whitened coordinates, where the rank does not depend on units."""
    whitened = contrasts @ rule.model.T
    lengths = np.linalg.norm(whitened, axis=1)
    left, singular, _ = np.linalg.svd(whitened / lengths[:, None], full_matrices=False)
    kept, target = singular > DEPENDENT * singular[0], null / lengths
    left, singular = left[:, kept], singular[kept]
    if np.linalg.norm(target - left @ (target @ left)) > 1e-8 * np.linalg.norm(target):
        raise OptionError("The restrictions contradict each other, so no coefficients can meet them. Drop one.")
    mix = (left / singular).T / lengths
    return mix @ contrasts, mix @ null
