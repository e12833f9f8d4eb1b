"""The model that attribution, sampling and counterfactuals share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from whyfor.binding import Binding, bind
from whyfor.display import Block, Bullets, Grid, Heading, Result
from whyfor.errors import DataError, GraphError, NotIdentified, OptionError, check_count, listing
from whyfor.graph import Graph, Names, as_names
from whyfor.graph.graph import GraphLike, as_graph
from whyfor.runtime import generator
from whyfor.scm import fitting
from whyfor.scm.binary import Stated
from whyfor.scm.cells import MAX_TABLE_PARENTS
from whyfor.scm.laws import all_rows
from whyfor.scm.projection import complete_graph, is_order, without_latents
from whyfor.scm.protocol import Mechanism, Variable
from whyfor.scm.switch import Switch
from whyfor.table import Table, as_table, match_names


@dataclass(frozen=True, eq=False, repr=False)
class SCM(Result):
    """A structural causal model. Make one with `SCM.fit` or `SCM.from_tables`."""

    graph: Graph
    """Over the measured nodes. Hidden common causes stand as `a <-> b`."""
    variables: Mapping[str, Variable]
    mechanisms: Mapping[str, Mechanism]
    n: int | None = None
    weights: str | None = None
    """The column of weights or counts."""
    distorted: frozenset[str] = frozenset()
    """The nodes that sway which rows were selected into the data."""
    screened: tuple[tuple[str, str], ...] = ()
    """The edges of a causal order that were left out for showing no effect."""
    notes: tuple[str, ...] = ()
    seed: int = 0
    library: nw.Implementation = nw.Implementation.POLARS

    @classmethod
    def fit(
        cls,
        graph: GraphLike,
        data: Any,
        *,
        threshold: fitting.Thresholds = None,
        weights: str | None = None,
        counts: str | None = None,
        missing: str | None = None,
        seed: int = 0,
    ) -> "SCM":
        """Fit a mechanism for each node of a graph, or of a list of names in causal order.

        `threshold` splits numeric columns into low and high: a number, "median", "mean",
        "lower_quartile" or "upper_quartile", or a mapping of those by column. `weights` names a
        column of sampling weights, and `counts` one that says how many cases a row stands for.
        """
        generator(seed, "check the seed early")
        table, ordered = as_table(data), is_order(graph)
        binding = bind(complete_graph(graph) if ordered else as_graph(graph), table.names)  # type: ignore[arg-type]
        if ordered:
            binding.nodes(graph)  # type: ignore[arg-type]
        if not binding.graph.observed:
            raise GraphError(
                f"No node of the graph is a column. The columns: {listing(table.names)}."
            )
        if weights is not None and counts is not None:
            raise OptionError("Give weights= or counts=, not both.")
        named = counts if weights is None else weights
        if not isinstance(named, str | Integral | None):
            raise OptionError("weights= and counts= take a column's name. Add a column.")
        column = None if named is None else binding.column(named)
        rows, sample, notes = fitting.usable_rows(
            table, binding.graph.observed, column, counts is not None, missing
        )
        variables, values = fitting.encode_nodes(table, binding, rows, sample, threshold)
        measured, distorted = _measured(binding.graph)
        if screened := fitting.idle_edges(measured, values, sample) if ordered else []:
            measured = measured.without(screened)
            notes.append(
                f"Of the edges that the order allows, {len(screened):,} show no effect and are "
                "left out. Weak causes may be among them, and intervals do not allow for that."
            )
        return cls(
            graph=measured,
            variables=variables,
            mechanisms=fitting.fit_mechanisms(measured, values, sample, seed),
            n=round(sample.mass.sum()),
            weights=column,
            distorted=distorted,
            screened=tuple(screened),
            notes=(*binding.notes, *notes),
            seed=seed,
            library=nw.from_native(table.frame({"": [0]})).implementation,
        )

    @classmethod
    def from_tables(
        cls, graph: GraphLike, chances: Mapping[str, float | Callable[..., float]]
    ) -> "SCM":
        """A binary model that is known exactly.

        Each node's chance of being 1 is a number, or a function that takes its parents by name.
        """
        graph = as_graph(graph)
        if graph.latent or graph.selected:
            raise GraphError("A model from tables has no latent or selected nodes. Unmark them.")
        stated = dict(zip(graph.find(chances.keys()), chances.values(), strict=True))
        if absent := [node for node in graph.nodes if node not in stated]:
            raise OptionError(f"No chance is given for {listing(absent)}. Add one for each node.")
        mechanisms = {n: Stated(_tabulate(n, graph.parents[n], stated[n])) for n in graph.order}
        return cls(graph, {node: Switch(node) for node in graph.nodes}, mechanisms)

    def sample(self, n: int, do: Mapping[str, Any] | None = None, *, seed: int = 0) -> Any:
        """A frame of `n` new rows. `do` holds nodes at given values."""
        check_count("n", n)
        fixed, values = self.settings(do or {}, "do"), {}
        self.refuse_hidden_causes(set(self.graph.nodes) - set(fixed), self.graph.nodes)
        for node in self.graph.order:
            mechanism = self.mechanisms[node]
            if node in fixed:
                values[node] = np.full(n, fixed[node])
            else:
                noise = mechanism.sample_noise(n, generator(seed, f"noise of {node}"))
                values[node] = mechanism.evaluate(self.parent_values(node, values), noise)
        return nw.from_dict(self._decoded(values), backend=self.library).to_native()

    def counterfactual(self, rows: Any, do: Mapping[str, Any], *, seed: int = 0) -> Any:
        """Each row as it would have been under `do`, with its own noise kept.

        A binary value does not fix its noise, so the result is one draw from what might have
        been. It assumes that a node which was on stays on when its chance rises, and the reverse.
        """
        table, fixed = as_table(rows), self.settings(do, "do")
        factual = self.encode(table, self.graph.nodes)
        if gaps := [node for node, column in factual.items() if np.isnan(column).any()]:
            raise DataError(f"A counterfactual needs whole rows, but {listing(gaps)} has gaps.")
        affected = self.graph.descendants(fixed.keys()) - set(fixed)
        self.refuse_hidden_causes(affected, self.graph.nodes)
        values = factual | {node: np.full(len(table), value) for node, value in fixed.items()}
        for node in filter(affected.__contains__, self.graph.order):
            mechanism, random = self.mechanisms[node], generator(seed, f"past noise of {node}")
            noise = mechanism.recover_noise(
                self.parent_values(node, factual), factual[node], random
            )
            values[node] = mechanism.evaluate(self.parent_values(node, values), noise)
        return aligned_frame(table, self._decoded(values))

    def find(self, names: Names) -> tuple[str, ...]:
        """The nodes that these names stand for, across case and spacing."""
        names = as_names(names)
        matches = match_names(names, self.graph.nodes)
        return self.graph.find([matches.get(name, name) for name in names])

    def settings(self, values: Mapping[str, Any], option: str) -> dict[str, float]:
        """A mapping of names to the user's values, as nodes and numbers."""
        if not hasattr(values, "items"):
            raise OptionError(f"{option} must map names to values, such as {{'email': 1}}.")
        nodes = {self.find(name)[0]: label for name, label in values.items()}
        return {node: self.variables[node].code(label) for node, label in nodes.items()}

    def encode(self, table: Table, nodes: Iterable[str]) -> dict[str, np.ndarray]:
        columns = Binding(self.graph, table.names, ())
        return {n: self.variables[n].encode(table.column(columns.column(n))) for n in nodes}

    def parent_values(self, node: str, values: Mapping[str, Any]) -> list[Any]:
        return [values[parent] for parent in self.graph.parents[node]]

    def refuse_hidden_causes(self, needed: Iterable[str], relevant: Iterable[str]) -> None:
        """Each needed mechanism must be free of selection, and of links to a relevant node."""
        relevant = set(relevant)
        for node in sorted(needed):
            if others := sorted(relevant.intersection(self.graph.siblings[node])):
                raise NotIdentified(
                    f"{node} shares a hidden cause with {listing(others)}, so the data do not show "
                    f"how {node} responds to its own causes. Measure that cause and add it to the "
                    "graph. wf.identify may still find an average effect.",
                    path=f"{node} <-> {others[0]}",
                )
            if node in self.distorted:
                raise NotIdentified(
                    f"Rows were selected on {node} or on what it causes, so the data do not show "
                    "how it responds to its own causes. Fit on rows from before the selection."
                )

    def blocks(self) -> list[Block]:
        source = "stated tables" if self.n is None else f"{self.n:,} rows"
        rows = [
            (node, part["values"], part["mechanism"], listing(part["parents"]))
            for node, part in self.to_dict()["nodes"].items()
        ]
        return [
            Heading(f"Causal model from {source}"),
            Grid(("Node", "Values", "Mechanism", "Parents"), rows),
            *([Bullets(self.notes)] if self.notes else []),
        ]

    def to_dict(self) -> dict[str, Any]:
        nodes = {
            node: {
                "values": self.variables[node].describe(),
                "mechanism": self.mechanisms[node].describe(),
                "parents": list(self.graph.parents[node]),
            }
            for node in self.graph.order
        }
        return {"n": self.n, "graph": self.graph.to_dict(), "nodes": nodes, "notes": [*self.notes]}

    def _decoded(self, values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {node: self.variables[node].decode(values[node]) for node in self.graph.nodes}


def aligned_frame(table: Table, columns: Mapping[str, Any]) -> Any:
    """A frame with an entry for each of the table's rows, under its index if it has one."""
    frame, index = table.frame(columns), nw.maybe_get_index(table._frame)
    return frame if index is None else frame.set_axis(index)


def _measured(graph: Graph) -> tuple[Graph, frozenset[str]]:
    """The graph over the columns, and its nodes whose noise the selection of rows depends on."""
    graph = without_latents(graph)
    upstream = graph.ancestors(graph.selected)
    distorted = upstream.union(*(graph.siblings[node] for node in upstream))
    measured = graph.replace(
        nodes=graph.observed,
        edges=[edge for edge in graph.edges if graph.selected.isdisjoint(edge)],
        bidirected=[link for link in graph.bidirected if graph.selected.isdisjoint(link)],
        selected=(),
    )
    return measured, distorted - graph.selected


def _tabulate(
    node: str, parents: Sequence[str], chance: float | Callable[..., float]
) -> np.ndarray:
    if len(parents) > MAX_TABLE_PARENTS:
        raise GraphError(f"{node} has over {MAX_TABLE_PARENTS} parents, the limit for a table.")
    rows = [dict(zip(parents, row, strict=True)) for row in all_rows(len(parents)).T.tolist()]
    try:
        table = np.array([float(chance(**row) if callable(chance) else chance) for row in rows])
    except (TypeError, ValueError) as error:
        raise OptionError(
            f"The chance of {node} must be a number, or a function of its parents by name "
            f"({listing(parents) or 'it has none'}): {error}"
        ) from None
    if not ((table >= 0) & (table <= 1)).all():
        raise OptionError(f"The chance of {node} must lie between 0 and 1.")
    return table
