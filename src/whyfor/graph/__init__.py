"""Causal graphs: reading them, and asking what they imply."""

from whyfor.graph.graph import Graph, GraphLike, Independence, Names, as_graph, as_names

__all__ = ["Graph", "GraphLike", "Independence", "Names", "as_graph", "as_names"]
