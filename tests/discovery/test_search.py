"""The searches, against known graphs and plain versions of their arithmetic."""

import json
import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import whyfor as wf
from whyfor.discovery.batches import LinearTests
from whyfor.discovery.knowledge import Knowledge
from whyfor.discovery.pc import search
from whyfor.discovery.sample import Sample
from whyfor.discovery.score import BlockScore, LineScore
from whyfor.graph.pattern import equivalence_class
from whyfor.stats.conditioning import Variable

TRUTH = wf.PartialGraph("a -- b; {b c} -> d; d -> e; f")
both = pytest.mark.parametrize("method", ["pc", "boss"])


def linear(rows=2_000, seed=0):
    a, b, c, d, e, f = np.random.default_rng(seed).normal(size=(6, rows))
    b = b + a
    d = d + b - c
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "e": e + d, "f": f})


def tangled(seed, rows=150, count=9):
    rng = np.random.default_rng(seed)
    slopes = np.triu(rng.normal(size=(count, count)) * (rng.random((count, count)) < 0.4), 1)
    values = rng.normal(size=(rows, count)) @ np.linalg.inv(np.eye(count) - slopes)
    return pd.DataFrame(values, columns=list("abcdefghi"))


class Oracle(LinearTests):
    def __init__(self, graph):
        self.graph = graph

    def scores(self, batch):
        return np.array(
            [9.0 * (not self.graph.d_separated(x, y, z)) for x, y, *z in batch.tolist()]
        )


@pytest.mark.parametrize("seed", range(25))
def test_pc_with_perfect_tests_finds_the_class(seed):
    rng, names = np.random.default_rng(seed), list("0123456")
    edges = [e for e in combinations(rng.permutation(7).tolist(), 2) if rng.random() < 0.4]
    graph = wf.Graph("; ".join([*names, *(f"{a} -> {b}" for a, b in edges)]))
    known = edges[: seed % 3]
    knowledge = Knowledge.of(names, None, known[:1], [edge[::-1] for edge in known[1:]])
    arrows, notes = search(Oracle(graph), knowledge, names, 2.0)
    assert vars(knowledge.equivalents(arrows)) == vars(equivalence_class(range(7), edges, known))
    assert not notes


def test_tests_and_scores_match_plain_regressions():
    values = linear(300).to_numpy()
    sample = Sample([Variable(column) for column in values.T], is_linear=True)

    def left(node, given):
        design = np.c_[np.ones(300), values[:, given]]
        return values[:, node] - design @ np.linalg.lstsq(design, values[:, node])[0]

    plain = np.arctanh(abs(np.corrcoef(left(1, [0, 3]), left(2, [0, 3]))[0, 1])) * np.sqrt(295)
    assert LinearTests(sample).scores(np.array([[1, 2, 0, 3]]))[0] == pytest.approx(plain)
    bic = 300 * np.log(left(3, []).var() / left(3, [1, 2]).var()) - 2 * 2 * np.log(300)
    nothing, blocks = Knowledge.of(list("abcdef"), None, None, None), sample.lines[:, :, None]
    for score in (LineScore(sample, nothing, 2), BlockScore(list(blocks / 300**0.5), nothing, 2)):
        assert score.best(3, 0b000001)[1] == 0b001
        assert score.best(3, 0b100111)[:2] == (pytest.approx(bic), 0b110)


@both
def test_a_linear_graph_and_its_stability(method):
    found = wf.discover(linear(), method=method, resamples=10)
    assert found == TRUTH == wf.PartialGraph(str(found)) == pickle.loads(pickle.dumps(found))
    assert found.d_separated("a", "e", "d") and not found.d_separated("a", "c", "e")
    assert min(one.joined for one in found.stability[:4]) == 1
    assert found.stability[3].undirected > 0.7 > max([0, *(s.joined for s in found.stability[4:])])
    assert json.loads(json.dumps(found.to_dict()))["undirected"] == [["a", "b"]]
    assert "found in" in repr(found)


@both
def test_skew_curves_and_categories(method):
    data = linear()
    skewed = wf.discover(np.exp(data), method=method)
    assert skewed == TRUTH and "ranks" in skewed.description
    curved = data.assign(f=data.c**2 + data.f)
    assert wf.discover(curved, method=method) == wf.PartialGraph("a -- b; {b c} -> d -> e; c -- f")
    labelled = data.assign(
        f=np.array(["mid", "high", "low"])[np.digitize(data.e + data.f, [-1, 1])]
    )
    assert wf.discover(labelled, method=method) == wf.PartialGraph("a -- b; {b c} -> d -> e -> f")


@both
@pytest.mark.parametrize("seed", range(10))
def test_noisy_data_give_a_true_class_in_any_order_that_keeps_the_knowledge(method, seed):
    data, options = tangled(seed), {"method": method, "form": "linear"}
    found = wf.discover(data, **options)
    assert wf.discover(data.iloc[::-1, ::-1], **options) == found
    assert set(equivalence_class(found.nodes, found.member().edges).arrows()) == set(found.edges)
    known = {
        "tiers": [list("ihg"), list("abc")],
        "required": wf.Graph("f -> a"),
        "forbidden": "d -> {e i}",
    }
    found = wf.discover(data, **options, **known)
    possible = {*found.edges, *found.undirected, *(edge[::-1] for edge in found.undirected)}
    assert ("f", "a") in found.edges
    assert possible.isdisjoint([("d", "e"), ("d", "i"), *((a, b) for a in "abc" for b in "ghi")])
    assert len(found.member().edges) == len(found.edges) + len(found.undirected)


def test_boss_leaves_a_local_optimum():
    a, b, c, d, e = np.random.default_rng(0).normal(size=(5, 3_000))
    d = d + a + 2 * (a + b) + c
    found = wf.discover({"a": a, "b": a + b, "c": c, "d": d, "e": e + d})
    assert found == wf.PartialGraph("a -- b; {a b c} -> d -> e")


def test_boss_finds_little_in_wide_noise():
    found = wf.discover(pd.DataFrame(np.random.default_rng(0).normal(size=(40, 100))))
    assert len(found.edges) + len(found.undirected) <= 2


def test_resamples_do_not_depend_on_threads(monkeypatch):
    results = []
    for threads in "13":
        monkeypatch.setenv("WHYFOR_THREADS", threads)
        results.append(wf.discover(tangled(0), resamples=6).stability)
    assert results[0] == results[1]
    assert any(0 < one.joined < 1 for one in results[0])


def test_dropped_rows_and_a_stopped_search_are_reported(monkeypatch):
    data = linear()
    data.loc[:9, "a"] = np.nan
    found = wf.discover(data, missing="drop")
    assert found.n == 1_990 and "10 of 2,000 rows lack a" in found.notes[0]
    found = wf.discover(linear().assign(flat=1, empty=np.nan))
    assert found == TRUTH and "empty and flat" in found.notes[0]
    monkeypatch.setattr(LinearTests, "most", 1)
    assert "too dense" in wf.discover(linear(), method="pc").notes[0]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"a": lambda data: data.a.shift()}, {}, "missing='drop'"),
        ({"a": 1}, {"columns": ["a", "b"]}, "never varies"),
        ({"a": lambda data: 2 * data.b}, {}, "same information"),
        ({"a": lambda data: data.b + data.f}, {}, "a, b and f hold the same"),
        ({"a": [f"id{i}" for i in range(100)]}, {}, "100 levels"),
        ({"a": list("wxyz") * 25}, {"form": "linear"}, "categories of a"),
        ({}, {"columns": ["a"]}, "from 2 to"),
        ({}, {"method": "boss", "alpha": 0.1}, "method='pc' only"),
        ({}, {"alpha": 0}, "between 0 and 1"),
        ({}, {"tiers": [["a"], ["a"]]}, "two tiers"),
        ({}, {"tiers": [["zz"]]}, "no column 'zz'"),
        ({}, {"tiers": ["a", "b"], "required": "b -> c -> a"}, "against the tiers"),
        ({}, {"required": "a -> b", "forbidden": [("a", "b")]}, "both required and"),
        ({}, {"required": "a -- b"}, "arrows only"),
    ],
)
def test_bad_input(columns, options, message):
    with pytest.raises(wf.Error, match=message):
        wf.discover(linear(100).assign(**columns), **options)
