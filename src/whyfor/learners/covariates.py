"""The encoded covariates that every model reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from whyfor.stats.blocks import Blocks, side_by_side

Rows = np.ndarray | slice


@dataclass(frozen=True, eq=False)
class Covariates:
    matrix: np.ndarray
    """In the user's units, stored column by column."""
    labels: tuple[str, ...]
    sources: tuple[str, ...]
    """The table's column behind each column of the matrix."""
    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(
        cls, matrix: np.ndarray, labels: Sequence[str], sources: Sequence[str] | None = None
    ) -> "Covariates":
        matrix = np.asfortranarray(matrix)
        centre, scale = np.zeros(len(labels)), np.ones(len(labels))
        for j, column in enumerate(matrix.T):
            # Measured from the first row, a constant column comes out exactly constant.
            offsets = column - column[0]
            offsets -= (shift := offsets.mean())
            centre[j], scale[j] = column[0] + shift, np.sqrt(offsets @ offsets / len(column)) or 1
        return cls(matrix, tuple(labels), tuple(sources or labels), centre, scale)

    def __len__(self) -> int:
        return len(self.matrix)

    @property
    def width(self) -> int:
        return self.matrix.shape[1]

    def standardised(self, rows: Rows = slice(None)) -> np.ndarray:
        block = take_rows(self.matrix, rows) - self.centre
        block *= 1 / self.scale
        return block

    def with_intercept(self) -> Blocks:
        def build(rows: slice) -> np.ndarray:
            block = self.standardised(rows)
            return side_by_side(np.ones(len(block)), block)

        return Blocks(len(self), build)

    def take(self, rows: Rows) -> "Covariates":
        return Covariates.of(take_rows(self.matrix, rows), self.labels, self.sources)

    def like(self, matrix: np.ndarray) -> "Covariates":
        """Other rows on the same scale, for a fitted model to predict."""
        return replace(self, matrix=matrix)

    def plus(self, other: "Covariates") -> "Covariates":
        return Covariates(
            side_by_side(self.matrix, other.matrix),
            self.labels + other.labels,
            self.sources + other.sources,
            np.concatenate([self.centre, other.centre]),
            np.concatenate([self.scale, other.scale]),
        )


def take_rows(matrix: np.ndarray, rows: Rows) -> np.ndarray:
    """Rows of a matrix that is stored column by column, in the same layout."""
    if isinstance(rows, slice):
        return matrix[rows]
    return matrix.T.take(np.flatnonzero(rows) if rows.dtype == bool else rows, axis=1).T
