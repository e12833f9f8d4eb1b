"""The variables to search, and the moments by which they are compared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from whyfor.stats.blocks import row_slices
from whyfor.stats.conditioning import Variable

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
    def correlations(self) -> np.ndarray:
        return _correlations([variable.line[None] for variable in self.variables], len(self))

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The correlations of the columns that stand for the variables, and where each starts."""
        if self.is_linear:
            return self.correlations, np.arange(len(self.variables) + 1)
        blocks = [_block(variable) for variable in self.variables]
        return _correlations(blocks, len(self)), np.cumsum([0, *map(len, blocks)])

    def take(self, rows: np.ndarray | slice) -> "Sample":
        return replace(self, variables=[replace(v, values=v.values[rows]) for v in self.variables])

    def ranked(self) -> "Sample":
        return replace(self, variables=[variable.ranked() for variable in self.variables])

    def shuffled(self) -> "Sample":
        """The rows in an order that depends on their values alone."""
        return self.take(np.argsort(self._lots()))

    def _lots(self) -> np.ndarray:
        """A number from 0 to 1 for each row, as if at random, and the same in any units."""
        mix, lines = (
            1e3 * np.arange(1, len(self.variables) + 1) ** 0.3,
            [v.line for v in self.variables],
        )
        lots = np.empty(len(self))
        for part in row_slices(len(self), len(lines)):
            mixed = np.einsum("i,ij", mix, [line[part] for line in lines])
            lots[part] = mixed - np.floor(mixed)
        return lots

    def looks_normal(self) -> bool:
        """Whether what the others leave of each variable is unrelated to their curves.

        That holds for jointly normal data, where zero partial correlation is independence.
        """
        lines = np.array([variable.line for variable in self.variables])
        count, rows = lines.shape
        # Too few rows cannot fit the others, but can still show a curve between two variables.
        left = (
            lines
            if rows < 2 * count
            else np.linalg.inv(self.correlations + 1e-9 * np.eye(count)) @ lines
        )
        left = _standardised(left)
        squashed, spread = np.tanh(lines / 2), _standardised(np.tanh(left / 2) ** 2)
        square = _standardised(squashed**2)
        cube = _standardised(squashed - (squashed * lines).mean(axis=1, keepdims=True) * lines)
        pairs = [(left, square), (left, cube), (spread, lines), (spread, square)]
        bends = np.abs([a @ b.T for a, b in pairs[: 3 if rows < 2 * count else 4]])
        bends = bends[:, ~np.eye(count, dtype=bool)] / rows
        chance = -NormalDist().inv_cdf(_BEND_LEVEL / (2 * bends.size)) / np.sqrt(rows)
        return bool(bends.max() < max(1.1 * chance, _NEGLIGIBLE_BEND))

    def screened(self) -> "Sample":
        """Enough of the rows to judge their shape by."""
        if len(self) <= 2 * _SCREENED_ROWS:
            return self
        return self.take(np.argpartition(self._lots(), _SCREENED_ROWS)[:_SCREENED_ROWS])


def _standardised(rows: np.ndarray) -> np.ndarray:
    rows = rows - rows.mean(axis=1, keepdims=True)
    return rows / np.sqrt((rows * rows).mean(axis=1, keepdims=True) + 1e-300)


def _block(variable: Variable) -> np.ndarray:
    """A row for each column: a category's indicators, or powers of a number's squashed ranks."""
    if variable.codes is not None:
        return variable.codes == np.arange(variable.levels - 1)[:, None]
    squashed = np.tanh(variable.ranked().values / 2)
    return np.array([squashed, square := squashed * squashed, square * squashed])


def _correlations(blocks: Sequence[np.ndarray], rows: int) -> np.ndarray:
    """Of columns whose means are not far above their spread."""
    width = sum(map(len, blocks))
    gram, means = np.zeros((width, width)), np.zeros(width)
    for part in row_slices(rows, width):
        columns = np.concatenate([block[:, part] for block in blocks], dtype=float)
        gram += columns @ columns.T
        means += columns.sum(axis=1) / rows
    gram -= rows * np.outer(means, means)
    spreads = np.sqrt(np.maximum(gram.diagonal(), 1e-100))
    gram /= np.outer(spreads, spreads)
    np.fill_diagonal(gram, 1)
    return gram
