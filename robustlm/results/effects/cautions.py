"""Questions about an effect that the model cannot answer, though it would give a number."""

from collections.abc import Sequence

import pandas as pd

from robustlm.design.design import Spec
from robustlm.design.matrices import MatrixSpec
from robustlm.errors import OptionError, listing, warn
from robustlm.formula.expressions import COMPARISONS, Node
from robustlm.results.effects.population import UNNAMED
from robustlm.results.effects.settings import Settings
from robustlm.results.effects.subdesign import subdesign
from robustlm.results.record import Record

# What these make is an amount in its own right, such as a profit, a rate or a capped claim.
ARITHMETIC = {
    *("+", "-", "*", "/", "&", "|", "!", "I", "abs", "round", "astype", "as_numeric", "as_integer"),
    *("ifelse", "where", "fillna", "clip", "pmin", "pmax", "minimum", "maximum"),
}
CONDITIONS = {*COMPARISONS, "%in%", "isin", "between", "isna", "notna"}


def has_ratios(spec: Spec) -> bool:
    """A ratio of means of log(y) is no ratio of means of y, and it changes with the units of y."""
    return isinstance(spec, MatrixSpec) or bool(spec.family.classes) or _is_amount(spec.formula.response.tree)


def check_ratio(spec: Spec, scale: str) -> None:
    if has_ratios(spec):
        return
    raise OptionError(
        f"The response {spec.response!r} is transformed, so a {scale} of its means says nothing of the amounts. "
        "Fit the untransformed response with a log link, as with family='poisson', and ask again."
    )


def _is_amount(node: Node) -> bool:
    if node.kind == "column" or not node.columns or node.verb in CONDITIONS:
        return True
    if node.verb == "/" and not node.args[0].columns:  # a reciprocal
        return False
    return (node.kind == "attribute" or node.verb in ARITHMETIC) and all(map(_is_amount, node.args))


def check_independent_units(record: Record, what: str) -> None:
    """Plans rest on an estimated variance that falls in proportion to the count of units."""
    facts = record.facts
    uncovered = {
        "serial=": "serial" in facts.extra_columns,
        "strata=": "strata" in facts.extra_columns,
        "two-way clusters": "second_cluster" in facts.extra_columns,
        "noise_sd=": facts.noise_sd is not None,
        "a penalty (ridge= or lasso=)": facts.penalised,
    }
    for cause in filter(uncovered.get, uncovered):
        raise OptionError(
            f"{what} does not cover {cause}: it needs estimated bounds from independent units. Fit without that, and "
            "if the rows are dependent give cluster= the one unit that is randomised."
        )


def warn_of_no_interaction(spec: Spec, variable: str, settings: Settings, groups: pd.Index) -> None:
    """An effect is asked for in several groups, but no term lets it differ between them."""
    partners = subdesign(spec, [variable]).reads
    names: Sequence[str] = groups.names if len(groups) > 1 else []
    if names == [UNNAMED] and len(partners) > 1:  # the groups may be made from a column that it interacts with
        names = []
    names = [*names, *(name for name, values in settings.columns.items() if len(values) > 1)]
    if lacking := [f"{variable}:{name}" for name in names if name not in partners]:
        warn(
            f"The model has no term {listing(lacking)}, so it assumes that the effect of {variable!r} is the same "
            "there, and these rows cannot show whether it differs. Add the interaction to the formula, with '*'."
        )
