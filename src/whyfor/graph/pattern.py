"""A partly directed graph while its edges are being oriented."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, combinations, product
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

    def assuming(self, arrow: tuple[Node, Node]) -> "Pattern[Node]":
        """A copy of a closed pattern, with this arrow and all that follow from it."""
        copy: Pattern[Node] = Pattern(())
        for name, sets in vars(self).items():
            setattr(copy, name, {node: set(others) for node, others in sets.items()})
        copy.orient(*arrow)
        return copy.close(copy._unsettled(*arrow))

    def close(self, nodes: Iterable[Node] | None = None) -> "Pattern[Node]":
        """Orient each edge that can point only one way, by the four rules of Meek (1995)."""
        waiting = dict.fromkeys(sorted(self.parents if nodes is None else nodes))
        while waiting:
            node = waiting.popitem()[0]
            for other in sorted(self.loose[node]):
                for tail, head in ((node, other), (other, node)):
                    if self._is_forced(tail, head):
                        self.orient(tail, head)
                        waiting |= dict.fromkeys(sorted(self._unsettled(tail, head)))
                        break
        return self

    def _unsettled(self, tail: Node, head: Node) -> set[Node]:
        """One end of each edge that a new arrow can force."""
        return (self.loose[tail] & self.loose[head]) | {tail, head}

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
            lengths |= {node: steps for _, node in front if node not in lengths}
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
        waiting = dict.fromkeys(sorted(left))

        def new_colliders(node: Node) -> Iterator[tuple[Node, Node]]:
            loose = self.loose[node] & left
            pairs = chain(product(loose, self.parents[node]), combinations(loose, 2))
            return ((min(pair), max(pair)) for pair in pairs if not self.joins(*pair))

        def price(node: Node) -> tuple[float, Node]:
            return math.fsum(cost(a, node, b) for a, b in new_colliders(node)), node

        while left:
            if waiting:
                node = waiting.popitem()[0]
                if not self.children[node].isdisjoint(left) or any(new_colliders(node)):
                    continue
            else:
                sinks = [node for node in left if self.children[node].isdisjoint(left)]
                faults.append(node := min(map(price, sinks or left))[1])
            left.remove(node)
            arrows.extend((other, node) for other in sorted(self.loose[node] & left))
            waiting |= dict.fromkeys(sorted((self.loose[node] | self.parents[node]) & left))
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
