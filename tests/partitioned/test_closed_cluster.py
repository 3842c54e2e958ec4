"""Results outlive the cluster that held their rows."""

import pickle

import dask.dataframe as dd
import pytest
from distributed import Client

import bayesglm as bg
from bayesglm.errors import DataError

LOCAL = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
CASES = [("y ~ s(z) + g", "gaussian", "auto"), ("event ~ z", "binomial", "mle")]


def test_results_answer_after_the_cluster_has_closed(simulate):
    data = simulate(600)
    with Client(processes=False, n_workers=1, **LOCAL):
        rows = dd.from_pandas(data, 2).persist()
        fits = [bg.glm(formula, rows, family).fit(method) for formula, family, method in CASES]
    for res, (formula, family, method) in zip(fits, CASES, strict=True):
        whole = bg.glm(formula, data, family).fit(method)
        assert str(res.summary()) == str(whole.summary())
        assert [res.llf, res.deviance] == pytest.approx([whole.llf, whole.deviance])
        assert res.predict(data[1:4]).tolist() == pytest.approx(whole.predict(data[1:4]).tolist())
        assert pickle.loads(pickle.dumps(res)).params.equals(res.params)
    with pytest.raises(DataError, match="cluster that has since closed"):
        res.model.fit()
