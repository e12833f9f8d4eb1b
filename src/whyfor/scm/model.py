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
from whyfor.scm.continuous import Additive
from whyfor.scm.hurdle import Hurdle
from whyfor.scm.laws import all_rows
from whyfor.scm.projection import complete_graph, is_order, without_latents
from whyfor.scm.protocol import Mechanism, Variable
from whyfor.scm.switch import Switch
from whyfor.scm.variables import Number
from whyfor.table import Table, as_table, match_names

Settings = Mapping[str, Any] | None

_DRAWN_AT_ONCE = 200_000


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
    counted: bool = False
    """Whether that column says how many cases a row stands for."""
    distorted: frozenset[str] = frozenset()
    """The nodes that sway which rows were selected into the data."""
    screened: tuple[tuple[str, str], ...] = ()
    """The edges of a causal order that were left out for showing no effect."""
    notes: tuple[str, ...] = ()
    seed: int = 0
    library: nw.Implementation = nw.Implementation.POLARS
    training: fitting.Training | None = None

    @classmethod
    def fit(
        cls,
        graph: GraphLike,
        data: Any,
        *,
        mechanisms: fitting.Overrides | None = None,
        threshold: fitting.Thresholds = None,
        weights: str | None = None,
        counts: str | None = None,
        missing: str | None = None,
        seed: int = 0,
    ) -> "SCM":
        """Fit a mechanism for each node of a graph, or of a list of names in causal order.

        Each is chosen on held-out rows, unless `mechanisms` maps the node to a `Mechanism` or to
        "linear", "curved", "interacting", "trees", "multiplicative", "hurdle", "count", "ordinal"
        or "categorical".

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
        asked = fitting.named_overrides(binding, mechanisms)
        variables, values = fitting.encode_nodes(table, binding, rows, sample, threshold, asked)
        training = fitting.Training(table, rows, values, sample, asked)
        measured, distorted = _measured(binding.graph)
        if screened := fitting.idle_edges(measured, variables, training) if ordered else []:
            measured = measured.without(screened)
            notes.append(
                f"Of the edges that the order allows, {len(screened):,} show no effect and are "
                "left out. Weak causes may be among them, and intervals do not allow for that."
            )
        return cls(
            graph=measured,
            variables=variables,
            mechanisms=fitting.fit_mechanisms(measured, variables, training, measured.order, seed),
            n=round(sample.mass.sum()),
            weights=column,
            counted=counts is not None,
            distorted=distorted,
            screened=tuple(screened),
            notes=(*binding.notes, *notes),
            seed=seed,
            library=nw.from_native(table.frame({"": [0]})).implementation,
            training=training,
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

    def sample(self, n: int, do: Settings = None, *, shift: Settings = None, seed: int = 0) -> Any:
        """A frame of `n` new rows. `do` holds nodes at given values, and `shift` adds to them."""
        check_count("n", n)
        (fixed, moved), values = self._interventions(do, shift), {}
        self.refuse_hidden_causes(set(self.graph.nodes) - set(fixed), self.graph.nodes)
        for node in self.graph.order:
            mechanism = self.mechanisms[node]
            if node in fixed:
                values[node] = np.full(n, fixed[node])
            else:
                noise = mechanism.sample_noise(n, generator(seed, f"noise of {node}"))
                drawn = mechanism.evaluate(self.parent_values(node, values), noise)
                values[node] = self._shifted(node, drawn, moved)
        library: Any = self.library
        return nw.from_dict(self._decoded(values), backend=library).to_native()

    def counterfactual(
        self, rows: Any, do: Settings = None, *, shift: Settings = None, seed: int = 0
    ) -> Any:
        """Each row as it would have been under `do` and `shift`, with its own noise kept.

        A discrete value does not fix its noise, so the result is one draw from what might have
        been. It assumes that a binary, ordinal or count node keeps its rank among rows with the
        same causes, and that a category gives way only to one whose chance gained on it.
        """
        table = as_table(rows)
        values = self._what_if(self.whole_rows(table, self.graph.nodes), do, shift, seed, 0)
        return aligned_frame(table, self._decoded(values))

    def counterfactual_chances(
        self, rows: Any, node: str, do: Settings = None, *, shift: Settings = None,
        draws: int = 4_000, seed: int = 0,
    ) -> Any:  # fmt: skip
        """For each row, the chance of each value of a discrete node, over `draws` such draws."""
        table, node, draws = as_table(rows), self.find([node])[0], check_count("draws", draws)
        variable, factual = self.variables[node], self.whole_rows(table, self.graph.nodes)
        if isinstance(variable, Number) and isinstance(self.mechanisms[node], Additive | Hurdle):
            raise OptionError(f"{node} is fitted as a measurement. Use counterfactual for it.")
        chances = {
            float(code): np.zeros(len(table))
            for code in range(len(getattr(variable, "levels", ())))
        }
        step = max(1, _DRAWN_AT_ONCE // draws)
        for start in range(0, len(table), step):
            part = slice(start, start + step)
            copies = {name: column[part].repeat(draws) for name, column in factual.items()}
            drawn = self._what_if(copies, do, shift, seed, start)[node].reshape(-1, draws)
            for value in np.unique(drawn).tolist():
                chances.setdefault(value, np.zeros(len(table)))[part] = np.mean(drawn == value, 1)
        labels = map(str, variable.decode(np.array(codes := sorted(chances))))
        return aligned_frame(table, dict(zip(labels, map(chances.get, codes), strict=True)))

    def whole_rows(self, table: Table, nodes: Iterable[str]) -> dict[str, np.ndarray]:
        values = self.encode(table, nodes)
        if gaps := [node for node, column in values.items() if np.isnan(column).any()]:
            raise DataError(f"A counterfactual needs whole rows, but {listing(gaps)} has gaps.")
        return values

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

    def _interventions(
        self, do: Settings, shift: Settings
    ) -> tuple[dict[str, float], dict[str, float]]:
        fixed = self.settings({} if do is None else do, "do")
        for node in self.find(list(shift)) if isinstance(shift, Mapping) else ():
            if node in fixed or not isinstance(self.variables[node], Number):
                why = "is held by do= as well" if node in fixed else "holds levels, not amounts"
                raise OptionError(f"{node} {why}, so it cannot be shifted. Use do= alone for it.")
        moved = self.settings({} if shift is None else shift, "shift")
        for node, amount in moved.items():
            if getattr(self.variables[node], "is_whole", False) and amount % 1:
                raise OptionError(f"{node} holds whole numbers, so shift it by a whole number.")
        return fixed, moved

    def _shifted(self, node: str, values: np.ndarray, moved: Mapping[str, float]) -> np.ndarray:
        variable = self.variables[node]
        if node in moved and isinstance(variable, Number):
            return variable.confine(values + moved[node])
        return values

    def _what_if(
        self, factual: dict[str, np.ndarray], do: Settings, shift: Settings, seed: int, part: int
    ) -> dict[str, np.ndarray]:
        if do is None and shift is None:
            raise OptionError("Say what would have been different, with do= or shift=.")
        fixed, moved = self._interventions(do, shift)
        children = [child for node in (*fixed, *moved) for child in self.graph.children[node]]
        affected = self.graph.descendants(children) - set(fixed)
        self.refuse_hidden_causes(affected, self.graph.nodes)
        values = dict(factual)
        for node in self.graph.order:
            if node in fixed:
                values[node] = np.full(len(factual[node]), fixed[node])
            elif node in affected:
                random = generator(seed, f"past noise of {node}", *[part] * bool(part))
                mechanism, parents = self.mechanisms[node], self.parent_values(node, values)
                before = self.parent_values(node, factual)
                noise = mechanism.recover_noise(before, factual[node], random)
                # Rows whose causes are as they were keep their value to the last digit.
                is_same = np.all(np.equal(parents, before), axis=0)
                values[node] = np.where(is_same, factual[node], mechanism.evaluate(parents, noise))
            values[node] = self._shifted(node, values[node], moved)
        return values

    def _decoded(self, values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {node: self.variables[node].decode(values[node]) for node in self.graph.nodes}


def aligned_frame(table: Table, columns: Mapping[str, Any]) -> Any:
    """A frame with an entry for each of the table's rows, under its index if it has one."""
    frame, index = table.frame(columns), nw.maybe_get_index(table._frame)
    return frame if index is None else frame.set_axis(index)


def not_binary(model: SCM, node: str) -> str:
    """Why a node has no binary mechanism, and what to do about it."""
    for name in (node, *model.graph.parents[node]):
        if isinstance(model.variables[name], Number):
            return (
                f"{name} holds numbers other than two. Say above which one it counts as on, with "
                "threshold='median' or a number, when fitting the model."
            )
        if not isinstance(model.variables[name], Switch):
            return f"{name} must take two values. Give a 0/1 column for each level that matters."
    return f"This needs the default mechanism of {node}. Fit without naming another for it."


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
