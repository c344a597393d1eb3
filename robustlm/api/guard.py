"""What every public function does around its work."""

import inspect
from collections.abc import Callable
from functools import wraps

from robustlm.errors import LimitError, OptionError, listing, suggestion
from robustlm.methods import METHODS

_ERRORS = "Errors always allow for unequal variances; for dependent rows use cluster= or serial=."
_INSTRUMENTS = "Instruments are not offered."
_SURVEY = "Describe a survey with weights=, strata= and cluster=. There is no finite population correction."
_REPLICATES = (
    "Replicate weights are not offered. Use strata= and cluster=, or fit once with each as weights= and combine the "
    "estimates by the survey's own formula."
)
# Options of R's and statsmodels' fits, and what stands for them here.
_ELSEWHERE = {
    "exposure": "Put it in the formula, with family='poisson': 'y ~ x + offset(log(exposure))'.",
    "offset": "Put it in the formula: 'y ~ x + offset(o)'.",
    **dict.fromkeys(["design", "ids", "psu", "nest", "fpc"], _SURVEY),
    **dict.fromkeys(["repweights", "replicate_weights"], _REPLICATES),
    **dict.fromkeys(["cov_type", "cov_kwds", "vcov", "se_type"], _ERRORS),
    **dict.fromkeys(["instruments", "instrument", "iv"], _INSTRUMENTS),
    **dict.fromkeys(["absorb", "fixed_effects", "fixef"], "Put them in the formula: 'y ~ x | firm + year'."),
    **dict.fromkeys(["var_weights", "sample_weight"], "Use weights=."),
    "groups": "Random effects are not offered. Use cluster=, or absorb the groups: 'y ~ x | g'.",
    "link": "The family sets it: 'poisson', 'tweedie' and 'gamma' have the log link, and 'binomial' the logit.",
    "na_action": "Use missing=.",
    "alpha": "For the bounds use delta=; for a penalty, ridge= or lasso=.",
}


def public[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Give an unknown keyword, and running out of memory, an error of our own."""
    known = inspect.signature(function).parameters.keys()

    @wraps(function)
    def checked(*args: P.args, **options: P.kwargs) -> R:
        for option in options.keys() - known:
            owners = [type(method).__name__ for method in METHODS.values() if option in vars(method)]
            hint = (
                f" It belongs to a method: pass method=robustlm.{owners[0]}({option}=...)."
                if owners
                else suggestion(option, known)
            )
            if option in _ELSEWHERE and "family" in known:
                hint = f" {_ELSEWHERE[option]}"
                hint = hint if "formula" in known or "'y ~" not in hint else " It needs a formula: use fit()." + hint
            raise OptionError(f"{function.__name__}() has no option {option!r}.{hint} It takes {listing(known, 20)}.")
        try:
            return function(*args, **options)
        except MemoryError as error:
            raise LimitError(
                f"The job does not fit in memory ({error}). Use fewer terms or rows, or a Dask DataFrame."
            ) from None

    return checked
