"""Finding regions of the covariates that hold much of a population and none of an arm.

`donors` marks the arm's rows, and `weights` are each row's share of the population. `count`
is how many independent rows the donors are worth.
"""

import numpy as np

from whyfor.learners.covariates import take_rows
from whyfor.stats.blocks import row_slices

_HARDLY_ANY = 10
_HARDLY_ANY_RATIO = 0.03
# An empty region counts only if an even spread would have put this many of the arm's rows there.
_EXPECTED_IN_REGION = 10
_EXPECTED_IN_TAIL = 60
_EXPECTED_PAST_EDGE = 40
_EXPECTED_IN_CORNER = 100
_CORNER_CUTS = 300
_FEWEST_SHARED = 2


def beyond_donors(
    chance: np.ndarray, thin: np.ndarray, donors: np.ndarray, weights: np.ndarray, count: float
) -> np.ndarray:
    """The largest stretch of thin rows, from the least likely on, with hardly any donors."""
    rows = np.flatnonzero(thin)
    rows = rows[np.argsort(chance[rows], kind="stable")]
    found, expected = (
        np.cumsum(donors[rows]) * count / donors.sum(),
        np.cumsum(weights[rows]) * count,
    )
    empty = (found < _HARDLY_ANY) & (found <= _HARDLY_ANY_RATIO * expected)
    ends = np.flatnonzero(empty & (expected >= _EXPECTED_IN_REGION))
    alone = np.zeros(len(chance), bool)
    alone[rows[: ends[-1] + 1 if len(ends) else 0]] = True
    return alone


def outside_ranges(
    matrix: np.ndarray, thin: np.ndarray, donors: np.ndarray, weights: np.ndarray, count: float
) -> np.ndarray:
    """Rows that one column alone puts where the arm has none, such as a level never treated."""
    alone = np.zeros(len(matrix), bool)
    for column, own in zip(matrix.T, take_rows(matrix, donors).T, strict=True):
        low, high = own.min(), own.max()
        outside = (column < low) | (column > high)
        share = weights @ outside
        # A level that the arm lacks, or an arm that lies wholly apart, is no accident of the tails.
        is_tail = low < high and share < weights @ ~donors - 1e-9
        if count * share >= (_EXPECTED_IN_TAIL if is_tail else _EXPECTED_IN_REGION):
            fades = is_tail and not _ends_abruptly(column, np.sort(own), weights)
            alone |= outside & thin if fades else outside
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


def are_disjoint(matrix: np.ndarray, chance: np.ndarray, donors: np.ndarray) -> bool:
    """Whether some column, or the model, leaves the two arms with almost no range in common."""
    for column in (chance, *matrix.T):
        own, rest = column[donors], column[~donors]
        low, high = max(own.min(), rest.min()), min(own.max(), rest.max())
        if min(np.sum((side >= low) & (side <= high)) for side in (own, rest)) < _FEWEST_SHARED:
            return True
    return False


def empty_corner(
    matrix: np.ndarray, donors: np.ndarray, weights: np.ndarray, count: float
) -> np.ndarray:
    """The largest region with no donors that a threshold on each of two columns marks out."""
    width = matrix.shape[1]
    if not 2 <= width <= _CORNER_CUTS or count < _EXPECTED_IN_CORNER:
        return np.zeros(len(matrix), bool)
    sample = np.sort(matrix[:: 1 + len(matrix) // 1000], axis=0)
    each = min(7, _CORNER_CUTS // width)
    quantiles = sample[np.arange(1, each + 1) * len(sample) // (each + 1)].T
    # A cut at the top divides nothing, so it moves to the bottom, as for a common indicator.
    cuts = [
        np.unique(np.where(q < sample[-1, j], q, sample[0, j])) for j, q in enumerate(quantiles)
    ]
    columns, cut = np.repeat(np.arange(width), list(map(len, cuts))), np.concatenate(cuts)
    empty = _corners(take_rows(matrix, donors), columns, cut) == 0
    empty &= columns != columns[:, None]
    if not empty.any():
        return np.zeros(len(matrix), bool)
    shares = _corners(matrix, columns, cut, weights) * empty
    corner, first, second = np.unravel_index(shares.argmax(), shares.shape)
    if count * shares.max() < _EXPECTED_IN_CORNER:
        return np.zeros(len(matrix), bool)
    sides = [matrix[:, columns[k]] > cut[k] for k in (first, second)]
    return (sides[0] == (corner < 2)) & (sides[1] == (corner == 0))


def _corners(
    matrix: np.ndarray, columns: np.ndarray, cut: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """For each pair of cuts, the rows above both, above the first only, and above neither."""
    both = np.zeros((len(cut), len(cut)))
    for rows in row_slices(len(matrix), len(cut)):
        over = (matrix[rows].T[columns] > cut[:, None]).astype(np.float32)
        both += (over if weights is None else over * weights[rows].astype(np.float32)) @ over.T
    above, total = np.diag(both)[:, None], len(matrix) if weights is None else weights.sum()
    return np.array([both, above - both, total - above - above.T + both])
