"""Variables that take more than two values."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from whyfor.errors import DataError, OptionError
from whyfor.table import Column


@dataclass(frozen=True)
class Number:
    """A measurement or a count. The model makes no value outside the domain that the data show."""

    name: str
    is_whole: bool = False
    floor: float = -np.inf
    ceiling: float = np.inf

    @classmethod
    def of(cls, column: Column) -> "Number":
        values = column.values
        low, high = values.min(), values.max()
        whole = bool((values == np.round(values)).all() and max(-low, high) < 2**53)
        # Only numbers that spread over most of 0 to 1 are taken for shares.
        is_share = not whole and low >= 0 and high <= 1 and high - low > 0.5
        return cls(column.name, whole, 0.0 if low >= 0 else -np.inf, 1.0 if is_share else np.inf)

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
        codes = np.array([*map(self.code, column.levels), np.nan])
        return codes[np.nan_to_num(column.values, nan=-1).astype(np.intp)]

    def code(self, label: Any) -> float:
        if np.ndim(label):
            raise OptionError(f"{self.name} takes one value here, not several.")
        return Column(self.name, "category", np.empty(0), self.levels).code(label)

    def decode(self, values: np.ndarray) -> np.ndarray:
        return np.array(self.levels)[values.astype(np.intp)]

    def describe(self) -> str:
        return f"{len(self.levels):,} {'ordered ' * self.is_ordered}levels"
