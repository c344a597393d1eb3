"""What is known of a fit as soon as it is made, and what its reader should beware of."""

from collections.abc import Hashable
from dataclasses import dataclass

from robustlm.design.dependence import CLUSTER_ROLES
from robustlm.design.design import Design
from robustlm.design.request import is_unnamed
from robustlm.fitting.fit import Fit
from robustlm.inference.dependence import dependence_of
from robustlm.numerics.matrix import Array
from robustlm.problems.penalised import any_strength


@dataclass(frozen=True)
class Facts:
    method: str
    delta: float
    ridge: float | dict[str, float]
    lasso: float | dict[str, float]
    noise_sd: float | None
    nobs: int
    rows_incomplete: int
    rows_weightless: int
    clusters: int
    extra_columns: dict[str, str]
    has_constant: bool
    converged: bool
    iterations: int
    blocks: int | None
    params: Array  # flat, with 0 where aliased
    estimable: Array
    null: Array | None
    path: Array | None
    dependence: str  # in words; empty for independent rows
    remarks: tuple[str, ...]
    grouping_sizes: tuple[int, ...]  # how many clusters or times each column behind `dependence` has
    balanced_by: tuple[str, ...] | None = None  # empty for the overall total
    rows_singleton: int = 0  # rows dropped for being alone in an absorbed group
    rows_in_zero_groups: int = 0  # and for being in one whose responses are all 0

    @staticmethod
    def of(design: Design, fit: Fit) -> Facts:
        options, problem, estimate = fit.options, fit.problem, fit.estimate
        dependence = dependence_of(problem)
        return Facts(
            method=options.method.name,
            delta=float(options.delta),
            ridge=options.ridge,
            lasso=options.lasso,
            noise_sd=options.noise_sd,
            nobs=design.rows_of_trials or int(problem.n),
            rows_incomplete=design.dropped,
            rows_weightless=design.unweighted,
            clusters=problem.overview.clusters,
            extra_columns=design.extra_columns,
            has_constant=problem.sample.constant is not None or bool(problem.sample.absorbed),
            converged=bool(estimate.converged),
            iterations=int(estimate.n_iter),
            blocks=estimate.blocks,
            params=fit.params,
            estimable=fit.estimable,
            null=problem.basis.null,
            path=estimate.path,
            dependence=dependence.describe(grouping_columns(design.extra_columns)),
            remarks=estimate.remarks,
            grouping_sizes=dependence.sizes,
            balanced_by=options.balanced_by if options.balance else None,
            rows_singleton=design.singletons,
            rows_in_zero_groups=design.zero_groups,
        )

    @property
    def penalised(self) -> bool:
        return any_strength(self.ridge, self.lasso)


def grouping_columns(extra_columns: dict[str, str]) -> list[str | None]:
    """The names behind cluster=, serial= and strata=, or None for one that came as an array."""
    names = [extra_columns[role] for role in (*CLUSTER_ROLES, "serial", "strata") if role in extra_columns]
    return [None if is_unnamed(name) else name for name in names]


def row_text(name: Hashable) -> str:
    """An index entry as the user would write it."""
    if isinstance(name, tuple):
        return f"({', '.join(map(row_text, name))})"
    return repr(str(name)) if isinstance(name, str) else str(name)
