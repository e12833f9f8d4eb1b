"""From a table to a variable and a mechanism for each node."""

from collections.abc import Mapping, Sequence

import numpy as np

from whyfor.binding import Binding
from whyfor.errors import DataError, OptionError, choose, listing
from whyfor.graph import Graph
from whyfor.graph.structure import Edge
from whyfor.runtime import parallel_map
from whyfor.scm.binary import Fitted
from whyfor.scm.cells import MAX_TABLE_PARENTS, Cells, Regression, Sample
from whyfor.scm.direction import fitted_directions
from whyfor.scm.switch import Switch, Threshold, is_graded
from whyfor.table import Table

Thresholds = Threshold | Mapping[str, Threshold] | None

_LEVEL = 0.05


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
    table: Table, binding: Binding, rows: np.ndarray | slice, sample: Sample, threshold: Thresholds
) -> tuple[dict[str, Switch], dict[str, np.ndarray]]:
    named = {}
    if isinstance(threshold, Mapping):
        named = {binding.nodes(name)[0]: cut for name, cut in threshold.items()}
        threshold = None
    variables, values = {}, {}
    for node in binding.graph.observed:
        column = table.column(node).take(rows)
        cut = named.get(node, threshold if threshold is not None and is_graded(column) else None)
        variables[node] = Switch.of(column, cut, sample.mass)
        values[node] = variables[node].encode(column).astype(np.uint8)
    if threshold is not None and all(v.threshold is None for v in variables.values()):
        raise OptionError("threshold= has nothing to split: each column has two values already.")
    return variables, values


def idle_edges(graph: Graph, values: Mapping[str, np.ndarray], sample: Sample) -> list[Edge]:
    """Late in a long order, the predecessors that show no effect, overall or beside another."""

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
    return [edge for some in parallel_map(idle, crowded, "Choosing parents") for edge in some]


def fit_mechanisms(
    graph: Graph, values: Mapping[str, np.ndarray], sample: Sample, seed: int
) -> dict[str, Fitted]:
    def fit(node: str) -> Fitted:
        parents = [values[parent] for parent in graph.parents[node]]
        return Fitted.of(node, Cells.count(parents, values[node], sample), seed)

    return dict(zip(graph.order, parallel_map(fit, graph.order, "Fitting"), strict=True))
