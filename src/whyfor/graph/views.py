"""Cheap variants of a graph for the traversal to walk, with none of a Graph's checks."""

from collections.abc import Iterable
from dataclasses import dataclass

from whyfor.graph.paths import Adjacency
from whyfor.graph.structure import Edge, Neighbours
from whyfor.graph.text import spell


@dataclass(frozen=True)
class View:
    parents: Neighbours
    children: Neighbours
    siblings: Neighbours


def without(graph: Adjacency, edges: Iterable[Edge]) -> View:
    """The graph less these directed edges."""
    edges = list(edges)
    parents = _less(graph.parents, ((head, tail) for tail, head in edges))
    return View(parents, _less(graph.children, edges), graph.siblings)


def without_effects(graph: Adjacency, nodes: Iterable[str]) -> View:
    """No arrow leaves these nodes, so only their back-door paths remain."""
    return without(graph, ((node, child) for node in nodes for child in graph.children[node]))


def without_causes(graph: Adjacency, nodes: Iterable[str]) -> View:
    """No arrow enters these nodes, as after an intervention."""
    nodes = list(nodes)
    view = without(graph, ((parent, node) for node in nodes for parent in graph.parents[node]))
    pairs = [(node, other) for node in nodes for other in graph.siblings[node]]
    siblings = _less(graph.siblings, [*pairs, *((b, a) for a, b in pairs)])
    return View(view.parents, view.children, siblings)


def spell_path(path: Iterable[str]) -> str:
    """Alternating nodes and edges as graph text."""
    return " ".join(part if i % 2 else spell(part) for i, part in enumerate(path))


def _less(neighbours: Neighbours, pairs: Iterable[Edge]) -> Neighbours:
    lost: dict[str, set[str]] = {}
    for node, other in pairs:
        lost.setdefault(node, set()).add(other)
    changed = {n: tuple(x for x in neighbours[n] if x not in gone) for n, gone in lost.items()}
    # Dicts and their read-only proxies both copy at C speed this way.
    return neighbours | changed  # type: ignore[operator]
