"""The graph that a `CausalModel`'s arguments describe."""

from collections.abc import Sequence
from typing import Any

from whyfor.errors import GraphError, OptionError, listing
from whyfor.graph import Graph, Names, as_graph, as_names

Nodes = tuple[str, ...]


def names_in(names: Names | None) -> Nodes:
    return () if names is None else as_names(names)


def build_graph(
    source: Any, treatments: Nodes, outcomes: Nodes, causes: Nodes | None, instruments: Nodes | None
) -> Graph:
    if source is not None:
        graph = as_graph(source)
        sides = {"common_causes": (causes, outcomes), "instruments": (instruments, treatments)}
        for option, (named, ends) in sides.items():
            reaching = graph.ancestors([end for end in ends if end in graph])
            if strays := [name for name in named or () if name not in reaching]:
                raise GraphError(
                    f"{option} names {listing(strays)}, which the graph does not show as such. "
                    f"Add the edges to the graph, and leave out {option}."
                )
        return graph
    if causes is None and instruments is None:
        raise OptionError(
            "Pass graph=, or common_causes=. For a randomised treatment, pass common_causes=[]."
        )
    edges = [(t, y) for t in treatments for y in outcomes]
    edges += [(z, t) for z in instruments or () for t in treatments]
    return with_causes(Graph(edges), causes or (), (*treatments, *outcomes))


def with_causes(graph: Graph, names: Sequence[str], ends: Sequence[str]) -> Graph:
    """The graph, with each name that it lacks as a cause of the `ends`."""
    new = [name for name in names if name not in graph]
    edges = [*graph.edges, *((name, end) for name in new for end in ends)]
    return graph.replace(nodes=[*graph.nodes, *new], edges=edges)
