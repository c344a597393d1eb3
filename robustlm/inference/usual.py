"""The errors that other packages give, so that a baseline shows what the user would otherwise get."""

from __future__ import annotations

import math
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from robustlm.core.links import Link
from robustlm.core.matrix import Array, Matrix
from robustlm.inference.absorbed import spent
from robustlm.inference.bounds import NormalBounds
from robustlm.inference.dependence.base import Sums, Usual
from robustlm.inference.prediction import NormalMeanRule
from robustlm.inference.rule import Rule
from robustlm.inference.sandwich import Covariance, Sandwich


class ModelBased(NamedTuple):
    """A covariance of dispersion · H⁻¹."""

    label: str
    dispersion: float


class UsualRule(Rule):
    """A sandwich of the kind that the dependence calls for, or for unweighted independent rows a model-based one."""

    def __init__(self, sandwich: Sandwich, coef: Array, model: ModelBased | None = None, df: float = math.inf) -> None:
        super().__init__(sandwich, coef)
        simple = self.dependence.count == self.problem.n and not self.problem.sample.groupings
        self.model, self.df = model if simple and not self.problem.census.weighted else None, df if simple else math.inf
        problem = self.problem
        if problem.sample.absorbed and problem.family.linear and "serial" not in problem.sample.groupings:  # as feols
            self.df = float(problem.n - problem.width - spent(problem) if simple else self.dependence.count - 1)

    @cached_property
    def _usual(self) -> Usual:
        if self.model is None:
            return self.dependence.usual(self.sandwich)
        return Usual(self.model.label, [], self.model.dispersion * self.sandwich.root.T @ self.sandwich.root)

    @property
    def label(self) -> str:
        return self._usual.label

    @property
    def n_unseen(self) -> int:
        return self._usual.n_unseen

    def bounds(self, contrasts: Array, link: Link) -> NormalBounds:
        directions, unit = self.sandwich.directions(contrasts)
        _, terms, fixed, _ = self._usual
        variance = sum(factor * sums.reduce(partial(_variances, directions)) for factor, sums in terms)
        if fixed is not None:
            variance = variance + np.einsum("ij,ij->i", directions @ fixed, directions).clip(0)
        # Two-way clustering subtracts, and can leave nothing.
        variance = np.where(variance < -self.sandwich.least, np.nan, np.maximum(variance, self.sandwich.least))
        return NormalBounds(contrasts @ self.coef, unit * np.sqrt(variance), self.df)

    @cached_property
    def covariance(self) -> Covariance:
        _, terms, fixed, _ = self._usual
        meat = sum(factor * sums.reduce(_meat) for factor, sums in terms) + (0 if fixed is None else fixed)
        axes, variances = self.sandwich.covariance(np.asarray(meat))
        return Covariance(axes, np.where(np.abs(variances) < self.sandwich.least, self.sandwich.least, variances))

    def mean_rule(self) -> NormalMeanRule:
        axes, variances = self.covariance
        return NormalMeanRule(np.array([self.problem.to_design(axis) for axis in axes.T]), variances.clip(0), self.df)


def _meat(sums: Sums) -> Array:
    return sums.X.gram(sums.squares)


def _variances(directions: Array, sums: Sums) -> Array:
    def of(X: Matrix, squares: Array) -> Array:
        return np.dot(np.square(X.dot(directions)), squares)

    return np.sum([of(sums.X.take(some), sums.squares[some]) for some in sums.X.slices(len(directions))], axis=0)
