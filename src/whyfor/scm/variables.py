"""Variables that take more than two values, and what tells them from those that do not."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from whyfor.errors import DataError, OptionError
from whyfor.table import Column
from whyfor.table.column import level_codes

_FIRST_ROWS = 100


@dataclass(frozen=True)
class Extent:
    """What some rows show of a column. Extents of other rows add to it."""

    low: float
    high: float
    is_graded: bool
    """Whether it takes more than two values."""
    total: float
    mass: float

    @classmethod
    def of(cls, values: np.ndarray, mass: np.ndarray) -> "Extent":
        low, high = float(values.min()), float(values.max())
        parts = (values[:_FIRST_ROWS], values[_FIRST_ROWS:]) if values.dtype != np.uint8 else ()
        is_graded = any(((part != low) & (part != high)).any() for part in parts)
        return cls(low, high, is_graded, float(np.einsum("i,i", mass, values)), float(mass.sum()))

    @classmethod
    def of_each(cls, arrays: Sequence[np.ndarray], mass: np.ndarray) -> tuple["Extent", ...]:
        return tuple(cls.of(values, mass) for values in arrays)

    def __add__(self, other: "Extent") -> "Extent":
        ends = {self.low, self.high, other.low, other.high}
        is_graded = self.is_graded or other.is_graded or len(ends) > 2
        sums = self.total + other.total, self.mass + other.mass
        return Extent(min(ends), max(ends), is_graded, *sums)

    @property
    def mean(self) -> float:
        return self.total / self.mass


@dataclass(frozen=True)
class Number:
    """A measurement or a count. The model makes no value outside the domain that the data show."""

    name: str
    is_whole: bool = False
    floor: float = -np.inf
    ceiling: float = np.inf

    @classmethod
    def of(cls, name: str, values: np.ndarray) -> "Number":
        low, high = values.min(), values.max()
        whole = bool((values == np.round(values)).all() and max(-low, high) < 2**53)
        # Only numbers that spread over most of 0 to 1 are taken for shares.
        is_share = not whole and low >= 0 and high <= 1 and high - low > 0.5
        return cls(name, whole, 0.0 if low >= 0 else -np.inf, 1.0 if is_share else np.inf)

    def encode(self, column: Column) -> np.ndarray:
        if column.kind != "number":
            raise DataError(f"{self.name} held numbers when the model was fitted, but not here.")
        return column.values

    def code(self, label: Any) -> float:
        """A value to set the variable to, or to shift it by."""
        if not isinstance(label, Real) or not np.isfinite(float(label)):
            raise OptionError(f"{self.name} takes one finite number here, not {label!r}.")
        return float(label)

    def confine(self, values: np.ndarray) -> np.ndarray:
        return np.clip(np.round(values) if self.is_whole else values, self.floor, self.ceiling)

    def decode(self, values: np.ndarray) -> np.ndarray:
        # A user may set a fraction, which is then kept.
        fits = self.is_whole and ((values == np.round(values)) & (np.abs(values) < 2**53)).all()
        return values.astype(np.int64) if fits else values

    def describe(self) -> str:
        span = " from 0" * (self.floor == 0) + " to 1" * (self.ceiling == 1)
        return f"{'whole ' * self.is_whole}number{span}"


@dataclass(frozen=True)
class Labels:
    """One of several levels, coded by position."""

    name: str
    levels: tuple[Any, ...]
    is_ordered: bool = False

    def encode(self, column: Column) -> np.ndarray:
        column = column.take(slice(None)).as_category()
        exact = {level: code for code, level in enumerate(self.levels)}
        codes = [exact[one] if one in exact else self.code(one) for one in column.levels]
        return np.array([*codes, np.nan])[level_codes(column.values, len(codes))]

    def code(self, label: Any) -> float:
        if np.ndim(label):
            raise OptionError(f"{self.name} takes one value here, not several.")
        return Column(self.name, "category", np.empty(0), self.levels).code(label)

    def decode(self, values: np.ndarray) -> np.ndarray:
        return np.array(self.levels)[values.astype(np.intp)]

    def describe(self) -> str:
        return f"{len(self.levels):,} {'ordered ' * self.is_ordered}levels"
