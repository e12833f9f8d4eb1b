"""The graph over measured nodes only, with its districts: the parts that hidden causes join."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from whyfor.graph import Graph
from whyfor.graph.structure import closure


class Projection:
    """The measured ancestors of some nodes (Verma and Pearl 1990).

    A hidden cause is kept as the group of nodes that it reaches, not as an edge for each pair.
    Selection acts as one more, on all that it makes dependent.
    """

    def __init__(self, graph: Graph, nodes: Iterable[str]) -> None:
        ancestors = closure(graph.parents, [*nodes, *graph.selected])
        hidden = (graph.latent | graph.selected) & ancestors
        depths: dict[str, int] = {}
        for node in graph.order:
            if node in ancestors:
                depths[node] = 1 + max(map(depths.__getitem__, graph.parents[node]), default=0)
        # By depth and name, so that the way a graph is written cannot change its formula.
        self.order = sorted(ancestors - hidden, key=lambda node: (depths[node], node))
        self._position = {node: position for position, node in enumerate(self.order)}
        biased = closure(graph.parents, graph.selected)
        self.parents: dict[str, tuple[str, ...]] = {}
        self._causes: dict[str, set[object]] = {}
        for node in self.order:
            above, behind = set(graph.parents[node]), [node]
            unseen = [parent for parent in above if parent in hidden]
            while unseen:
                behind.append(unseen.pop())
                unseen += [p for p in graph.parents[behind[-1]] if p in hidden and p not in above]
                above.update(graph.parents[behind[-1]])
            self.parents[node] = tuple(above - hidden)
            causes: set[object] = {*behind[1:]}
            for one in behind:
                causes.update(frozenset([one, other]) for other in graph.siblings[one])
                if biased and (one in biased or not biased.isdisjoint(graph.siblings[one])):
                    causes.add(None)
            self._causes[node] = causes

    def ordered(self, nodes: Iterable[str]) -> list[str]:
        return sorted(nodes, key=self._position.__getitem__)

    def ancestors(self, nodes: Iterable[str], within: Collection[str]) -> list[str]:
        inside = set(within)
        parents = {node: tuple(inside.intersection(self.parents[node])) for node in inside}
        return self.ordered(closure(parents, nodes))

    def districts(self, nodes: Sequence[str]) -> list[list[str]]:
        """Of the subgraph on `nodes`, each in causal order."""
        last = {id(members): members for _, members in self._growing_districts(nodes)}
        districts = (self.ordered(members) for members in last.values() if members)
        return sorted(districts, key=lambda district: self._position[district[0]])

    def blankets(self, nodes: Sequence[str], wanted: Collection[str]) -> dict[str, set[str]]:
        """What screens each wanted node off from the earlier ones (Tian and Pearl 2002)."""
        return {
            node: set(members).union(*map(self.parents.__getitem__, members)) - {node}
            for node, members in self._growing_districts(nodes)
            if node in wanted
        }

    def _growing_districts(self, nodes: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
        """Each node with its district so far. A list that merges into another is emptied."""
        district: dict[str, list[str]] = {}
        first: dict[object, str] = {}
        for node in nodes:
            district[node] = [node]
            for cause in self._causes[node]:
                joined = district[node], district[first.setdefault(cause, node)]
                if joined[0] is not joined[1]:
                    smaller, larger = sorted(joined, key=len)
                    district.update(dict.fromkeys(smaller, larger))
                    larger += smaller
                    smaller.clear()
            yield node, district[node]
