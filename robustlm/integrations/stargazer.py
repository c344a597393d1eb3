"""Importing this module lets stargazer tabulate robustlm results, with their own bounds.

Examples
--------
>>> import robustlm.integrations.stargazer
>>> from stargazer.stargazer import Stargazer
>>> "xage" in Stargazer([res]).render_html()
True
"""

from __future__ import annotations

from typing import Any

from robustlm.errors import require
from robustlm.results.results import Results


def _extract(result: Results) -> dict[str, Any]:
    tidy = result.tidy().set_axis(result._record.names)
    return {
        "cov_names": tidy.index.to_numpy(),
        "cov_values": tidy["estimate"],
        "cov_std_err": tidy["std.error"],
        "p_values": tidy["p.value"],
        "conf_int_low_values": tidy["conf.low"],
        "conf_int_high_values": tidy["conf.high"],
        "dependent_variable": result.model.endog_names,
        "nobs": result.nobs,
        "r2": result.rsquared,
        "r2_adj": result.rsquared_adj,
        "degree_freedom": result.df_model,
        "degree_freedom_resid": result.df_resid,
        **dict.fromkeys(["f_statistic", "f_p_value", "resid_std_err", "pseudo_r2"]),
    }


require("stargazer.translators", "stargazer").register_class(Results, _extract)
