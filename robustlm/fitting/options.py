"""The options of a fit, checked against each other."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from robustlm.core.family import Family
from robustlm.errors import OptionError, check_choice, check_count, check_number, listing
from robustlm.methods import METHODS, Method


@dataclass(frozen=True)
class Setting:
    """What the rows bring with them, as far as it limits the options."""

    family: Family
    weighted: bool = False
    clustered: bool = False
    partitioned: bool = False


@dataclass(frozen=True)
class Options:
    method: Method
    delta: float = 0.05
    ridge: Any = 0.0  # a number or "cv"
    lasso: Any = 0.0
    noise_sd: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_number("delta", self.delta, below=1)
        check_count("seed", self.seed, 0)
        for name, strength in (("ridge", self.ridge), ("lasso", self.lasso)):
            if isinstance(strength, str):
                check_choice(name, strength, ["cv"])
            else:
                check_number(name, strength, zero=True)
        if self.noise_sd is not None:
            check_number("noise_sd", self.noise_sd)

    @property
    def penalised(self) -> bool:
        return bool(self.ridge or self.lasso)

    def obstacle(self, setting: Setting) -> str | None:
        """Why these options cannot be honoured, if they cannot."""
        method = self.method
        if not method.takes(setting.family):
            return (
                f"method={method.name!r} has no {setting.family.name} family. Use family='gaussian' or another method."
            )
        for name in ("ridge", "lasso"):
            if getattr(self, name) and name not in method.penalties:
                return f"method={method.name!r} cannot honour {name}=. Leave it out, or use the default method."
            if getattr(self, name) == "cv" and setting.partitioned:
                return f"{name}='cv' does not run on a Dask DataFrame. Choose it on a sample, and pass the number."
        if setting.partitioned and not method.partitioned:
            able = listing(name for name, other in METHODS.items() if other.partitioned)
            return f"method={method.name!r} needs all rows in memory. On a Dask DataFrame use one of {able}."
        if setting.partitioned and setting.clustered:
            return (
                "cluster= needs all rows in memory, so it does not run on a Dask DataFrame. Aggregate by cluster first."
            )
        if self.noise_sd is not None:
            uncovered = {
                "clusters": setting.clustered,
                "weights": setting.weighted,
                "a penalty": self.penalised,
                f"the {setting.family.name} family": not setting.family.linear,
                f"method={method.name!r}, which does not estimate the mean": method.aim != "mean",
            }
            for cause in filter(uncovered.get, uncovered):
                return f"noise_sd= certifies bounds by a theorem that does not cover {cause}. Leave one of them out."
        return None

    def check(self, setting: Setting) -> None:
        if obstacle := self.obstacle(setting):
            raise OptionError(obstacle)
