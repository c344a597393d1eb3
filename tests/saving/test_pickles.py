"""Every public result can be sent to another process."""

import pickle

import pytest

import robustlm
from tests.data import mixed

DF = mixed(200)
# How each result is made from a fit, and what is then read from it.
RESULTS = {
    "t_test": (lambda res: res.t_test("x = g[T.b]"), lambda test: test.summary(alpha=0.2)),
    "get_prediction": (lambda res: res.get_prediction(), lambda found: found.summary_frame(0.2)),
    "get_prediction of new rows": (lambda res: res.get_prediction(DF[:3]), lambda found: found.summary_frame(0.2)),
    "sensitivity": (lambda res: res.sensitivity(), lambda path: (path, path.plot().axes[0].get_ylim())),
    "model": (lambda res: res.model, lambda model: (model.exog, model.endog, model.formula)),
    "compare": (lambda res: res.compare(), lambda comparison: comparison.metrics),
    "summary": (lambda res: res.summary(), lambda table: table.as_latex()),
    "wald_test": (lambda res: res.wald_test("x = 0"), lambda test: test.pvalue),
    "f_test": (lambda res: res.f_test("x = 0"), lambda test: test.pvalue),
    "wald_test_terms": (lambda res: res.wald_test_terms(), lambda tests: tests.table),
    "to_list": (lambda res: res.to_list(), len),
    "effect": (lambda res: res.effect("g"), lambda frame: robustlm.table([frame])),
    "calibration": (lambda res: res.calibration(), lambda frame: frame),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_pickles(name):
    make, read = RESULTS[name]
    result = make(robustlm.fit("cost ~ x + g", DF, family="poisson"))
    assert repr(read(pickle.loads(pickle.dumps(result)))) == repr(read(result))
