"""The conditions that best separate pairs of variables."""

import math
from functools import cache
from itertools import count

import numpy as np

from whyfor.discovery.factor import Factor
from whyfor.discovery.sample import Sample
from whyfor.discovery.subsets import rank_conditions, score_conditions
from whyfor.runtime import progress
from whyfor.stats.independence import IndependenceTests

MOST_TESTS = 10_000_000
"""In one stage of a linear search. Blocks of columns count as their width squared."""
_FEWEST_SETS = 50
_TRIED = 3
_PLAINLY_APART = 1.3
_PLAINLY_DEPENDENT = 6.0
_ROWS_OF_A_LOOK = (2_000, 20_000, 200_000)


class Independences:
    """Scores are the evidence of dependence, as the size of a standard normal.

    Every subset is scored from the sample's moments, which for linear relations is Fisher's z.
    Otherwise that is a screen: unless it finds a pair plainly apart, the `graph` check's test
    decides, on the few subsets that look likeliest.
    """

    def __init__(self, sample: Sample, limit: float, label: str | None = None) -> None:
        self._sample, self._limit, self._label = sample, limit, label
        self._factor = Factor.of(*sample.moments)
        rows = len(sample)
        steps = [rows // look for look in _ROWS_OF_A_LOOK if 3 * look <= rows]
        looks = [] if sample.is_linear else [sample.take(slice(None, None, s)) for s in steps]
        self._looks = [IndependenceTests(one.variables) for one in (*looks, sample)]
        self._test = cache(self._flexible)

    def share(self, questions: int) -> int:
        """How many sets of each pool to try, when there are this many questions."""
        width = len(self._factor.gram) / len(self._sample.variables)
        return max(int(MOST_TESTS / (2 * questions * max(width, 1) ** 2)), _FEWEST_SETS)

    def screen(
        self, asked: np.ndarray, pools: np.ndarray, keep: int = 1, enough: float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The `keep` least scores for each row, and their sets. See `rank_conditions`."""
        scores = np.full((len(asked), keep), np.inf)
        sets = np.full((len(asked), keep, asked[:, 2].max(initial=0)), -1)
        scratch = np.empty((3, len(pools) + 1), int)
        # The closest neighbours come first: an order that the names cannot change.
        closeness = np.abs(np.take_along_axis(self._sample.correlations, pools, axis=1))
        pools = np.take_along_axis(
            pools, np.argsort((pools < 0) - closeness * (pools >= 0)), axis=1
        )
        rows = len(self._sample)
        rank_conditions(
            self._factor, rows, asked, pools, enough, self.share(len(asked)), scores, sets, scratch
        )
        return scores, sets

    def given(self, pairs: np.ndarray, sets: np.ndarray) -> np.ndarray:
        """The screen's score for each pair, given a set that ends with -1."""
        scores = np.empty(len(pairs))
        score_conditions(self._factor, len(self._sample), pairs.copy(), sets, scores)
        return scores

    def separate(self, asked: np.ndarray, pools: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, a score and its set: one that is below the limit, if any is found."""
        if self._sample.is_linear:
            scores, sets = self.screen(asked, pools, 1, self._limit)
        else:
            scores, sets = self.screen(asked, pools, _TRIED, min(_PLAINLY_APART, self._limit))
        best, chosen = self.confirm(asked, scores[:, 0], sets[:, 0]), sets[:, 0].copy()
        for rank in range(1, scores.shape[1]):
            rows = np.flatnonzero((best >= self._limit) & np.isfinite(scores[:, rank]))
            best[rows] = self.confirm(asked[rows], scores[rows, rank], sets[rows, rank])
            chosen[rows] = sets[rows, rank]
        return best, chosen

    def confirm(self, asked: np.ndarray, scores: np.ndarray, sets: np.ndarray) -> np.ndarray:
        """The screen's scores, with the flexible test's in place of those that are in doubt."""
        if self._sample.is_linear:
            return scores
        # With nothing held fixed there is no model to misfit, and the screen errs only a little.
        plain = (sets < 0).all(axis=1)
        low = np.where(plain, self._limit - 0.5, min(_PLAINLY_APART, self._limit))
        high = np.where(plain, self._limit + _PLAINLY_DEPENDENT, np.inf)
        rows, scores = (scores > low) & (scores < high), scores.copy()
        scores[rows] = self.test(asked[rows, :2], sets[rows])
        return scores

    def test(self, pairs: np.ndarray, sets: np.ndarray) -> np.ndarray:
        """The flexible test's scores. Sets end with -1."""
        held = (tuple(sorted(one for one in given if one >= 0)) for given in sets.tolist())
        # Tests with the same conditions share their regressions, so they run together.
        tests = sorted(zip(held, np.sort(pairs).tolist(), count()))
        scores = np.empty(len(tests))
        with progress(self._label, len(tests)) as advance:
            for given, pair, row in tests:
                scores[row] = self._test(*pair, given)
                advance()
        return scores

    def _flexible(self, x: int, y: int, given: tuple[int, ...]) -> float:
        from scipy.special import ndtri

        for look in self._looks:
            p_value = look.test(x, y, given).p_value
            # A test that lacks the rows cannot remove an edge.
            score = -float(ndtri(max(p_value, 1e-300) / 2)) if p_value >= 0 else math.inf
            if self._limit + _PLAINLY_DEPENDENT < score < math.inf:
                break
        return score
