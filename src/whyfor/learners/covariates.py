"""The encoded covariates that every model reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from whyfor.partitions import each, is_partitioned, per_partition
from whyfor.stats.blocks import Blocks, row_slices, side_by_side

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
        matrix = each(np.asfortranarray, matrix)
        counts, centres, squares = map(np.array, zip(*per_partition(_moments, matrix), strict=True))
        centre = centres[0] + counts @ (centres - centres[0]) / counts.sum()
        scale = np.sqrt((squares.sum(axis=0) + counts @ (centres - centre) ** 2) / counts.sum())
        scale[scale == 0] = 1
        return cls(matrix, tuple(labels), tuple(sources or labels), centre, scale)

    @property
    def is_partitioned(self) -> bool:
        return is_partitioned(self.matrix)

    def __len__(self) -> int:
        return len(self.matrix)

    @property
    def width(self) -> int:
        return len(self.labels)

    def standardised(self, rows: Rows = slice(None)) -> np.ndarray:
        block = take_rows(self.matrix, rows) - self.centre
        block *= 1 / self.scale
        return block

    def with_intercept(self) -> Blocks:
        return Blocks.of(lambda rows, covariates: covariates.lines(rows), self)

    def lines(self, rows: Rows) -> np.ndarray:
        """An intercept, and then the standardised columns."""
        block = take_rows(self.matrix, rows)
        lines = np.empty((len(block), 1 + self.width), order="F")
        lines[:, 0] = 1
        np.subtract(block, self.centre, out=lines[:, 1:])
        lines[:, 1:] *= 1 / self.scale
        return lines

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


def _moments(matrix: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
    """The rows, and each column's mean and sum of squares about it."""
    centre, squares = np.empty((2, matrix.shape[1]))
    for some in row_slices(matrix.shape[1], len(matrix), fewest=1):
        # Measured from the first row, a constant column comes out exactly constant.
        offsets = matrix[:, some] - matrix[0, some]
        offsets -= (shift := offsets.mean(axis=0))
        centre[some], squares[some] = matrix[0, some] + shift, np.einsum("ij,ij->j", *[offsets] * 2)
    return len(matrix), centre, squares


def take_rows(matrix: np.ndarray, rows: Rows) -> np.ndarray:
    """Rows of a matrix that is stored column by column, in the same layout."""
    if isinstance(rows, slice) or is_partitioned(rows):
        return matrix[rows]
    return matrix.T.take(np.flatnonzero(rows) if rows.dtype == bool else rows, axis=1).T
