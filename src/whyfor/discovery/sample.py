"""The columns to search, and whether partial correlations can stand for their dependence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from whyfor.errors import DataError, listing, suggestion
from whyfor.graph import Names, as_names
from whyfor.stats.conditioning import Variable
from whyfor.table import Column, Table, match_names

MOST_COLUMNS = 500
MOST_LEVELS = 30
FEWEST_ROWS = 30
RIDGE = 1e-9
_EXACT = 1e-7
_BEND_LEVEL = 0.001
_NEGLIGIBLE_BEND = 0.03
_SCREENED_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Sample:
    variables: Sequence[Variable]
    is_linear: bool = False

    def __len__(self) -> int:
        return len(self.variables[0].values)

    @cached_property
    def lines(self) -> np.ndarray:
        """A standardised row for each variable."""
        return np.array([variable.line for variable in self.variables])

    @cached_property
    def correlations(self) -> np.ndarray:
        return self.lines @ self.lines.T / len(self) + RIDGE * np.eye(len(self.variables))

    def take(self, rows: np.ndarray) -> "Sample":
        return replace(self, variables=[replace(v, values=v.values[rows]) for v in self.variables])

    def ranked(self) -> "Sample":
        return replace(self, variables=[variable.ranked() for variable in self.variables])

    def looks_normal(self) -> bool:
        """Whether what the others leave of each variable is unrelated to their curves.

        That holds for jointly normal data, where zero partial correlation is independence.
        """
        if any(variable.levels for variable in self.variables):
            return False
        lines = self.lines[:, :: 1 + len(self) // _SCREENED_ROWS]
        count, rows = lines.shape
        if rows < 2 * count:
            return True
        left = _standardised(np.linalg.solve(self.correlations, lines))
        squashed, spread = np.tanh(lines / 2), _standardised(np.tanh(left / 2) ** 2)
        square = _standardised(squashed**2)
        cube = _standardised(squashed - (squashed * lines).mean(axis=1, keepdims=True) * lines)
        pairs = ((left, square), (left, cube), (spread, square), (spread, lines))
        bends = np.abs([a @ b.T for a, b in pairs])[:, ~np.eye(count, dtype=bool)] / rows
        chance = -NormalDist().inv_cdf(_BEND_LEVEL / (2 * bends.size)) / np.sqrt(rows)
        return bool(bends.max() < max(1.1 * chance, _NEGLIGIBLE_BEND))


def _standardised(rows: np.ndarray) -> np.ndarray:
    rows = rows - rows.mean(axis=1, keepdims=True)
    return rows / np.sqrt((rows * rows).mean(axis=1, keepdims=True) + 1e-300)


def column_named(name: str, columns: Sequence[str]) -> str:
    if match := match_names([name], columns):
        return match[name]
    raise DataError(f"There is no column {name!r} to search. {suggestion(name, columns)}")


def read_sample(
    table: Table, chosen: Names | None, drop: bool
) -> tuple[Sample, list[str], list[str]]:
    """The columns as variables, their names, and notes on anything left out."""
    asked = table.names if chosen is None else as_names(chosen)
    # Sorted, so that the order of the columns cannot change the result.
    names = sorted({column_named(name, table.names) for name in asked})
    columns, notes = [table.column(name) for name in names[: MOST_COLUMNS + 1]], []
    if chosen is None and len(names) <= MOST_COLUMNS:
        if idle := [column.name for column in columns if not _varies(column)]:
            notes.append(f"Left out, for having no two different values: {listing(idle)}.")
        columns = [column for column in columns if column.name not in idle]
        names = [column.name for column in columns]
    if not 2 <= len(names) <= MOST_COLUMNS:
        raise DataError(
            f"A search takes from 2 to {MOST_COLUMNS} columns that vary, not {len(names):,}. "
            "Choose them with columns=."
        )
    if gaps := [column for column in columns if column.missing.any()]:
        lacking = np.any([column.missing for column in gaps], axis=0)
        where = (
            f"{lacking.sum():,} of {len(table):,} rows lack {listing((c.name for c in gaps), 'or')}"
        )
        if not drop:
            raise DataError(
                f"{where}. Use missing='drop' to keep the complete rows, or choose others with "
                "columns=."
            )
        columns = [column.take(~lacking) for column in columns]
        notes.append(f"{where}, and were dropped. That can itself link columns.")
    if (rows := len(columns[0].values)) < FEWEST_ROWS:
        raise DataError(f"A search needs at least {FEWEST_ROWS} complete rows, and has {rows}.")
    for column in columns:
        if not _varies(column):
            raise DataError(f"{column.name} never varies. Leave it out with columns=.")
        if len(column.levels) > MOST_LEVELS:
            raise DataError(
                f"{column.name} has {len(column.levels):,} levels, and the limit is {MOST_LEVELS}. "
                "Group them, or leave it out with columns=."
            )
    sample = Sample([Variable(column.values, column.kind == "category") for column in columns])
    if tied := [names[index] for index in _determined(sample)]:
        raise DataError(
            f"{listing(tied)} hold the same information twice: one follows exactly from the rest, "
            "so no data can tell their edges apart. Leave one out with columns=."
        )
    return sample, names, notes


def _varies(column: Column) -> bool:
    known = column.values[~column.missing]
    return bool((known != known[:1]).any())


def _determined(sample: Sample) -> list[int]:
    """The variables in an exact linear relation, such as a total and its parts."""
    correlations = sample.correlations
    for pair in np.argwhere(np.triu(np.abs(correlations), 1) > 1 - _EXACT):
        return pair.tolist()
    if len(sample) < 2 * len(correlations):
        return []
    return np.flatnonzero(np.linalg.inv(correlations).diagonal() > 1 / _EXACT).tolist()
