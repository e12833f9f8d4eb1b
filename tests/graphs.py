"""Random graphs, and plain slow answers about them from networkx."""

from itertools import chain, combinations

import networkx as nx
from hypothesis import strategies as st

import whyfor as wf


@st.composite
def graphs(draw, most=7, latent=True):
    names = [f"v{i}" for i in range(draw(st.integers(3, most)))]
    statements = list(names)
    for a, b in combinations(names, 2):
        for arrow in draw(st.sampled_from([[], [], [], ["->"], ["->"], ["->"], ["<->"]])):
            statements.append(f"{a} {arrow} {b}")
    if latent:
        statements += [f"{n} [latent]" for n in draw(st.sets(st.sampled_from(names), max_size=1))]
    return wf.Graph("; ".join(statements))


def as_networkx(graph):
    """The same graph with each hidden common cause as a node."""
    dag = nx.DiGraph(list(graph.edges))
    dag.add_nodes_from(graph.nodes)
    dag.add_edges_from((f"{a}<->{b}", end) for a, b in graph.bidirected for end in (a, b))
    return dag


def subsets(nodes):
    nodes = sorted(nodes)
    sizes = range(len(nodes) + 1)
    return map(frozenset, chain.from_iterable(combinations(nodes, size) for size in sizes))


def minimal(sets):
    sets = set(sets)
    return {one for one in sets if not any(other < one for other in sets)}
