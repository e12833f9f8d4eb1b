"""Columns to one numeric matrix, in a way that new rows can follow."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from whyfor.errors import DataError, quoted
from whyfor.table.column import Column

MAX_LEVELS = 2_000
_IDENTIFIER_ROWS = 30


@dataclass(frozen=True)
class _Recipe:
    name: str
    levels: tuple[object, ...] | None
    """None for a number. Otherwise the reference level, then one level for each indicator."""
    fill: float | None
    """What stands in for a missing value, beside an indicator. None if there were none."""

    @property
    def labels(self) -> list[str]:
        own = [self.name] if self.levels is None else [f"{self.name}={x}" for x in self.levels[1:]]
        return own if self.fill is None else [*own, f"{self.name} is missing"]


@dataclass(frozen=True)
class Encoder:
    """Numbers as they are, and an indicator for each level but the commonest."""

    _recipes: tuple[_Recipe, ...]

    @classmethod
    def fit(cls, columns: Sequence[Column]) -> "Encoder":
        return cls(tuple(map(_recipe, columns)))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(recipe.name for recipe in self._recipes)

    @property
    def labels(self) -> tuple[str, ...]:
        """What each column of the matrix holds."""
        return tuple(label for recipe in self._recipes for label in recipe.labels)

    @property
    def sources(self) -> tuple[str, ...]:
        """The table's column behind each column of the matrix."""
        return tuple(recipe.name for recipe in self._recipes for _ in recipe.labels)

    def only(self, names: Collection[str]) -> "Encoder":
        return Encoder(tuple(recipe for recipe in self._recipes if recipe.name in names))

    def encode(self, columns: Sequence[Column], rows: np.ndarray) -> np.ndarray:
        """The matrix of these rows, stored column by column."""
        matrix = np.zeros((len(rows), len(self.labels)), order="F")
        start = 0
        for recipe, column in zip(self._recipes, columns, strict=True):
            width = len(recipe.labels)
            _write(recipe, column, column.values.take(rows), matrix[:, start : start + width])
            start += width
        return matrix


def _recipe(column: Column) -> _Recipe:
    missing = column.missing
    has_gaps = bool(missing.any())
    known = column.values[~missing] if has_gaps else column.values
    if column.kind != "category":
        fill = float(np.median(known)) if has_gaps and len(known) else 0.0
        return _Recipe(column.name, None, fill if has_gaps else None)
    count = len(column.levels)
    if len(known) >= _IDENTIFIER_ROWS and count > 0.9 * len(known):
        raise DataError(
            f"Column {column.name!r} looks like an identifier: it has {count:,} different values "
            f"in {len(known):,} rows. Take it out of the graph, or use it as cluster=."
        )
    if count > MAX_LEVELS:
        raise DataError(
            f"Column {column.name!r} has {count:,} levels, and the limit is {MAX_LEVELS:,}. "
            "Merge the rare ones."
        )
    commonest = int(np.bincount(known.astype(np.intp), minlength=1).argmax())
    levels = (
        column.levels[commonest:][:1] + column.levels[:commonest] + column.levels[commonest:][1:]
    )
    return _Recipe(column.name, levels, 0.0 if has_gaps else None)


def _write(recipe: _Recipe, column: Column, values: np.ndarray, out: np.ndarray) -> None:
    missing = np.isnan(values)
    if recipe.fill is not None:
        out[:, -1] = missing
    elif missing.any():
        raise DataError(f"{column.name!r} is missing in {missing.sum():,} rows. Fill or drop them.")
    if recipe.levels is None:
        if column.kind == "category":
            raise DataError(f"Column {column.name!r} must hold numbers, as it did when fitted.")
        out[:, 0] = values if recipe.fill is None else np.where(missing, recipe.fill, values)
        return
    column = Column(column.name, column.kind, values, column.levels).as_category().take(slice(None))
    slot = {level: position - 1 for position, level in enumerate(recipe.levels)}
    if unseen := [level for level in column.levels if level not in slot]:
        raise DataError(f"Column {column.name!r} has {quoted(unseen)}, which the fit never saw.")
    rows = np.flatnonzero(~missing)
    slots = np.array([slot[x] for x in column.levels], np.intp)[column.values[rows].astype(np.intp)]
    out[rows[slots >= 0], slots[slots >= 0]] = 1
