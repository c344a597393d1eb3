import itertools
import os
import pickle
import sys
import time

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import robustlm
from robustlm.data import partitions
from robustlm.design import distributed
from tests.data import RESPONSES, mixed, summary_without_rows


def frames(n=3000):
    """Sorted by a factor, with gaps, an empty partition and one that has no complete row."""
    df = mixed(n).sort_values(["g", "x"]).reset_index(drop=True)
    df.loc[:9, "x"] = np.nan
    edges = [0, 0, 10, n // 4, n // 4, n // 2, n]
    return df, dd.from_delayed([dask.delayed(df[a:b]) for a, b in itertools.pairwise(edges)], meta=df[:0])


@pytest.fixture
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize(
    ("method", "family"), [*((m, f) for m in ("catoni", "ols") for f in RESPONSES), ("huber", "gaussian")]
)
@pytest.mark.parametrize("extras", [{}, {"weights": "w", "freq_weights": "f"}], ids=["plain", "weighted"])
def test_equals_the_fit_in_memory(method, family, extras):
    df, ddf = frames()
    spread, local = (
        robustlm.fit(f"{RESPONSES[family]} ~ x + z + g", data, method=method, family=family, **extras)
        for data in (ddf, df)
    )
    assert_allclose(spread.params, local.params, rtol=1e-6)
    assert_allclose(spread.conf_int(), local.conf_int(), rtol=1e-6)
    assert str(spread.summary()) == str(local.summary())


@pytest.mark.parametrize(
    "terms",
    [
        "scale(x) + poly(z, 3)",
        "ns(log(z), 3):h + bs(center(x), df=4)",
        "C(f, Sum) + relevel(g, ref='c') + I(scale(z) > 0)",
        "I(z + 1e9) + offset(x)",
    ],
)
def test_levels_and_transforms_are_learned_over_all_partitions(terms):
    df, ddf = frames()
    spread, local = (robustlm.fit(f"y ~ {terms}", data) for data in (ddf, df))
    pd.testing.assert_frame_equal(spread.conf_int(), local.conf_int(), rtol=1e-6)


def test_weights_as_a_dask_series():
    df, ddf = (data[["y", "x", "w"]] for data in frames())
    for weights in (lambda data: data.w, lambda data: 1 / data.w):
        pd.testing.assert_series_equal(
            *(robustlm.fit("y ~ .", data, weights=weights(data)).params for data in (ddf, df))
        )


def test_results_for_each_row_are_lazy():
    df, ddf = frames()
    spread, local = (robustlm.fit("y ~ x + g", data) for data in (ddf, df))
    pairs = [
        (spread.resid, local.resid),
        (spread.weights, local.weights),
        (spread.influence(["x"]), local.influence(["x"])),
        (spread.predict(ddf), local.predict(df)),
        (spread.get_prediction(ddf).summary_frame(), local.get_prediction(df).summary_frame()),
        (pickle.loads(pickle.dumps(spread)).fittedvalues, local.fittedvalues),
    ]
    for lazy, expected in pairs:
        assert dask.is_dask_collection(lazy)
        computed = lazy.compute()
        assert_allclose(computed, expected, rtol=1e-6, atol=1e-9)
        assert list(computed.index) == list(expected.index)
    assert_allclose(spread.average(), local.average(), rtol=1e-6)
    assert_allclose(spread.compare().metrics, local.compare(["catoni", "ols", "huber"]).metrics, rtol=1e-4, atol=1e-9)


@pytest.mark.parametrize("method", ["mom", "geomed"])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_blocks_are_random_and_not_partitions(method, family):
    df, ddf = frames()
    formula = f"{RESPONSES[family]} ~ x + g"
    res, default = robustlm.fit(formula, ddf, method=method, family=family), robustlm.fit(formula, df, family=family)
    assert (np.abs(res.params - default.params) < 5 * default.bse).all()
    shares = res.weights.compute().groupby(df.g).mean()
    assert shares.max() - shares.min() < 0.01


@pytest.mark.parametrize(
    ("formula", "options", "name"),
    [
        *(("y ~ x", {"method": method}, method) for method in ("lad", "rgd", "bjl")),
        ("y ~ x", {"cluster": ["id", "g"]}, "Two-way"),
        ("y ~ x", {"cluster": "id", "method": "mom"}, "mom"),
        ("y ~ x", {"cluster": np.ones(3000)}, "cluster="),
        ("y ~ x", {"strata": "g"}, "strata="),
        ("y ~ x", {"serial": "id"}, "serial="),
        ("y ~ x", {"lasso": "cv"}, "lasso="),
        ("y ~ x", {"weights": np.ones(3000)}, "weights="),
        *(
            (f"y ~ {term}", {}, term[:4])
            for term in ("I(x - x.mean())", "z.shift(1)", "z.rank()", "z.cumsum()", "cr(z, df=3)")
        ),
    ],
)
def test_what_cannot_run_is_refused_by_name(formula, options, name):
    with pytest.raises(robustlm.RobustlmError, match="Dask") as caught:
        robustlm.fit(formula, frames()[1], **options)
    assert name in str(caught.value)


@pytest.mark.parametrize("method", ["catoni", "huber", "mom"])
def test_only_small_summaries_leave_a_partition(method, monkeypatch, capsys):
    sizes, summarise = [], partitions._summarise

    def measured(*args):
        summary = summarise(*args)
        sizes.append(len(pickle.dumps(summary)))
        return summary

    monkeypatch.setattr(partitions, "_summarise", measured)
    robustlm.fit("y ~ x + ns(z, 2) + g", frames(200_000)[1], method=method)
    assert 0 < max(sizes) < 30_000  # one column of the largest partition takes 800,000
    assert capsys.readouterr().err == ""


def test_a_slow_pass_shows_progress_on_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert partitions._compute(dask.delayed(time.sleep)(1.2)) is None
    assert "robustlm pass" in capsys.readouterr().err


def from_files(df, folder, kind):
    """Eight files, each of which counts its rows from 0."""
    for number, rows in enumerate(np.array_split(np.arange(len(df)), 8)):
        getattr(df.iloc[rows], f"to_{kind}")(folder / f"{number}.{kind}", index=False)
    return getattr(dd, f"read_{kind}")(str(folder / f"*.{kind}"))


@pytest.mark.parametrize("kind", ["parquet", "csv"])
@pytest.mark.parametrize("options", [{}, {"subset": "z > 2"}, {"cluster": "id"}])
def test_results_can_be_assigned_to_the_frame(kind, options, tmp_path):
    df = frames(400)[0]
    ddf = from_files(df, tmp_path, kind)
    spread, local = (robustlm.fit("y ~ x + g", data, **options) for data in (ddf, df))
    assigned = ddf.assign(fit=spread.fittedvalues, new=spread.predict(ddf)).compute()
    assert_allclose(assigned.fit, local.fittedvalues.reindex(df.index), rtol=1e-6)
    assert_allclose(assigned.new, local.predict(df), rtol=1e-6)


@pytest.mark.parametrize("columns", [None, ["y", "x", "g"]])
def test_parquet_files_that_dask_merges(columns, tmp_path):
    df = frames(800)[0].sample(frac=1, random_state=0, ignore_index=True)
    from_files(df, tmp_path, "parquet")
    ddf = dd.read_parquet(tmp_path, columns=columns)
    res = robustlm.fit("y ~ x", ddf, method="geomed")
    assigned = ddf.assign(fit=res.fittedvalues, share=res.weights).compute()
    assert_allclose(assigned.fit, res.predict(df))
    assert_allclose(assigned.share.dropna(), res.weights.compute().dropna())
    assert res.weights.sum().compute() == pytest.approx(assigned.share.sum())


@pytest.fixture
def small_shuffle(monkeypatch):
    monkeypatch.setattr(distributed, "SHUFFLED_ROWS", 200)


@pytest.mark.parametrize(
    "options",
    [
        *({"family": family} for family in RESPONSES),
        {"method": "ols", "weights": "w", "freq_weights": "f"},
        {"method": "ols", "family": "multinomial"},
        pytest.param(  # some shuffled partitions are empty, and three clusters rightly draw a warning
            {"method": "huber", "subset": "id < 3"},
            marks=pytest.mark.filterwarnings("ignore:The standard error of 1 estimate is under a tenth"),
        ),
        {"family": "poisson", "balance": "g"},
    ],
    ids=str,
)
def test_clusters_equal_those_in_memory(options, small_shuffle):
    df, ddf = frames(600)
    formula = f"{RESPONSES[options.get('family', 'gaussian')]} ~ x + g"
    spread, local = (robustlm.fit(formula, data, cluster="id", **options) for data in (ddf, df))
    assert_allclose(spread.conf_int(), local.conf_int(), rtol=1e-6)
    assert summary_without_rows(spread) == summary_without_rows(local)


@pytest.mark.parametrize(
    "labelled",
    [
        lambda part: part.assign(id=part.id.where(part.index != 590)),  # whole numbers, but floats in one partition
        lambda part: part.assign(id=("u" + part.id.astype(str)).astype("category")),  # each has its own categories
        lambda part: part.set_index("id"),
    ],
    ids=["gaps", "categories", "index"],
)
def test_a_cluster_is_found_in_every_partition(labelled, small_shuffle):
    df = frames(600)[0]
    parts = [labelled(df[start : start + 100]) for start in range(0, 600, 100)]
    ddf = dd.from_delayed(list(map(dask.delayed, parts)), meta=parts[0][:0], verify_meta=False)
    spread, local = (robustlm.fit("y ~ x", data, cluster="id", method="ols") for data in (ddf, labelled(df)))
    assert_allclose(spread.bse, local.bse)


def test_what_follows_a_clustered_fit(small_shuffle):
    df, ddf = frames(600)
    spread, local = (robustlm.fit("y ~ x + g", data, cluster=data.id // 2) for data in (ddf, df))
    pd.testing.assert_frame_equal(spread.influence().compute(), local.influence(), rtol=1e-6)
    assert_allclose(spread.average(by="h"), local.average(by="h"), rtol=1e-6)
    assert_allclose(pickle.loads(pickle.dumps(spread)).effect("x")["conf.low"], local.effect("x")["conf.low"], 1e-6)
    assert_allclose(*(robustlm.anova(each.update(". ~ x"), each)["p.value"] for each in (spread, local)), rtol=1e-5)
    assert_allclose(spread.compare().shifts, local.compare(["catoni", "ols", "huber"]).shifts, atol=1e-6)
    with pytest.warns(robustlm.RobustlmWarning, match="A few past clusters"):
        assert_allclose(*(each.power(difference=1, power=0.8)["n"] for each in (spread, local)), rtol=1e-5)
    with pytest.raises(robustlm.RobustlmError, match="cluster= does not run on a Dask"):
        spread.calibration()
    with pytest.raises(robustlm.RobustlmError, match="one cluster"):
        spread.update(cluster="id", subset="id == 1")


def test_clusters_are_shuffled_once_on_workers(client, tmp_path, small_shuffle):
    df, ddf = frames(600)

    def counting(partition, path=tmp_path / "reads"):
        with path.open("a") as reads:
            reads.write(".")
        return partition

    fits = [robustlm.fit("y ~ x + g", ddf.map_partitions(counting, meta=ddf._meta), cluster="id") for _ in range(2)]
    assert len((tmp_path / "reads").read_text()) <= 2 * 4 * ddf.npartitions  # probing, counting and shuffling
    assert fits[0].conf_int().equals(fits[1].conf_int())
    assert_allclose(fits[0].conf_int(), robustlm.fit("y ~ x + g", df, cluster="id").conf_int(), rtol=1e-6)


def test_splines_and_files_on_a_cluster(client, tmp_path):
    df, formula = frames(400)[0], "y ~ ns(x, 3) + bs(z, df=4) + g.str.upper()"
    local = robustlm.fit(formula, df, method="ols")
    for kind in ("parquet", "csv"):
        ddf = from_files(df, tmp_path, kind)
        spread = robustlm.fit(formula, ddf, method="ols")
        assert_allclose(spread.conf_int(), local.conf_int(), rtol=1e-6)
        assert_allclose(ddf.assign(e=spread.resid).compute().e.dropna(), local.resid, atol=1e-6)
        assert_allclose(local.predict(ddf).compute(), local.predict(df))


def test_on_a_cluster_that_loses_a_worker(client, tmp_path):
    df, ddf = frames()
    assert len(client.scheduler_info()["workers"]) == 2

    def fail_once(partition, folder=tmp_path):
        """Ends the worker's process on the fifteenth read, in the middle of the fit."""
        with (folder / "reads").open("a") as reads:
            reads.write(".")
        if len((folder / "reads").read_text()) >= 15 and not (folder / "lost").exists():
            (folder / "lost").touch()
            os._exit(1)
        return partition

    res = robustlm.fit("y ~ scale(x) + g", ddf.map_partitions(fail_once, meta=ddf._meta))
    assert (tmp_path / "lost").exists()
    assert_allclose(res.conf_int(), robustlm.fit("y ~ scale(x) + g", df).conf_int(), rtol=1e-6)
    assert_allclose(
        robustlm.fit("y ~ x + g", ddf, method="ols").conf_int(),
        robustlm.fit("y ~ x + g", df, method="ols").conf_int(),
        rtol=1e-6,
    )


def test_a_level_with_one_row_of_many_trials_is_no_identifier():
    df = pd.DataFrame({"g": list("abcdefgh"), "won": np.arange(10, 18), "lost": np.arange(40, 32, -1)})
    res = robustlm.fit("cbind(won, lost) ~ g", dd.from_pandas(df, 2), family="binomial")
    assert res.nobs == 8
    assert_allclose(res.predict(df), df.won / (df.won + df.lost))
