"""The values that some of the data's columns are given, in every combination."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd
from pandas.api.types import is_list_like, is_scalar

from robustlm.errors import OptionError


@dataclass(frozen=True)
class Settings:
    """The first column varies slowest. Without columns there is one setting, which leaves the rows as they are."""

    columns: Mapping[str, pd.Series]

    @staticmethod
    def of(at: Mapping[str, object] | None) -> Settings:
        if at is not None and not isinstance(at, Mapping):
            raise OptionError(f"at= must be a dict from columns to values, such as {{'age': [30, 60]}}, not {at!r}.")
        return Settings({name: values_for(name, given) for name, given in (at or {}).items()})

    @property
    def shape(self) -> list[int]:
        return list(map(len, self.columns.values()))

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    def crossed(self, name: str, values: Sequence[object]) -> Settings:
        return Settings({**self.columns, name: pd.Series(values, name=name)})


def values_for(name: str, given: object) -> pd.Series:
    values = pd.Series(list(given) if is_list_like(given) else [given], name=name)  # type: ignore[call-overload]
    if values.empty or values.hasnans or not all(map(is_scalar, values)):
        raise OptionError(f"The values for {name!r} must be one or more, none of them missing, not {given!r}.")
    return values
