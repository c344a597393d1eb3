"""The log link with a constant coefficient of variation, for amounts above 0."""

from dataclasses import dataclass, field

from robustlm.families.tweedie import Tweedie


@dataclass(frozen=True)
class Gamma(Tweedie):
    name = "gamma"

    power: float = field(default=2.0, init=False)

    @property
    def description(self) -> str:
        return f"{self.name}, log link"

    @property
    def settings(self) -> dict[str, float]:
        return {}
