"""Importing this module lets stargazer tabulate robustlm results, with their own bounds, at 95% whatever the fit's δ.

Examples
--------
>>> import robustlm.integrations.stargazer
>>> from stargazer.stargazer import Stargazer
>>> "xage" in Stargazer([res]).render_html()
True
"""

import numpy as np
import pandas as pd

from robustlm.errors import require
from robustlm.numerics.matrix import Array
from robustlm.results.estimates import Estimates
from robustlm.results.results import Results

ALPHA = 0.05  # stargazer does not label its intervals, and gives those of every other fit at this level


def _extract(result: Results) -> dict[str, object]:
    found = Estimates.of(result._record, ALPHA)
    estimated = ~np.isnan(found.value)  # an aliased term is left blank
    names = np.array(found.names, object)[estimated]

    def by_name(values: Array) -> pd.Series:
        """stargazer leaves None blank, but gives a p-value of NaN three stars."""
        return pd.Series([None if np.isnan(value) else value for value in values[estimated]], names, object)

    return {
        "cov_names": names,
        "cov_values": by_name(found.value),
        "cov_std_err": by_name(found.se),
        "p_values": by_name(found.p),
        "conf_int_low_values": by_name(found.lower),
        "conf_int_high_values": by_name(found.upper),
        "dependent_variable": result.model.endog_names,
        "nobs": result.nobs,
        "r2": result.rsquared,
        "r2_adj": result.rsquared_adj,
        "degree_freedom": result.df_model,
        "degree_freedom_resid": result.df_resid,
        **dict.fromkeys(["f_statistic", "f_p_value", "resid_std_err", "pseudo_r2"]),
    }


require("stargazer.translators", "stargazer").register_class(Results, _extract)
