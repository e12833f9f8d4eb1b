"""Splitting the rows of a design by a column, where the graph allows it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from whyfor.errors import DataError
from whyfor.estimation.design import Design
from whyfor.estimation.profiles import adjusted_for
from whyfor.identification import Estimand
from whyfor.identification.groups import objection_to_groups
from whyfor.table import Column, Table
from whyfor.table.column import take_columns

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


def aware_of_groups(
    design: Design, table: Table, groups: Sequence[np.ndarray], is_held: bool
) -> Design:
    """The design with profiles of levels that are net of each group's own effect.

    Otherwise a level's profile would carry some of one group's effect over to the others.
    """
    if not design.encoder.profiled_names or (is_held and design.shape.bends):
        return design
    columns = take_columns(list(map(table.column, design.estimand.adjustment)), design.rows)
    codes = reduce(np.add, (float(k) * kept for k, kept in enumerate(groups)))
    columns.append(Column("(group)", "category", codes, tuple(range(len(groups)))))
    freer = replace(design, shape=replace(design.shape, interacts=True))
    return adjusted_for(freer, columns, slice(None))


def _refuse_biasing(estimand: Estimand, name: str) -> None:
    graph, objection = estimand.graph, None
    if name == estimand.outcome or name in estimand.question.affected:
        objection = "It is, or follows from, the treatment or the outcome."
    elif name in graph:
        objection = objection_to_groups(estimand, name)
    if objection:
        raise DataError(f"Effects within groups of {name} would be biased. {objection}")
