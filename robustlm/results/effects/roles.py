"""What a fit knows about its rows beside the formula: their weights, their exposure and their dependence.

Every call that takes new rows asks here, so that all of them read a table alike.
"""

from collections.abc import Collection
from dataclasses import dataclass
from numbers import Real

import numpy as np

from robustlm.data.frames import Frame, PerRow
from robustlm.design.design import Spec
from robustlm.design.matrices import MatrixSpec
from robustlm.design.request import WEIGHT_ROLES, as_amounts, is_unnamed
from robustlm.errors import DataError, OptionError, counted, warn
from robustlm.families.links import LOG
from robustlm.formula.expressions import Node
from robustlm.numerics.matrix import Array
from robustlm.results.record import Record


@dataclass(frozen=True)
class Roles:
    """What is still to be read from a table. The training rows already hold the fit's weights and dependence."""

    weights: dict[str, PerRow]  # under "weights" and "freq_weights"
    dependence: dict[str, str]  # the column behind each of cluster= and its kin
    lost_dependence: list[str]  # those that the fit had and the new rows lack, in words
    exposure: PerRow  # None if there is none, and ... for the exponential of the offset

    @staticmethod
    def of(record: Record, columns: Collection[str] | None, weights: PerRow, exposure: PerRow, scored: bool) -> Roles:
        """`columns` are those of the new rows, if there are any. Rows that are `scored` must be weighted as the fit."""
        named = {} if columns is None else _named_columns(record)
        found = {role: name for role, name in named.items() if name in (columns or ())}
        lost = {role: name for role, name in named.items() if role not in found}
        own = {role: found.pop(role) for role in WEIGHT_ROLES if role in found}
        if weights is not None:
            stands_for_repeats = scored and "freq_weights" in lost and "weights" not in named
            own["freq_weights" if stands_for_repeats else "weights"] = weights
        elif lost_weights := [_described(role, lost[role]) for role in WEIGHT_ROLES if role in lost]:
            message = (
                f"The fit had {' and '.join(lost_weights)}, which the new rows lack. Give theirs as weights=, or "
                "weights=1 to count all rows alike."
            )
            if scored:
                raise DataError(message)
            warn(f"{message} These means and totals go without them.")
        lost_dependence = [_described(role, name) for role, name in lost.items() if role not in WEIGHT_ROLES]
        return Roles(own, found, lost_dependence, _exposure(record.spec, exposure))

    @property
    def given(self) -> list[PerRow]:
        """All that must be read from the table or aligned with it."""
        exposure = [] if self.exposure is None or self.exposure is ... else [self.exposure]
        return [each for each in (*self.weights.values(), *exposure) if not isinstance(each, Real)]

    def read_weights(self, frame: Frame) -> dict[str, Array]:
        return {role: _amounts(frame, role, given) for role, given in self.weights.items()}

    def read_exposure(self, frame: Frame, rows: Array | slice, offset: Array | None) -> Array | None:
        if self.exposure is None:
            return None
        if self.exposure is ...:
            assert offset is not None
            return np.exp(offset)
        exposure = _amounts(frame, "exposure", self.exposure)[rows]
        if count := np.count_nonzero(~(exposure > 0)):
            raise DataError(f"The exposure is 0 or missing in {counted(count, 'row')}, so no rate exists. Drop them.")
        return exposure

    def heading(self, spec: Spec) -> str | None:
        """What was taken for exposure, for a result to show."""
        if self.exposure is None:
            return None
        if self.exposure is ... and not isinstance(spec, MatrixSpec):
            return "exposure: " + " * ".join(_exponential(each.tree.args[1]) for each in spec.formula.offsets)
        name = self.exposure if isinstance(self.exposure, str) else getattr(self.exposure, "name", None)
        return f"exposure: {name or 'as given'}"


def _exponential(node: Node) -> str:
    return node.args[1].text if node.verb == "log" and len(node.args) == 2 else f"exp({node.text})"


def _named_columns(record: Record) -> dict[str, str]:
    """The column behind each role in the fit. `weights=df.w` counts as naming its column."""
    named = dict(record.facts.extra_columns)
    if any(is_unnamed(name) for name in named.values()) and record.training is not None:
        design = record.design
        own = design.request.named_columns(design.frame) if design.rows.in_memory else ()
        given = {role: getattr(getattr(design.request, role, None), "name", None) for role in named}
        named |= {role: str(name) for role, name in given.items() if str(name) in own}
    return named


def _described(role: str, name: str) -> str:
    option = role.removeprefix("second_")
    return f"an array for {option}=" if is_unnamed(name) else f"{option}={name!r}"


def _exposure(spec: Spec, given: PerRow) -> PerRow:
    if given is ...:
        return ... if spec.family.link is LOG and not isinstance(spec, MatrixSpec) and spec.formula.offsets else None
    if given is not None and spec.family.classes:
        raise OptionError(f"The {spec.family.name} family predicts shares, which have no exposure. Use weights=.")
    return given


def _amounts(frame: Frame, role: str, given: PerRow) -> Array:
    if isinstance(given, Real):
        given = np.full(frame.length, given)
    return as_amounts(frame[given] if isinstance(given, str) else frame.one_column(given, f"{role}="), role)
