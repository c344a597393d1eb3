"""The options of a fit, checked against each other."""

import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from robustlm.errors import OptionError, check_choice, check_count, check_number, listing
from robustlm.families.base import Family
from robustlm.methods import METHODS, Method
from robustlm.methods.blockwise import BlockMethod

PENALTIES = ("lasso", "ridge")


class Setting(NamedTuple):
    """What the rows bring with them, as far as it limits the options."""

    family: Family
    weighted: bool = False
    clustered: bool = False
    partitioned: bool = False
    absorbed: bool = False


@dataclass(frozen=True)
class Options:
    method: Method
    delta: float = 0.05
    ridge: Any = 0.0  # a number or "cv", or a dict of those by term
    lasso: Any = 0.0
    noise_sd: float | None = None
    seed: int = 0
    balance: bool | str | Sequence[str] = False

    def __post_init__(self) -> None:
        check_number("delta", self.delta, below=1)
        check_count("seed", self.seed, 0)
        for name in PENALTIES:
            object.__setattr__(self, name, _checked_strength(name, getattr(self, name)))
        object.__setattr__(self, "balance", _checked_balance(self.balance))
        if self.noise_sd is not None:
            check_number("noise_sd", self.noise_sd)

    @property
    def penalised(self) -> bool:
        return bool(self.penalised_terms)

    def strengths(self, penalty: str) -> dict[str | None, float | str]:
        """The strengths of "ridge" or "lasso" that are not 0, by term. None stands for all terms."""
        if not (given := getattr(self, penalty)):
            return {}
        return {term: value for term, value in (given if isinstance(given, dict) else {None: given}).items() if value}

    @property
    def penalised_terms(self) -> list[str | None]:
        return list(dict.fromkeys(term for name in PENALTIES for term in self.strengths(name)))

    @property
    def balanced_by(self) -> tuple[str, ...]:
        return self.balance if isinstance(self.balance, tuple) else ()

    def obstacle(self, setting: Setting) -> str | None:
        """Why these options cannot be honoured, if they cannot."""
        method = self.method
        if not method.takes(setting.family):
            return (
                f"method={method.name!r} has no {setting.family.name} family. Use family='gaussian' or another method."
            )
        if self.balance and setting.family.per_class:
            return f"balance= is not offered for the {setting.family.name} family. Leave it out."
        for name in filter(self.strengths, PENALTIES):
            if name not in method.penalties:
                return f"method={method.name!r} cannot honour {name}=. Leave it out, or use the default method."
            if "cv" in self.strengths(name).values() and setting.partitioned:
                return f"{name}='cv' does not run on a Dask DataFrame. Choose it on a sample, and pass the number."
        if setting.partitioned and not method.partitioned:
            able = listing(name for name, other in METHODS.items() if other.partitioned)
            return f"method={method.name!r} needs all rows in memory. On a Dask DataFrame use one of {able}."
        if setting.partitioned and setting.clustered and isinstance(method, BlockMethod):
            return f"method={method.name!r} cannot deal clusters into blocks on a Dask DataFrame. Use the default."
        if setting.absorbed:
            unoffered = {
                f"method={method.name!r}": not method.absorbs,
                f"the {setting.family.name} family": setting.family.bounded,
                "ridge= or lasso=": self.penalised,
                "balance=": self.balance,
                "noise_sd= (certified bounds)": self.noise_sd,
            }
            for cause in filter(unoffered.get, unoffered):
                return f"Absorbed effects (after '|') do not work with {cause}. Leave that out, or write factor(g)."
        if self.noise_sd is not None:
            uncovered = {
                "clusters, strata or times": setting.clustered,
                "weights": setting.weighted,
                "a penalty": self.penalised,
                "balance=": self.balance,
                f"the {setting.family.name} family": not setting.family.linear,
                f"method={method.name!r}, which does not estimate the mean": method.aim != "mean",
            }
            for cause in filter(uncovered.get, uncovered):
                return f"noise_sd= certifies bounds by a theorem that does not cover {cause}. Leave one of them out."
        return None

    def check(self, setting: Setting) -> None:
        if obstacle := self.obstacle(setting):
            raise OptionError(obstacle)


def _checked_strength(name: str, given: object) -> float | str | dict[str, float | str]:
    """A dict is copied, so that the caller's later edits do not reach it."""

    def one(label: str, value: Any) -> float | str:
        return check_choice(label, value, ["cv"]) if isinstance(value, str) else check_number(label, value, zero=True)

    if not isinstance(given, Mapping):
        return one(name, given)
    if not all(isinstance(term, str) for term in given):
        raise OptionError(f"The keys of {name}= must be the names of terms, as in {name}={{'postcode': 'cv'}}.")
    return {term: one(f"{name}[{term!r}]", value) for term, value in given.items()}


def _checked_balance(given: object) -> bool | tuple[str, ...]:
    if isinstance(given, bool | np.bool_):
        return bool(given)
    columns = [given] if isinstance(given, str) else given
    if not (isinstance(columns, list | tuple) and columns and all(isinstance(column, str) for column in columns)):
        raise OptionError(
            f"balance must be True, False, a column's name or a list of names, not {reprlib.repr(given)}."
        )
    return tuple(dict.fromkeys(columns))
