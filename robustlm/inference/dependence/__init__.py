"""The kinds of dependence between rows. A new one is a file, and an entry in KINDS."""

from robustlm.inference.dependence.base import Dependence
from robustlm.inference.dependence.clustered import Clustered
from robustlm.inference.dependence.independent import Independent
from robustlm.inference.dependence.serial import Serial
from robustlm.inference.dependence.stratified import Stratified
from robustlm.inference.dependence.two_way import TwoWay
from robustlm.problems.plain import Problem

KINDS: dict[str, type[Dependence]] = {"strata": Stratified, "serial": Serial}  # by their names in `Sample.groupings`


def dependence_of(problem: Problem) -> Dependence:
    """Clusters come last, since a survey has them too."""
    groupings = problem.sample.groupings
    for name, kind in KINDS.items():
        if name in groupings:
            return kind(problem)
    if len(groupings.get("cluster", ())) == 2:
        return TwoWay(problem)
    return Clustered(problem) if problem.overview.clusters else Independent(problem)
