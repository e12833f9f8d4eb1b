import json
from itertools import islice, pairwise

import networkx as nx
import pytest
from graphs import as_networkx, graphs, minimal, subsets
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import shared

import whyfor as wf
from whyfor.identification import Adjustment


def valid_by_listing_paths(graph, treatments, outcome, held):
    """The adjustment criterion, path by path, as its definition reads."""
    dag = as_networkx(graph)
    below = {node: nx.descendants(dag, node) | {node} for node in dag}
    for treatment in treatments:
        for path in nx.all_simple_paths(dag.to_undirected(), treatment, outcome):
            if set(path[1:]) & set(treatments):
                continue
            if all(dag.has_edge(a, b) for a, b in pairwise(path)):
                if any(below[node] & held for node in path[1:]):
                    return False
            elif all(
                below[b] & held if dag.has_edge(a, b) and dag.has_edge(c, b) else b not in held
                for a, b, c in zip(path, path[1:], path[2:], strict=False)
            ):
                return False
    return True


@settings(max_examples=200)
@given(graphs(), st.data())
def test_sets_are_exactly_those_of_the_definition(graph, data):
    size = data.draw(st.integers(2, 3))
    assume(len(graph.observed) >= size)
    *treatments, outcome = sorted(data.draw(st.permutations(graph.observed))[:size])
    valid = [
        held
        for held in subsets(set(graph.observed) - {*treatments, outcome})
        if valid_by_listing_paths(graph, treatments, outcome, held)
    ]
    assert set(wf.adjustment_sets(graph, treatments, outcome)) == minimal(valid)
    try:
        estimand = wf.identify(graph, treatments, outcome, strategy="adjustment")
    except wf.NotIdentified as failure:
        assert not valid
        assert failure.path.split()[-1] == outcome
        if failure.measure:
            measured = graph.replace(latent=graph.latent - set(failure.measure))
            assert wf.identify(measured, treatments, outcome, strategy="adjustment")
    else:
        assert set(estimand.adjustment) in valid


def test_default_set_takes_causes_of_the_outcome_and_leaves_instruments():
    estimand = wf.identify("z -> t -> m -> y; w -> {t y}; p -> y; q -> m", "t", "y")
    assert estimand.adjustment == ("p", "q", "w")


def test_randomised_treatment_has_the_empty_set():
    assert list(wf.adjustment_sets("{t x} -> y", "t", "y")) == [frozenset()]
    assert wf.identify("t -> y", "t", "y").adjustment == ()


def test_hidden_confounder_names_the_path_and_the_remedy():
    with pytest.raises(wf.NotIdentified, match=r"T <-> Y.*common causes of T and Y"):
        wf.identify("T -> Y; T <-> Y", "T", "Y")
    with pytest.raises(wf.NotIdentified, match=r"T <- U -> Y.*Measuring U"):
        wf.identify("U [latent]; {U W} -> {T Y}; T -> Y", "T", "Y")


def test_selection():
    collider = "t -> y; t <- a -> s <- b -> y; s [selected]"
    assert set(wf.adjustment_sets(collider, "t", "y")) == {frozenset("a"), frozenset("b")}
    with pytest.raises(wf.NotIdentified, match="selected on s"):
        wf.identify("t -> y -> s; s [selected]", "t", "y")


@pytest.mark.parametrize(
    ("held", "reason"),
    [(["w", "m"], "m is a mediator"), (["w", "c"], "c is a consequence"), ([], "t <- w -> y")],
)
def test_a_bad_set_is_explained(held, reason):
    with pytest.raises(wf.NotIdentified, match=reason):
        wf.identify("w -> {t y}; t -> m -> y -> c", "t", "y", strategy=Adjustment(held))


def test_long_chains_and_exponentially_many_sets_cost_nothing():
    chain = " -> ".join(f"m{i}" for i in range(5000))
    assert wf.identify(f"W -> {{T Y}}; T -> Y; T -> {chain} -> Y", "T", "Y").adjustment == ("W",)
    ladders = "; ".join(f"T <- a{i} -> b{i} -> Y" for i in range(40))
    assert len(set(islice(wf.adjustment_sets(f"T -> Y; {ladders}", "T", "Y"), 50))) == 50


def test_dagitty_sets():
    for case in json.loads(shared("graphs/dagitty_cases.json").read_text())["graphs"]:
        if case["exposure"] and len(case["outcome"]) == 1:
            found = set(wf.adjustment_sets(case["dagitty"], case["exposure"], case["outcome"]))
            assert found == set(map(frozenset, case["minimal_total"])), case["name"]


def test_optimal_sets_on_published_networks():
    networks = json.loads(shared("graphs/bnlearn_queries.json").read_text())["networks"]
    for name, queries in networks.items():
        graph = wf.Graph.read(shared(f"graphs/{name}.csv"))
        for query in queries["adjustment"]:
            found = wf.identify(graph, query["x"], query["y"]).adjustment
            assert set(found) == set(query["optimal_set"])
