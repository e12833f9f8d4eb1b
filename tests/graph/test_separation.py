import json
from itertools import combinations

import networkx as nx
import pytest
from graphs import as_networkx, graphs, minimal, subsets
from hypothesis import given, settings
from support import shared

import whyfor as wf


@settings(max_examples=40)
@given(graphs(most=6))
def test_separation_and_independencies_agree_with_networkx(graph):
    dag, expected = as_networkx(graph), set()
    for x, y in combinations(graph.observed, 2):
        separating = []
        for others in subsets(set(graph.observed) - {x, y}):
            separated = nx.is_d_separator(dag, x, y, set(others))
            assert graph.d_separated(x, y, others) == separated
            separating += [others] * separated
        expected |= {(x, y, others) for others in minimal(separating)}
    assert {(i.x, i.y, frozenset(i.given)) for i in graph.independencies()} == expected


def test_selection_is_always_conditioned_on():
    graph = wf.Graph("a -> c <- b; c -> s; s [selected]")
    assert graph.open_path("a", "b") == "a -> c <- b"


def test_do_cuts_every_arrowhead_into_the_node():
    graph = wf.Graph("w -> {t y}; t -> y; t <-> y")
    assert graph.do("t") == wf.Graph("{w t} -> y")


def test_unknown_node_gets_the_close_match():
    with pytest.raises(wf.GraphError, match="Did you mean 'income'"):
        wf.Graph("income -> y").d_separated("incom", "y")


def test_dagitty_independencies():
    for case in json.loads(shared("graphs/dagitty_cases.json").read_text())["graphs"]:
        found = {
            (frozenset([i.x, i.y]), frozenset(i.given))
            for i in wf.Graph(case["dagitty"]).independencies()
        }
        expected = {
            (frozenset(i["x"] + i["y"]), frozenset(i["given"]))
            for i in case["implied_independencies"]
        }
        assert found == expected, case["name"]
