"""From a table to a variable and a mechanism for each node."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from whyfor.binding import Binding
from whyfor.errors import DataError, OptionError, choose, listing
from whyfor.graph import Graph
from whyfor.graph.structure import Edge
from whyfor.runtime import parallel_map
from whyfor.scm.binary import Fitted
from whyfor.scm.cells import MAX_TABLE_PARENTS, Cells, Regression, Sample
from whyfor.scm.choosing import KINDS, MOST_LEVELS, fit_mechanism
from whyfor.scm.direction import fitted_directions
from whyfor.scm.protocol import Mechanism, Variable
from whyfor.scm.surfaces import Family
from whyfor.scm.switch import Switch, Threshold, is_graded
from whyfor.scm.variables import Labels, Number
from whyfor.table import Column, Table

Thresholds = Threshold | Mapping[str, Threshold] | None
Overrides = Mapping[str, str | Mechanism]

_LEVEL = 0.05
_MOST_LABELS = 500


@dataclass(frozen=True, eq=False)
class Training:
    """The rows that a model was fitted on."""

    table: Table
    rows: np.ndarray | slice
    values: Mapping[str, np.ndarray]
    sample: Sample
    overrides: Overrides

    def take(self, chosen: np.ndarray) -> "Training":
        values = {node: column[chosen] for node, column in self.values.items()}
        sample = Sample(self.sample.mass[chosen], self.sample.square[chosen])
        rows = np.arange(len(self.table))[self.rows][chosen]
        return Training(self.table, rows, values, sample, self.overrides)

    def mean(self, node: str) -> float:
        return float(np.average(self.values[node], weights=self.sample.mass))

    def family(
        self, node: str, parents: Sequence[str], variables: Mapping[str, Variable], seed: int
    ) -> Family:
        own, *others = (np.asarray(self.values[name], float) for name in (node, *parents))
        inputs = [variables[parent] for parent in parents]
        levels = [len(one.levels) if isinstance(one, Labels) else 0 for one in inputs]
        return Family(node, own, others, levels, self.sample, seed)


def named_overrides(binding: Binding, mechanisms: Overrides | None) -> Overrides:
    if not isinstance(mechanisms, Mapping | None):
        raise OptionError("mechanisms must map names to kinds, such as {'latency': 'linear'}.")
    return {
        binding.nodes(name)[0]: one if isinstance(one, Mechanism) else choose("kind", one, KINDS)
        for name, one in (mechanisms or {}).items()
    }


def usable_rows(
    table: Table, nodes: Sequence[str], weights: str | None, are_counts: bool, missing: str | None
) -> tuple[np.ndarray | slice, Sample, list[str]]:
    """The rows to fit on, how much each counts, and a note for any that are left out."""
    if missing is not None:
        choose("missing", missing, ["drop"])
    mass, notes = np.ones(len(table)), []
    if weights is not None:
        column = table.column(weights)
        if column.kind != "number" or (column.values < 0).any():
            raise DataError(f"{weights!r} must hold numbers, and none may be negative.")
        mass = column.values
    kept = mass != 0
    if not kept.all():
        notes.append(f"{np.sum(~kept):,} rows have a weight of zero and do not count.")
    names = [*nodes, *filter(None, [weights])]
    if gaps := {n: gap for n in names if (gap := table.column(n).missing & kept).any()}:
        counts = listing((f"{gap.sum():,} in {name}" for name, gap in gaps.items()), most=30)
        if missing is None:
            raise DataError(
                f"Values are missing: {counts}. Pass missing='drop' to fit on complete rows only."
            )
        dropped = np.any(list(gaps.values()), axis=0)
        kept &= ~dropped
        notes.append(f"The fit leaves out {dropped.sum():,} rows with missing values ({counts}).")
    if not kept.any():
        raise DataError(f"No rows are left to fit on. {' '.join(notes)}")
    rows = slice(None) if kept.all() else np.flatnonzero(kept)
    mass = mass[rows] if are_counts else mass[rows] / mass[rows].mean()
    return rows, Sample(mass, mass if are_counts else mass**2), notes


def encode_nodes(
    table: Table, binding: Binding, rows: np.ndarray | slice, sample: Sample, threshold: Thresholds,
    overrides: Overrides,
) -> tuple[dict[str, Variable], dict[str, np.ndarray]]:  # fmt: skip
    named = {}
    if isinstance(threshold, Mapping):
        named = {binding.nodes(name)[0]: cut for name, cut in threshold.items()}
        threshold = None
    variables: dict[str, Variable] = {}
    values, is_split = {}, False
    for node in binding.graph.observed:
        column = table.column(node).take(rows)
        cut = named.get(node, threshold if threshold is not None and is_graded(column) else None)
        is_split |= cut is not None
        if cut is None and _is_many_valued(column):
            has_parents = bool(binding.graph.parents[node])
            variables[node] = _variable(table, column, overrides.get(node), has_parents)
            values[node] = variables[node].encode(column)
        else:
            variables[node] = Switch.of(column, cut, sample.mass)
            values[node] = variables[node].encode(column).astype(np.uint8)
    if threshold is not None and not is_split:
        raise OptionError("threshold= has nothing to split: each column has two values already.")
    return variables, values


def _is_many_valued(column: Column) -> bool:
    """A constant other than 0 or 1 is a measurement that has not moved yet."""
    values = column.values
    is_steady = column.kind == "number" and values.min() == values.max() not in (0, 1)
    return is_graded(column) or len(column.levels) > 2 or is_steady


def _variable(table: Table, column: Column, asked: object, has_parents: bool) -> Variable:
    name = column.name
    if column.kind == "date":
        raise DataError(f"{name} holds dates. Give it as a number, such as days since the start.")
    if column.kind == "number" and asked != "categorical":
        return Number.of(column)
    column, most = column.as_category(), MOST_LEVELS if has_parents else _MOST_LABELS
    if len(column.levels) > most:
        raise DataError(f"{name} has {len(column.levels):,} levels, over {most}. Merge rare ones.")
    if asked == "ordinal" and not table.is_ordered(name):
        raise DataError(f"The levels of {name} have no order. Make it an ordered categorical.")
    return Labels(name, column.levels, table.is_ordered(name) and asked != "categorical")


def _is_binary(graph: Graph, variables: Mapping[str, Variable], node: str) -> bool:
    return all(isinstance(variables[name], Switch) for name in (node, *graph.parents[node]))


def idle_edges(graph: Graph, variables: Mapping[str, Variable], training: Training) -> list[Edge]:
    """Late in a long order, the predecessors that show no effect, overall or beside another."""
    values, sample = training.values, training.sample

    def idle(node: str) -> list[Edge]:
        parents = graph.parents[node]
        cells = Cells.count([values[parent] for parent in parents], values[node], sample)
        fit = Regression.of(cells)
        # Schwarz's criterion for the slopes, and Bonferroni for the tests within groups.
        shown = fit.z_scores**2 > np.log(cells.mass.sum())
        shown |= fitted_directions(cells, fit).min(axis=1) < _LEVEL / len(parents)
        shown[np.abs(fit.z_scores).argmax()] = True
        return [(parent, node) for parent, kept in zip(parents, shown, strict=True) if not kept]

    crowded = [node for node in graph.order if len(graph.parents[node]) > MAX_TABLE_PARENTS]
    crowded = [node for node in crowded if _is_binary(graph, variables, node)]
    crowded = [node for node in crowded if node not in training.overrides]
    return [edge for some in parallel_map(idle, crowded, "Choosing parents") for edge in some]


def fit_mechanisms(
    graph: Graph, variables: Mapping[str, Variable], training: Training, nodes: Iterable[str],
    seed: int,
) -> dict[str, Mechanism]:  # fmt: skip
    def fit(node: str) -> Mechanism:
        asked, parents, values = training.overrides.get(node), graph.parents[node], training.values
        if isinstance(asked, Mechanism):
            return asked
        if asked is None and _is_binary(graph, variables, node):
            cells = Cells.count([values[name] for name in parents], values[node], training.sample)
            return Fitted.of(node, cells, seed)
        family = training.family(node, parents, variables, seed)
        return fit_mechanism(family, variables[node], asked)

    nodes = list(nodes)
    return dict(zip(nodes, parallel_map(fit, nodes, "Fitting"), strict=True))
