"""The families. A new one is a file, and an entry in FAMILIES."""

from robustlm.errors import check_choice
from robustlm.families.base import Family
from robustlm.families.binomial import Binomial
from robustlm.families.gamma import Gamma
from robustlm.families.gaussian import Gaussian
from robustlm.families.links import IDENTITY, LOG, LOGIT
from robustlm.families.multinomial import Multinomial
from robustlm.families.poisson import Poisson
from robustlm.families.tweedie import Tweedie

FAMILIES: dict[str, Family] = {
    family.name: family for family in (Gaussian(), Poisson(), Tweedie(), Gamma(), Binomial(), Multinomial())
}
# For each link, the family whose fit makes the residuals add up to 0.
CANONICAL = {IDENTITY: FAMILIES["gaussian"], LOG: FAMILIES["poisson"], LOGIT: FAMILIES["binomial"]}


def as_family(family: str | Family) -> Family:
    return family if isinstance(family, Family) else FAMILIES[check_choice("family", family, FAMILIES)]
