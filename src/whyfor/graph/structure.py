"""The nodes and edges of a graph, with the operations that need no notion of a path."""

from collections import deque
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import TypeVar

from whyfor.errors import GraphError

Node = TypeVar("Node", str, int)
Edge = tuple[str, str]
Neighbours = Mapping[str, tuple[str, ...]]

MAX_NODES = 200_000
MAX_EDGES = 2_000_000


@dataclass
class Outline:
    """What a reader found, before it is checked. Dicts serve as ordered sets."""

    nodes: dict[str, None] = field(default_factory=dict)
    edges: dict[Edge, None] = field(default_factory=dict)
    bidirected: dict[Edge, None] = field(default_factory=dict)
    latent: set[str] = field(default_factory=set)
    selected: set[str] = field(default_factory=set)
    undirected: dict[Edge, None] = field(default_factory=dict)
    _stated: int = 0

    def connect(self, tails: Collection[str], heads: Collection[str], both: bool = False) -> None:
        self._make_room(len(tails) * len(heads))
        for tail in tails:
            for head in heads:
                self.nodes[tail] = self.nodes[head] = None
                if not both:
                    self.edges[tail, head] = None
                elif tail == head:
                    raise GraphError(f"{tail} <-> {head} joins a node to itself. Remove that edge.")
                else:
                    self.bidirected[min(tail, head), max(tail, head)] = None

    def link(self, firsts: Collection[str], seconds: Collection[str]) -> None:
        """Add edges whose direction is not known."""
        self._make_room(len(firsts) * len(seconds))
        for a in firsts:
            for b in seconds:
                if a == b:
                    raise GraphError(f"{a} -- {b} joins a node to itself. Remove that edge.")
                self.nodes[a] = self.nodes[b] = self.undirected[min(a, b), max(a, b)] = None

    def _make_room(self, count: int) -> None:
        """Repeats count, as a short text can state a million edges again and again."""
        self._stated += count
        if self._stated > MAX_EDGES:
            raise GraphError(f"The graph has more than {MAX_EDGES:,} edges, which is the limit.")


def check_size(nodes: int) -> None:
    if nodes > MAX_NODES:
        raise GraphError(f"The graph has more than {MAX_NODES:,} nodes, which is the limit.")


def neighbours(nodes: Iterable[str], pairs: Iterable[Edge]) -> Neighbours:
    found: dict[str, list[str]] = {node: [] for node in nodes}
    for node, other in pairs:
        found[node].append(other)
    return MappingProxyType({node: tuple(others) for node, others in found.items()})


def closure(
    step: Mapping[Node, Iterable[Node]], sources: Iterable[Node], stop: Collection[Node] = ()
) -> set[Node]:
    """The sources and all that `step` leads to from them, never entering `stop`."""
    seen = set(sources)
    stack = list(seen)
    while stack:
        for node in step[stack.pop()]:
            if node not in seen and node not in stop:
                seen.add(node)
                stack.append(node)
    return seen


def causal_order(parents: Neighbours, children: Neighbours) -> tuple[str, ...]:
    """Every node after its parents. A cycle is an error that spells it out."""
    waiting = {node: len(above) for node, above in parents.items()}
    ready = deque(node for node, count in waiting.items() if not count)
    order = []
    while ready:
        order.append(ready.popleft())
        for child in children[order[-1]]:
            waiting[child] -= 1
            if not waiting[child]:
                ready.append(child)
    if len(order) == len(parents):
        return tuple(order)
    trail: dict[str, int] = {}
    node = next(node for node, count in waiting.items() if count)
    while node not in trail:
        trail[node] = len(trail)
        node = next(parent for parent in parents[node] if waiting[parent])
    cycle = [node, *reversed(list(trail)[trail[node] :])]
    shown = cycle if len(cycle) <= 20 else [*cycle[:10], "...", *cycle[-9:]]
    raise GraphError(
        f"The graph has a cycle: {' -> '.join(shown)}. Remove an edge, or give each variable "
        "one node for each time at which it is measured."
    )
