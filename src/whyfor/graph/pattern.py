"""A partly directed graph while its edges are being oriented."""

from collections.abc import Callable, Collection, Iterable
from itertools import combinations
from typing import Generic

from whyfor.graph.structure import Node


class Pattern(Generic[Node]):
    """Arrows, and `loose` edges that may point either way but make no new collider."""

    def __init__(
        self,
        nodes: Iterable[Node],
        arrows: Iterable[tuple[Node, Node]] = (),
        loose: Iterable[tuple[Node, Node]] = (),
    ) -> None:
        self.parents: dict[Node, set[Node]] = {node: set() for node in nodes}
        self.children: dict[Node, set[Node]] = {node: set() for node in self.parents}
        self.loose: dict[Node, set[Node]] = {node: set() for node in self.parents}
        for a, b in loose:
            self.loose[a].add(b)
            self.loose[b].add(a)
        for tail, head in arrows:
            self.orient(tail, head)

    def arrows(self) -> list[tuple[Node, Node]]:
        return sorted((tail, head) for tail, heads in self.children.items() for head in heads)

    def undirected(self) -> list[tuple[Node, Node]]:
        return sorted((a, b) for a, others in self.loose.items() for b in others if a < b)

    def joins(self, a: Node, b: Node) -> bool:
        return b in self.loose[a] or b in self.parents[a] or b in self.children[a]

    def orient(self, tail: Node, head: Node) -> None:
        self.loose[tail].discard(head)
        self.loose[head].discard(tail)
        self.children[tail].add(head)
        self.parents[head].add(tail)

    def assuming(self, *arrows: tuple[Node, Node]) -> "Pattern[Node]":
        """A copy with these arrows and all that follow from them."""
        return Pattern(self.parents, self.arrows() + list(arrows), self.undirected()).close()

    def close(self) -> "Pattern[Node]":
        """Orient each edge that can point only one way, by the four rules of Meek (1995)."""
        changed = True
        while changed:
            changed = False
            for a, b in self.undirected():
                for tail, head in ((a, b), (b, a)):
                    if self._is_forced(tail, head):
                        self.orient(tail, head)
                        changed = True
                        break
        return self

    def _is_forced(self, tail: Node, head: Node) -> bool:
        into_head, beside = self.parents[head], self.loose[tail]
        return (
            any(not self.joins(parent, head) for parent in self.parents[tail])
            or not into_head.isdisjoint(self.children[tail])
            or any(not self.joins(a, b) for a, b in combinations(into_head & beside, 2))
            or any(
                not self.joins(first, head)
                for second in into_head
                for first in self.parents[second] & beside
            )
        )

    def steps(self, start: Node, avoiding: Collection[Node] = ()) -> dict[Node, int]:
        """To each node, the length of the shortest directed path in any graph of a closed pattern.

        Such a path has no shortcut, and once its first edge points forward all the rest must.
        """
        front, steps, lengths = {(start, start)}, 0, {start: 0}
        seen = set(front)
        while front:
            lengths = {node: steps for _, node in front} | lengths
            front = {
                (node, after)
                for before, node in front
                for after in self.children[node] | self.loose[node]
                if after not in avoiding
                and (before == node or (after != before and not self.joins(before, after)))
            } - seen
            seen |= front
            steps += 1
        return lengths

    def extension(
        self, cost: Callable[[Node, Node, Node], float] = lambda a, middle, b: 1.0
    ) -> tuple[list[tuple[Node, Node]], list[Node]]:
        """Every edge as an arrow, with no cycle, by taking off sinks (Dor and Tarsi 1992).

        Where a new collider cannot be avoided, the one of least `cost` is made. The second list
        holds the nodes at which that happened, or at which the arrows already run in a cycle.
        """
        arrows, left, faults = self.arrows(), set(self.parents), []

        def new_colliders(node: Node) -> list[tuple[Node, Node]]:
            loose = self.loose[node] & left
            pairs = ((a, b) for a in loose for b in loose | self.parents[node] if a != b)
            return sorted({(min(pair), max(pair)) for pair in pairs if not self.joins(*pair)})

        def take(node: Node) -> None:
            left.remove(node)
            arrows.extend((other, node) for other in sorted(self.loose[node] & left))

        while left:
            blocked, count = [], len(left)
            for node in sorted(left, reverse=True):
                if self.children[node].isdisjoint(left):
                    if pairs := new_colliders(node):
                        blocked.append((sum(cost(a, node, b) for a, b in pairs), node))
                    else:
                        take(node)
            if len(left) == count:
                faults.append(min(blocked)[1] if blocked else min(left))
                take(faults[-1])
        return arrows, faults


def equivalence_class(
    nodes: Iterable[Node],
    arrows: Collection[tuple[Node, Node]],
    known: Iterable[tuple[Node, Node]] = (),
) -> Pattern[Node]:
    """The graphs with the same independences as `arrows` that keep the `known` ones among them."""
    graph = Pattern(nodes, arrows)
    colliding: list[tuple[Node, Node]] = [
        (tail, head)
        for tail, head in arrows
        if any(other != tail and not graph.joins(other, tail) for other in graph.parents[head])
    ]
    return Pattern(graph.parents, colliding + list(known), arrows).close()
