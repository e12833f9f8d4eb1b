"""Finding regions of the covariates that hold much of a population and none of an arm.

`donors` marks the arm's rows, and `weights` are each row's share of the population. `count`
is how many independent rows the donors are worth.
"""

from dataclasses import dataclass

import numpy as np

from whyfor.learners.covariates import take_rows
from whyfor.stats.blocks import row_slices
from whyfor.stats.linear import pseudo_inverse

_HARDLY_ANY = 10
_HARDLY_ANY_RATIO = 0.03
# An empty region counts only if an even spread would have put this many of the arm's rows there.
_EXPECTED_IN_REGION = 10
_EXPECTED_IN_TAIL = 60
_EXPECTED_PAST_EDGE = 40
_EXPECTED_IN_CORNER = 100
_CORNER_CUTS = 300
_CUTS_A_COLUMN = 7
_CUTTING_ROWS = 1_000
_FEWEST_SHARED = 2
_ROWS_FOR_A_SLOPE = 20


def beyond_donors(
    chance: np.ndarray, thin: np.ndarray, donors: np.ndarray, weights: np.ndarray, count: float
) -> np.ndarray:
    """The largest stretch of rows, from the least likely on, with hardly any donors.

    Only its thin rows count, unless the donors then set in abruptly: a smooth model gives the
    rows behind a sharp edge a fair chance.
    """
    rows = np.argsort(chance, kind="stable")
    found = np.cumsum(donors[rows]) * count / donors.sum()
    expected = np.cumsum(weights[rows]) * count
    empty = (found < _HARDLY_ANY) & (found <= _HARDLY_ANY_RATIO * expected)
    empty &= expected >= _EXPECTED_IN_REGION
    # The rows that it takes to find some more donors show how dense they are past each end.
    ends = np.flatnonzero(empty)
    later = np.minimum(np.searchsorted(found, found[ends] + 2 * _HARDLY_ANY), len(rows) - 1)
    at_that_density = expected[ends] * (found[later] - found[ends])
    at_that_density /= np.maximum(expected[later] - expected[ends], 1e-300)
    is_abrupt = at_that_density >= _EXPECTED_PAST_EDGE + _HARDLY_ANY * found[ends]
    alone = np.zeros(len(chance), bool)
    alone[rows[: ends[thin[rows[ends]] | is_abrupt].max(initial=-1) + 1]] = True
    return alone


def behind_an_edge(
    lines: np.ndarray, donors: np.ndarray, weights: np.ndarray, count: float
) -> np.ndarray:
    """Rows past a straight edge across columns, such as a cutoff on a sum, where the arm stops."""
    nothing = np.zeros(len(lines), bool)
    if min(count, np.count_nonzero(~donors)) < _ROWS_FOR_A_SLOPE * lines.shape[1]:
        return nothing
    score = lines @ (pseudo_inverse(lines.T @ lines) @ (donors @ lines))
    return beyond_donors(score, nothing, donors, weights, count)


def outside_ranges(
    matrix: np.ndarray, thin: np.ndarray, donors: np.ndarray, weights: np.ndarray, count: float
) -> np.ndarray:
    """Rows that one column alone puts where the arm has none, such as a level never treated."""
    own, alone = take_rows(matrix, donors), np.zeros(len(matrix), bool)
    low, high = own.min(axis=0), own.max(axis=0)
    outside = (matrix < low) | (matrix > high)
    shares = weights @ outside
    # A level that the arm lacks, or an arm that lies wholly apart, is no accident of the tails.
    is_tail = (low < high) & (shares < weights @ ~donors - 1e-9)
    needed = np.where(is_tail, _EXPECTED_IN_TAIL, _EXPECTED_IN_REGION)
    for j in np.flatnonzero(count * shares >= needed):
        may_fade = is_tail[j] and (outside[:, j] & ~thin).any()
        fades = may_fade and not _ends_abruptly(matrix[:, j], np.sort(own[:, j]), weights)
        alone |= outside[:, j] & thin if fades else outside[:, j]
    return alone


def _ends_abruptly(column: np.ndarray, own: np.ndarray, weights: np.ndarray) -> bool:
    """Whether the arm, as dense as at the edge of its range, would have had many rows past it."""
    edge = min(_HARDLY_ANY, len(own)) - 1
    for sign, last, inner in ((1, own[-1], own[-1 - edge]), (-1, own[0], own[edge])):
        beyond = weights @ (sign * column > sign * last)
        band = weights @ (sign * column >= sign * inner) - beyond
        if np.sum(sign * own >= sign * inner) * beyond > _EXPECTED_PAST_EDGE * band:
            return True
    return False


def are_disjoint(matrix: np.ndarray, donors: np.ndarray) -> bool:
    """Whether some column leaves the two arms with almost no range in common."""
    own, rest = take_rows(matrix, donors), take_rows(matrix, ~donors)
    low = np.maximum(own.min(axis=0), rest.min(axis=0))
    high = np.minimum(own.max(axis=0), rest.max(axis=0))
    shared = [((side >= low) & (side <= high)).sum(axis=0) for side in (own, rest)]
    return bool(np.min(shared) < _FEWEST_SHARED)


@dataclass(frozen=True, eq=False)
class Cuts:
    """Thresholds at the quantiles of each column. A very wide table has none."""

    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray) -> "Cuts":
        each = min(_CUTS_A_COLUMN, _CORNER_CUTS // matrix.shape[1])
        if not each:
            return cls(np.arange(0), np.empty(0))
        sample = np.sort(matrix[:: 1 + len(matrix) // _CUTTING_ROWS].T)
        cuts = sample[:, np.arange(1, each + 1) * sample.shape[1] // (each + 1)]
        # A cut at the top divides nothing, so it moves to the bottom, as for a common indicator.
        cuts = np.sort(np.where(cuts < sample[:, -1:], cuts, sample[:, :1]))
        is_new = np.ones(cuts.shape, bool)
        is_new[:, 1:] = cuts[:, 1:] > cuts[:, :-1]
        return cls(np.nonzero(is_new)[0], cuts[is_new])

    def steps(self, matrix: np.ndarray) -> np.ndarray:
        """For each cut, which rows lie above it."""
        return (matrix.T[self.columns] > self.values[:, None]).astype(np.float32)

    def pairs(self, matrix: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For each pair of cuts, the weight of the rows above both."""
        both = np.zeros((len(self.values),) * 2)
        for rows in row_slices(len(matrix), len(self.values)):
            steps = self.steps(matrix[rows])
            both += (steps * weights[rows].astype(np.float32)) @ steps.T
        return both

    def empty_corners(self, pairs: np.ndarray, total: float) -> np.ndarray:
        """Which of the `corners` of two different columns hold none of these counted rows."""
        return (corners(pairs, total) == 0) & (self.columns != self.columns[:, None])

    def empty_corner(
        self, matrix: np.ndarray, donors: np.ndarray, weights: np.ndarray, count: float
    ) -> np.ndarray:
        """The largest region with no donors that a threshold on each of two columns marks out."""
        none, own = np.zeros(len(matrix), bool), take_rows(matrix, donors)
        if count < _EXPECTED_IN_CORNER:
            return none
        if not (empty := self.empty_corners(self.pairs(own, np.ones(len(own))), len(own))).any():
            return none
        shares = corners(self.pairs(matrix, weights), weights.sum()) * empty
        corner, first, second = np.unravel_index(shares.argmax(), shares.shape)
        if not is_telling_corner(shares.max(), count):
            return none
        sides = [matrix[:, self.columns[k]] > self.values[k] for k in (first, second)]
        return (sides[0] == (corner < 2)) & (sides[1] == (corner == 0))


def is_telling_corner(share: float, count: float) -> bool:
    return count * share >= _EXPECTED_IN_CORNER


def corners(pairs: np.ndarray, total: float) -> np.ndarray:
    """For each pair of cuts, the rows above both, above the first only, and above neither."""
    above = pairs.diagonal()[:, None]
    return np.array([pairs, above - pairs, total - above - above.T + pairs])


def spread(rows: np.ndarray, most: int) -> np.ndarray:
    """At most this many of the rows, evenly spaced."""
    return rows[:: -(-len(rows) // most)]
