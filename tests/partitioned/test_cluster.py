"""Fits from Parquet on two worker processes."""

import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import bayesglm as bg
from bayesglm.data.partitioned import partitions

FORMULA = "event ~ ns(x, df=3) + z + g"


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    # Without a dashboard the scheduler still serves its status, by default on a fixed port.
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def case(client, simulate, divide, tmp_path_factory):
    """A model of more rows than any sample holds, and the fit of those rows in memory."""
    data, folder = simulate(130_000), tmp_path_factory.mktemp("parquet")
    # Dask would merge the files if it read only some of their columns.
    for at, part in enumerate(divide(data[["event", "x", "z", "g"]].astype({"g": "string"}))):
        part.to_parquet(folder / f"{at}.parquet", index=False)
    frame = dd.read_parquet(folder)
    return frame, bg.glm(FORMULA, frame, "binomial"), bg.glm(FORMULA, data, "binomial").fit()


def assert_same(ours, whole):
    pd.testing.assert_frame_equal(ours.summary_frame(), whole.summary_frame(), rtol=0, atol=1e-6)
    assert ours.log_marginal_likelihood == pytest.approx(whole.log_marginal_likelihood, abs=1e-6)


def test_fit_from_parquet_equals_the_fit_in_memory(case, client):
    frame, model, whole = case
    assert 0 in model.table.partitions.counts
    ours = model.fit()
    assert_same(ours, whole)
    assert "g[T.rare]" in ours.params
    assert str(ours.summary()) == str(whole.summary())
    assert ours.predict(frame).mean().compute() == pytest.approx(whole.fittedvalues.mean())
    assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_fit_survives_the_restart_of_a_worker(case, client, monkeypatch):
    _, model, whole = case
    before, outcomes = set(client.nthreads()), []

    def restart_during_third_pass(stage, fraction):
        outcomes.append(fraction)
        if fraction < 1 and outcomes.count(1) == 2 and before == set(client.nthreads()):
            holding = client.has_what()
            client.restart_workers([max(holding, key=lambda worker: len(holding[worker]))])

    monkeypatch.setattr(partitions, "report", restart_during_third_pass)
    assert_same(model.fit(), whole)
    assert len(before - set(client.nthreads())) == 1
