"""The BIC of a variable given its parents, and the best parents within a set.

A category or a curved number is a block of columns, scored as if jointly normal (Andrews, Ramsey
and Cooper 2019). Graphs with the same independences then score the same. Sets are bit masks.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from whyfor.discovery.knowledge import Knowledge
from whyfor.discovery.sample import MOST_LEVELS, RIDGE, Sample
from whyfor.stats.conditioning import Variable

_DEGREE = 3

Choice = tuple[float, int, int]
"""A score, its parents, and all that the growing took."""


def members(mask: int) -> list[int]:
    found = []
    while mask:
        found.append((mask & -mask).bit_length() - 1)
        mask &= mask - 1
    return found


def masks(matrix: np.ndarray) -> list[int]:
    """Each column as a set of rows."""
    return [sum(1 << row for row in np.flatnonzero(column).tolist()) for column in matrix.T]


class Score(ABC):
    def __init__(self, rows: int, sizes: np.ndarray, knowledge: Knowledge, penalty: float) -> None:
        self._rows, self._width = rows, int(sizes.max(initial=1))
        # With more pairs than rows, BIC's price would let in edges by chance alone.
        self._prices = penalty * math.log(max(rows, len(sizes) ** 2)) * np.outer(sizes, sizes)
        self._allowed, self._required = knowledge.allowed.T, masks(knowledge.required)
        self._rankings: list[dict[int, list[int]]] = [{} for _ in sizes]
        self._shrunk: list[dict[int, Choice]] = [{} for _ in sizes]
        self._latest: list[tuple[int, int, Choice]] = [(0, -1, (0.0, 0, 0))] * len(sizes)

    def best(self, node: int, among: int) -> Choice:
        """Grow the parents within a set that holds the required ones, and then shrink them."""
        # The last answer stands if all that it took is on offer, and nothing that it missed.
        wanted, grown, choice = self._latest[node]
        if among & wanted == grown:
            return choice
        grown, missed, rankings = self._required[node], 0, self._rankings[node]
        held, among = members(grown), among & ~grown
        while True:
            if (ranking := rankings.get(grown)) is None:
                has_room = (len(held) + 2) * self._width <= self._rows / 2
                ranking = rankings[grown] = self._additions(node, held) if has_room else []
            for other in ranking:
                if among >> other & 1:
                    grown, among = grown | 1 << other, among ^ 1 << other
                    held.append(other)
                    break
                missed |= 1 << other
            else:
                break
        if (known := self._shrunk[node].get(grown)) is None:
            known = self._shrunk[node][grown] = (*self._shrink(node, held, grown), grown)
        self._latest[node] = (grown | missed, grown, known)
        return known

    def _shrink(self, node: int, held: list[int], parents: int) -> tuple[float, int]:
        required = self._required[node]
        while held:
            value, losses = self._removals(node, held)
            weak = sorted(zip(losses, held, strict=True)) if min(losses) <= 0 else ()
            for loss, other in weak:
                if loss <= 0 and not required >> other & 1:
                    held.remove(other)
                    parents ^= 1 << other
                    break
            else:
                return value, parents
        return 0.0, 0

    @abstractmethod
    def _additions(self, node: int, held: list[int]) -> list[int]:
        """The further parents that would raise the score, the best first."""

    @abstractmethod
    def _removals(self, node: int, held: list[int]) -> tuple[float, list[float]]:
        """The score with these parents, and how far it would fall without each."""


class LineScore(Score):
    """One column for each variable. The matrices are tiny, so LAPACK is called directly."""

    def __init__(self, sample: Sample, knowledge: Knowledge, penalty: float) -> None:
        from scipy.linalg.lapack import dposv

        count = len(sample.variables)
        super().__init__(len(sample), np.ones(count, int), knowledge, penalty)
        self._gram, self._solve, self._price = sample.correlations, dposv, float(self._prices[0, 0])
        self._worthwhile = -math.expm1(-self._price / self._rows)
        # An infinite variance keeps a forbidden parent from explaining anything.
        self._variances = np.where(self._allowed, 1 + 2 * RIDGE, np.inf)
        self._ones, self._identity = np.ones(count), np.eye(count)

    def _additions(self, node: int, held: list[int]) -> list[int]:
        shared, variances = self._gram[node], self._variances[node]
        if held:
            rows = self._gram.take(held, 0)
            slopes = self._solve(rows.take(held, 1), rows)[1]
            shared = shared - rows[:, node].dot(slopes)
            variances = variances - self._ones[: len(held)].dot(rows * slopes)
        explained = shared * shared / variances
        useful = (explained > self._worthwhile * shared.item(node)).nonzero()[0].tolist()
        return sorted(useful, key=explained.item, reverse=True)

    def _removals(self, node: int, held: list[int]) -> tuple[float, list[float]]:
        every, rows, price = [*held, node], self._rows, self._price
        gram = self._gram.take(every, 0).take(every, 1)
        precision = self._solve(gram, self._identity[: len(every), : len(every)])[1]
        *own, last = precision.diagonal().tolist()
        pairs = zip(precision[-1].tolist(), own, strict=False)
        losses = [-rows * math.log(max(1 - c * c / (d * last), RIDGE)) - price for c, d in pairs]
        return rows * math.log(last) - price * len(held), losses


class BlockScore(Score):
    def __init__(self, blocks: list[np.ndarray], knowledge: Knowledge, penalty: float) -> None:
        columns, sizes = np.hstack(blocks), np.array([block.shape[1] for block in blocks])
        super().__init__(len(columns), sizes, knowledge, penalty)
        # Blocks are padded to one width with unrelated columns, so that they stack.
        self._places = np.arange(len(sizes) * self._width).reshape(len(sizes), -1)
        real = np.flatnonzero(np.arange(self._width) < sizes[:, None])
        self._gram = np.eye(self._places.size)
        self._gram[np.ix_(real, real)] = columns.T @ columns + RIDGE * np.eye(len(real))
        self._own = _diagonal_blocks(self._gram, self._width)

    def _additions(self, node: int, held: list[int]) -> list[int]:
        places, width = self._places[[*held, node]].ravel(), self._width
        rows = self._gram[places]
        parts = np.linalg.inv(np.linalg.cholesky(rows[:, places])) @ rows
        parts = parts.reshape(len(rows), -1, width).transpose(1, 2, 0)
        by_parents, by_node = parts[:, :, :-width], parts[:, :, -width:]
        before = self._own - by_parents @ by_parents.mT
        after = before - by_node @ by_node.mT
        gains = self._rows * (_log_dets(before) - _log_dets(after)) - self._prices[node]
        useful = np.flatnonzero((gains > 0) & self._allowed[node])
        return useful[np.argsort(-gains[useful], kind="stable")].tolist()

    def _removals(self, node: int, held: list[int]) -> tuple[float, list[float]]:
        places, width = self._places[[*held, node]].ravel(), self._width
        precision = np.linalg.inv(self._gram[places[:, None], places])
        own = _diagonal_blocks(precision, width)
        cross = precision[:-width, -width:].reshape(-1, width, width)
        alone = own[:-1] - cross @ np.linalg.inv(own[-1]) @ cross.mT
        fits, prices = self._rows * _log_dets(own), self._prices[node, held]
        losses = fits[:-1] - self._rows * _log_dets(alone) - prices
        return float(fits[-1] - prices.sum()), losses.tolist()


def score_of(sample: Sample, knowledge: Knowledge, penalty: float) -> Score:
    if sample.is_linear:
        return LineScore(sample, knowledge, penalty)
    return BlockScore([_block(variable) for variable in sample.variables], knowledge, penalty)


def _diagonal_blocks(matrix: np.ndarray, width: int) -> np.ndarray:
    count = len(matrix) // width
    return matrix.reshape(count, width, count, width).diagonal(0, 0, 2).transpose(2, 0, 1)


def _log_dets(blocks: np.ndarray) -> np.ndarray:
    return np.linalg.slogdet(blocks + RIDGE * np.eye(blocks.shape[1]))[1]


def _block(variable: Variable) -> np.ndarray:
    """Orthonormal columns: a category's indicators, or polynomials in a number's ranks."""
    if variable.levels:
        columns = variable.indicators(MOST_LEVELS)
    else:
        columns = np.tanh(variable.ranked().line / 2)[:, None] ** np.arange(1, _DEGREE + 1)
    return np.linalg.qr(columns - columns.mean(axis=0))[0]
