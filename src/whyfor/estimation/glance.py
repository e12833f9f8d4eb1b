"""A first look at two groups of rows, which spares well-mixed ones the model of overlap.

Least squares on a sample finds the direction that best tells the groups apart. If a group has
plenty of rows even at the far end of it, and no range or corner of the columns lacks them, the
rules for having no counterpart have nothing to find. Overfitting only makes the groups look
further apart, and so errs towards the closer look.
"""

import numpy as np

from whyfor.estimation.gaps import Cuts, corners, is_telling_corner, outside_ranges, spread
from whyfor.learners.covariates import Covariates, take_rows

_FEWEST_ROWS = 1_000
_ROWS_FOR_A_TERM = 8
_FAR_END = 0.06
# The far end must hold this share of the donors that an even spread would put there.
_PLENTY = 0.15
_SMALL_REGION = 0.025
_RIDGE = 5.0


class Glance:
    def __init__(
        self, covariates: Covariates, cuts: Cuts, groups: list[np.ndarray], weights: np.ndarray
    ) -> None:
        """`groups` marks the rows of each of the two."""
        most = max(_FEWEST_ROWS, _ROWS_FOR_A_TERM * max(len(cuts.values), covariates.width))
        whole = [np.flatnonzero(group) for group in groups]
        drawn = [spread(rows, most) for rows in whole]
        self._rows, self._cuts = np.concatenate(drawn), cuts
        self._matrix = take_rows(covariates.matrix, self._rows)
        self._parts = slice(0, len(drawn[0])), slice(len(drawn[0]), None)
        self._sizes, self._weights = list(map(len, whole)), weights[self._rows]
        for part, size, rows in zip(self._parts, self._sizes, drawn, strict=True):
            self._weights[part] *= size / len(rows)

        terms = cuts.steps(self._matrix)
        # With one cut each, or none, it takes lines to show a column's tails.
        if len(cuts.values) <= covariates.width:
            lines = covariates.like(self._matrix).standardised().T
            terms = np.vstack([terms, lines], dtype=np.float32)
        self._terms, own = terms, [terms[:, part] for part in self._parts]
        self._pairs = [(some @ some.T).astype(float) for some in own]
        totals = [some.sum(axis=1).astype(float) for some in own]
        mean = (totals[0] + totals[1]) / len(self._rows)
        gram = self._pairs[0] + self._pairs[1] - len(self._rows) * np.outer(mean, mean)
        gram.flat[:: len(gram) + 1] += _RIDGE
        slopes = np.linalg.solve(gram, totals[1] - len(drawn[1]) * mean)
        self._order = np.argsort(slopes.astype(np.float32) @ terms)

    def finds_plenty(self, group: int, members: np.ndarray, anywhere: bool) -> bool:
        """Whether a group plainly has rows all over the `members`, or else `anywhere` in them."""
        donors, count = np.zeros(len(self._rows), bool), self._sizes[group]
        donors[self._parts[group]] = True
        weights = self._weights * members[self._rows]
        weights /= weights.sum()
        order, end = self._order[:: 1 if group else -1], _FAR_END
        if anywhere:
            end = max(end, weights @ ~donors * 0.9)
        far = order[: np.searchsorted(np.cumsum(weights[order]), end)]
        if donors[far].sum() < max(_PLENTY * end * donors.sum(), 3):
            return False
        outside = outside_ranges(self._matrix, np.ones(len(donors), bool), donors, weights, count)
        if anywhere:
            return bool(weights @ outside < end)
        return bool(weights @ outside < _SMALL_REGION) and not self._has_corner(group, weights)

    def _has_corner(self, group: int, weights: np.ndarray) -> bool:
        cuts, count = slice(len(self._cuts.values)), self._sizes[group]
        drawn = len(self._rows[self._parts[group]])
        empty = self._cuts.empty_corners(self._pairs[group][cuts, cuts], drawn)
        if not empty.any():
            return False
        steps = self._terms[cuts]
        share = corners((steps * weights.astype(np.float32)) @ steps.T, 1)[empty].max()
        return share >= _SMALL_REGION and is_telling_corner(2 * share, count)
