"""What every estimator declares and provides."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from robustlm.errors import OptionError, check_count, listing, suggestion
from robustlm.families.base import Family
from robustlm.inference.rule import Rule
from robustlm.methods.default.measure import delta_rule
from robustlm.problems.plain import Problem
from robustlm.problems.solver import Estimate

type DefaultFit = Callable[[], Estimate]


@dataclass(frozen=True)
class Method:
    """A frozen set of options that can fit a problem."""

    name: ClassVar[str]
    title: ClassVar[str]
    penalties: ClassVar[tuple[str, ...]] = ("ridge", "lasso")
    partitioned: ClassVar[bool] = True  # whether it runs on rows that are not in memory
    absorbs: ClassVar[bool] = False  # whether it fits absorbed effects
    baseline: ClassVar[bool] = False  # a baseline shows what other packages give, on all the rows
    aim: ClassVar[str] = "mean"

    def __new__(cls, *args: Any, **options: Any) -> Self:
        for option in options:
            known = list(inspect.signature(cls.__init__).parameters)[1:]
            if option not in known:
                raise OptionError(
                    f"{cls.__name__} has no option {option!r}.{suggestion(option, known)} It has {listing(known, 20)}."
                )
        return super().__new__(cls)

    def __post_init__(self) -> None:
        check_count("max_iter", self.max_iter)  # type: ignore[attr-defined]

    def takes(self, family: Family) -> bool:
        return True

    def rule(self, problem: Problem, estimate: Estimate, default: DefaultFit) -> Rule:
        """How the estimate's errors and bounds are found: by default, they are the default method's."""
        centre = default()
        rule = delta_rule(problem, centre)
        own = rule.covariance
        if estimate.inflation > 1:
            own = own.mapped(math.sqrt(estimate.inflation) * np.eye(len(rule.tail)))
        return rule.for_estimate(problem.to_design(centre.coef - estimate.coef), own)

    def fit(self, problem: Problem, default: DefaultFit) -> Estimate:
        """Estimate the coefficients. `default()` gives the default method's fit of the same problem."""
        raise NotImplementedError
