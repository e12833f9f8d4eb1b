"""Fitting a graph's names to a table's columns."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

from whyfor.errors import DataError, GraphError, listing, suggestion
from whyfor.graph import Graph, Names, PartialGraph, as_names
from whyfor.table import match_names
from whyfor.table.names import likely_typo

AnyGraph = TypeVar("AnyGraph", bound=Graph | PartialGraph)


@dataclass(frozen=True)
class Binding(Generic[AnyGraph]):
    graph: AnyGraph
    """With the columns' own spelling, and with the nodes that the data lack latent."""
    columns: tuple[str, ...]
    notes: tuple[str, ...]

    def nodes(self, names: Names) -> tuple[str, ...]:
        """The nodes that a question names, each of which must be a column."""
        return self.graph.find([self.column(name) for name in as_names(names)])

    def column(self, name: str | int) -> str:
        name = str(name)
        if match := match_names([name], self.columns):
            return match[name]
        raise DataError(f"The data have no column {name!r}. {suggestion(name, self.columns)}")


def bind(graph: AnyGraph, columns: Collection[str]) -> Binding[AnyGraph]:
    """Match nodes to columns across case and spacing. Any other likely typo is an error."""
    matches = match_names(graph.observed, columns)
    absent = [node for node in graph.observed if node not in matches]
    _refuse_typos(absent, columns, set(columns) - set(matches.values()) - set(graph.nodes))
    notes = []
    if respelt := {node: column for node, column in matches.items() if node != column}:
        pairs = (f"{node!r} is the column {column!r}" for node, column in respelt.items())
        notes.append(f"In the graph, {listing(pairs)}.")
    if absent:
        notes.append(
            f"What the data lack counts as hidden: no column is called {listing(absent, 'or')}."
        )
    return Binding(cast(AnyGraph, graph.hide(absent).rename(respelt)), tuple(columns), tuple(notes))


def _refuse_typos(absent: Iterable[str], columns: Collection[str], unclaimed: set[str]) -> None:
    for node in absent:
        if (meant := likely_typo(node, columns, unclaimed)) is not None:
            spaces = " A name with spaces needs quotes." if node in meant.split() else ""
            raise GraphError(
                f"The graph has a node {node!r} that the data lack. Did you mean {meant!r}?"
                f"{spaces} If it really is unmeasured, mark it: {node} [latent]."
            )
