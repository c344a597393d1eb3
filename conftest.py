"""Set-up for the tests and for the examples in the docstrings."""

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import settings

import robustlm

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def randhie():
    return robustlm.datasets.load("randhie")


@pytest.fixture(autouse=True)
def _examples_and_figures(request, doctest_namespace, randhie):
    if isinstance(request.node, pytest.DoctestItem):
        res = robustlm.fit("meddol ~ xage + female", randhie)
        doctest_namespace.update(robustlm=robustlm, np=np, res=res, folder=request.getfixturevalue("tmp_path"))
    yield
    plt.close("all")
