"""Ridge regression that learns one penalty for each group of columns.

The penalties maximise the marginal likelihood, by the fixed-point updates of MacKay (1992),
"Bayesian interpolation". Groups that the data do not need shrink away, and no rows are set
aside for tuning.
"""

from contextlib import suppress
from functools import reduce

import numpy as np

from whyfor.stats.blocks import Blocks, weighted_gram
from whyfor.stats.logistic import expit

UNPENALISED = -1
_UPDATES = 8
_LOGISTIC_STEPS = 10
_FAINT = 1e-7
# A group with fewer degrees of freedom than this is left out of later, and so faster, solves.
_NEGLIGIBLE_FREEDOM = 0.01
_SMALL_MATRIX = 48
# The curvature is computed again only once the rows' variances move this far, on average or at all.
_STALE_DRIFT = 0.12
_STALE_RATIO = 1.5


class _Penalties:
    def __init__(self, groups: np.ndarray, start: float) -> None:
        self._groups, self._penalised = np.maximum(groups, 0), groups != UNPENALISED
        self.values = np.where(self._penalised, start, _FAINT)
        self.active = np.ones(len(groups), bool)

    def solve(self, gram: np.ndarray, moment: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients, and the degrees of freedom that each uses. Inputs cover `active` only."""
        penalty = self.values[self.active]
        solved, variances = _solve(gram + np.diag(penalty), moment)
        coefficients, freedom = np.zeros((2, len(self.active)))
        coefficients[self.active] = solved
        freedom[self.active] = np.maximum(1 - penalty * np.maximum(variances, 0), 0)
        return coefficients, freedom

    def update(self, coefficients: np.ndarray, freedom: np.ndarray, noise: float) -> None:
        used, size = (
            np.bincount(self._groups, values * self._penalised)[self._groups]
            for values in (freedom, coefficients**2)
        )
        proposed = noise * used / np.maximum(size, 1e-30)
        self.values = np.where(self._penalised, np.maximum(proposed, _FAINT), self.values)
        self.active &= ~self._penalised | (used > _NEGLIGIBLE_FREEDOM)


def _solve(matrix: np.ndarray, moment: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The solution, and the diagonal of the inverse."""
    if len(matrix) > 2 * _SMALL_MATRIX:
        # Rounding can leave the matrix short of positive definite.
        with suppress(np.linalg.LinAlgError):
            root = _inverted(np.linalg.cholesky(matrix))
            return root.T @ (root @ moment), np.einsum("ij,ij->j", root, root)
    inverse = np.linalg.inv(matrix)
    return inverse @ moment, inverse.diagonal()


def _inverted(lower: np.ndarray) -> np.ndarray:
    """Invert a triangle in place, by halves: a quarter of the work of a general inverse."""
    if len(lower) <= _SMALL_MATRIX:
        lower[:] = np.linalg.inv(lower)
    else:
        half = len(lower) // 2
        first, second = _inverted(lower[:half, :half]), _inverted(lower[half:, half:])
        lower[half:, :half] = -(second @ lower[half:, :half] @ first)
    return lower


def shrunk_least_squares(moments: np.ndarray, rows: float, groups: np.ndarray) -> np.ndarray:
    """Coefficients from the Gram matrix of the features with the target as its last column."""
    penalties = _Penalties(groups, start=10.0)
    for _ in range(_UPDATES):
        active = np.flatnonzero(penalties.active)
        gram, moment = moments.take(active, 0).take(active, 1), moments[active, -1]
        coefficients, freedom = penalties.solve(gram, moment)
        used = coefficients[active]
        squared_error = max(moments[-1, -1] - 2 * used @ moment + used @ gram @ used, 0)
        penalties.update(coefficients, freedom, squared_error / max(rows - freedom.sum(), 1))
    return coefficients


def shrunk_logistic(
    features: Blocks, labels: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """The logistic form. The first column must be the intercept."""
    penalties, total = _Penalties(groups, start=10.0), weights.sum()
    share = (weights @ labels + 0.5) / (total + 1)
    coefficients = np.zeros(features.width)
    coefficients[0] = np.log(share / (1 - share))
    variances, known = np.empty(len(labels)), np.full(len(labels), 1e-300)
    gram, covered = np.empty((0, 0)), penalties.active.copy()
    for _ in range(_LOGISTIC_STEPS):
        active = np.flatnonzero(penalties.active)
        coefficients, moment = coefficients * penalties.active, np.zeros(features.width)
        for rows, block in features:
            fitted = expit(block @ coefficients)
            misses = labels[rows] - fitted
            # The floor keeps a confidently wrong row from throwing the step far off.
            variances[rows] = np.maximum(fitted * (1 - fitted), 0.2 * np.abs(misses))
            moment += block.T @ (weights[rows] * misses)
        drift = weights @ np.abs(variances - known) / (weights @ variances)
        if drift > _STALE_DRIFT or (variances > _STALE_RATIO * known).any():
            known, some = variances.copy(), active if len(active) < features.width else slice(None)
            parts = (weighted_gram(x[:, some], weights[r] * known[r]) for r, x in features)
            gram = reduce(np.add, parts)
        else:
            gram = gram.compress(kept := penalties.active[covered], 0).compress(kept, 1)
        covered, moment = penalties.active.copy(), moment[active]
        previous = coefficients[active]
        coefficients, freedom = penalties.solve(gram, moment + gram @ previous)
        change = coefficients[active] - previous
        if change @ gram @ change < 0.05:
            break
        penalties.update(coefficients, freedom, noise=1.0)
    return coefficients
