"""The notes that name single rows or clusters. They need the rows, and a saved file holds none of them."""

from collections.abc import Hashable, Iterator, Sequence

from robustlm.design.dependence import CLUSTER_ROLES
from robustlm.design.design import Design
from robustlm.design.request import is_unnamed
from robustlm.errors import listing
from robustlm.fitting.dominant import Swing, largest_residual, swings
from robustlm.fitting.fit import Fit
from robustlm.inference.bounds import Bounds
from robustlm.methods.default.bounds import DeltaBounds
from robustlm.results.facts import row_text

MOST_NAMED = 3  # rows or clusters


def named_rows(design: Design, fit: Fit, bounds: Bounds, names: Sequence[str]) -> Iterator[str]:
    """`bounds` and `names` are those of the estimable coefficients."""
    if fit.problem.n - len(names) >= 4 and (largest := largest_residual(fit)):
        kept = "" if fit.estimate.blocks else f", and {largest.kept:.0%} of it was kept"
        yield (
            f"Row {row_text(design.row_name(largest.label))} dominates: it has {largest.share:.0%} of the squared "
            f"residuals{kept}. Check its value."
        )
    by_unit: dict[tuple[int, Hashable], list[Swing]] = {}
    for swing in swings(fit, bounds) if isinstance(bounds, DeltaBounds) else ():
        by_unit.setdefault((swing.grouping, swing.label), []).append(swing)
    for own in sorted(by_unit.values(), key=lambda own: -sum(each.share for each in own))[:MOST_NAMED]:
        yield _sentence(_unit(design, own[0]), own, names)


def _unit(design: Design, swing: Swing) -> str:
    row, columns = row_text(design.row_name(swing.label)), design.extra_columns
    if "serial" in columns:
        return f"The run of times that holds row {row}"
    if (column := columns.get(CLUSTER_ROLES[swing.grouping])) is None:
        return f"Row {row}"
    if is_unnamed(column) or "strata" in columns or not design.rows.in_memory:
        return f"The cluster that holds row {row}"
    return f"The cluster {column} = {row_text(design.frame[column].iloc[swing.label])}"


def _sentence(unit: str, own: Sequence[Swing], names: Sequence[str]) -> str:
    phrases = {
        "opens the upper bound of {}": [each for each in own if each.opens > 0],
        "opens the lower bound of {}": [each for each in own if each.opens < 0],
        "makes up most of the variance of {}": [each for each in own if not each.opens],
        "reverses the sign of {} in the plain fit": [each for each in own if each.reverses],
    }
    said = [
        text.format(listing([names[each.coefficient] for each in some], 4)) for text, some in phrases.items() if some
    ]
    strongest = max(own, key=lambda each: each.share)
    return (
        f"{unit} {', and '.join(said)}. It adds about {strongest.change:.4g} to the plain fit's "
        f"{names[strongest.coefficient]!r}, and the bounds allow that it is real."
    )
