"""The one traversal, and the separators that are built on it.

The algorithms follow van der Zander, Liśkiewicz and Textor (2019), "Separators and adjustment
sets in causal graphs".
"""

from collections import deque
from collections.abc import Collection, Container, Iterable, Iterator
from typing import Protocol

from whyfor.graph.structure import Neighbours, closure

# A node, and whether the walk came into it through an arrowhead.
State = tuple[str, bool]


class Adjacency(Protocol):
    @property
    def parents(self) -> Neighbours: ...
    @property
    def children(self) -> Neighbours: ...
    @property
    def siblings(self) -> Neighbours: ...


def reach(
    graph: Adjacency,
    sources: Iterable[str],
    blocked: Container[str],
    colliders: Container[str],
    within: Container[str] | None = None,
    until: Container[str] = (),
) -> dict[State, tuple[State, str] | None]:
    """Walk from the sources, shortest walks first, in time linear in the graph.

    A walk passes a collider that is in `colliders`, and any other node that is not `blocked`.
    Each state reached maps to the state before it and the edge between the two. The walk ends at
    the first node of `until`.
    """
    trail: dict[State, tuple[State, str] | None] = dict.fromkeys(
        (source, head) for source in sources for head in (False, True)
    )
    queue = deque(state for state in trail if not state[1])
    parents, children, siblings = graph.parents, graph.children, graph.siblings
    while queue:
        state = queue.popleft()
        node, head = state
        if node in until:
            break
        passes = trail[state] is None or node not in blocked
        steps = [(children[node], True, "->")] if passes else []
        if node in colliders if head else passes:
            steps += [(parents[node], False, "<-"), (siblings[node], True, "<->")]
        for others, arrives_at_head, edge in steps:
            for other in others:
                following = (other, arrives_at_head)
                if following not in trail and (within is None or other in within):
                    trail[following] = (state, edge)
                    queue.append(following)
    return trail


def open_path(
    graph: Adjacency, xs: Iterable[str], ys: Collection[str], given: Collection[str]
) -> list[str] | None:
    """A shortest open path as alternating nodes and edges, or None if `given` closes them all."""
    trail = reach(graph, xs, set(given), closure(graph.parents, given), until=ys)
    state = next((state for state in trail if state[0] in ys), None)
    if state is None:
        return None
    path = [state[0]]
    while (step := trail[state]) is not None:
        state, edge = step
        path += [edge, state[0]]
    return path[::-1]


class Separators:
    """The sets of `allowed` nodes that, with `given`, d-separate `xs` from `ys`.

    Minimal separators lie among the ancestors of all three. There every collider is open, so
    separation works as in an undirected graph.
    """

    def __init__(
        self,
        graph: Adjacency,
        xs: Collection[str],
        ys: Collection[str],
        allowed: Iterable[str],
        given: Collection[str] = (),
    ) -> None:
        self._graph, self._xs, self._ys, self._given = graph, xs, ys, frozenset(given)
        self._ancestors = closure(graph.parents, [*xs, *ys, *given])
        self.candidates = frozenset(self._ancestors.intersection(allowed) - {*xs, *ys, *given})

    def nearest_to_ys(self) -> frozenset[str] | None:
        """The separator that hugs `ys`, which need not be minimal. None if there is none."""
        return self._boundary(self._ys, self._xs, self.candidates)

    def minimal(self) -> Iterator[frozenset[str]]:
        """Every minimal separator, starting nearest to `xs`, in polynomial time for each."""
        first = self._nearest_minimal(self.candidates)
        if first is None:
            return
        yield first
        seen, queue = {first}, deque([first])
        while queue:
            separator = queue.popleft()
            beyond = self.candidates - (self._reached(self._xs, separator) - separator)
            for node in sorted(separator):
                following = self._nearest_minimal(beyond - {node})
                if following is not None and following not in seen:
                    seen.add(following)
                    queue.append(following)
                    yield following

    def _nearest_minimal(self, allowed: frozenset[str]) -> frozenset[str] | None:
        boundary = self._boundary(self._xs, self._ys, allowed)
        return None if boundary is None else self._boundary(self._ys, self._xs, boundary)

    def _boundary(
        self, sources: Collection[str], targets: Collection[str], allowed: frozenset[str]
    ) -> frozenset[str] | None:
        reached = self._reached(sources, allowed)
        return allowed & reached if reached.isdisjoint(targets) else None

    def _reached(self, sources: Collection[str], blocked: frozenset[str]) -> set[str]:
        trail = reach(self._graph, sources, blocked | self._given, self._ancestors, self._ancestors)
        return {node for node, _ in trail}
