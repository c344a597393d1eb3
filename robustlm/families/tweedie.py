"""The log link with a variance in proportion to a power of the mean, between Poisson's and the gamma's."""

import numbers
from dataclasses import dataclass

import numpy as np

from robustlm.errors import OptionError
from robustlm.families.base import Family
from robustlm.families.links import LOG
from robustlm.numerics.matrix import Array


@dataclass(frozen=True)
class Tweedie(Family):
    """The family for amounts that may be 0, such as claim costs: a log link, and a variance that grows as μ^power.

    No distribution is assumed. The power only says how much a row with a large mean is to be trusted.

    Parameters
    ----------
    power : float
        From 1, which is ``"poisson"``, to 2, which is ``"gamma"``. ``family="tweedie"`` is 1.5.

    Examples
    --------
    >>> df = robustlm.datasets.load("randhie")
    >>> res = robustlm.fit("meddol ~ female", df, family=robustlm.Tweedie(1.7))
    >>> round(float(np.exp(res.params["female"])), 1)
    1.4
    """

    name = "tweedie"
    link = LOG

    power: float = 1.5

    def __post_init__(self) -> None:
        if isinstance(self.power, bool) or not (isinstance(self.power, numbers.Real) and 1 <= self.power <= 2):
            raise OptionError(f"Tweedie's power must be a number from 1 to 2, not {self.power!r}.")

    @property
    def description(self) -> str:
        return f"{self.name}, log link, variance power {self.power:g}"

    @property
    def settings(self) -> dict[str, float]:
        return {"power": float(self.power)}

    def objection(self, y: Array, response: str) -> str | None:
        if self.power == 2 and (count := int(np.count_nonzero(y == 0))):
            return self._needs("above 0", response, count, "Use family='tweedie', which allows zeros")
        return super().objection(y, response)

    def variance(self, mean: Array) -> Array:
        return mean**self.power

    def gain(self, mean: Array) -> Array:
        return 1 / np.maximum(mean, 1e-150) ** (self.power - 1)

    def curvature(self, y: Array, mean: Array) -> Array:
        """The observed curvature. Steps by the expected curvature would overshoot where y is far above μ."""
        return ((2 - self.power) * mean + (self.power - 1) * y) * self.gain(mean)

    def loss(self, y: Array, eta: Array) -> Array:
        """∫ (y − m) / m^power dm from μ to y, in a form that holds at both ends of the powers."""
        mean, rise = np.maximum(self.mean(eta), 1e-150), 2 - self.power
        log_ratio = np.log(np.where(y > 0, y / mean, 1))
        positive = y / mean * _box_cox(log_ratio, rise - 1) - _box_cox(log_ratio, rise)
        return mean**rise * np.where(y > 0, positive, 1 / rise if rise else np.inf)


def _box_cox(log_ratio: Array, power: float) -> Array:
    return np.expm1(power * log_ratio) / power if power else log_ratio
