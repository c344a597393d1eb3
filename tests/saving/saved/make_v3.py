"""How the files of format 3 were made. They must never be made again: run this only to add a name."""

import json
import pickle
import warnings

import numpy as np

import robustlm
from tests.data import stratified
from tests.saving.saved import make_v2
from tests.saving.saved.make_v2 import HERE

FITS = {name: fit for name, fit in make_v2.FITS.items() if name != "far-row"} | {
    "plain": ("y ~ x + g", {}),
    "survey": ("cost ~ x + g", {"family": "tweedie", "strata": "stratum", "cluster": "psu", "weights": "w"}),
}
PICKLED = ("survey", "absorbed")


def answers(res, name):
    """Those of format 2, and the bounds of a contrast that was not worked out before saving."""
    if name in ("certified", "credibility"):  # these can bound no new contrast
        return make_v2.answers(res)
    return [*make_v2.answers(res), np.ravel(res.t_test(np.ones(res.params.size)).conf_int()).tolist()]


if __name__ == "__main__":
    warnings.simplefilter("ignore", robustlm.RobustlmWarning)
    for name, (formula, options) in FITS.items():
        if not (path := HERE / f"v3-{name}.json").exists():
            res = robustlm.fit(formula, stratified()[:300], **options)
            res.save(path)
            path.with_suffix(".expected").write_text(json.dumps(answers(robustlm.load(path), name)))
            if name in PICKLED:
                path.with_suffix(".pickle").write_bytes(pickle.dumps(res))
