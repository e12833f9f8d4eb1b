"""Least squares beside an effect for every level of some categories, with no indicator columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from whyfor.stats.blocks import Blocks, side_by_side, weighted_gram
from whyfor.stats.linear import pseudo_inverse

_TOLERANCE = 1e-12


@dataclass(frozen=True, eq=False)
class LevelFit:
    """Its arrays have a row for each level of the first category, then of the second, and so on."""

    mass: np.ndarray
    means: np.ndarray
    """Of each column, in each level."""
    fitted: np.ndarray
    """Each column's coefficients on all the levels together."""
    within: np.ndarray
    """The Gram matrix of what those leave."""
    size: float

    @classmethod
    def of(
        cls,
        columns: Blocks,
        codes: Sequence[np.ndarray],
        counts: Sequence[int],
        weights: np.ndarray,
    ) -> "LevelFit":
        """`codes` number the levels of each category, of which it has `counts`."""
        from scipy.sparse import diags_array
        from scipy.sparse.linalg import cg

        places = side_by_side(*codes) + np.cumsum([0, *counts[:-1]])
        gram, sums, crossed = columns.sum(partial(_sums, sum(counts)), places, weights)
        mass = crossed.diagonal()
        scaling = diags_array(1 / np.where(mass > 0, mass, 1))
        # With one category the system is diagonal, and the first step solves it.
        fitted = side_by_side(*(cg(crossed, one, rtol=_TOLERANCE, M=scaling)[0] for one in sums.T))
        return cls(mass, scaling @ sums, fitted, gram - sums.T @ fitted, float(np.trace(gram)))

    def effects(self, leading: int) -> tuple[np.ndarray, np.ndarray]:
        """For each later column, net of the leading: the levels' effects, and the squares left."""
        first, later = slice(leading), slice(leading, None)
        slopes = pseudo_inverse(self.within[first, first], self.size) @ self.within[first, later]
        left = self.within[later, later] - self.within[later, first] @ slopes
        return self.fitted[:, later] - self.fitted[:, first] @ slopes, left.diagonal()


def _sums(
    count: int, block: np.ndarray, places: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Any]:
    from scipy.sparse import csr_array

    starts = np.arange(len(places) + 1) * places.shape[1]
    indicators = csr_array((np.ones(places.size), places.ravel(), starts), (len(places), count))
    weighted = indicators.T * weights
    return weighted_gram(block, weights), weighted @ block, weighted @ indicators
