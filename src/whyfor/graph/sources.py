"""Graphs from text, files, networkx and lists of pairs."""

import csv
import io
import re
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from whyfor.errors import GraphError
from whyfor.files import read_text
from whyfor.graph.structure import Outline
from whyfor.graph.text import mark, parse

_GML = re.compile(r"\A(?:\s*(?:#|Creator|Version)[^\n]*\n)*\s*graph\s*\[(?=[^\]]*node\s*\[)")
_TAIL_HEADERS = ("from", "source", "parent", "cause")
_HEAD_HEADERS = ("to", "target", "child", "effect")
_FILE_NAME = re.compile(r"[^\n>{}]+\.(dag|dot|gv|gml|txt|csv|tsv|dagitty)", re.IGNORECASE)


def outline_of(source: Any) -> Outline:
    if isinstance(source, PathLike) or (isinstance(source, str) and _FILE_NAME.fullmatch(source)):
        return read_outline(source)
    if isinstance(source, str):
        return _from_text(source)
    if isinstance(source, Outline):
        return source
    if isinstance(getattr(source, "outline", None), Outline):
        return source.outline
    # causal-learn's PC wraps its graph in an object, and its GES in a dict.
    learned = source.get("G") if isinstance(source, dict) else getattr(source, "G", source)
    if hasattr(learned, "get_node_names"):
        return _from_causal_learn(learned)
    if hasattr(source, "is_directed"):
        return _from_networkx(source)
    if isinstance(source, Iterable) and not isinstance(source, bytes | dict):
        return _from_pairs(source)
    raise GraphError(
        f"Cannot make a graph from {type(source).__name__}. Pass text such as 'a -> b', a "
        "networkx DiGraph, or a list of (cause, effect) pairs."
    )


def read_outline(path: str | PathLike[str], encoding: str | None = None) -> Outline:
    text = read_text(path, GraphError, encoding)
    if Path(path).suffix.lower() in (".csv", ".tsv"):
        return _from_edge_table(text, path)
    return _from_text(text)


def _from_text(text: str) -> Outline:
    if not _GML.match(text):
        return parse(text)
    import networkx as nx

    try:
        graph = nx.parse_gml(text, label=None)
    except (nx.NetworkXError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise GraphError(f"Cannot read the GML graph: {error}.") from None
    return _from_networkx(graph, {n: about.get("label", n) for n, about in graph.nodes.items()})


def _from_networkx(graph: Any, labels: dict[Any, Any] | None = None) -> Outline:
    if not graph.is_directed():
        raise GraphError("The graph is undirected. Use a DiGraph, or add 'directed 1' to GML.")
    names = {node: str(labels[node] if labels else node) for node in graph.nodes}
    outline = Outline()
    for node, attributes in graph.nodes.items():
        if names[node] in outline.nodes:
            raise GraphError(f"Two nodes are both called {names[node]}. Rename one.")
        mark(outline, names[node], {k: v for k, v in attributes.items() if v is not None})
    for tail, head, attributes in graph.edges(data=True):
        outline.connect([names[tail]], [names[head]], both=attributes.get("dir") == "both")
    return outline


def _from_causal_learn(graph: Any) -> Outline:
    """Its matrix holds at [i, j] the mark at i's end of the edge: -1 a tail, 1 an arrowhead."""
    names = [str(name) for name in graph.get_node_names()]
    outline = Outline(dict.fromkeys(names))
    if len(outline.nodes) < len(names):
        raise GraphError("Two nodes of the causal-learn graph have the same name. Rename one.")
    for i, j in zip(*graph.graph.nonzero(), strict=True):
        marks = (graph.graph[i, j], graph.graph[j, i])
        if marks == (-1, 1):
            outline.connect([names[i]], [names[j]])
        elif marks == (-1, -1):
            outline.link([names[i]], [names[j]])
        elif marks != (1, -1):
            raise GraphError(
                f"The edge between {names[i]} and {names[j]} is neither -> nor --, as in a graph "
                "from FCI. Pass one from PC, GES or BOSS, or write the graph as text."
            )
    return outline


def _from_pairs(pairs: Iterable[Any]) -> Outline:
    outline = Outline()
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2 or "" in pair:
            raise GraphError(f"Each edge must be a (cause, effect) pair, but one is {pair!r}.")
        outline.connect([str(pair[0])], [str(pair[1])])
    return outline


def _from_edge_table(text: str, path: str | PathLike[str]) -> Outline:
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        try:
            rows = [cells for row in reader if any(cells := [cell.strip() for cell in row])]
        except csv.Error as error:
            raise GraphError(f"Cannot read {path}: {error}.") from None
        for position, row in enumerate(rows):
            header = [cell.lower() for cell in row]
            ends = [
                next((header.index(word) for word in words if word in header), -1)
                for words in (_TAIL_HEADERS, _HEAD_HEADERS)
            ]
            if min(ends) >= 0:
                edges = rows[position + 1 :]
                return _from_pairs([edge[i] for i in ends if i < len(edge)] for edge in edges)
    raise GraphError(
        f"{path} has no header that says which way its edges point. Name its columns from and to."
    )
