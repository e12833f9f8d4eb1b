"""Splitting the rows of a design by a column, where the graph allows it."""

from typing import Any

import numpy as np

from whyfor.errors import DataError
from whyfor.identification import Estimand
from whyfor.identification.groups import objection_to_groups
from whyfor.table import Table

MAX_GROUPS = 200
_FEW_VALUES = 12


def split_rows(
    table: Table, estimand: Estimand, name: str, rows: np.ndarray
) -> dict[Any, np.ndarray]:
    """A mask over `rows` for each group. Rows that lack a value form the group None."""
    column = table.column(name).take(rows)
    _refuse_biasing(estimand, name)
    values, missing = column.values, column.missing
    if len(column.levels) > MAX_GROUPS:
        raise DataError(f"{name} has {len(column.levels):,} groups, and the limit is {MAX_GROUPS}.")
    if tally := column.few_values(max(len(column.levels), _FEW_VALUES)):
        groups = {column.label(value): values == value for value in tally[0]}
    else:
        cuts = np.unique(np.quantile(values[~missing], [0.25, 0.5, 0.75], method="lower"))
        bins, groups = np.searchsorted(cuts, values), {}
        for position in np.unique(bins[~missing]):
            kept = (bins == position) & ~missing
            ends = [column.label(x) for x in (values[kept].min(), values[kept].max())]
            groups[" to ".join(f"{x:.6g}" if isinstance(x, float) else str(x) for x in ends)] = kept
    return groups | ({None: missing} if missing.any() else {})


def _refuse_biasing(estimand: Estimand, name: str) -> None:
    graph, objection = estimand.graph, None
    if name == estimand.outcome or name in estimand.question.affected:
        objection = "It is, or follows from, the treatment or the outcome."
    elif name in graph:
        objection = objection_to_groups(estimand, name)
    if objection:
        raise DataError(f"Effects within groups of {name} would be biased. {objection}")
