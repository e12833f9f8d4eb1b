"""The order of a design's rows, and their folds.

Both follow from the rows' content and the seed, never from their position in the table, so
shuffling a table changes no result.
"""

from collections.abc import Sequence

import numpy as np

from whyfor.runtime import generator
from whyfor.table import Column

_ROWS_FOR_A_LEVEL = 5
_MATERIAL = 0.02
_GOLDEN = (5**0.5 - 1) / 2


def lay_out(
    content: Sequence[np.ndarray],
    tie_breakers: Sequence[np.ndarray],
    arms: np.ndarray,
    clusters: np.ndarray | None,
    folds: int | np.ndarray,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The rows in order, and the fold of each. Folds keep clusters whole and share out each arm."""
    random = generator(seed, "layout")
    order = _by_content(content, tie_breakers)[random.permutation(len(arms))]
    if clusters is not None:
        lottery = random.permutation(clusters.max() + 1)[clusters]
        order = order[np.argsort(lottery[order], kind="stable")]
    if not isinstance(folds, int):
        assigned = folds[order]
    elif clusters is None:
        assigned = _deal(arms[order], folds)
    else:
        usual_arm = np.round(np.bincount(lottery, arms) / np.bincount(lottery))
        assigned = _deal(usual_arm, folds)[lottery[order]]
    assigned = assigned.astype(np.int16)
    by_fold = np.argsort(assigned, kind="stable")
    return order[by_fold], assigned[by_fold]


def varies_within(values: np.ndarray, groups: np.ndarray) -> bool:
    """Whether some group holds two different values."""
    one_of_each = np.empty((groups.max() + 1, *values.shape[1:]), values.dtype)
    one_of_each[groups] = values
    return not np.array_equal(values, one_of_each[groups])


def confined_category(covariates: Sequence[Column], groups: np.ndarray, fewest: int) -> str | None:
    """A category whose levels often lie in fewer than `fewest` groups.

    If those groups are held out together, the models never see the level and cannot adjust for it.
    """
    for column in (column for column in covariates if column.kind == "category"):
        levels, count = (
            np.nan_to_num(column.values, nan=len(column.levels)).astype(np.intp),
            groups.max() + 1,
        )
        sizes, spread = (
            np.bincount(levels),
            np.bincount(np.unique(levels * count + groups) // count),
        )
        if sizes[(spread < fewest) & (sizes >= _ROWS_FOR_A_LEVEL)].sum() > _MATERIAL * len(levels):
            return column.name
    return None


def _deal(strata: np.ndarray, folds: int) -> np.ndarray:
    assigned = np.empty(len(strata), np.int16)
    assigned[np.argsort(strata.astype(np.int16), kind="stable")] = np.arange(len(strata)) % folds
    return assigned


def _by_content(content: Sequence[np.ndarray], tie_breakers: Sequence[np.ndarray]) -> np.ndarray:
    """Sort by one number that mixes all columns, and that their units and origins do not move."""
    key = np.zeros(len(content[0]))
    for position, column in enumerate(content, start=1):
        low, high = np.fmin.reduce(column), np.fmax.reduce(column)
        # Square roots of distinct irrationals, so that different rows almost never tie.
        share = (position + _GOLDEN) ** 0.5 % 1 + 0.1
        term = (column - low) * (share / (high - low) if high > low else 0.0)
        key += np.fmax(term, -share, out=term)
    order = np.argsort(key)
    ordered = key[order]
    same = ordered[1:] == ordered[:-1]
    tied = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
    rows = order[tied]
    order[tied] = rows[np.lexsort([*(column[rows] for column in tie_breakers), key[rows]])]
    return order
