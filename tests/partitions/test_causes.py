"""Binary models and their causes on a Dask frame, against the same rows in memory."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import whyfor as wf
from whyfor.attribution import explain, explain_case

SHOP = wf.datasets.purchases(3000, library="pandas")


def cut(frame, *edges):
    ends = [0, *edges, len(frame)]
    return dd.from_map(lambda k: frame.iloc[ends[k] : ends[k + 1]], range(len(ends) - 1))


def assert_same_laws(model, other):
    assert model.to_dict() == other.to_dict()
    for node, mechanism in model.mechanisms.items():
        found = other.mechanisms[node].law().parameters
        np.testing.assert_allclose(found, mechanism.law().parameters, atol=1e-9)


def awkward():
    """Sorted, so that a partition may hold one level only. It has words, gaps and weights."""
    data = SHOP.data.sort_values(["email", "ad"])
    random = np.random.default_rng(0)
    return data.assign(
        email=np.where(data.email, "yes", "no"),
        ad=data.ad.where(random.random(len(data)) > 0.02),
        visit=data.visit * 10 + random.random(len(data)),
        w=random.poisson(2, len(data)),
    )


@pytest.mark.parametrize(
    ("edges", "options"),
    [
        ((1, 1, 700), {"weights": "w", "threshold": "mean"}),
        ((2999,), {"counts": "w", "threshold": {"visit": 5}}),
        ((1000, 2000), {"threshold": "median"}),
    ],
)
def test_fit_and_causes_match_memory(edges, options):
    data = awkward()
    parts = cut(data, *edges)
    model, other = (wf.SCM.fit(SHOP.graph, d, missing="drop", **options) for d in (data, parts))
    assert_same_laws(model, pickle.loads(pickle.dumps(other)))
    asked = {"size": 2, "monotone": "counts" not in options and "assume"}
    found = wf.top_causes(other, "bought", parts, **asked)
    assert isinstance(found, dd.DataFrame)
    expected = wf.top_causes(model, "bought", data, **asked)
    pd.testing.assert_frame_equal(found.compute(), expected, rtol=0, atol=1e-9)
    assert str(explain(other, "bought", parts, by="region", **asked)) == str(
        explain(model, "bought", data, by="region", **asked)
    )


def test_many_parents_and_a_causal_order():
    random = np.random.default_rng(1)
    data = pd.DataFrame(random.integers(0, 2, (1500, 12))).add_prefix("x")
    data["y"] = random.random(1500) < 0.05 + 0.4 * data.x0 + 0.04 * data.sum(axis=1)
    for graph in (list(data), [(name, "y") for name in list(data)[:-1]]):
        assert_same_laws(wf.SCM.fit(graph, data), wf.SCM.fit(graph, cut(data, 100, 900)))


@pytest.mark.parametrize(
    "use",
    [
        lambda model, parts: wf.SCM.fit("n -> bought", parts.assign(n=parts.ad + parts.visit)),
        lambda model, parts: wf.SCM.fit("ad -> bought", parts, mechanisms={"bought": "linear"}),
        lambda model, parts: model.counterfactual(parts, {"ad": 0}),
        lambda model, parts: wf.attribute_anomaly(model, "bought", parts),
        lambda model, parts: wf.attribute_change(model, "bought", parts),
        lambda model, parts: explain_case(model, "bought", parts),
        lambda model, parts: wf.ccce(model, "bought", "ad", parts),
        lambda model, parts: wf.refute(wf.SCM.fit("ad -> bought", parts)),
    ],
)
def test_the_rest_refuses_by_name(use):
    with pytest.raises(wf.Error, match="Dask"):
        use(wf.SCM.fit(SHOP.graph, SHOP.data), cut(SHOP.data, 1000))
