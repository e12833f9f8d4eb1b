"""Independence tests in batches. Each row of a batch is x, y and then the conditions."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from whyfor.discovery.sample import RIDGE, Sample
from whyfor.runtime import progress
from whyfor.stats.independence import IndependenceTests

_CELLS_AT_ONCE = 1 << 18


class LinearTests:
    """Fisher's z on partial correlations."""

    most = 5_000_000
    """The tests that one stage of a search may ask for."""

    def __init__(self, sample: Sample) -> None:
        self._correlations, self._rows = sample.correlations, len(sample)

    def scores(self, batch: np.ndarray) -> np.ndarray:
        """The evidence of dependence, as the size of a standard normal."""
        width = batch.shape[1]
        sizes, step = np.empty(len(batch)), 1 + _CELLS_AT_ONCE // width**2
        for start in range(0, len(batch), step):
            part = np.ascontiguousarray(batch[start : start + step].T)
            left = self._correlations[part[:, None], part]
            for last in range(width - 1, 1, -1):
                slopes = left[last, :last] / np.maximum(left[last, last], RIDGE)
                left = left[:last, :last] - left[last, :last, None] * slopes
            scale = np.sqrt(np.maximum(left[0, 0] * left[1, 1], RIDGE**2))
            sizes[start : start + step] = np.abs(left[0, 1]) / scale
        spare = self._rows - width - 1
        return np.arctanh(np.minimum(sizes, 1 - 1e-15)) * np.sqrt(max(spare, 1))

    def separating(self, batch: np.ndarray, limit: float) -> np.ndarray:
        """The rows that score below the limit, with each pair's best first."""
        scores = self.scores(batch)
        passed = np.flatnonzero(scores < limit)
        return batch[passed[np.argsort(scores[passed], kind="stable")]]


class FlexibleTests:
    """The `graph` check's tests, for curves and categories."""

    most = 50_000

    def __init__(self, sample: Sample, label: str | None = None) -> None:
        self._label = label
        self._tests, self._linear = IndependenceTests(sample.variables), LinearTests(sample)
        self._score = cache(self._test)

    def scores(self, batch: np.ndarray) -> np.ndarray:
        # Tests with the same conditions share their regressions, so they run together.
        order = np.lexsort(batch.T)
        scores = np.empty(len(batch))
        scores[order] = [self._score(*row) for row in self._each(batch[order])]
        return scores

    def separating(self, batch: np.ndarray, limit: float) -> np.ndarray:
        """One row for each pair that can be separated. Its likeliest conditions are tried first."""
        likely = batch[np.argsort(self._linear.scores(batch), kind="stable")]
        _, firsts = np.unique(np.sort(likely[:, :2]), axis=0, return_index=True)
        found: dict[tuple[int, int], list[int]] = {}
        for part in (likely[firsts], batch):
            for row in self._each(part[np.lexsort(part.T)]):
                if (row[0], row[1]) not in found and self._score(*row) < limit:
                    found[row[0], row[1]] = row
        return np.array(list(found.values()), np.intp).reshape(-1, batch.shape[1])

    def _test(self, x: int, y: int, *given: int) -> float:
        from scipy.special import ndtri

        p_value = self._tests.test(x, y, given).p_value
        # A test that lacks the rows cannot remove an edge.
        return -float(ndtri(max(p_value, 1e-300) / 2)) if p_value >= 0 else np.inf

    def _each(self, batch: np.ndarray) -> Iterator[list[int]]:
        with progress(self._label, len(batch)) as advance:
            for row in np.hstack([np.sort(batch[:, :2]), batch[:, 2:]]).tolist():
                yield row
                advance()
