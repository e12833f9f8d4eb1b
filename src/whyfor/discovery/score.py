"""The BIC of a variable given its parents, and the best parents within a set.

A category or a curved number is a block of columns, scored as if jointly normal (Andrews, Ramsey
and Cooper 2019). Graphs with the same independences then score the same. Sets are bit masks.
"""

import math
from functools import cache

import numpy as np

from whyfor.discovery.knowledge import Knowledge
from whyfor.discovery.sample import MOST_LEVELS, RIDGE, Sample
from whyfor.stats.conditioning import Variable

_DEGREE = 3


def members(mask: int) -> list[int]:
    found = []
    while mask:
        found.append((mask & -mask).bit_length() - 1)
        mask &= mask - 1
    return found


def masks(matrix: np.ndarray) -> list[int]:
    """Each column as a set of rows."""
    return [sum(1 << row for row in np.flatnonzero(column).tolist()) for column in matrix.T]


class Score:
    def __init__(self, sample: Sample, knowledge: Knowledge, penalty: float) -> None:
        self._rows, count = len(sample), len(sample.variables)
        if sample.is_linear:
            gram, sizes = sample.correlations, np.ones(count, int)
        else:
            blocks = [_block(variable) for variable in sample.variables]
            columns, sizes = np.hstack(blocks), np.array([block.shape[1] for block in blocks])
            gram = columns.T @ columns + RIDGE * np.eye(sizes.sum())
        # Blocks are padded to one width with unrelated columns, so that they stack.
        self._width = width = max(1, sizes.max())
        real = np.flatnonzero(np.arange(width) < sizes[:, None])
        self._gram = np.eye(count * width) * (1 + RIDGE)
        self._gram[np.ix_(real, real)] = gram
        self._places = np.arange(count * width).reshape(count, width)
        self._own = _diagonal_blocks(self._gram, width)
        # With more pairs than rows, BIC's price would let in edges by chance alone.
        self._prices = penalty * math.log(max(self._rows, count**2)) * np.outer(sizes, sizes)
        self._allowed, self._required = knowledge.allowed.T, masks(knowledge.required)
        self._additions, self._shrunk = cache(self._rank_additions), cache(self._shrink)

    def best(self, node: int, among: int) -> tuple[float, int, int]:
        """Grow and then shrink: the score, the parents, and all that the growing took."""
        grown, additions = self._required[node], self._additions
        while True:
            for bit in additions(node, grown):
                if bit & among:
                    grown |= bit
                    break
            else:
                return self._shrunk(node, grown)

    def _rank_additions(self, node: int, parents: int) -> list[int]:
        """The further parents that would raise the score, the best first."""
        held, width = members(parents), self._width
        if (len(held) + 2) * width > self._rows / 2:
            return []
        rows = self._gram[self._places[[*held, node]].ravel()]
        factor = np.linalg.cholesky(rows[:, self._places[[*held, node]].ravel()])
        parts = (np.linalg.inv(factor) @ rows).reshape(len(rows), -1, width).transpose(1, 2, 0)
        by_parents, by_node = parts[:, :, :-width], parts[:, :, -width:]
        before = self._own - by_parents @ by_parents.mT
        after = before - by_node @ by_node.mT
        gains = self._rows * (_log_dets(before) - _log_dets(after)) - self._prices[node]
        gains[held] = 0
        useful = np.flatnonzero((gains > 0) & self._allowed[node])
        return [1 << other for other in useful[np.argsort(-gains[useful], kind="stable")].tolist()]

    def _shrink(self, node: int, grown: int) -> tuple[float, int, int]:
        held, width = members(grown), self._width
        while held:
            places = self._places[[*held, node]].ravel()
            precision = np.linalg.inv(self._gram[places[:, None], places])
            own = _diagonal_blocks(precision, width)
            cross = precision[:-width, -width:].reshape(-1, width, width)
            alone = own[:-1] - cross @ np.linalg.inv(own[-1]) @ cross.mT
            fits, prices = self._rows * _log_dets(own), self._prices[node, held]
            losses = fits[:-1] - self._rows * _log_dets(alone) - prices
            spare = [i for i, other in enumerate(held) if not self._required[node] >> other & 1]
            weakest = min(spare, key=losses.__getitem__, default=None)
            if weakest is None or losses[weakest] > 0:
                return float(fits[-1] - prices.sum()), sum(1 << other for other in held), grown
            del held[weakest]
        return 0.0, 0, grown


def _diagonal_blocks(matrix: np.ndarray, width: int) -> np.ndarray:
    count = len(matrix) // width
    return matrix.reshape(count, width, count, width).diagonal(0, 0, 2).transpose(2, 0, 1)


def _log_dets(blocks: np.ndarray) -> np.ndarray:
    if blocks.shape[1] == 1:
        return np.log(np.maximum(blocks[:, 0, 0], RIDGE))
    return np.linalg.slogdet(blocks + RIDGE * np.eye(blocks.shape[1]))[1]


def _block(variable: Variable) -> np.ndarray:
    """Orthonormal columns: a category's indicators, or polynomials in a number's ranks."""
    if variable.levels:
        columns = variable.indicators(MOST_LEVELS)
    else:
        columns = np.tanh(variable.ranked().line / 2)[:, None] ** np.arange(1, _DEGREE + 1)
    return np.linalg.qr(columns - columns.mean(axis=0))[0]
