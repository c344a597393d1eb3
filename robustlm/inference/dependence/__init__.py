"""The kinds of dependence between rows. A new one is a file, and an entry in KINDS."""

from __future__ import annotations

from robustlm.inference.dependence.base import Dependence
from robustlm.inference.dependence.clustered import Clustered
from robustlm.inference.dependence.independent import Independent
from robustlm.inference.dependence.serial import Serial
from robustlm.inference.dependence.stratified import Stratified
from robustlm.inference.dependence.two_way import TwoWay
from robustlm.problems.plain import Problem

KINDS: tuple[type[Dependence], ...] = (Stratified, TwoWay, Serial, Clustered, Independent)  # the first that applies


def dependence_of(problem: Problem) -> Dependence:
    return next(kind(problem) for kind in KINDS if kind.applies(problem))
